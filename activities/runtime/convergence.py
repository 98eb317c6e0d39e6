"""The end of an object's workflow."""

from typing import TypeVar

from activities.hosts.ownership import claimant_exists
from activities.machines.claims import claimed_record
from activities.machines.enrolment import require_host_followed
from activities.runtime.definition import Scope, cached, defn
from activities.runtime.progress import record_of
from temper.api.base import Status, Wait, now
from temper.api.host import Host
from temper.api.machine_class import MachineClass
from temper.api.node_rollout import NodeRollout
from temper.clients.machines import get_machine
from temper.rules.fleet.status import rollout_status
from temper.rules.hosts.identity import own_facts
from temper.rules.hosts.status import class_status, host_status
from temper.rules.machines.status import machine_status
from temper.rules.verdicts import Moment
from temper.state.fleet_record import RolloutRecord
from temper.state.record import ClassRecord, HostRecord, MachineRecord, Record
from temper.state.work import Ref, Trigger

R = TypeVar("R", bound=Record)


@defn
@cached
async def mark_converged(scope: Scope, trigger: Trigger) -> Wait | None:
    """Returns what the object is left waiting for, for the Temporal UI. The watcher may not have written it yet."""
    if (record := await record_of(scope, trigger.ref)) is None:
        return None
    if isinstance(record, MachineRecord):
        status = await _converge_machine(scope, trigger, record)
    else:
        status = await _status(scope, trigger.ref, await _mark_handled(scope, trigger, record))
    return status.waiting if status else None


async def _mark_handled(scope: Scope, trigger: Trigger, record: R) -> R:
    def write(record: Record) -> None:
        record.spec.note, record.spec.handled, record.spec.generation = None, trigger.inputs, trigger.generation

    return await scope.records.update(record, write)


async def _converge_machine(scope: Scope, trigger: Trigger, record: MachineRecord) -> Status | None:
    machine = await get_machine(scope.kube, trigger.ref.kind, trigger.ref.namespace, trigger.ref.name)
    server = await claimed_record(scope, record)
    if machine and server and own_facts(machine, record.spec) and not (trigger.paused or machine.deleting):
        await require_host_followed(scope, record, server)
    record = await _mark_handled(scope, trigger, record)
    return machine_status(machine, record.spec, server.spec if server else None, Moment(now())) if machine else None


async def _status(scope: Scope, ref: Ref, record: Record) -> Status | None:
    kube, namespace, moment = scope.kube, ref.namespace, Moment(now())
    match record:
        case HostRecord() if host := await kube.get(Host, namespace, ref.name):
            return host_status(host, record.spec, await claimant_exists(scope, record), moment)
        case ClassRecord() if machine_class := await kube.get(MachineClass, namespace, ref.name):
            return class_status(machine_class, record.spec, moment)
        case RolloutRecord() if rollout := await kube.get(NodeRollout, namespace, ref.name):
            return rollout_status(rollout, record.spec, moment)
    return None
