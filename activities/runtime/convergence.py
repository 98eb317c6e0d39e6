"""The end of an object's workflow."""

from activities.machines.claims import claimed_record
from activities.machines.enrolment import require_host_followed
from activities.runtime.definition import Scope, cached, defn
from activities.runtime.progress import record_of
from temper.clients.machines import get_machine
from temper.rules.hosts.identity import own_facts
from temper.state.fleet_record import SetRecord
from temper.state.record import MachineRecord, Record
from temper.state.work import Trigger


@defn
@cached
async def mark_converged(scope: Scope, trigger: Trigger) -> None:
    def write(record: Record) -> None:
        record.spec.note, record.spec.handled = None, trigger.inputs
        # A set has just noted the generation that it read, which may be later than the trigger's. Plans go by that.
        if trigger.paused or not isinstance(record, SetRecord):
            record.spec.generation = trigger.generation

    if (record := await record_of(scope, trigger.ref)) is None:
        return
    if isinstance(record, MachineRecord):
        machine = await get_machine(scope.kube, trigger.ref.kind, trigger.ref.namespace, trigger.ref.name)
        server = await claimed_record(scope, record)
        if machine and server and own_facts(machine, record.spec) and not (trigger.paused or machine.deleting):
            await require_host_followed(scope, record, server)
    await scope.records.update(record, write)
