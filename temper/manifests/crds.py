"""Generates the CustomResourceDefinitions from the models: `make crds`."""

import sys
from dataclasses import dataclass
from pathlib import Path

import jsonref
import yaml
from pydantic import BaseModel

from temper.api.base import CLUSTERCTL, GROUP, MOVE, UNREPORTED, VERSION, Json, Object, Resource
from temper.api.console_request import ConsoleRequest
from temper.api.fields import VALIDATIONS, rule
from temper.api.host import Host
from temper.api.host_profile import HostProfile
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClass
from temper.api.node_rollout import NodeRollout
from temper.api.node_service import NodeService
from temper.api.node_set import NodeSet
from temper.api.subnet import AddressLease, Subnet
from temper.manifests.descriptions import WithDocstrings
from temper.state.record import Record

HEADER = "# Generated from temper/api by `make crds`. Do not edit.\n"
MAX_NAME = 253
"""Kubernetes' own limit."""
READY = '.status.conditions[?(@.type=="Ready")]'
MOVES_WITH_ITS_NAMESPACE = {CLUSTERCTL: "", MOVE: ""}
SCALE = {
    "specReplicasPath": ".spec.replicas",
    "statusReplicasPath": ".status.replicas",
    "labelSelectorPath": ".status.selector",
}


def column(name: str, path: str, type_: str = "string", *, wide: bool = False) -> Json:
    return {"name": name, "type": type_, "jsonPath": path, "priority": int(wide)}


AGE = column("Age", ".metadata.creationTimestamp", "date")
WHY = [column("Reason", f"{READY}.reason"), AGE, column("Message", f"{READY}.message", wide=True)]


@dataclass(frozen=True)
class Definition:
    model: type[Object]
    short_name: str
    columns: list[Json]
    max_name: int = 240  # leaves room for the prefix of its Record's name
    scalable: bool = False
    moves: bool = True


DEFINITIONS = [
    Definition(
        Host,
        "th",
        [
            column("State", ".status.state"),
            column("Machine", ".status.machine"),
            column("Power", ".status.power"),
            column("Site", ".spec.site"),
            column("BMC", ".spec.bmc.address", wide=True),
            *WHY,
        ],
    ),
    Definition(
        HostProfile,
        "hprof",
        [
            column("Hosts", ".status.hosts", "integer"),
            column("Matching", ".status.matching", "integer"),
            column("Differing", ".status.differing", "integer"),
            *WHY,
        ],
    ),
    Definition(
        MachineClass,
        "mcl",
        [column("Valid", ".status.specValid", "boolean"), column("Image", ".status.image.url", wide=True), *WHY],
    ),
    Definition(
        MetalMachine,
        "mm",
        [
            column("Phase", ".status.phase"),
            column("Host", ".status.host"),
            column("Node", ".status.node"),
            column("Address", '.status.addresses[?(@.type=="InternalIP")].address'),
            column("Class", ".spec.machineClass", wide=True),
            *WHY,
        ],
        max_name=63,  # it becomes the host name
    ),
    Definition(
        Subnet,
        "sn",
        [
            column("Network", ".spec.network"),
            column("CIDR", ".spec.cidr"),
            column("Leased", ".status.leased", "integer"),
            column("Free", ".status.free", "integer"),
            *WHY,
        ],
    ),
    Definition(
        AddressLease,
        "al",
        [column("Subnet", ".spec.subnet"), column("Machine", ".spec.machine"), column("State", ".spec.state"), AGE],
    ),
    Definition(
        NodeSet,
        "nset",
        [
            column("Replicas", ".status.replicas", "integer"),
            column("Running", ".status.running", "integer"),
            column("Up-to-date", ".status.upToDate", "integer"),
            column("Version", ".status.deployedVersion", wide=True),
            *WHY,
        ],
        max_name=58,  # a number is added, and that becomes a host name
        scalable=True,
    ),
    Definition(NodeService, "nsvc", WHY),
    Definition(
        NodeRollout,
        "nro",
        [
            column("Phase", ".status.phase"),
            column("Disruption", ".spec.disruption"),
            column("Total", ".status.total", "integer"),
            column("Succeeded", ".status.succeeded", "integer"),
            column("Failed", ".status.failed", "integer"),
            *WHY,
        ],
        max_name=63,  # it labels its logs
    ),
    Definition(
        ConsoleRequest,
        "creq",
        [column("Host", ".spec.host"), column("User", ".spec.user"), AGE],
        moves=False,  # only its own user may create it, so it would fail the move
    ),
    Definition(
        Record,
        "rec",
        [
            column("Kind", ".spec.kind"),
            column("Step", ".spec.note.step"),
            column("Install", ".spec.operation.note.step"),
            AGE,
        ],
        MAX_NAME,
    ),
]


