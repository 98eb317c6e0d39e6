"""Retiring a server: no machine claims it again, and once its last has gone it is erased securely."""

from datetime import datetime

from temper.api.host import Host, Power, Request
from temper.api.problems import Problem, Reason
from temper.rules.hosts.identity import namespace_flag
from temper.rules.operations import on_hosts
from temper.state.record import HostFacts, Retirement


def refusal(host: Host, facts: HostFacts | None, power: Power | None, *, claimant_exists: bool) -> str | None:
    """A machine is no obstacle, since the command goes on to delete it."""
    if facts and facts.is_retired:
        return f"Host {host.name} is retired already. `temper host certificate {_target(host)}` prints the proof."
    if facts and facts.claim and not claimant_exists:
        return f"The machine of Host {host.name} has gone missing. `temper why host/{_target(host)}` says what to do."
    if facts and facts.claim:
        facts, power = facts.model_copy(update={"claim": None, "operation": None}), Power.OFF
    return on_hosts.refusal(host, facts, power)


def begin(
    request: Request, host: Host, facts: HostFacts, power: Power, now: datetime, *, claimant_exists: bool
) -> None:
    """Changes `facts`, unless the request has to be refused. Whoever asked then finds no retirement with its id."""
    if request.epoch != facts.epoch or refusal(host, facts, power, claimant_exists=claimant_exists):
        return
    since = min(request.time or now, now)
    facts.retirement = Retirement(id=request.id, asked_by=request.by, since=since, host_uid=request.uid)
    if facts.claim is None:
        _erase(host, facts, power, now)


def follow(host: Host, facts: HostFacts, now: datetime) -> None:
    """Changes `facts`: begins the erase once the server is free. It lifts no hold, which nobody has been shown."""
    if facts.retirement and facts.retirement.erase_due and facts.claim is None:
        if facts.hold:
            facts.retirement = facts.retirement.model_copy(update={"erase_due": False})
        elif on_hosts.refusal(host, facts, facts.power) is None:
            _erase(host, facts, Power.OFF, now)


def _erase(host: Host, facts: HostFacts, power: Power, now: datetime) -> None:
    asked = facts.retirement
    assert asked
    facts.retirement = asked.model_copy(update={"erase_due": False})
    as_asked = {"id": asked.id, "uid": asked.host_uid, "by": asked.asked_by, "time": asked.since}
    on_hosts.begin(Request(action="erase", epoch=facts.epoch, secure=True, **as_asked), host, facts, power, now)


def undo(facts: HostFacts) -> None:
    """Changes `facts`. The BMC of a retired server is not read, so it is checked before any machine has it."""
    if facts.own_operation is None and facts.retirement:
        facts.access = facts.access if facts.claim else None
        facts.retirement = None


def to_inherit(retirement: Retirement | None) -> Retirement | None:
    """For the next Host of the server, which nobody has asked to erase."""
    return retirement and retirement.model_copy(update={"erase_due": False})


def wait(host: Host, facts: HostFacts) -> Problem:
    """What a retirement waits for, while its erase is not under way."""
    assert facts.retirement
    again = ways_on(host)
    if facts.claim and not (facts.operation and facts.operation.traits.deletes_machine):
        message = f"The Host is to be retired, and waits for machine {facts.claim.machine} to be deleted."
        return Problem(reason=Reason.HOST_IN_USE, message=message, remedy=f"If that has not begun: {again}")
    if facts.claim:
        return Problem(reason=Reason.RETIRING, message=f"It is erased once machine {facts.claim.machine} has gone.")
    if not facts.retirement.erase_due:
        message = "Its retirement was cut short, so the disks may still hold data."
        return Problem(reason=Reason.NOT_ERASED, message=message, remedy=again)
    if obstacle := on_hosts.refusal(host, facts, facts.power):
        return Problem(reason=Reason.NOT_ERASED, message=f"Its erase cannot begin. {obstacle}", remedy=again)
    return Problem(reason=Reason.RETIRING, message="Its erase is about to begin.")


def in_the_way(host: Host) -> str:
    """Why the server cannot be taken over, adopted or replaced."""
    return f"Host {host.name} is retired, or is to be. `temper host retire {_target(host)} --undo` calls that off."


def ways_on(host: Host) -> str:
    return f"Run `temper host retire {_target(host)}` again, or call it off with --undo."


def as_retired(host: Host, done: datetime) -> str:
    return (
        f"It was erased securely at {done:%Y-%m-%d %H:%M:%S} UTC, and no machine may claim it. "
        f"`temper host certificate {_target(host)}` prints the proof."
    )


def _target(host: Host) -> str:
    return host.name + namespace_flag(host)
