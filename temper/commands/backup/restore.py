"""Puts a backup into a cluster. It only ever creates, so it can be run again."""

import contextlib
from dataclasses import dataclass

from temper.api.base import Json, Object, Resource
from temper.api.core import Secret
from temper.api.fields import checked_name
from temper.api.host import Host
from temper.api.node_rollout import NodeRollout
from temper.api.problems import UserError
from temper.api.subnet import AddressLease
from temper.clients.kubernetes import Conflict, Kube, KubeError, path_of
from temper.clients.many import map_concurrently
from temper.clients.records import Records
from temper.commands.backup.archive import Backup
from temper.commands.backup.contents import MODELS, ORDER, label, portable, references, typed_anyhow
from temper.rules.hosts.identity import lock_is_abandoned
from temper.state.claim import KeptData
from temper.state.fleet_record import RolloutFacts
from temper.state.record import HostFacts, HostRecord, Record, ServerFacts, ServerRecord

NAMESPACES = "/api/v1/namespaces"
FAULTS_SHOWN = 10
REMADE = ("MachineClass", "Subnet", "Budget", "NodeService")
"""Temper makes these Records as it needs them, and nothing refers to their ids."""


@dataclass(frozen=True)
class Item:
    manifest: Json
    obj: Object
    fault: str | None
    """Why the object cannot be read. It is restored all the same, and its status then reports the fault."""


@dataclass(frozen=True)
class RestorePlan:
    namespaces: list[str]
    items: list[Item]
    """The namespaces and the items are those that must be created."""
    present: int
    notes: list[str]


async def check(kube: Kube, backup: Backup, home: str) -> RestorePlan:
    """Changes nothing. `home` is Temper's own namespace in this cluster."""
    items = [_item(manifest, home) for manifest in (*backup.objects, *(backup.secrets or []))]
    # A rollout without an id is left out, since nothing could tell whether it has run since the backup.
    untracked = [item for item in items if isinstance(item.obj, NodeRollout) and item.obj.id is None]
    items = [item for item in items if item not in untracked]
    if not await _has_namespace(kube, home):
        raise UserError(f"This cluster has no namespace {home}. Install Temper first, or give --system-namespace.")
    absent = [
        namespace
        for namespace in sorted({item.obj.namespace for item in items})
        if not await _has_namespace(kube, namespace)
    ]
    faults: list[str] = []

    left_out: list[Item] = []
    kept_logins: list[Secret] = []

    async def is_new(item: Item) -> bool:
        obj = item.obj
        if (raw := await kube.get_raw(obj.KIND, obj.namespace, obj.name)) is None:
            refusals = await _refusals(kube, item, home if obj.namespace in absent else obj.namespace)
            if refusals and item.fault:
                left_out.append(item)
                return False
            faults.extend(refusals)
            return True
        found, _ = typed_anyhow(raw)
        if isinstance(obj, Secret) and isinstance(found, Secret) and obj.value("password") != found.value("password"):
            kept_logins.append(found)
        if found.deleting:
            faults.append(f"{label(obj)} is being deleted here.")
        elif None not in (ids := {_identity(obj), _identity(found)}) and len(ids) > 1:
            if lock := await _abandoned_lock(kube, found):
                _inherit_data(items, lock)
            else:
                faults.append(f"{label(obj)} exists here, and is another one.")
        return False

    new = [item for item, wanted in zip(items, await map_concurrently(items, is_new), strict=True) if wanted]
    if faults:
        more = f" And {len(faults) - FAULTS_SHOWN} more." if len(faults) > FAULTS_SHOWN else ""
        listing = " ".join(sorted(faults)[:FAULTS_SHOWN]) + more
        raise UserError(f"Nothing was restored. {listing} Restore into a cluster that has Temper, and none of these.")
    notes = [f"{label(item.obj)} had not been taken up, and is left out." for item in untracked]
    notes += [
        f"{label(secret)} has another password here than in the backup, and is kept. If the backup's is the newer, "
        "delete the Secret and restore again."
        for secret in kept_logins
    ]
    notes += [note for item in new if (note := _unfinished(item.obj))]
    notes += [
        f"{label(item.obj)} cannot be read ({item.fault}), and comes back as it was." for item in new if item.fault
    ]
    notes += [
        f"{label(item.obj)} cannot be read ({item.fault}), is refused here, and is left out." for item in left_out
    ]
    return RestorePlan(absent, new, len(items) - len(new) - len(left_out), notes + await _lacking(kube, items))


