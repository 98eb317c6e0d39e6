"""A machine's arrival, and what is to be done for it next."""

import asyncio
from uuid import uuid4

from activities.definition import Scope, defn
from activities.kubernetes.addresses import leave_leases
from activities.kubernetes.classes import refresh_recipe
from activities.kubernetes.marks import let_go, mark
from activities.kubernetes.nodes import has_joined
from temper.api.machine import MetalMachine, Phase
from temper.api.record import HostRecord, MachineFacts, MachineRecord
from temper.api.work import Ref, Task
from temper.rules.host_choice import is_offered_to
from temper.rules.identity import own_facts
from temper.rules.lifecycle import came_up_late, next_operation, phase_of


@defn
async def enrol_machine(scope: Scope, ref: Ref) -> Task | None:
    """Gives the machine its Record, and returns the operation that it needs, if any."""
    namespace, name = ref.namespace, ref.name
    machine, record = await asyncio.gather(
        scope.kube.get(MetalMachine, namespace, name), scope.records.get(MachineRecord, namespace, name)
    )
    if machine is None or machine.paused:
        return None
    if record and record.spec.host is None and machine.id is None and not own_facts(machine, record.spec):
        await scope.kube.delete(record)  # of an earlier machine of this name, which never chose a server
        record = None
    if record is None or not own_facts(machine, record.spec):
        if machine.deleting:
            await leave_leases(scope, namespace, machine.id or "", in_use=True)
            await let_go(scope.kube, machine)
            return None
        if record or (machine.id and not await _offered(scope, machine)):
            return None  # in the middle of a restore
        record = await scope.records.create(MachineRecord, namespace, _new_facts(machine))
    await mark(scope.kube, machine, record.spec.id)

    def looked_at(record: MachineRecord) -> None:
        record.spec.generation = machine.metadata.generation

    record = await scope.records.update(await refresh_recipe(scope, machine, record), looked_at)
    facts = record.spec
    host_record = await scope.records.get(HostRecord, namespace, facts.host) if facts.host else None
    host = host_record.spec if host_record else None
    phase = phase_of(machine, facts, host)
    offered = phase in (Phase.UNKNOWN, Phase.FAILED) and await _offered(scope, machine)
    operation = next_operation(machine, facts, host, offered=offered)
    if phase == Phase.FAILED and host and came_up_late(host, node_ready=await has_joined(scope, record, host)):
        operation = "Provision"
    return Task(type=operation, namespace=namespace, name=name, id=facts.id) if operation else None


def _new_facts(machine: MetalMachine) -> MachineFacts:
    id_ = machine.id or str(uuid4())
    return MachineFacts(
        name=machine.name,
        id=id_,
        provider_id=f"temper://{machine.namespace}/{id_}",
        machine_class=machine.spec.machine_class,
        named_host=machine.spec.host,
        bound=machine.id is not None,  # it has had a server, so it may adopt one but never install on one
    )


async def _offered(scope: Scope, machine: MetalMachine) -> bool:
    return any(
        is_offered_to(machine, each.spec) for each in await scope.records.list_all(HostRecord, machine.namespace)
    )
