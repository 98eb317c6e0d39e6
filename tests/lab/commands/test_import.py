"""The API server takes each kind that `temper import` prints, as kubectl reads it."""

import json

import pytest

from tests.support import ROOT


@pytest.mark.core
def test_the_api_server_takes_what_is_imported(bare_world):
    done = bare_world.temper("import", *sorted((ROOT / "tests/imports").iterdir()), "-n", bare_world.namespace)
    assert done.returncode == 0, done.stderr
    stored = json.loads(bare_world.kubectl("apply", "--dry-run=server", "-o", "json", "-f", "-", stdin=done.stdout))[
        "items"
    ]
    kinds = {"Host", "MachineClass", "MetalMachine", "NodeRollout", "NodeService", "NodeSet", "Subnet"}
    assert {obj["kind"] for obj in stored} == kinds | {"ConfigMap", "Secret"}
    labels = {obj["metadata"]["name"]: obj["metadata"].get("labels") for obj in stored if obj["kind"] == "Host"}
    assert (labels["a3-u01"]["batch"], labels["a3-u02"]["spare"]) == ("089", "n")
