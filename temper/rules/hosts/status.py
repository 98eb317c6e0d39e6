"""The status of Hosts, classes and Subnets: a report, computed from the resource and the Records."""

from collections.abc import Sequence

from temper.api.host import Hardware, Host, HostState, HostStatus
from temper.api.host_profile import HostProfile
from temper.api.machine_class import MachineClass, MachineClassStatus
from temper.api.problems import Problem, Reason, one_line
from temper.api.subnet import LeaseState, Subnet, SubnetStatus
from temper.rules.hosts import retirement
from temper.rules.hosts.data_disks import as_free
from temper.rules.hosts.identity import end_of_maintenance, lifting_commands, namespace_flag, own_facts
from temper.rules.hosts.power import in_maintenance
from temper.rules.hosts.profile_status import matches_profile
from temper.rules.hosts.profiles import shortcomings, unclear
from temper.rules.images.pins import boots_on, image_status, moved_on
from temper.rules.machines.classes import current_verdict, failure_message
from temper.rules.network.addresses import AddressBook
from temper.rules.network.subnets import fault_of, free_spans, is_checked
from temper.rules.verdicts import PAUSED, Finding, Moment, NotReady, Ready, common_status, unfinished, without_record
from temper.state.class_record import ClassFacts
from temper.state.record import HostFacts


def host_status(
    host: Host, found: HostFacts | None, claimant_exists: bool, moment: Moment, profiles: Sequence[HostProfile] = ()
) -> HostStatus:
    facts = own_facts(host, found)
    if facts is None:
        state = HostState.HELD if host.id else HostState.REGISTERING
        return HostStatus(state=state, **common_status(host, None, without_record(host, found, moment), moment))

    held = _why_held(host, facts, claimant_exists)
    if held:
        state = HostState.HELD
    elif facts.operation and facts.operation.parked and (host.in_maintenance or not facts.operation.grace):
        state = HostState.MAINTENANCE
    elif facts.claim:
        state = HostState.CLEANING if facts.operation and facts.operation.traits.deletes_machine else HostState.CLAIMED
    elif facts.operation and facts.operation.traits.follows_profile:
        state = HostState.CONFIGURING
    elif facts.operation:
        state = HostState.INSPECTING if facts.operation.traits.inspects else HostState.CLEANING
    elif facts.retirement:
        state = HostState.RETIRED if facts.is_retired else HostState.CLEANING
    elif facts.access is None:
        state = HostState.REGISTERING
    else:
        state = HostState.MAINTENANCE if host.in_maintenance else HostState.AVAILABLE

    verdict: Ready | NotReady
    is_checked = held or facts.access or state == HostState.RETIRED
    if host.paused or host.deleting or (facts.note and facts.note.problem) or not is_checked:
        verdict = unfinished(host, facts.note, moment)
    elif held:
        verdict = held
    elif facts.own_operation:
        verdict = unfinished(host, facts.note, moment)
    elif facts.retirement:
        done = facts.retirement.done
        verdict = Ready(state, retirement.as_retired(host, done)) if done else NotReady(retirement.wait(host, facts))
    elif state == HostState.MAINTENANCE:
        message = "No machine may claim this Host."
        if facts.claim:
            message = f"Machine {facts.claim.machine} is drained{in_maintenance(facts.power)}."
        message += f" The reason: {host.maintenance_reason}" if host.maintenance_reason else ""
        verdict = NotReady(Problem(reason=Reason.MAINTENANCE, message=message, remedy=end_of_maintenance(host)))
    elif not facts.claim and (bar := unclear(host, profiles) or shortcomings(host, facts.hardware, profiles)):
        verdict = NotReady(bar)
    else:
        verdict = Ready(state, f"Machine {facts.claim.machine} has it." if facts.claim else as_free(host, facts))
    unchanged = host.status.power_since if host.status and host.status.power == facts.power else None
    more = [
        *_age_of_power(host, facts, moment),
        *filter(None, [matches_profile(host, facts.hardware, profiles, facts)]),
    ]
    return HostStatus(
        state=state,
        machine=facts.claim.machine if facts.claim else None,
        power=facts.power,
        power_since=unchanged or moment.now if facts.power else None,
        hardware=_shown_hardware(host, facts),
        bmc_health=facts.bmc_health,
        boot_method=facts.boot_method if facts.hardware else None,
        agent_log=facts.hold.agent_log if facts.hold else None,
        **common_status(host, facts, verdict, moment, more),
    )


