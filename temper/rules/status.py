"""Status is a report: one function for each kind computes it from the resource and the Records."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from temper.api.base import FINALIZER, Condition, Resource, Wait
from temper.api.host import Host, HostState, HostStatus
from temper.api.machine import LastOperation, MetalMachine, MetalMachineStatus, Phase
from temper.api.machine_class import MachineClass, MachineClassStatus
from temper.api.problems import Problem, Reason, one_line
from temper.api.record import ClassFacts, Facts, HostFacts, MachineFacts, Note
from temper.api.subnet import LeaseState, Subnet, SubnetStatus
from temper.rules import inert_fields
from temper.rules.addresses import AddressBook
from temper.rules.classes import current_verdict, failure_message
from temper.rules.identity import holds_claim, lifting_commands, namespace_flag, own_facts, record_missing
from temper.rules.lifecycle import phase_of
from temper.rules.subnets import fault_of, free_spans, is_checked

QUEUED = Problem(
    reason=Reason.QUEUED,
    message="Waiting for a worker to take this up.",
    remedy="If this lasts, check that temper-worker runs.",
)
PAUSED = Problem(
    reason=Reason.PAUSED, message="All action is paused.", remedy="Remove the annotation temper.metal/paused."
)


@dataclass(frozen=True)
class Moment:
    now: datetime
    outage: Problem | None = None
    """What keeps the object's workflow from running, if anything does."""


@dataclass(frozen=True)
class Ready:
    reason: str
    message: str


@dataclass(frozen=True)
class NotReady:
    problem: Problem
    since: datetime | None = None
    step: str | None = None


def host_status(host: Host, found: HostFacts | None, claimant_exists: bool, moment: Moment) -> HostStatus:
    facts = own_facts(host, found)
    inert = inert_fields.of_host(host.spec)
    if facts is None:
        state = HostState.HELD if host.id else HostState.REGISTERING
        return HostStatus(state=state, **_common(host, None, _without_record(host, found, moment), moment, inert))

    held = _why_held(host, facts, claimant_exists)
    if held:
        state = HostState.HELD
    elif facts.claim:
        state = HostState.CLEANING if facts.operation and facts.operation.type == "Deprovision" else HostState.CLAIMED
    elif facts.access is None:
        state = HostState.REGISTERING
    else:
        state = HostState.MAINTENANCE if host.spec.maintenance else HostState.AVAILABLE

    verdict: Ready | NotReady
    if host.paused or host.deleting or (facts.note and facts.note.problem) or not (held or facts.access):
        verdict = _unfinished(host, facts.note, moment)
    elif held:
        verdict = held
    elif state == HostState.MAINTENANCE:
        message, remedy = "No machine may claim this Host.", "Set spec.maintenance to false."
        verdict = NotReady(Problem(reason=Reason.MAINTENANCE, message=message, remedy=remedy))
    else:
        verdict = Ready(state, f"Machine {facts.claim.machine} has it." if facts.claim else "Registered and free.")
    return HostStatus(
        state=state,
        machine=facts.claim.machine if facts.claim else None,
        power=facts.power,
        hardware=facts.hardware,
        **_common(host, facts, verdict, moment, inert),
    )


def _why_held(host: Host, facts: HostFacts, claimant_exists: bool) -> NotReady | None:
    if facts.hold:
        return NotReady(facts.hold.problem, facts.hold.since)
    if facts.claim and not claimant_exists:
        message = f"Machine {facts.claim.machine} has this server, but it or its Record is gone."
        remedy = f"Bring it back to go on with it. {lifting_commands(host)}"
        return NotReady(Problem(reason=Reason.MACHINE_MISSING, message=message, remedy=remedy))
    if facts.adoption and not facts.claim:
        adopter = facts.adoption.machine or f"with `host: {host.name}`"
        message = f"What runs here is kept for the machine {adopter}."
        remedy = f"Create that machine, or run `temper host adopt {host.name}{namespace_flag(host)} --class CLASS`."
        return NotReady(Problem(reason=Reason.AWAITING_ADOPTER, message=message, remedy=remedy))
    return None


def class_status(machine_class: MachineClass, facts: ClassFacts | None, moment: Moment) -> MachineClassStatus:
    checked = current_verdict(machine_class, facts)
    note = facts.note if facts else None
    valid, failures = None, None
    verdict: Ready | NotReady
    if checked and checked.faults:
        valid, failures = False, one_line(failure_message(checked))
        verdict = NotReady(Problem(reason=checked.faults[0].reason, message=failures))
    elif checked and checked.complete:
        valid, verdict = True, Ready("Valid", f"The image is cached at: {', '.join(sorted(checked.images))}.")
    else:
        verdict = _unfinished(machine_class, note, moment)
    common = _common(machine_class, facts, verdict, moment, inert_fields.of_class(machine_class.spec))
    return MachineClassStatus(spec_valid=valid, failure_message=failures, **common)


def subnet_status(subnet: Subnet, book: AddressBook, moment: Moment) -> SubnetStatus:
    facts = book.subnet_facts.get(subnet.name)
    states = [lease.spec.state for lease in book.leases if lease.spec.subnet == subnet.name]
    free = None
    verdict: Ready | NotReady
    if subnet.deleting or subnet.paused or not is_checked(subnet, facts):
        verdict = _unfinished(subnet, facts.note if facts else None, moment)
    elif fault := fault_of(subnet, book.subnets, book.subnet_facts):
        verdict = NotReady(fault)
    else:
        free = min(sum(end - start + 1 for start, end in free_spans(subnet.spec, book.spoken_for)), 2**53)
        verdict = Ready("Valid", "It has addresses to give.") if free else Ready("Full", "No address is free.")
    common = _common(subnet, facts, verdict, moment)
    return SubnetStatus(leased=len(states), retained=states.count(LeaseState.RETAINED), free=free, **common)


