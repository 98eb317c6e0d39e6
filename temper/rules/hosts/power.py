"""Which BMCs are read between operations, what a reading means, and when a server that is off stays so."""

from dataclasses import dataclass
from datetime import datetime

from temper.api.host import Host, Power
from temper.api.machine import MetalMachine
from temper.api.machine_class import Health
from temper.api.problems import Problem, Reason
from temper.rules.hosts.identity import namespace_flag
from temper.rules.hosts.registration import hold_after_sighting
from temper.state.operation import Operation
from temper.state.record import HostFacts, MachineFacts

DOWN = (Power.OFF, Power.POWERING_OFF)
UP = (Power.ON, Power.POWERING_ON)
FOUND_OFF = "The server was found powered off, and was left off."


@dataclass(frozen=True)
class Readings:
    """How the rounds of one Host's BMC are going."""

    interval: str
    tried: bool = False
    """Whether a round has ended, well or badly, since the watcher started."""
    last: datetime | None = None
    problem: Problem | None = None


def is_polled(host: HostFacts) -> bool:
    """An operation reads the power itself. So does the Host's workflow, for as long as the BMC fails.

    A retired server may be taken out of its rack at any time.
    """
    return host.access is not None and host.hardware is not None and not (host.under_way or host.is_retired)


def note_power(facts: HostFacts, power: Power, now: datetime) -> None:
    if facts.claim and power == Power.OFF and facts.power != Power.OFF:
        facts.claim.found_off = now
    facts.power = power


def note_reading(host: Host, facts: HostFacts, power: Power, now: datetime) -> None:
    """A free server that someone has started is Held, unless it is in maintenance, where that is to be expected."""
    note_power(facts, power, now)
    if power in UP and not host.in_maintenance:
        facts.hold = hold_after_sighting(host, facts, power, now)


def is_to_stay_off(power: Power | None, policy: Health) -> bool:
    """No BMC tells who powered a server off, so any power-off that was not Temper's counts as a person's."""
    return power in DOWN and not policy.power_on


def is_left_off(machine: MachineFacts | None, host: HostFacts | None) -> bool:
    if machine is None or machine.class_snapshot is None or host is None or host.claim is None or host.operation:
        return False
    return host.claim.sickness is not None and is_to_stay_off(host.power, machine.class_snapshot.health)


def is_incidental(operation: Operation, machine: MachineFacts) -> bool:
    """Whether a policy or a rollout asked for it. Neither is a person's wish that this very server be started."""
    return operation.is_repair or (machine.reservation is not None and operation.asked_by == machine.reservation.asker)


def ends_off(operation: Operation, power: Power, policy: Health) -> bool:
    """Whether an operation that is about to start the installed system is to leave the server off instead."""
    if operation.boot is None:
        return not operation.traits.starts_server_found_off and operation.found_off and is_to_stay_off(power, policy)
    return operation.traits.treats_failure and operation.boot.accepted and is_to_stay_off(power, policy)


def stays_off(machine: MetalMachine) -> Problem:
    return Problem(
        reason=Reason.POWERED_OFF,
        message="It stays off, since someone may have meant that.",
        remedy=f"`temper machine reboot {machine.name}{namespace_flag(machine)}` starts it.",
    )


def in_maintenance(power: Power | None) -> str:
    """Completes "Machine web-0 is drained"."""
    if power in UP:
        return ", but someone has powered it on"
    return " and off" if power in DOWN else ", and its BMC does not tell its power"
