"""Holds the pages of the lab's BMC against DMTF's JSON schemas, which are in the folder SCHEMAS."""

import functools
import json
import os
from pathlib import Path

import pytest
import requests
from jsonschema import Draft7Validator
from referencing import Registry
from referencing.jsonschema import DRAFT7

from temper.rules.hosts.raid_layout import lay_out
from tests.unit.rack import brisk, rack, shared_rack  # noqa: F401  (fixtures)
from tests.unit.raid import wanted

if not os.environ.get("SCHEMAS"):
    raise pytest.UsageError("Name DMTF's folder json-schema: make test-schemas SCHEMAS=FOLDER")

OURS = {
    *("Storage", "Drive", "Volume", "Processor", "LogService", "LogEntry", "AccountService", "ManagerAccount"),
    *("Bios", "SecureBoot", "UpdateService", "SoftwareInventory", "TaskService", "Task", "MessageRegistryFile"),
    *("AttributeRegistry", "SessionService", "Session"),
}
"""The other kinds of page are sushy-tools'."""


@functools.cache
def schema_at(url):
    return DRAFT7.create_resource(json.loads((Path(os.environ["SCHEMAS"]) / url.rpartition("/")[2]).read_bytes()))


def faults_in(page):
    """An annotation that has a type of its own is checked too, which the page's schema does not ask for."""
    file, _, name = page["@odata.type"].removeprefix("#").rpartition(".")
    schema = {"$ref": f"http://redfish.dmtf.org/schemas/v1/{file}.json#/definitions/{name}"}
    errors = Draft7Validator(schema, registry=Registry(retrieve=schema_at)).iter_errors(page)
    yield from (f"{error.json_path}: {(error.context or [error])[-1].message}" for error in errors)
    for name, value in page.items():
        if name.startswith("@Redfish.") and isinstance(value, dict) and "@odata.type" in value:
            yield from faults_in(value)


def links_in(value):
    if isinstance(value, dict):
        yield from (value[name].partition("#")[0].rstrip("/") for name in ("@odata.id", "Uri") if name in value)
        value = list(value.values())
    for part in value if isinstance(value, list) else ():
        yield from links_in(part)


@pytest.fixture
def pages(rack, tmp_path):  # noqa: F811
    (disk := tmp_path / "disk.raw").write_bytes(bytes(512))
    server = rack.server("psu-fails", disks=[disk])
    rack.fault(server, "raid-controller")
    with rack.visit(server) as bmc:
        bmc.configurator.change_volume(*lay_out(wanted(("RAID1", 2)), bmc.configurator.controllers()).changes)
    origin, found, coming = server.bmc_url.partition("/redfish")[0], {}, ["/redfish/v1"]
    while coming:
        if (path := coming.pop()) not in found and path.startswith("/redfish/"):
            answer = requests.get(origin + path, auth=(server.username, server.password), verify=rack.ca, timeout=30)
            found[path] = answer.json() if answer.ok else {}
            coming += links_in(found[path])
    return {path: page for path, page in found.items() if page}


def kind_of(page):
    return page.get("@odata.type", "").rpartition(".")[2].removesuffix("Collection")


def test_each_page_that_the_lab_adds_is_valid(pages):
    assert [path for path, page in pages.items() if not kind_of(page)] == []
    ours = {path: page for path, page in pages.items() if kind_of(page) in OURS}
    assert {kind_of(page) for page in ours.values()} == OURS
    assert {path: faults for path, page in ours.items() if (faults := list(faults_in(page)))} == {}
    print(f"{len(ours)} pages")


def test_a_page_that_is_wrong_is_found_out(pages):
    volume = next(page for page in pages.values() if "RAIDType" in page)
    assert list(faults_in(volume | {"RAIDType": "RAID7"}))
    assert list(faults_in(volume | {"Unheard": 1}))