def schema_of(model: type[BaseModel], *, by_alias: bool = True) -> Json:
    """pydantic's JSON Schema, with no references."""
    schema = model.model_json_schema(by_alias, schema_generator=WithDocstrings)
    return dict(jsonref.replace_refs(schema, merge_props=True, proxies=False))


def structural(schema: Json) -> Json:
    """Rewrites pydantic's JSON Schema in the subset that Kubernetes takes."""
    schema = {key: value for key, value in schema.items() if key != "title" and value is not None}
    if "default" in schema:
        schema["default"] = _without_nulls(schema["default"])
    if options := schema.pop("anyOf", None):
        (only,) = (option for option in options if option.get("type") != "null")
        return structural(only | schema)
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if schema.get("additionalProperties") is True:
        # A Record's facts: pruning them would lose data whenever the CRDs lag behind the code.
        described = {"description": schema["description"]} if "description" in schema else {}
        return {**described, "type": "object", "x-kubernetes-preserve-unknown-fields": True}
    for key in ("items", "additionalProperties"):
        if key in schema:
            schema[key] = structural(schema[key])
    if "properties" in schema:
        schema["properties"] = {name: structural(value) for name, value in schema["properties"].items()}
    return schema


def _without_nulls(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def crd(definition: Definition) -> Json:
    kind = definition.model.KIND
    group = kind.api_version.partition("/")[0]
    source = schema_of(definition.model)
    parts = {name: structural(part) for name, part in source["properties"].items() if name != "metadata"}
    if issubclass(definition.model, Resource) and group == GROUP:
        parts["status"]["default"] = UNREPORTED
    if "status" in parts:
        # It is always written whole. Otherwise managedFields would list each of its fields, and be half of the object.
        parts["status"]["x-kubernetes-map-type"] = "atomic"
    schema = {
        "description": source["description"],
        "type": "object",
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            **parts,
        },
    }
    if (limit := definition.max_name) < MAX_NAME:
        message = f"metadata.name may have at most {limit} characters"
        schema[VALIDATIONS] = [rule(f"size(self.metadata.name) <= {limit}", message)]
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": ({"status": {}} if "status" in parts else {})
        | ({"scale": SCALE} if definition.scalable else {}),
        "additionalPrinterColumns": definition.columns,
        "schema": {"openAPIV3Schema": schema},
    }
    names = {
        "kind": kind.name,
        "plural": kind.plural,
        "singular": kind.name.lower(),
        "shortNames": [definition.short_name],
    }
    if definition.model is not Record:  # they would double what `kubectl get temper` lists
        names["categories"] = ["temper"]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{kind.plural}.{group}",
            "labels": MOVES_WITH_ITS_NAMESPACE if definition.moves else {CLUSTERCTL: ""},
        },
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [version]},
    }


class Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def render() -> dict[str, str]:
    """The text of each file in deploy/crds."""
    return {
        f"{definition.model.KIND.plural}.yaml": HEADER
        + yaml.dump(crd(definition), Dumper=Dumper, sort_keys=False, width=110)
        for definition in DEFINITIONS
    }


if __name__ == "__main__":
    for file_name, text in render().items():
        Path(sys.argv[1], file_name).write_text(text)
