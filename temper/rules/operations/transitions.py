"""When an operation on an installed machine may begin, and how it ends. One at a time holds the server."""

from datetime import datetime
from typing import Literal
from uuid import uuid4

from temper.api.host import Host
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClassSpec
from temper.api.problems import Problem, Reason, one_line
from temper.rules import trail
from temper.rules.hosts import raid_progress
from temper.rules.hosts.identity import end_of_maintenance, holds_claim, namespace_flag
from temper.rules.hosts.power import DOWN
from temper.rules.hosts.registration import remember_request, take_over_of
from temper.rules.machines.lifecycle import restraint
from temper.rules.machines.repair import REMEMBERED_FOR
from temper.rules.operations.requests import is_withdrawn
from temper.state.claim import Conclusion, RepairAttempt
from temper.state.install import InstallState
from temper.state.operation import Failure, Grace, Operation
from temper.state.record import HostFacts, MachineFacts
from temper.state.setup import Setup
from temper.state.traits import TRAITS, OperationType
from temper.state.work import Ask, Asked, StepFailure

CANCELLED = "It was cancelled before the server was powered off."


def refusal(
    type_: Asked, machine: MetalMachine, facts: MachineFacts | None, host: Host | None, server: HostFacts | None
) -> Problem | None:
    """Why a person's request cannot be granted now. None is queued: what was asked may no longer be meant by then."""
    name, traits = machine.name, None if type_ == "Retry" else TRAITS[type_]
    if machine.deleting:
        return _refused(f"Machine {name} is being deleted.")
    if machine.spec.pre_provisioned:
        return _refused(f"Machine {name} is pre-provisioned, so Temper only configures it.")
    if facts is None or host is None or server is None or not holds_claim(facts, server):
        return _refused(f"Machine {name} has no server.", f"See `kubectl describe metalmachine {name}`.")
    if problem := restraint(machine, host, destructive=traits is not None and traits.destroys_data):
        return problem
    if server.hold:
        return _refused(f"Host {host.name} is Held. {server.hold.problem.message}", server.hold.problem.remedy)
    if host.in_maintenance:
        return _refused(f"Host {host.name} is in maintenance.", end_of_maintenance(host))
    operation, target = server.operation, name + namespace_flag(machine)
    if operation and operation.grace:
        message = f"The set {operation.grace.node_set} has removed machine {name}."
        return _refused(message, "Put it back in the set's replicas or members first.")
    if operation and not operation.failure:
        return _refused(f"Machine {name} is busy with {describe(operation)}.", "Ask again once that has ended.")
    if facts.reservation:
        return _refused(
            f"Machine {name} is busy with {facts.reservation.asker}.", "Ask again once its batch has ended."
        )
    if operation and traits and not traits.installs:
        remedy = f"Run `temper machine retry {target}` or `temper machine reprovision {target}`."
        return _refused(f"The install of machine {name} has failed.", remedy)
    sickness = server.claim.sickness if server.claim else None
    if type_ == "Retry" and not operation and not (sickness and sickness.failed):
        return _refused(f"Machine {name} has not failed, so there is nothing to retry.")
    if traits and not traits.powers_off and facts.node is None:
        return _refused(f"Machine {name} is no Kubernetes node, so there is nothing to drain.")
    return None


def is_outdated(ask: Ask, server: HostFacts) -> Problem | None:
    """A request that was restored, applied again, or reset long after, is about a machine that has moved on."""
    older = ask.time is not None and server.install is not None and ask.time < server.install.since
    if older or ask.epoch not in (None, server.epoch):
        return _refused(f"Machine {ask.name} has changed since this was asked.", "Look at it, and ask again.")
    return None


def _refused(message: str, remedy: str = "") -> Problem:
    return Problem(reason=Reason.REFUSED, message=message, remedy=remedy)


def describe(operation: Operation) -> str:
    asked = f", asked for by {operation.asked_by}" if operation.asked_by else ""
    since = f" at {operation.since:%Y-%m-%d %H:%M:%S} UTC" if operation.since else ""
    return f"the {operation.type} {operation.id}{asked}{since}"