def _shown_hardware(host: Host, facts: HostFacts) -> Hardware | None:
    """What a machine's agent reports is shown when the operation ends or stops, in a write that is made anyway."""
    shown = host.status.hardware if host.status else None
    is_same_server = shown and facts.hardware and shown.uuid == facts.hardware.uuid
    return shown if is_same_server and facts.claim and facts.under_way else facts.hardware


def _age_of_power(host: Host, facts: HostFacts, moment: Moment) -> list[Finding]:
    """It names no time while the readings go on, so that a fleet in which nothing changes causes no write."""
    if (readings := moment.readings) is None or facts.power is None or facts.is_retired:
        return []
    before = host.status.condition("PowerCurrent") if host.status else None
    stopped = before if before and before.status == "False" else None
    if host.paused:
        cause: Problem | None = PAUSED
    elif facts.access is None:
        checking = Problem(reason=Reason.HOST_NOT_READY, message="The BMC is being checked.")
        cause = (facts.note and facts.note.problem) or checking
    elif facts.under_way:
        message = "An operation has the server, and reads its power only at the steps that need it."
        return [Finding("PowerCurrent", "Unknown", Reason.IN_PROGRESS, message)]
    elif stopped and not readings.tried and stopped.reason in (Reason.NO_WORKER, Reason.TEMPORAL_UNREACHABLE):
        return [Finding("PowerCurrent", "False", stopped.reason, stopped.message)]  # as an earlier watcher found
    else:
        cause = readings.problem
    if cause is None:
        return [Finding("PowerCurrent", "True", "Polled", f"The BMC is read every {readings.interval}.")]
    if stopped:
        age = stopped.message.partition(". ")[0]
    else:
        known = max(filter(None, (readings.last, before.last_transition_time if before else None)), default=moment.now)
        age = f"The power was last known at {known:%Y-%m-%d %H:%M:%S} UTC"
    return [Finding("PowerCurrent", "False", cause.reason, f"{age}. {cause}")]


def _why_held(host: Host, facts: HostFacts, claimant_exists: bool) -> NotReady | None:
    if facts.hold and facts.retirement:  # its own remedy names commands that a retirement refuses
        remedy = retirement.in_the_way(host) if facts.is_retired else retirement.ways_on(host)
        return NotReady(facts.hold.problem.model_copy(update={"remedy": remedy}), facts.hold.since)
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
        *others, last = checked.faults
        message = " ".join([*map(str, others), last.message])
        verdict = NotReady(Problem(reason=checked.faults[0].reason, message=message, remedy=last.remedy))
    elif checked and checked.complete:
        valid, verdict = True, Ready("Valid", f"The image is cached at: {', '.join(sorted(checked.images))}.")
    else:
        verdict = unfinished(machine_class, note, moment)
    news = moved_on(machine_class, checked) if checked else None
    if news and isinstance(verdict, Ready):
        verdict = Ready(verdict.reason, f"{verdict.message} {news}")
    more = [Finding("ImageMovedOn", "True", Reason.IMAGE_MOVED_ON, news)] if news else []
    image = image_status(next(iter(checked.images.values()), None)) if checked else None
    common = common_status(machine_class, facts, verdict, moment, more)
    platforms = boots_on(checked) if checked else None
    return MachineClassStatus(spec_valid=valid, failure_message=failures, image=image, boots_on=platforms, **common)


def subnet_status(subnet: Subnet, book: AddressBook, moment: Moment) -> SubnetStatus:
    facts = book.subnet_facts.get(subnet.name)
    states = [lease.spec.state for lease in book.leases if lease.spec.subnet == subnet.name]
    free = None
    verdict: Ready | NotReady
    if subnet.deleting or subnet.paused or not is_checked(subnet, facts):
        verdict = unfinished(subnet, facts.note if facts else None, moment)
    elif fault := fault_of(subnet, book.subnets, book.subnet_facts):
        verdict = NotReady(fault)
    else:
        free = min(sum(end - start + 1 for start, end in free_spans(subnet.spec, book.spoken_for)), 2**53)
        verdict = Ready("Valid", "It has addresses to give.") if free else Ready("Full", "No address is free.")
    common = common_status(subnet, facts, verdict, moment)
    return SubnetStatus(leased=len(states), retained=states.count(LeaseState.RETAINED), free=free, **common)
