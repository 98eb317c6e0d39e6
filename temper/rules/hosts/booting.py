"""Which power commands a Record authorises."""

from datetime import datetime
from enum import Enum, auto

from temper.api.host import Host, Power
from temper.api.problems import Failed, Held, Reason
from temper.rules.hosts import network_boot, raid_progress
from temper.rules.hosts.registration import may_power_off_stranger, powered_on
from temper.state.install import Install, InstallState
from temper.state.operation import BootSource, DrainEnd, Operation
from temper.state.record import HostFacts

MAX_BOOTS = 5
"""For one operation. An install needs two; the rest are for power cuts, and for network boots that were missed."""


class Move(Enum):
    NOTHING = auto()
    FINISH_START = auto()
    """A start was recorded and the BMC is not known to have accepted it. Sending "on" again reboots nothing."""
    START = auto()
    RESTART = auto()


def is_ours(facts: HostFacts) -> bool:
    """Whether what may be running on the server was started or adopted for the machine that claims it.

    On a free server, whether its operation has started it.
    """
    if facts.own_operation:
        return facts.own_operation.boot is not None
    return bool((facts.claim and facts.claim.started) or (facts.install and facts.install.adopted))


def is_fenced(facts: HostFacts) -> bool:
    """Seen off, and not started since: a boot that was meant for the agent may have come up from disk."""
    return facts.operation is not None and facts.operation.fenced and facts.power == Power.OFF


def needs_agent(install: Install, operation: Operation) -> bool:
    """Whether what the operation boots the agent for is still to be done."""
    if operation.traits.deletes_machine:
        return install.state != InstallState.ERASED
    return install.state == InstallState.WRITING if operation.installs else install.unconfirmed


def can_shut_itself_down(facts: HostFacts, operation: Operation) -> bool:
    """Neither the agent nor a dead system would heed the request."""
    has_system = facts.install is not None and facts.install.state in (InstallState.INSTALLED, InstallState.RUNNING)
    return has_system and not operation.media and not (operation.drain and operation.drain.end == DrainEnd.DEAD)


def agent_is_in_doubt(facts: HostFacts, operation: Operation) -> bool:
    """Temper booted the agent on a server that was then adopted. A person may have started its own system since."""
    booted_agent = operation.boot is not None and operation.boot.source == BootSource.AGENT
    return bool(facts.install and facts.install.adopted) and booted_agent and operation.agent is None


def may_restart_agent(operation: Operation) -> bool:
    """To give a silent one another network. An edit is no ask for a boot, but a retry is, and counts them afresh."""
    return operation.agent is None and (operation.boot is None or operation.boot.number == 0)


def next_move(
    host: Host, facts: HostFacts, operation: Operation, source: BootSource, power: Power, now: datetime
) -> Move:
    """What it takes to have the server running from `source`."""
    boot, most = operation.boot, MAX_BOOTS + raid_progress.extra_boots(operation)
    running = power != Power.OFF
    if boot and boot.source == source:
        is_lost = source == BootSource.AGENT and (
            network_boot.was_missed(host, facts, operation, now) or (boot.outdated and may_restart_agent(operation))
        )
        if running and not is_lost:
            return Move.NOTHING
        if not (running or boot.accepted or network_boot.is_spent(facts, operation)):
            return Move.FINISH_START
    if running and source == BootSource.DISK and (boot is None or agent_is_in_doubt(facts, operation)):
        return Move.NOTHING  # adopted as it runs
    if running and source == BootSource.DISK and operation.installs and facts.install and facts.install.first_boot:
        return Move.NOTHING  # the system has called, so a restore has lost the Record of its boot
    if running and not is_ours(facts) and not may_power_off_stranger(host, facts):
        raise Held.of(powered_on(host, power))
    if boot and boot.number >= most and running and operation.network_boot and source == BootSource.AGENT:
        stuck = network_boot.how_far(operation.network_boot)
        message = f"The server has been started {boot.number} times. {stuck.message}"
        raise Failed(Reason.TOO_MANY_BOOTS, message, stuck.remedy.replace("If this lasts, ", "To find out why, "))
    if boot and boot.number >= most:
        raise Failed(
            Reason.TOO_MANY_BOOTS,
            f"The server has been started {boot.number} times, and does not stay on.",
            "Check its power supply and the BMC's event log.",
        )
    return Move.RESTART if running else Move.START
