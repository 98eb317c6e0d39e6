"""Reads a backup from a cluster; or labels the same things for `clusterctl move`."""

import json

from temper.api.base import MOVE, Json, Object, now
from temper.api.core import ConfigMap, Secret
from temper.api.host import Host
from temper.api.host_profile import HostProfile
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClass
from temper.api.node_rollout import NodeRollout
from temper.api.node_service import NodeService
from temper.api.node_set import NodeSet
from temper.api.problems import UserError
from temper.api.subnet import AddressLease, Subnet
from temper.clients.kubernetes import RECORD_OF, Kube, path_of
from temper.clients.many import map_concurrently
from temper.clients.profiles import list_installed
from temper.clients.reading import CUT_OFF
from temper.commands.backup.archive import Backup
from temper.commands.backup.contents import label, portable, references, typed_anyhow
from temper.rules.fleet.revisions import Source
from temper.state.record import Record, ServerRecord

# A Record is written before its object gets an id, and a lease before its Record names it. Reading in the opposite
# order means that the backup has the Record of every id, and the lease that any Record names.
READ_IN_ORDER = (
    *(NodeRollout, NodeSet, MetalMachine, Host),
    *(HostProfile, NodeService, Subnet, MachineClass, Record, AddressLease),
)


async def gather(kube: Kube, namespace: str | None, home: str, *, with_secrets: bool) -> tuple[Backup, list[str]]:
    """`home` is Temper's own namespace. Also returns what a person should know."""
    created = now()
    objects, notes = await _own_objects(kube, namespace)
    if namespace not in (None, home):
        locks, _ = await kube.list_raw(Record.KIND, home, labels=f"{RECORD_OF}={ServerRecord.PREFIX}")
        objects += [portable(Record, lock) for lock in locks if lock["spec"].get("hostNamespace") == namespace]
    read = [typed_anyhow(manifest) for manifest in objects]
    for manifest, (obj, fault) in zip(objects, read, strict=True):
        if fault:
            extent = "without its deepest levels" if CUT_OFF in json.dumps(manifest) else "as it is"
            notes.append(f"{label(obj)} cannot be read ({fault}). The backup holds it {extent}.")
    wanted = {
        key: needed
        for key, needed in references(obj for obj, _ in read).items()
        if with_secrets or key[1].model is ConfigMap
    }

    async def fetch(key: tuple[str, Source]) -> Json | None:
        namespace, source = key
        raw = await kube.get_raw(source.model.KIND, namespace, source.name)
        if raw is None and wanted[key]:
            notes.append(f"{source} does not exist in {namespace}, though it is referred to.")
        return raw and portable(source.model, raw)

    found = [manifest for manifest in await map_concurrently(wanted, fetch) if manifest]
    secrets = [manifest for manifest in found if manifest["kind"] == Secret.KIND.name]
    objects += [manifest for manifest in found if manifest["kind"] != Secret.KIND.name]
    return Backup(created, objects, secrets if with_secrets else None), notes


async def _own_objects(kube: Kube, namespace: str | None) -> tuple[list[Json], list[str]]:
    objects, notes = [], []
    for model in READ_IN_ORDER:
        # A user who may not list the profiles must not get a backup that lacks them.
        for raw in await list_installed(kube, model.KIND, namespace, absent_on=[404]):
            if model is Record and raw["spec"].get("kind") == "Store":
                continue  # it is about this cluster's etcd
            objects.append(portable(model, raw))
            if raw["metadata"].get("deletionTimestamp"):
                leaving, _ = typed_anyhow(objects[-1])
                notes.append(f"{label(leaving)} is being deleted. After a restore, delete it again.")
    if not objects:
        raise UserError(f"There is nothing of Temper's in {namespace or 'this cluster'}. See `kubectl get temper -A`.")
    return objects, notes


async def label_for_move(kube: Kube, namespace: str) -> tuple[int, list[str]]:
    """Returns how many Secrets and ConfigMaps will now travel, and what a person should know."""
    objects = [typed_anyhow(manifest)[0] for manifest in (await _own_objects(kube, namespace))[0]]
    wanted = references(objects)
    notes = [_busy(obj) for obj in objects if isinstance(obj, Record) and obj.spec.under_way]

    async def mark(key: tuple[str, Source]) -> bool:
        source = key[1]
        model: type[Object] = source.model
        found = await kube.get(model, namespace, source.name)
        if found is None and wanted[key]:
            notes.append(f"{source} does not exist in {namespace}, though it is referred to.")
        if found and MOVE not in found.metadata.labels:
            path, patch = path_of(model.KIND, namespace, source.name), {"metadata": {"labels": {MOVE: ""}}}
            await kube.request("PATCH", path, patch, "application/merge-patch+json")
        return found is not None

    return sum(await map_concurrently(wanted, mark)), notes


def _busy(record: Record) -> str:
    return f"{record.spec.kind} {record.spec.name} has work under way, which blocks the move until it is over."
