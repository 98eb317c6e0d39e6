"""The interface only ever grows."""

import copy
import json
from typing import Annotated, Literal

import pytest
import typer
from pydantic import AliasChoices, BaseModel, Field, create_model
from temporalio import workflow

from temper.manifests import crds
from temper.runtime.settings import Settings
from tests.interface.describe import describe, of_command, of_crd, of_settings, of_type, of_workflow
from tests.interface.facets import breaks
from tests.interface.record import CURE, KEPT, record
from tests.properties.strategies import merged


def test_nothing_that_was_recorded_has_been_broken():
    kept = json.loads(KEPT.read_text())
    assert {path.split()[0] for path in kept} == {"resource", "record", "reason", "command", "settings", "workflow"}
    found = breaks(kept, describe())
    assert not found, "\n".join([*found, CURE])


def assert_breaks(old, new, words):
    """`words` is None where the change is an addition."""
    found = breaks(old, new)
    assert old != new
    assert any(words in each for each in found) if words else found == [], found


CLASS = crds.crd(next(each for each in crds.DEFINITIONS if each.model.KIND.name == "MachineClass"))
TEXT = {"type": "string"}
NEEDS_NAME = {"type": "object", "required": ["name"], "properties": {"name": TEXT}}


def rules(*expressions):
    return {"x-kubernetes-validations": [{"rule": each, "message": "no"} for each in expressions]}


@pytest.mark.parametrize(
    ("field", "patch", "words"),
    [
        ("health", {"properties": {"later": TEXT}}, None),
        ("health", {"properties": {"later": NEEDS_NAME}}, None),
        ("health", {"properties": {"later": TEXT | {"default": "a"}}, "default": {"later": "a"}}, None),
        ("health", {"properties": {"later": TEXT}} | rules("!has(self.later) || self.maxRepairs > 1"), None),
        ("health.repair", {"enum": ["None", "Reboot", "Reimage", "Replace"]}, None),
        ("health.maxRepairs", {"minimum": 0, "maximum": None}, None),
        ("health.maxRepairs", {"type": "number"}, None),
        ("health.joinTimeout", {"x-kubernetes-validations": None}, None),
        ("image", {"required": ["url"]}, None),
        ("health", {"properties": {"repair": None}}, "health.repair: removed"),
        ("health", {"properties": {"later": TEXT}, "required": ["later"]}, "later: new, and required"),
        ("health", {"required": ["repair"]}, "repair: is now required"),
        ("health", {"default": {"repair": "Reimage"}}, "health: the default was"),
        ("health", {"properties": {"later": TEXT}} | rules("self.maxRepairs > 1"), "the new rule"),
        ("health.repair", {"enum": ["None", "Reboot"]}, "no longer takes the enum ['Reimage']"),
        ("health.repair", {"default": "Reimage"}, "the default was 'Reboot', and is 'Reimage'"),
        ("health.repair", {"default": None}, "the default was 'Reboot', and is None"),
        ("hardware.minCPUs", {"default": 1}, "the default was None"),
        ("health.maxRepairs", {"type": "string"}, "no longer takes the type ['integer']"),
        ("health.maxRepairs", {"maximum": 99}, "maximum was 100"),
        ("health.outagePercent", {"minimum": 1}, "minimum was 0"),
        ("health.joinTimeout", {"enum": ["20m"]}, "now takes only"),
        ("health.joinTimeout", {"pattern": "m$"}, "pattern was None"),
        ("networks", {"items": {"properties": {"interface": None}}}, "networks.[].interface: removed"),
        ("networks", {"x-kubernetes-list-map-keys": ["interface"]}, "list-map-keys"),
        ("hostSelector.matchLabels", {"additionalProperties": {"maxLength": 63}}, "matchLabels.*: maxLength"),
    ],
)
def test_a_change_of_a_schema_is_told_from_an_addition(field, patch, words):
    changed = copy.deepcopy(CLASS)
    schema = changed["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    *parents, last = field.split(".")
    for name in parents:
        schema = schema["properties"][name]
    schema["properties"][last] = merged(schema["properties"][last], patch)
    assert_breaks(of_crd(CLASS), of_crd(changed), words)


@pytest.mark.parametrize("patch", [{"names": {"shortNames": ["mc"]}}, {"scope": "Cluster"}, {"versions": []}])
def test_a_resource_keeps_its_names_its_scope_and_its_versions(patch):
    assert len(breaks(of_crd(CLASS), of_crd(merged(CLASS, {"spec": patch})))) == 1


def command(name="reboot", flags=("--output", "-o"), takes=Literal["text", "json"], default="text", **option):
    def body(machine: str, output: Annotated[takes, typer.Option(*flags, **option)] = default): ...

    app = typer.Typer()
    app.callback()(lambda: None)
    app.command(name)(body)
    return of_command(typer.main.get_command(app), "command temper")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ({}, {"flags": ("--output", "-o", "--format")}, None),
        ({}, {"takes": Literal["text", "json", "yaml"]}, None),
        ({}, {"takes": str}, None),
        ({}, {"envvar": "OUTPUT"}, None),
        ({"default": ...}, {}, None),
        ({}, {"name": "restart"}, "temper.reboot: removed"),
        ({}, {"flags": ("--output",)}, "reboot.-o: removed"),
        ({}, {"takes": Literal["text"]}, "no longer takes the enum ['json']"),
        ({}, {"default": "json"}, "the default was"),
        ({}, {"default": ...}, "is now required"),
        ({"envvar": "OUTPUT"}, {}, "$OUTPUT: removed"),
        ({"takes": bool, "default": False}, {"takes": str, "default": False}, "the type ['boolean']"),
        ({"takes": float, "default": 1}, {"takes": int, "default": 1}, "the type ['number']"),
        ({"takes": int, "default": 1}, {"takes": int, "default": 1, "min": 0}, "minimum was None"),
    ],
)
def test_a_change_of_a_command_is_told_from_an_addition(old, new, words):
    assert_breaks(command(**old), command(**new), words)