def grant(ask: Ask, server: HostFacts, now: datetime) -> None:
    remember_request(server, ask.id)
    if ask.type == "Retry":
        _retry(server)
    else:
        operation = begin(server, ask.type, ask.by, now, id_=ask.id)
        operation.runner, operation.forced = ask.runner, ask.force
        operation.runner_started, operation.erase_at_most = ask.time, ask.erase


def _retry(server: HostFacts) -> None:
    assert server.claim
    server.claim.repairs = []
    server.epoch += 1
    if operation := server.operation:
        operation.failure = operation.runner = None
        if operation.setup and not operation.setup.confirmed:  # an install takes the profile as it is now
            operation.setup = Setup(changes=None if operation.traits.follows_profile else operation.setup.changes)
        raid_progress.retry(operation)
        if operation.boot:
            operation.boot.number = 0
        if operation.result and operation.result.error is not None:
            operation.agent = operation.order = operation.result = None  # the agent reports afresh


def begin(server: HostFacts, type_: OperationType, by: str, now: datetime, id_: str | None = None) -> Operation:
    server.epoch += 1
    traits, earlier = TRAITS[type_], server.operation
    server.operation = Operation(
        type=type_,
        id=id_ or str(uuid4()),
        asked_by=by,
        since=now,
        media=bool(earlier and earlier.media),
        replaces=server.install.id if server.install and traits.installs and traits.destroys_data else None,
        displaced=earlier if traits.sets_aside else None,
        grace=earlier.grace if earlier and earlier.parked and traits.deletes_machine else None,
    )
    if server.claim and server.claim.sickness:
        server.claim.sickness.checked = server.claim.sickness.outlook = None
    return server.operation


def commit(server: HostFacts, operation: Operation, now: datetime) -> None:
    """The server is about to be powered off. From here the operation can no longer be called off."""
    assert server.claim
    if operation.committed:  # by another attempt, whose power-off must not now be taken for a person's
        return
    if operation.is_repair:
        attempt = RepairAttempt(action="Reimage" if operation.installs else "Reboot", time=now)
        server.claim.repairs = [
            *(repair for repair in server.claim.repairs if now - repair.time < REMEMBERED_FOR),
            attempt,
        ]
    earlier = operation.displaced
    interrupts_install = operation.traits.resumes_install and earlier and earlier.installs
    operation.committed, operation.displaced = True, earlier if interrupts_install else None
    operation.found_off = server.power in DOWN
    if earlier and earlier.committed and not (earlier.boot and earlier.boot.accepted):
        operation.found_off &= earlier.found_off  # otherwise the power-off was Temper's own


def remove(server: HostFacts, node_set: str, now: datetime, cause: str | None = None) -> None:
    """What has not touched the server yet is called off. What has goes on if the machine is wanted again."""
    operation = server.operation
    if operation and operation.traits.disrupts and not (operation.committed or operation.failure):
        end(server, "Failed", f"The set {node_set} removed the machine.", now)
    if operation is None or not operation.parked:
        operation = begin(server, "Removal", by_set(node_set, cause), now)
    operation.grace = Grace(node_set=node_set)


def by_set(node_set: str, cause: str | None) -> str:
    return f"the set {node_set} ({cause})" if cause else f"the set {node_set}"


def take_back(server: HostFacts, now: datetime) -> None:
    assert server.operation
    server.operation.grace = None
    server.epoch += 1
    if not server.operation.committed:
        end(server, "Failed", "The removal was called off before the server was powered off.", now)


def park(server: HostFacts, host: Host, now: datetime) -> None:
    """The server is off. It stays so, or is started by this operation, or by the install that this one interrupted."""
    operation = server.operation
    assert operation
    operation.parked = _is_wanted_off(operation, host) and operation.boot is None
    if operation.displaced and not operation.parked:
        end(server, "Successful", "The machine is wanted again.", now)
        if server.install and server.install.state != InstallState.WRITING and not server.awaits_install:
            _retry(server)


