"""Tells a deletion that someone asked for from one that only follows from that of something else."""

from activities.machines.claims import claimed_record
from activities.runtime.definition import Scope
from temper.api.cluster_api import MACHINES, Machine
from temper.api.infrastructure import TemperMachine
from temper.api.machine import MetalMachine
from temper.clients.cascades import is_swept_away
from temper.clients.machines import get_served
from temper.rules.hosts.identity import own_facts
from temper.rules.machines.cascades import orphaning_owner
from temper.state.record import MachineRecord


async def is_unasked(scope: Scope, machine: MetalMachine, record: MachineRecord | None) -> bool:
    """Such a machine goes, and its server, its Node, its leases and its Records stay as they are."""
    if not machine.deleting or record is None or not own_facts(machine, record.spec):
        return False
    server = await claimed_record(scope, record)
    if server and server.spec.operation and server.spec.operation.traits.deletes_machine:
        return False  # that was decided when it began
    if not isinstance(machine, TemperMachine):
        return await is_swept_away(scope.kube, machine)
    owner = await _owner_of(scope, machine, record)
    orphaned = orphaning_owner(machine, owner, machine.owners, record.spec.orphaned_by) is not None
    return orphaned or await is_swept_away(scope.kube, machine, owner)


async def orphaned_by(scope: Scope, machine: MetalMachine, record: MachineRecord) -> str | None:
    if not isinstance(machine, TemperMachine):
        return None
    return orphaning_owner(machine, await _owner_of(scope, machine, record), machine.owners, record.spec.orphaned_by)


async def _owner_of(scope: Scope, machine: TemperMachine, record: MachineRecord) -> Machine | None:
    return machine.owners.machine or await get_served(scope.kube, MACHINES, machine.namespace, record.spec.owner)