def _item(manifest: Json, home: str) -> Item:
    try:
        manifest = portable(MODELS[manifest["kind"]], manifest)
        obj, fault = typed_anyhow(manifest)
    except (KeyError, TypeError, AttributeError):
        raise UserError("The archive holds an object that this release does not know. Use a newer one.") from None
    if obj.KIND == Record.KIND and obj.name.startswith(ServerRecord.name_for("")):
        manifest["metadata"]["namespace"] = obj.metadata.namespace = home
    checked_name(obj.namespace)
    checked_name(obj.name)
    return Item(manifest, obj, fault)


def _identity(obj: Object) -> str | None:
    match obj:
        case Resource():
            return obj.id
        case AddressLease():
            return obj.spec.machine_id
        case Record() if obj.spec.kind not in REMADE:
            return obj.spec.id
    return None


async def _abandoned_lock(kube: Kube, obj: Object) -> ServerFacts | None:
    """A deleted Host leaves its lock if the server holds data. The restored Host takes that over."""
    if not (isinstance(obj, Record) and isinstance(lock := obj.spec, ServerFacts)):
        return None
    owner = await kube.get(Host, lock.host_namespace, lock.host)
    record = await Records(kube).get(HostRecord, lock.host_namespace, lock.host)
    return lock if lock_is_abandoned(lock, owner, record.spec if record else None) else None


def _inherit_data(items: list[Item], lock: ServerFacts) -> None:
    """The server has had another Host since the backup, so the archive does not know whose data its disks hold."""
    for item in items:
        if isinstance(item.obj, Record) and isinstance(facts := item.obj.spec, HostFacts) and facts.sought == lock.name:
            item.manifest["spec"]["kept"] = (lock.kept or KeptData()).to_json()


async def _has_namespace(kube: Kube, name: str) -> bool:
    return bool((await kube.request("GET", NAMESPACES, query={"fieldSelector": f"metadata.name={name}"}))["items"])


async def _refusals(kube: Kube, item: Item, namespace: str) -> list[str]:
    """Validates by a dry run. That needs an existing namespace, so `namespace` may differ from the item's."""
    manifest = item.manifest | {"metadata": item.manifest["metadata"] | {"namespace": namespace}}
    query = {"dryRun": "All", "fieldValidation": "Strict"}
    try:
        with contextlib.suppress(Conflict):
            await kube.request("POST", path_of(item.obj.KIND, namespace), manifest, query=query)
    except KubeError as error:
        if error.status not in (400, 403, 422):
            raise
        why = f"HTTP {error.status}" if item.obj.KIND.name == "Secret" else str(error)[:300]
        return [f"{label(item.obj)} is refused: {why}."]
    return []


def _unfinished(obj: Object) -> str | None:
    match obj:
        case Record(spec=HostFacts(operation=operation) as facts) if operation and facts.under_way:
            return f"Host {obj.namespace}/{facts.name} was in a {operation.type}. Look at its machine afterwards."
        case Record(spec=RolloutFacts(outcome=None) as rollout):
            return f"NodeRollout {obj.namespace}/{rollout.name} had not ended, and comes back cancelled."
    return None


async def _lacking(kube: Kube, items: list[Item]) -> list[str]:
    coming = {(type(item.obj), item.obj.namespace, item.obj.name) for item in items}
    wanted: list[tuple[type[Object], str, str]] = [
        (source.model, namespace, source.name)
        for (namespace, source), needed in references(item.obj for item in items).items()
        if needed and (source.model, namespace, source.name) not in coming
    ]
    found = await map_concurrently(wanted, lambda key: kube.get(*key))
    return [
        f"{model.KIND.name} {namespace}/{name} is missing. What needs it waits until you create it."
        for (model, namespace, name), there in zip(wanted, found, strict=True)
        if there is None
    ]


async def carry_out(kube: Kube, plan: RestorePlan) -> None:
    async def create(path: str, manifest: Json) -> None:
        with contextlib.suppress(Conflict):
            await kube.request("POST", path, manifest)

    for name in plan.namespaces:
        await create(NAMESPACES, {"metadata": {"name": name}})
    for model in ORDER:
        wave = [item for item in plan.items if item.obj.KIND == model.KIND]
        await map_concurrently(wave, lambda item: create(path_of(item.obj.KIND, item.obj.namespace), item.manifest))
