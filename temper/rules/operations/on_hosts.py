"""When an operation that needs no machine may begin, and how it ends. No machine claims its Host meanwhile."""

from datetime import datetime
from typing import Literal

from temper.api.base import Object
from temper.api.fields import seconds
from temper.api.host import Host, Power, Request
from temper.api.machine_class import Health
from temper.api.problems import Problem, Reason
from temper.rules import trail
from temper.rules.hosts.identity import cancelling_command, namespace_flag
from temper.state.claim import Conclusion
from temper.state.hold import Hold
from temper.state.operation import Operation
from temper.state.raid import RaidWork
from temper.state.record import HostFacts
from temper.state.setup import Setup
from temper.state.traits import TRAITS, OperationType
from temper.state.work import HostJob, Step

REQUESTED_AS: dict[str, OperationType] = {
    "erase": "Erase",
    "inspect": "Inspect",
    "burn-in": "BurnIn",
    "configure": "Configure",
}
"""The type of operation that each of a Host's requests begins."""
BURN_IN_SECONDS = 3600


def refusal(host: Host, facts: HostFacts | None, power: Power | None, action: str = "erase") -> str | None:
    """Why it cannot begin now, and what would help. A hold is no obstacle to an erase: the person has been shown it."""
    target, traits = host.name + namespace_flag(host), TRAITS[REQUESTED_AS[action]]
    if facts is None or facts.hardware is None:
        return f"Host {host.name} is not registered yet. `temper why host/{target}` says why."
    if facts.claim:
        return f"Machine {facts.claim.machine} has Host {host.name}. Delete that machine first."
    if facts.operation:
        return busy(host, facts.operation)
    if facts.retirement and not traits.destroys_data:
        return f"Host {host.name} is retired, or is to be. `temper host retire {target} --undo` takes that back."
    if traits.lifts_only and facts.hold and facts.hold.problem.reason != traits.lifts_only:
        return f"Host {host.name} is Held as {facts.hold.problem.reason}. `temper why host/{target}` says what to do."
    if facts.adoption:
        return f"What is on Host {host.name} is kept for adoption. `temper host take-over {target}` gives that up."
    if host.paused or host.protected:
        state, annotation = ("paused", "paused") if host.paused else ("protected", "protect")
        return f"Host {host.name} is {state}. Remove its annotation temper.metal/{annotation} first."
    if facts.remains:
        return f"A deleted machine may still run on Host {host.name}. See `temper host confirm-off {target}`."
    if power != Power.OFF:
        return f"Host {host.name} is not off, and Temper does not know what runs there. Power it off first."
    return None


def hold_at_stake(facts: HostFacts | None, action: str) -> Problem | None:
    """A server that misses the agent starts what is on its disk, which on a Held Host may be a stranger's system."""
    hold = facts.hold.problem if facts and facts.hold else None
    return hold if hold and hold.reason != TRAITS[REQUESTED_AS[action]].lifts_only else None


def busy(host: Host, operation: Operation) -> str:
    return f"Host {host.name} is busy with the {operation.type} {operation.id}. `{cancelling_command(host)}` ends it."


def begin(request: Request, host: Host, facts: HostFacts, power: Power, now: datetime) -> None:
    """Changes `facts`, unless the request has to be refused. Whoever asked then finds no operation with its id."""
    if request.epoch != facts.epoch or refusal(host, facts, power, request.action):
        return
    facts.epoch += 1
    if TRAITS[REQUESTED_AS[request.action]].destroys_data:
        facts.hold = facts.take_over = None
    else:  # while it runs, a hold means that it has been stopped
        facts.hold, facts.hold_set_aside = None, facts.hold
    facts.operation = Operation(
        type=REQUESTED_AS[request.action],
        id=request.id,
        asked_by=request.by,
        host_uid=request.uid,
        since=min(request.time or now, now),
        secure=bool(request.secure),
        setup=Setup(asked_for=request.profile) if request.action == "configure" else None,
        raid=RaidWork(approved=request.raid) if request.action == "configure" and request.raid else None,
        seconds=(request.seconds or BURN_IN_SECONDS) if request.action == "burn-in" else None,
    )


def succeed(facts: HostFacts, description: str, now: datetime) -> None:
    if facts.retirement and facts.operation and facts.retirement.id == facts.operation.id:
        facts.retirement.done = facts.operation.done.get(Step.ERASE)
    if facts.operation and facts.operation.traits.lifts_only:
        facts.hold_set_aside = None
    _end(facts, "Successful", description, now)


