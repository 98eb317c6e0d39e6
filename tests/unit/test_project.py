"""Things that must stay true of the tree."""

import ast
import sys

from temper.agent import first_boot
from temper.api.problems import Reason
from temper.drivers.firstboot.cloud_init import first_boot_script
from temper.manifests import crds
from tests.support import ROOT


def test_the_crds_are_those_of_the_models():
    committed = {file.name: file.read_text() for file in (ROOT / "deploy/crds").iterdir()}
    assert committed == crds.render(), "run `make crds`"


def test_the_agent_needs_only_the_standard_library():
    nodes = [node for file in (ROOT / "temper/agent").rglob("*.py") for node in ast.walk(ast.parse(file.read_text()))]
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    outside = {name.partition(".")[0] for name in imported if name.split(".")[:2] != ["temper", "agent"]}
    assert outside - sys.stdlib_module_names == set()


def test_the_first_boot_script_parses_under_an_old_python_and_keeps_its_settings_as_text():
    settings = {"url": '"); raise SystemExit("', "ca": "{{ 6*7 }}\n"}
    script = ast.parse(first_boot_script(settings), feature_version=(3, 6))
    assert first_boot.decode(script.body[-1].value.args[0].value) == settings


def test_every_reason_is_in_the_manual():
    manual = (ROOT / "docs/troubleshooting.md").read_text()
    assert [reason for reason in Reason if f"`{reason}`" not in manual] == [Reason.SUPERSEDED]  # never in a status
