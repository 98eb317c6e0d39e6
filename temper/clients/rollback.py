"""Marks the Records from an etcd snapshot as restored, like those from a backup. It is safe to interrupt and repeat."""

import contextlib

from temper.api.base import REQUEST, Json, Metadata, Resource, now
from temper.api.host import Host
from temper.api.node_rollout import NodeRollout
from temper.api.node_set import NodeSet
from temper.api.subnet import AddressLease
from temper.clients.kubernetes import Kube, KubeError, Unreadable, path_of
from temper.clients.machines import of_both_kinds
from temper.clients.many import map_concurrently
from temper.clients.records import Records
from temper.rules.hosts import restores
from temper.rules.hosts.identity import holds_claim
from temper.state.ledger import GivenAddress
from temper.state.record import HostRecord, MachineRecord, Record


async def mark_as_restored(kube: Kube, records: list[Json], lost: list[GivenAddress]) -> None:
    """Conflict if something has changed since `records` were listed."""
    mark = restores.rollback_mark(now())

    async def mark_record(raw: Json) -> None:
        if not str(raw.setdefault("spec", {}).get("uid")).startswith(restores.ROLLED_BACK):
            path = path_of(Record.KIND, raw["metadata"]["namespace"], raw["metadata"]["name"])
            await kube.request("PUT", path, raw | {"spec": raw["spec"] | {"uid": mark}})

    await map_concurrently(records, mark_record)
    for namespace in {raw["metadata"]["namespace"] for raw in records}:
        await _drop_requests(kube, namespace)
    for entry in lost:
        await retain(kube, entry, displacing=True)


async def _drop_requests(kube: Kube, namespace: str) -> None:
    """Requests in a snapshot may have been carried out since. Any other restore voids them by changing the UID."""
    asked: list[Resource] = [*await of_both_kinds(lambda model: kube.list_readable(model, namespace))]
    for model in (Host, NodeSet, NodeRollout):
        asked += await kube.list_readable(model, namespace)
    for resource in asked:
        if REQUEST in resource.metadata.annotations:
            await kube.patch(resource, {"metadata": {"annotations": {REQUEST: None}}})


async def retain(kube: Kube, entry: GivenAddress, *, displacing: bool) -> None:
    """`displacing`: a lease that the store has for the address is known to be older than the entry."""
    namespace, records = entry.namespace, Records(kube)
    name = AddressLease.name_for(entry.lease.address)
    with contextlib.suppress(Unreadable):
        lease = await kube.get(AddressLease, namespace, name)
        if lease and not displacing:
            return
        holder = await records.get(MachineRecord, namespace, lease.spec.machine) if lease else None
        if holder and lease and holder.spec.id == lease.spec.machine_id and holder.spec.bound:
            if holder.spec.id == entry.lease.machine_id:
                return  # the snapshot already has this lease
            server = await records.get(HostRecord, namespace, holder.spec.host) if holder.spec.host else None
            host = await kube.get(Host, namespace, server.spec.name) if server else None
            if host and server and holds_claim(holder.spec, server.spec):
                await kube.replace(server.model_copy(update={"spec": restores.outlived(server.spec, host, now())}))
        retained = restores.retained(entry.lease, entry.host)
        if lease:
            await kube.replace(lease.model_copy(update={"spec": retained}))
            return
        try:
            await kube.create(AddressLease(metadata=Metadata(name=name, namespace=namespace), spec=retained))
        except KubeError as error:
            if error.status not in (403, 404):  # its namespace is not in the snapshot, or is being deleted
                raise