def settings(**fields):
    return of_settings(create_model("Some", __base__=Settings, **fields), "settings p")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"listen_port": (int, 1), "later": (str, "")}, None),
        ({"listen_port": (int | None, 1)}, None),
        ({"port": (int, 1)}, "p.--listen-port: removed"),
        ({"listen_port": (int, 2)}, "the default was 1"),
        ({"listen_port": (int, 1), "later": (str, ...)}, "new, and required"),
        (
            {"listen_port": (int, Field(1, validation_alias=AliasChoices("listen_port")))},
            "$TEMPER_LISTEN_PORT: removed",
        ),
    ],
)
def test_a_change_of_a_setting_is_told_from_an_addition(fields, words):
    assert_breaks(settings(listen_port=(int, 1)), settings(**fields), words)


class Input(BaseModel):
    name: str


class Wider(Input):
    force: bool = False


class Needier(Input):
    site: str


class Closed(Input, extra="forbid"):
    pass


@workflow.defn(name="Same")
class Old:
    @workflow.run
    async def run(self, given: Input) -> None: ...

    @workflow.signal
    def ring(self) -> None: ...


@workflow.defn(name="Same")
class New:
    @workflow.run
    async def run(self, given: Needier, second: int) -> None: ...


def test_a_change_of_a_workflow_is_told_from_an_addition():
    assert_breaks(of_type(Input, "input"), of_type(Wider, "input"), None)
    assert_breaks(of_type(Input, "input"), of_type(Closed, "input"), "no longer takes or keeps other fields")
    assert breaks(of_workflow(Old), of_workflow(New)) == [
        "workflow Same.ring: removed",
        "workflow Same.<1>.site: new, and required",
        "workflow Same.<2>: new, and required",
    ]
    assert breaks(of_workflow(Old), {}) == ["workflow Same: removed"]


def test_an_addition_is_recorded_and_a_break_is_not(tmp_path):
    file, wider = tmp_path / "kept.json", of_type(Wider, "input")
    record(of_type(Input, "input"), file)
    record(wider, file)
    with pytest.raises(SystemExit, match=r"input\.force: removed"):
        record(of_type(Input, "input"), file)
    assert json.loads(file.read_text()) == wider
