"""Whether a running machine is healthy, and for how long it has not been."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from temper.api.core import Node
from temper.api.fields import seconds
from temper.api.host import Power
from temper.api.machine_class import Health
from temper.api.problems import Problem, Reason
from temper.state.claim import Sickness
from temper.state.record import HostFacts, MachineFacts

SLACK_SECONDS = 10


@dataclass(frozen=True)
class Ailment:
    key: str
    problem: Problem
    timeout: float


def ailments(machine: MachineFacts, host: HostFacts, node: Node | None) -> list[Ailment]:
    """A machine that has joined a cluster is judged by its Node too, and any other only by its power."""
    assert machine.class_snapshot
    policy = machine.class_snapshot.health
    off = host.power == Power.OFF
    if machine.node is None:
        return [_ailment(policy, "Power", Reason.POWERED_OFF, "The server is powered off.")] if off else []
    if node is None or not node.ready:
        reason, fault = (Reason.NODE_NOT_READY, "is not Ready") if node else (Reason.NODE_GONE, "is gone")
        message = f"Node {machine.node} {fault}{', and the server is powered off' if off else ''}."
        found = [_ailment(policy, "Ready", Reason.POWERED_OFF if off else reason, message)]
    elif off and _went_off_after(node, host):
        found = [_ailment(policy, "Ready", Reason.POWERED_OFF, "The server is powered off.")]
    else:
        found = []
    present = {(condition.type, condition.status) for condition in node.status.conditions} if node else set()
    for bad in policy.conditions:
        if (bad.type, bad.status) in present:
            message = f"Node {machine.node} has {bad.type}={bad.status}."
            found.append(_ailment(policy, f"{bad.type}={bad.status}", Reason.NODE_UNHEALTHY, message, bad.timeout))
    return found


def _ailment(policy: Health, key: str, reason: Reason, message: str, timeout: str | None = None) -> Ailment:
    return Ailment(key, Problem(reason=reason, message=message), seconds(timeout or policy.unhealthy_timeout))


def _went_off_after(node: Node, host: HostFacts) -> bool:
    """A Node stays Ready for a while after its server has gone off. One that became Ready later is the newer news."""
    found_off = host.claim.found_off if host.claim and host.access else None
    ready = next(condition for condition in node.status.conditions if condition.type == "Ready")
    ready_since = ready.last_transition_time
    return found_off is not None and not (isinstance(ready_since, datetime) and ready_since > found_off)


def look_every(found: list[Ailment]) -> float:
    return min(max(min(ailment.timeout for ailment in found) / 20, 2), 30)


def assess(before: Sickness | None, found: list[Ailment], now: datetime) -> Sickness | None:
    """Only time in which Temper could see the machine counts. After a gap its clocks start again."""
    if not found:
        return None
    gap = (now - before.checked).total_seconds() if before and before.checked else float("inf")
    running = before.clocks if before and gap <= 2 * look_every(found) + SLACK_SECONDS else {}
    sickness = Sickness(
        problem=Problem(reason=found[0].problem.reason, message=" ".join(ailment.problem.message for ailment in found)),
        since=before.since if before else now,
        clocks={ailment.key: running.get(ailment.key, now) for ailment in found},
        checked=now,
    )
    sickness.failed = bool(before and before.failed) or is_overdue(sickness, found, now)
    return sickness


def due_at(sickness: Sickness, found: list[Ailment]) -> datetime:
    return min(sickness.clocks[ailment.key] + timedelta(seconds=ailment.timeout) for ailment in found)


def is_overdue(sickness: Sickness, found: list[Ailment], now: datetime) -> bool:
    return now >= due_at(sickness, found)
