"""The grace of a member that its set no longer wants: when it may be powered off, and when erased."""

from datetime import datetime, timedelta

from temper.api.base import Resource
from temper.api.fields import seconds
from temper.api.host import Power
from temper.api.machine import MetalMachine
from temper.api.node_set import NodeSet
from temper.api.problems import Problem, Reason
from temper.rules.fleet.members import Member
from temper.rules.hosts.identity import end_of_maintenance, namespace_flag
from temper.rules.machines.lifecycle import pause_of, restraint
from temper.state.install import InstallState
from temper.state.operation import Grace

READING_LASTS = timedelta(seconds=30)
"""For how long a reading of the server's power counts."""
OVERSLEPT = timedelta(minutes=5)
"""Nothing may be written during a pause, so an erase that is this late is the only sign that there was one."""


def has_data(member: Member) -> bool:
    """Whether a system has run, or may have run, on a disk that its deletion would erase."""
    if member.machine.spec.pre_provisioned:
        return False
    if member.server is None:  # its Records may be unreadable, or on their way in a restore
        return member.facts.bound if member.facts else member.machine.id is not None
    install = member.server.install
    return install is not None and (install.state != InstallState.WRITING or bool(install.earlier))


def obstacle(member: Member) -> Problem | None:
    """What keeps the server from being powered off, or its grace from running."""
    host, server, operation = member.host, member.server, member.operation
    if member.facts is None or host is None or server is None:
        message = "Its Host or one of its Records is missing."
        return Problem(reason=Reason.HOST_LOST, message=message, remedy="Restore what is missing.")
    if problem := restraint(member.machine, host, destructive=True):
        remedy = "Remove its annotation temper.metal/protect to let it be erased."
        return problem.model_copy(update={"remedy": remedy}) if problem.reason == Reason.PROTECTED else problem
    if server.hold:
        return Problem(reason=Reason.HOST_HELD, message=f"Host {host.name} is Held.", remedy=server.hold.problem.remedy)
    if member.is_removed and host.in_maintenance:
        remedy = end_of_maintenance(host)
        return Problem(reason=Reason.MAINTENANCE, message=f"Host {host.name} is in maintenance.", remedy=remedy)
    if member.grace:
        return None
    if member.facts.reservation:
        return Problem(reason=Reason.ROLLING_OUT, message=f"It is being changed by {member.facts.reservation.asker}.")
    unwritten = server.awaits_install or (server.install is not None and server.install.state == InstallState.WRITING)
    if operation and operation.installs and operation.committed and unwritten and not operation.failure:
        return Problem(reason=Reason.AWAITING_MACHINES, message="Its disk is being written.")
    return None


def awaits_approval(node_set: NodeSet) -> Problem:
    return Problem(reason=Reason.AWAITING_APPROVAL, message=f"The set {node_set.name} waits for approval.")


def set_is_gone(node_set: NodeSet, machine: MetalMachine) -> Problem:
    remedy = f"`temper machine delete {machine.name}{namespace_flag(machine)}` erases it."
    return Problem(reason=Reason.REMOVED, message="The set has been deleted.", remedy=remedy)


def follow(grace: Grace, node_set: NodeSet, problem: Problem | None, now: datetime) -> Grace:
    """The grace as the set now has it. After any obstacle it begins anew."""
    if problem:
        return Grace(node_set=grace.node_set, obstacle=problem)
    erase_at = None
    if grace.off_since:
        erase_at = grace.off_since + timedelta(seconds=seconds(node_set.spec.removal_grace))
        announced = grace.erase_at or erase_at
        if now > announced + OVERSLEPT:
            return Grace(node_set=grace.node_set)
        erase_at = max(erase_at, min(announced, now))  # a grace that is cut short must not look overslept
    return grace.model_copy(update={"erase_at": erase_at, "obstacle": grace.obstacle if grace.looked else None})


def after_power_check(grace: Grace, problem: Problem | None, now: datetime) -> Grace:
    """`problem`: why the server cannot be said to be off."""
    if problem:
        return Grace(node_set=grace.node_set, looked=now, obstacle=problem)
    return grace.model_copy(update={"off_since": grace.off_since or now, "looked": now, "obstacle": None})


def powered_on(host: str) -> Problem:
    message = f"The server of Host {host} has been powered on."
    return Problem(reason=Reason.POWERED_ON, message=message, remedy="The grace begins anew once it is off.")


def next_power_check(grace: Grace, power: Power | None, now: datetime) -> datetime | None:
    """When to read the server's power. None if the grace is over, and the server has just been seen off.

    The Record alone would not do: a person may have started the server, or the Record be from a snapshot.
    """
    if grace.erase_at is None or grace.looked is None:
        return grace.looked + READING_LASTS if grace.looked else now
    if power != Power.OFF:
        return now
    return None if grace.erase_at <= grace.looked and now < grace.looked + READING_LASTS else grace.erase_at


def as_shown(grace: Grace, *resources: Resource | None) -> Grace:
    """With no time while the machine, its Host or its set is paused, which the Record cannot say."""
    pause = next((pause_of(resource) for resource in resources if resource and resource.paused), None)
    return Grace(node_set=grace.node_set, obstacle=grace.obstacle or pause) if pause else grace


def outlook(grace: Grace) -> str:
    if grace.obstacle:
        return f"is not erased for now. {grace.obstacle}"
    return f"is erased at {grace.erase_at:%Y-%m-%d %H:%M:%S} UTC." if grace.erase_at else "is erased after its grace."


def ways_on(node_set: str, flag: str) -> str:
    return (
        "To have it back as it was, put it back in the set's replicas or members. "
        f"`temper set approve {node_set}{flag}` ends the wait."
    )


def explain(machine: MetalMachine, grace: Grace) -> Problem:
    message = f"The set {grace.node_set} has removed this machine. Its disk is whole, and {outlook(grace)}"
    if grace.obstacle and grace.obstacle.reason == Reason.REMOVED:  # no set is left that could approve
        remedy = "To have it back as it was, apply the set with this member, or take off its label temper.metal/set."
    else:
        remedy = ways_on(grace.node_set, namespace_flag(machine))
    return Problem(reason=Reason.REMOVED, message=message, remedy=remedy)
