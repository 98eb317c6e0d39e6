"""The names that the manual shows to programs exist. test_manual.py checks its commands and manifests."""

import re

from temporalio import workflow

from temper.api import base
from temper.api.problems import Reason
from temper.clients.revisions import SECRET_TYPE
from temper.rules.images.pins import LOOK_AGAIN
from temper.state.search import Attribute
from tests import manual
from tests.support import ROOT
from workers.worker import WORKFLOWS


def shown(pattern, *pages):
    found = {name for page in pages for name in re.findall(pattern, (ROOT / page).read_text(), re.MULTILINE)}
    assert found, f"nothing in the manual matches {pattern}"
    return found


def test_the_workflow_types_exist_and_take_the_signal():
    definitions = map(workflow._Definition.must_from_class, WORKFLOWS)
    signalled = {definition.name for definition in definitions if "look_again" in definition.signals}
    assert shown(r"^\| `temper [^|]+\| `(\w+)` \|", "docs/operations.md") <= signalled
    assert shown(r"workflow start .*--type (\w+)", *manual.PAGES) <= signalled


def test_the_search_attributes_exist():
    assert shown(r"\bTemper[A-Z]\w+", "docs/temporal-ui.md") == set(Attribute)


def test_the_annotations_and_labels_exist():
    known = {value for value in vars(base).values() if isinstance(value, str)}
    known |= {LOOK_AGAIN, SECRET_TYPE, f"{base.GROUP}/{base.VERSION}"}
    assert shown(r"temper\.metal/[-a-z0-9]*[a-z0-9]", *manual.PAGES, *manual.EXAMPLES) <= known


def test_the_reason_codes_exist():
    first_cells = shown(r"^\| ((?:`\w+`(?:, )?)+) \|", "docs/troubleshooting.md")
    assert set(re.findall(r"\w+", " ".join(first_cells))) <= set(Reason)
