"""The status of a machine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from temper.api.base import Resource, Wait
from temper.api.core import Node
from temper.api.machine import LastOperation, MetalMachine, MetalMachineStatus, Phase
from temper.api.problems import Problem, Reason, one_line
from temper.rules.fleet import removal
from temper.rules.hosts.identity import holds_claim, namespace_flag, own_facts
from temper.rules.hosts.power import in_maintenance
from temper.rules.images.pins import installed_image
from temper.rules.machines import mirror_health
from temper.rules.machines.cloud_init import errors_of
from temper.rules.machines.lifecycle import addresses_of, phase_of
from temper.rules.machines.progress import note_of
from temper.rules.nodes.drain import stuck_note
from temper.rules.verdicts import PAUSED, Finding, Moment, NotReady, Ready, common_status, unfinished, without_record
from temper.state.claim import Sickness
from temper.state.operation import Grace, Operation
from temper.state.record import HostFacts, MachineFacts
from temper.state.work import Step

MIRRORED_AT_MOST = 32
_AT_REST = (Reason.MAINTENANCE, Reason.REMOVED)


@dataclass(frozen=True)
class NodeSight:
    """What is known of the Node of a machine that has joined."""

    node: Node | None
    current: bool
    """False while its cluster cannot be reached."""


def machine_status(
    machine: MetalMachine,
    found: MachineFacts | None,
    host: HostFacts | None,
    moment: Moment,
    sight: NodeSight | None = None,
    above: Sequence[Resource | None] = (),
) -> MetalMachineStatus:
    """`above`: its Host and its set, whose pauses stop its grace."""
    facts = own_facts(machine, found)
    if facts is None:
        phase = Phase.DEPROVISIONING if machine.deleting else Phase.UNKNOWN if machine.id else Phase.PENDING
        last_known = machine.status.host if machine.status else None  # `temper host adopt` offers it
        common = common_status(machine, None, without_record(machine, found, moment), moment)
        return MetalMachineStatus(phase=phase, host=last_known, **common)

    phase = phase_of(machine, facts, host)
    host = host if holds_claim(facts, host) else None
    more = _mirror(sight) + _upkeep(facts, phase)
    more += mirror_health.findings(host.install, moment.now) if host and phase == Phase.RUNNING else []
    operation = host.operation if host else None
    grace = removal.as_shown(operation.grace, machine, *above) if operation and operation.grace else None
    common = common_status(machine, facts, _verdict(machine, facts, host, phase, grace, moment), moment, more)
    waiting = None if phase == Phase.RUNNING else common["waiting"]
    return MetalMachineStatus(
        phase=phase,
        host=facts.host if host or facts.bound else None,
        provider_id=facts.provider_id,
        node=facts.node,
        image=installed_image(host),
        addresses=addresses_of(facts, host) or None,
        erase_at=grace.erase_at if grace else None,
        last_operation=None if machine.spec.pre_provisioned else _last_operation(machine, host, waiting, moment),
        agent_log=operation.log or None if operation and operation.failure else None,
        **common,
    )


def _verdict(
    machine: MetalMachine,
    facts: MachineFacts,
    host: HostFacts | None,
    phase: Phase,
    grace: Grace | None,
    moment: Moment,
) -> Ready | NotReady:
    if phase == Phase.RUNNING and (facts.fresh or facts.budget):
        return _coming_back(machine, facts, moment)
    if phase == Phase.RUNNING:
        return Ready(phase, f"Running on Host {facts.host}." if host else "Pre-provisioned: Temper only configures it.")
    if host is None:
        lost = phase == Phase.UNKNOWN and facts.note is None
        return NotReady(_host_lost(machine, facts)) if lost else unfinished(machine, facts.note, moment)
    operation, sickness = host.operation, host.claim.sickness if host.claim else None
    if machine.deleting:
        return _in_progress(machine, facts, operation, moment)
    if operation is None:
        assert sickness, "or it would be Running"
        return _unhealthy(machine, facts, sickness, moment)
    if operation.traits.deletes_machine:
        message = f"An earlier deletion of this machine did not finish, and may have erased Host {host.name}."
        return NotReady(Problem(reason=Reason.HOST_LOST, message=message, remedy="Delete the machine again."))
    if failure := operation.failure:
        problem = failure.problem.model_copy(update={"remedy": f"{failure.problem.remedy} {_way_on(machine, host)}"})
        return NotReady(problem, failure.since, failure.step)
    if host.hold:
        cause = host.hold.problem
        message = f"Host {host.name} is Held. {cause.message}"
        return NotReady(Problem(reason=Reason.HOST_HELD, message=message, remedy=cause.remedy), host.hold.since)
    if operation.parked and grace:
        return NotReady(PAUSED if machine.paused else removal.explain(machine, grace), operation.since)
    if operation.parked:
        message = f"Host {host.name} is in maintenance. The machine is drained{in_maintenance(host.power)}."
        remedy = f"`temper why host/{host.name}{namespace_flag(machine)}` says how to end that."
        return NotReady(Problem(reason=Reason.MAINTENANCE, message=message, remedy=remedy), operation.since)
    return _in_progress(machine, facts, operation, moment)


def _coming_back(machine: MetalMachine, facts: MachineFacts, moment: Moment) -> NotReady:
    if facts.reservation:
        return NotReady(
            Problem(reason=Reason.ROLLING_OUT, message=f"It is being changed by {facts.reservation.asker}.")
        )
    step = Step.CONFIGURE if facts.fresh else Step.VERIFY
    own = facts.note if facts.note and facts.note.step is None else None  # any other is the last operation's
    if own is None and not (machine.paused or moment.outage):
        return NotReady(Problem(reason=Reason.IN_PROGRESS, message=f"{step}."), step=step)
    return replace(unfinished(machine, own, moment), step=step)


def _host_lost(machine: MetalMachine, facts: MachineFacts) -> Problem:
    return Problem(
        reason=Reason.HOST_LOST,
        message=f"Host {facts.host} no longer records this machine, so Temper cannot tell what runs there.",
        remedy=f"Restore the Host and its Record, run `temper host adopt {facts.host}{namespace_flag(machine)}`, "
        "or delete the machine, which then touches no server.",
    )


def _way_on(machine: MetalMachine, host: HostFacts) -> str:
    target = machine.name + namespace_flag(machine)
    retry = f"`temper machine retry {target}` goes on from this step."
    if host.install and host.install.adopted:
        return (
            f"{retry} Deleting this adopted machine would erase its disk, unless it is annotated temper.metal/protect."
        )
    if host.install and errors_of(host.install):  # cloud-init does not run a second time
        return f"`temper machine reprovision {target}` starts over."
    return f"{retry} `temper machine reprovision {target}` starts over."


def _in_progress(machine: MetalMachine, facts: MachineFacts, operation: Operation | None, moment: Moment) -> NotReady:
    """Volumes that a drain gave up on are named for as long as its operation lasts."""
    verdict = unfinished(machine, note_of(facts, operation), moment)
    drain = operation.drain if operation else None
    if drain is None or drain.end is None or not drain.stuck:
        return verdict
    problem = verdict.problem
    reason = Reason.VOLUME_STUCK if problem.reason == Reason.IN_PROGRESS else problem.reason
    noted = Problem(reason=reason, message=f"{problem.message} {stuck_note(drain)}", remedy=problem.remedy)
    return NotReady(noted, verdict.since, verdict.step)


def _unhealthy(machine: MetalMachine, facts: MachineFacts, sickness: Sickness, moment: Moment) -> NotReady:
    """The reason is that of whatever keeps Temper from acting, if anything does."""
    obstacle = PAUSED if machine.paused else (facts.note and facts.note.problem) or sickness.outlook
    if obstacle:
        message = f"{sickness.problem.message} {obstacle.message}"
        return NotReady(Problem(reason=obstacle.reason, message=message, remedy=obstacle.remedy), sickness.since)
    prospect = f"{moment.outage} Its timeout then starts again." if moment.outage else sickness.prospect
    return NotReady(sickness.problem.model_copy(update={"remedy": prospect or ""}), sickness.since)


def _last_operation(
    machine: MetalMachine, host: HostFacts | None, waiting: Wait | None, moment: Moment
) -> LastOperation:
    operation, claim = (host.operation, host.claim) if host else (None, None)
    if waiting is None:
        if claim and claim.last:
            return LastOperation(**claim.last.model_dump(include={"type", "state", "description", "time"}))
        since = host.install.since if host and host.install else moment.now
        return LastOperation(type="Provision", state="Successful", description="The machine is running.", time=since)
    sickness = claim.sickness if claim and operation is None and not machine.deleting else None
    failed = sickness.failed if sickness else bool(operation and operation.failure and not machine.deleting)
    begun = operation.type if operation else "HealthCheck" if sickness else "Provision"
    return LastOperation(
        type="Deprovision" if machine.deleting else begun,
        state="Failed" if failed else "Successful" if waiting.reason in _AT_REST else "Processing",
        description=waiting.step or waiting.message,
        time=waiting.since,
    )


def _mirror(sight: NodeSight | None) -> list[Finding]:
    """The Node's conditions, each with `Node` before its type."""
    if sight is None:
        return []
    if not sight.current:
        message = "The machine's cluster cannot be reached, so its health is not judged."
        return [Finding("NodeReady", "Unknown", Reason.CLUSTER_UNREACHABLE, message)]
    if sight.node is None:
        return [Finding("NodeReady", "False", Reason.NODE_GONE, "The Node does not exist.")]
    mirrored = {
        f"Node{one_line(condition.type)[:256]}": condition
        for condition in sorted(
            sight.node.status.conditions, key=lambda condition: (condition.type != "Ready", condition.type)
        )
    }
    return [
        Finding(
            type_,
            "True" if condition.status == "True" else "False" if condition.status == "False" else "Unknown",
            one_line(condition.reason)[:256] or "NoReason",
            one_line(condition.message)[:512],
        )
        for type_, condition in list(mirrored.items())[:MIRRORED_AT_MOST]
    ]


def _upkeep(facts: MachineFacts, phase: Phase) -> list[Finding]:
    """A machine can run while Temper cannot look after it."""
    problem = facts.note.problem if facts.note and facts.note.step is None and phase == Phase.RUNNING else None
    return [Finding("Tended", "False", problem.reason, str(problem))] if problem else []
