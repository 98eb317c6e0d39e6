"""What belongs in a backup, and in which form."""

from collections import defaultdict
from collections.abc import Iterable

from temper.api.base import FINALIZER, FORCE_DELETION, REQUEST, Json, Object
from temper.api.core import ConfigMap, Secret
from temper.api.host import Host
from temper.api.host_profile import HostProfile
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClass
from temper.api.node_rollout import NodeRollout
from temper.api.node_service import NodeService
from temper.api.node_set import NodeSet
from temper.api.subnet import AddressLease, Subnet
from temper.clients.reading import Unreadable, parse, parse_or_stand_in
from temper.clients.revisions import names_of
from temper.rules.fleet.revisions import Source, all_sources_of, sources_of
from temper.rules.machines.classes import secrets_of
from temper.state.fleet_record import RolloutFacts, SetFacts
from temper.state.kinds import RECORD_OF
from temper.state.record import HostFacts, MachineFacts, Record

ORDER: tuple[type[Object], ...] = (
    Secret,
    ConfigMap,
    AddressLease,
    MachineClass,
    Subnet,
    NodeService,
    HostProfile,
    Record,
    Host,
    MetalMachine,
    NodeSet,
    NodeRollout,
)
"""The order of a restore. Leases precede all that could want their addresses. A class or a Subnet precedes its Record,
which Temper would otherwise clear away; all else follows its Record, and so never looks lost."""
MODELS = {model.KIND.name: model for model in ORDER}
_RECORDS = {model.PREFIX: model for model in RECORD_OF.values()}


def _model_of(manifest: Json) -> type[Object]:
    model = MODELS[manifest["kind"]]
    return _RECORDS.get(manifest["metadata"]["name"].partition(".")[0], Record) if model is Record else model


def typed(manifest: Json) -> Object:
    return parse(_model_of(manifest), manifest)


def typed_anyhow(manifest: Json) -> tuple[Object, str | None]:
    """As much of the object as can be read, and the fault, if any. An unreadable Record keeps only its metadata."""
    try:
        return typed(manifest), None
    except Unreadable as error:
        fault = str(error).partition(": ")[2]
    try:
        return parse_or_stand_in(_model_of(manifest), manifest), fault
    except Unreadable:
        return _bare(manifest), fault


def _bare(manifest: Json) -> Object:
    class Bare(Object):
        KIND = MODELS[manifest["kind"]].KIND

    return Bare.model_validate(manifest)


def label(obj: Object) -> str:
    return f"{obj.KIND.name} {obj.namespace}/{obj.name}"


def portable(model: type[Object], raw: Json) -> Json:
    """Drops what is valid in only one cluster, such as owner references, which would get the object deleted."""
    before = raw["metadata"]
    metadata = {
        "name": before["name"],
        "namespace": before["namespace"],
        "labels": {key: value for key, value in (before.get("labels") or {}).items() if key != FORCE_DELETION},
        "annotations": {key: value for key, value in (before.get("annotations") or {}).items() if key != REQUEST},
        "finalizers": [finalizer for finalizer in before.get("finalizers") or [] if finalizer == FINALIZER],
    }
    body = {key: value for key, value in raw.items() if key != "status"}
    if issubclass(model, Record):  # spec.uid reveals a restore, and a Record has none until its first update
        body["spec"] = {"uid": before.get("uid")} | body["spec"]
    return body | {"apiVersion": model.KIND.api_version, "kind": model.KIND.name, "metadata": metadata}


def references(objects: Iterable[Object]) -> dict[tuple[str, Source], bool]:
    """The Secrets and ConfigMaps that the objects refer to, by namespace, and whether any cannot do without it."""
    needed: defaultdict[tuple[str, Source], bool] = defaultdict(bool)
    for obj in objects:
        for source in _sources(obj):
            needed[obj.namespace, source] |= not source.optional
    return dict(needed)


def _sources(obj: Object) -> list[Source]:
    match obj:
        case Host():
            return [
                Source(Secret, ref.name) for ref in (obj.spec.bmc.credentials_secret, obj.spec.bmc.ca_secret) if ref
            ]
        case MachineClass():
            return [Source(Secret, ref.name) for ref in secrets_of(obj.spec)]
        case NodeSet():
            return sources_of(obj, [])
        case NodeService():
            return all_sources_of(obj.spec)
        case Record(spec=MachineFacts() as machine):
            return _of_class_snapshots([machine])
        case Record(spec=HostFacts() as host):
            return _of_class_snapshots(host.remains)
        case Record(spec=SetFacts(revision=revision)) if revision:
            return [Source(Secret, name) for name in names_of(revision)]
        case Record(spec=RolloutFacts(revisions=revisions)):
            return [Source(Secret, name) for stored in revisions.values() for name in names_of(stored)]
    return []


def _of_class_snapshots(machines: list[MachineFacts]) -> list[Source]:
    """A machine outlives its class, and stays in its cluster when the class names another."""
    return [
        Source(Secret, ref.name, optional=True)
        for machine in machines
        if machine.class_snapshot
        for ref in secrets_of(machine.class_snapshot)
    ]
