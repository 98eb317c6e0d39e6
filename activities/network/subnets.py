"""Enrols a Subnet, removes its stray leases, and holds up its deletion while it has leases."""

import asyncio
from datetime import UTC, datetime
from uuid import uuid4

from activities.runtime.definition import Scope, defn
from activities.runtime.marks import let_go, mark, stop_if_paused
from temper.api.problems import Reason, Waiting
from temper.api.subnet import AddressLease, LeaseState, Subnet
from temper.rules.network.addresses import is_stray
from temper.state.record import MachineRecord
from temper.state.subnet_record import SubnetFacts, SubnetRecord
from temper.state.work import Ref


@defn
async def tend_subnet(scope: Scope, ref: Ref) -> None:
    subnet, record = await asyncio.gather(
        scope.kube.get(Subnet, ref.namespace, ref.name), scope.records.get(SubnetRecord, ref.namespace, ref.name)
    )
    if subnet is None:
        if record:
            await scope.kube.delete(record)
        return
    stop_if_paused(subnet)
    await mark(scope.kube, subnet, None)  # before the Record, without which nothing is leased from it
    if record is None and not subnet.deleting:  # nothing can be created in a namespace that is being deleted
        record = await scope.records.create(SubnetRecord, ref.namespace, SubnetFacts(name=ref.name, id=str(uuid4())))

    def note_cidr(record: SubnetRecord) -> None:
        if record.spec.cidr != subnet.spec.cidr:
            record.spec.cidr, record.spec.since = subnet.spec.cidr, datetime.now(UTC)

    if record:
        await scope.records.update(record, note_cidr)
    leases = [
        lease for lease in await scope.kube.list_all(AddressLease, ref.namespace) if lease.spec.subnet == ref.name
    ]
    leases = [lease for lease in leases if not await _remove_if_stray(scope, lease)]
    if subnet.deleting and leases:
        raise Waiting(
            Reason.SUBNET_IN_USE,
            f"It still has {len(leases)} leases, such as {leases[0].name} of the machine {leases[0].spec.machine}.",
            "Delete their machines. Delete a Retained AddressLease yourself, once its server is off.",
        )
    if subnet.deleting:
        await let_go(scope.kube, subnet)


async def _remove_if_stray(scope: Scope, lease: AddressLease) -> bool:
    if lease.spec.state != LeaseState.RESERVED:
        return False
    holder = await scope.records.get(MachineRecord, lease.namespace, lease.spec.machine)
    if stray := is_stray(lease, holder.spec if holder else None):
        await scope.kube.delete(lease)
    return stray