def stop(owner: Object, facts: HostFacts, cause: str, now: datetime) -> None:
    """Holds the Host. The operation goes on only to power the server off, and then fails.

    `owner` is the Host or its Record.
    """
    facts.hold = facts.hold or _hold(owner, facts, cause, now)


def fail(owner: Object, facts: HostFacts, now: datetime) -> None:
    """After an erase the Host stays Held until a person decides, so that no machine gets a half-erased server."""
    assert facts.operation
    assert facts.hold, "it is stopped first"
    traits, reason = facts.operation.traits, facts.hold.problem.reason
    if traits.destroys_data and reason != Reason.NOT_ERASED:  # an edit or a `replace` would lift some other holds
        facts.hold = _hold(owner, facts, facts.hold.problem.message, now)
    description = facts.hold.problem.message
    if reason == Reason.UNFINISHED:  # if the server is still on, the next reading of its power holds it
        facts.hold = None
    elif reason == traits.lifts_only:
        facts.hold_set_aside = None
    _end(facts, "Failed", description, now)


def drop(owner: Object, facts: HostFacts, cause: str, now: datetime) -> None:
    """Ends it with no word to the BMC."""
    stop(owner, facts, cause, now)
    fail(owner, facts, now)
    facts.access = None  # so that the Host is checked, which ejects the ISO


def cancel(host: Host, facts: HostFacts, now: datetime) -> None:
    """A cancel of one that is stopped already does without the power-off, which the BMC may never manage."""
    (drop if facts.hold else stop)(host, facts, "It was cancelled.", now)


def is_void(host: Host, facts: HostFacts) -> bool:
    """A Record can outlive its Host. What was asked of that one is not asked of the next with its name."""
    return facts.own_operation is not None and facts.own_operation.host_uid != host.metadata.uid


def _hold(owner: Object, facts: HostFacts, cause: str, now: datetime) -> Hold:
    assert facts.operation
    target = facts.name + namespace_flag(owner)
    if not facts.operation.traits.destroys_data:
        message = f"The {facts.operation.type} did not finish. {cause}"
        remedy = f"Temper powers the server off. If it cannot, `temper host cancel {target}` does without."
        return Hold(problem=Problem(reason=Reason.UNFINISHED, message=message, remedy=remedy), since=now)
    problem = Problem(
        reason=Reason.NOT_ERASED,
        message=f"The {facts.operation.type} did not finish, so the disks may still hold data. {cause}",
        remedy=f"Run `temper host erase {target}` again, or `temper host take-over {target}` to do without it.",
    )
    return Hold(problem=problem, since=now, agent_log=facts.operation.log or None)


def _both(newer: Hold | None, older: Hold | None) -> Hold | None:
    """Each may have a cure that says nothing of the other. A take-over lifts both, so the message names both."""
    if newer and older and (older.problem.reason, older.generation) == (newer.problem.reason, newer.generation):
        older = older.earlier
    if not (newer and older):
        return newer or older
    message = f"{newer.problem.message} It was already Held as {older.problem.reason}: {older.problem.message}"
    problem = Problem(reason=newer.problem.reason, message=message, remedy=newer.problem.remedy)
    return newer.model_copy(update={"problem": problem, "earlier": older})


def _end(facts: HostFacts, state: Literal["Successful", "Failed"], description: str, now: datetime) -> None:
    operation, facts.operation = facts.operation, None
    assert operation
    facts.epoch += 1
    facts.hold, facts.hold_set_aside = _both(facts.hold, facts.hold_set_aside), None
    facts.last = Conclusion(
        id=operation.id,
        type=operation.type,
        state=state,
        description=description,
        time=now,
        asked_by=operation.asked_by,
        held=facts.hold is not None,
    )
    trail.add_ending(facts, operation, f"{state}. {description}", now)


def job_for(host: Host, facts: HostFacts) -> HostJob | None:
    if (operation := facts.own_operation) is None:
        return None
    # There is no class whose joinTimeout a person could raise along with the window.
    for_network_boot = 2 * seconds(host.spec.boot.window) if facts.boot_method == "Network" else 0
    return HostJob(
        type=operation.type,
        namespace=host.namespace,
        host=host.name,
        site=host.spec.site,
        epoch=facts.epoch,
        timeout=max(seconds(Health().join_timeout), for_network_boot),
        asked_by=operation.asked_by,
    )