def machine_status(
    machine: MetalMachine, found: MachineFacts | None, host: HostFacts | None, moment: Moment
) -> MetalMachineStatus:
    facts = own_facts(machine, found)
    if facts is None:
        phase = Phase.DEPROVISIONING if machine.deleting else Phase.UNKNOWN if machine.id else Phase.PENDING
        last_known = machine.status.host if machine.status else None  # `temper host adopt` offers it
        common = _common(machine, None, _without_record(machine, found, moment), moment)
        return MetalMachineStatus(phase=phase, host=last_known, **common)

    phase = phase_of(machine, facts, host)
    host = host if holds_claim(facts, host) else None
    verdict = _machine_verdict(machine, facts, host, phase, moment)
    common = _common(machine, facts, verdict, moment)
    waiting: Wait | None = common["waiting"]
    last_operation = LastOperation(
        type="Deprovision" if machine.deleting else "Provision",
        state="Successful" if waiting is None else "Failed" if phase == Phase.FAILED else "Processing",
        description=waiting.step or waiting.message if waiting else "The machine is running.",
        time=waiting.since if waiting else host.install.since if host and host.install else moment.now,
    )
    return MetalMachineStatus(
        phase=phase,
        host=facts.host if host or facts.bound else None,
        provider_id=facts.provider_id,
        node=facts.node,
        addresses=facts.addresses or None,
        last_operation=last_operation,
        **common,
    )


def _machine_verdict(
    machine: MetalMachine, facts: MachineFacts, host: HostFacts | None, phase: Phase, moment: Moment
) -> Ready | NotReady:
    if phase == Phase.RUNNING:
        return Ready(phase, f"Running on Host {facts.host}.")
    if phase == Phase.UNKNOWN and host:
        message = f"An earlier deletion of this machine did not finish, and may have erased Host {host.name}."
        return NotReady(Problem(reason=Reason.HOST_LOST, message=message, remedy="Delete the machine again."))
    if phase == Phase.UNKNOWN and facts.note is None:
        message = f"Host {facts.host} no longer records this machine, so Temper cannot tell what runs there."
        remedy = (
            f"Restore the Host and its Record, run `temper host adopt {facts.host}{namespace_flag(machine)}`, "
            "or delete the machine, which then touches no server."
        )
        return NotReady(Problem(reason=Reason.HOST_LOST, message=message, remedy=remedy))
    if phase == Phase.FAILED and host and host.operation and (failure := host.operation.failure):
        way_out = (
            "Deleting this adopted machine would erase its disk, unless it is annotated temper.metal/protect."
            if host.install and host.install.adopted
            else "To start over, delete the machine and create it again."
        )
        problem = failure.problem.model_copy(update={"remedy": f"{failure.problem.remedy} {way_out}"})
        return NotReady(problem, failure.since, failure.step)
    if host and host.hold and not machine.deleting:
        cause = host.hold.problem
        held = Problem(
            reason=Reason.HOST_HELD, message=f"Host {host.name} is Held. {cause.message}", remedy=cause.remedy
        )
        return NotReady(held, host.hold.since)
    return _unfinished(machine, facts.note, moment)


def _without_record(resource: Resource, found: Facts | None, moment: Moment) -> NotReady:
    unreadable = moment.outage is not None and moment.outage.reason == Reason.RECORD_UNREADABLE
    if resource.deleting and FINALIZER not in resource.metadata.finalizers:
        message = f"Temper is done with it. These finalizers remain: {', '.join(resource.metadata.finalizers)}."
        return NotReady(Problem(reason=Reason.OTHER_FINALIZERS, message=message, remedy="See their controllers."))
    if (resource.id or found) and not resource.deleting and not unreadable:
        return NotReady(record_missing(resource, found))
    return _unfinished(resource, None, moment)


def _unfinished(resource: Resource, note: Note | None, moment: Moment) -> NotReady:
    step = note.step if note else None
    if resource.paused:
        return NotReady(PAUSED, step=step)
    if moment.outage or note is None:
        return NotReady(moment.outage or QUEUED, step=step)
    return NotReady(note.problem or Problem(reason=Reason.IN_PROGRESS, message=f"{step}."), note.since, step)


def _common(
    resource: Resource, facts: Facts | None, verdict: Ready | NotReady, moment: Moment, inert: list[str] | None = None
) -> dict[str, Any]:
    before = resource.status
    generation = facts.generation if facts else None

    def condition(type_: str, holds: bool, reason: str, message: str) -> Condition:
        old = before.condition(type_) if before else None
        unchanged = old is not None and old.status == str(holds)
        return Condition(
            type=type_,
            status="True" if holds else "False",
            reason=reason,
            message=message,
            last_transition_time=old.last_transition_time if old and unchanged else moment.now,
            observed_generation=generation,
        )

    waiting = None
    if isinstance(verdict, Ready):
        conditions = [condition("Ready", True, verdict.reason, verdict.message)]
    else:
        problem, earlier = verdict.problem, before.waiting if before else None
        conditions = [condition("Ready", False, problem.reason, str(problem))]
        waiting = Wait(
            step=verdict.step,
            reason=problem.reason,
            message=problem.message,
            remedy=problem.remedy or None,
            since=verdict.since or (earlier.since if earlier and earlier.reason == problem.reason else moment.now),
        )
    if resource.paused:
        conditions.append(condition("Paused", True, PAUSED.reason, str(PAUSED)))
    if inert:
        message = f"This release does not act on: {', '.join(inert)}."
        conditions.append(condition("FieldsSupported", False, "NotImplemented", message))
    return {"observed_generation": generation, "conditions": conditions, "waiting": waiting}