def _is_wanted_off(operation: Operation, host: Host) -> bool:
    return host.in_maintenance or operation.grace is not None


def end(server: HostFacts, state: Literal["Successful", "Failed"], description: str, now: datetime) -> None:
    assert server.claim
    assert server.operation
    operation, server.operation = server.operation, server.operation.displaced
    server.claim.last = Conclusion(
        id=operation.id,
        type=operation.type,
        state=state,
        description=description,
        time=now,
        asked_by=operation.asked_by,
    )
    trail.add_ending(server, operation, f"{state}. {description}", now)
    server.epoch += 1


def fail(operation: Operation, failure: StepFailure, now: datetime) -> None:
    """The server is left as it is, for a person to look at."""
    operation.failure = operation.failure or Failure(step=failure.step, problem=failure.problem, since=now)


def why_not_cancel(machine: MetalMachine, operation: Operation | None) -> Problem | None:
    if machine.deleting:
        return _refused(f"Machine {machine.name} is being deleted.", TRAITS["Deprovision"].instead_of_cancelling or "")
    if operation is None or operation.failure:
        return _refused(f"Nothing is under way on machine {machine.name}.")
    if instead := operation.traits.instead_of_cancelling:
        return _refused(f"Machine {machine.name} is busy with {describe(operation)}.", instead)
    if operation.committed:
        return _refused(f"It is too late to cancel {describe(operation)}: the power-off has begun.")
    return None


def is_cancelled(machine: MetalMachine, operation: Operation) -> bool:
    request = machine.request
    named = request is not None and request.action == "Cancel" and request.operation == operation.id
    return (named or is_withdrawn(machine, operation.runner_started)) and why_not_cancel(machine, operation) is None


def was_cancelled(server: HostFacts, id_: str | None) -> bool:
    last = server.claim.last if server.claim else None
    return last is not None and (last.id, last.description) == (id_, CANCELLED)


def withdrawal(operation: Operation, host: Host, class_snapshot: MachineClassSpec) -> str | None:
    """Why an operation is no longer wanted, if it stands where it can simply stop."""
    back_on = operation.boot is not None and not operation.media and not operation.installs
    if operation.traits.parks:
        if not _is_wanted_off(operation, host) and not operation.committed:
            return "Maintenance was ended before the server was powered off."
        return "Maintenance began again." if host.in_maintenance and back_on else None
    if operation.traits.implied_by or not operation.traits.powers_off:
        return None
    if host.in_maintenance and (back_on or not operation.committed):
        return "The Host was put into maintenance."
    allowed = ("Reimage",) if operation.installs else ("Reboot", "Reimage")
    if operation.is_repair and not operation.committed and class_snapshot.health.repair not in allowed:
        return "The class no longer asks for this repair."
    return None


def follow_host(server: HostFacts, host: Host, class_snapshot: MachineClassSpec, now: datetime) -> None:
    """Begins or ends what the Host calls for: its maintenance, or a person's word on a server that was replaced."""
    if server.operation and (why := withdrawal(server.operation, host, class_snapshot)):
        end(server, "Failed", why, now)
    operation, install = server.operation, server.install
    if server.hold or install is None or (operation and operation.traits.implied_by):
        return
    taken_over = install.unconfirmed and take_over_of(host, server)
    if server.adoption:
        begin(server, "Provision", "an adoption", now).boot = operation.boot if operation else None
    elif taken_over and not host.in_maintenance and not (operation and operation.installs):
        begin(server, "Reprovision", "a take-over", now).erase_at_most = "RootDisk"  # as its prompt says
    elif operation:
        operation.parked &= _is_wanted_off(operation, host)
    elif install.state == InstallState.RUNNING and host.in_maintenance:
        reason = host.maintenance_reason
        by = f"maintenance ({one_line(reason)[:200]})" if reason else "the Host's spec.maintenance"
        begin(server, "Maintenance", by, now)
    elif install.unconfirmed:
        begin(server, "Reboot", "`temper host replace`", now)
