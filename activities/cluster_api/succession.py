"""Finds the machines that are leaving a server which a new TemperMachine should get."""

from collections.abc import Sequence

from activities.runtime.definition import Scope
from temper.api.cluster_api import owner_name
from temper.api.machine import MetalMachine
from temper.clients.machines import deleted_owners
from temper.rules.cluster_api.succession import Departure, held_by_siblings, may_leave_data
from temper.rules.hosts.choice import Candidate, Demand
from temper.rules.hosts.data_disks import owner_of
from temper.state.record import MachineRecord


async def departures_for(
    scope: Scope, demand: Demand, pool: Sequence[Candidate], machines: Sequence[MetalMachine]
) -> list[Departure]:
    namespace, held = demand.machine.namespace, held_by_siblings(demand, pool)
    # Cluster API drains the Node before it deletes the TemperMachine, so meanwhile only the Machine shows it.
    needs_owners = any(map(may_leave_data, held))
    draining = await deleted_owners(scope.kube, namespace, owner_of(demand.machine).name) if needs_owners else {}
    by_id = {machine.id: machine for machine in machines}
    departures = []
    for candidate in held:
        assert candidate.facts
        claim, operation = candidate.facts.claim, candidate.facts.operation
        assert claim
        since = operation.since if operation and operation.traits.deletes_machine else None
        sibling = by_id.get(claim.id)
        since = since or (sibling.metadata.deletion_timestamp if sibling else None)
        owner = owner_name(sibling, "Machine") if sibling and not since else None
        if since := since or draining.get(owner or ""):
            record = await scope.records.get(MachineRecord, namespace, claim.machine)
            snapshot = record.spec.class_snapshot if record else None
            erase = snapshot.erase.on_release if snapshot else "RootDisk"
            departures.append(Departure(candidate, since, erase, owner))
    return departures
