"""What the status of every kind is made of: a verdict, and from it the `Ready` condition and `waiting`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from temper.api.base import FINALIZER, Condition, Resource, Status, Wait
from temper.api.machine import MetalMachine
from temper.api.problems import Problem, Reason
from temper.rules.hosts.identity import record_missing
from temper.rules.hosts.power import Readings
from temper.rules.operations import requests
from temper.state.operation import Note
from temper.state.record import Facts, HostFacts

QUEUED = Problem(
    reason=Reason.QUEUED,
    message="Waiting for a worker to take this up.",
    remedy="Many new objects take turns. Otherwise, if this lasts, check that temper-worker runs.",
)
PAUSED = Problem(
    reason=Reason.PAUSED, message="All action is paused.", remedy="Remove the annotation temper.metal/paused."
)


@dataclass(frozen=True)
class Moment:
    now: datetime
    outage: Problem | None = None
    """What keeps the object's workflow from running, if anything does."""
    started: Sequence[requests.Pending] = ()
    """For a machine: the workflows that people have started, and no worker has seen."""
    readings: Readings | None = None
    """For a Host."""


@dataclass(frozen=True)
class Ready:
    reason: str
    message: str


@dataclass(frozen=True)
class NotReady:
    problem: Problem
    since: datetime | None = None
    step: str | None = None


@dataclass(frozen=True)
class Finding:
    """A further condition."""

    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str


def without_record(resource: Resource, found: Facts | None, moment: Moment) -> NotReady:
    unreadable = moment.outage is not None and moment.outage.reason == Reason.RECORD_UNREADABLE
    if resource.deleting and FINALIZER not in resource.metadata.finalizers:
        message = f"Temper is done with it. These finalizers remain: {', '.join(resource.metadata.finalizers)}."
        return NotReady(Problem(reason=Reason.OTHER_FINALIZERS, message=message, remedy="See their controllers."))
    if (resource.id or found) and not resource.deleting and not unreadable:
        return NotReady(record_missing(resource, found))
    return unfinished(resource, None, moment)


def unfinished(resource: Resource, note: Note | None, moment: Moment) -> NotReady:
    step = note.step if note else None
    if resource.paused:
        return NotReady(PAUSED, step=step)
    if moment.outage or note is None:
        return NotReady(moment.outage or QUEUED, step=step)
    return NotReady(note.problem or Problem(reason=Reason.IN_PROGRESS, message=f"{step}."), note.since, step)


def as_condition(finding: Finding, before: Status | None, generation: int | None, moment: Moment) -> Condition:
    old = before.condition(finding.type) if before else None
    return Condition(
        **vars(finding),
        last_transition_time=old.last_transition_time if old and old.status == finding.status else moment.now,
        observed_generation=generation,
    )


def _requested(resource: Resource, facts: Facts | None, moment: Moment) -> list[Finding]:
    waiting = [
        pending
        for pending in moment.started
        if isinstance(resource, MetalMachine) and not requests.is_withdrawn(resource, pending.started)
    ]
    if (pending := requests.annotated(resource) or next(iter(waiting), None)) is None:
        return []
    noted = facts.note.problem if isinstance(facts, HostFacts) and facts.note else None  # a Host's needs its BMC
    problem = requests.told(resource, pending, PAUSED if resource.paused else moment.outage or noted)
    return [Finding("Requested", "True", problem.reason, str(problem))]


def common_status(
    resource: Resource, facts: Facts | None, verdict: Ready | NotReady, moment: Moment, more: Iterable[Finding] = ()
) -> dict[str, Any]:
    before = resource.status
    generation = facts.generation if facts else None
    waiting = None
    if isinstance(verdict, Ready):
        findings = [Finding("Ready", "True", verdict.reason, verdict.message)]
    else:
        problem, earlier = verdict.problem, before.waiting if before else None
        findings = [Finding("Ready", "False", problem.reason, str(problem))]
        waiting = Wait(
            step=verdict.step,
            reason=problem.reason,
            message=problem.message,
            remedy=problem.remedy or None,
            since=verdict.since or (earlier.since if earlier and earlier.reason == problem.reason else moment.now),
        )
    if resource.paused:
        findings.append(Finding("Paused", "True", PAUSED.reason, str(PAUSED)))
    findings += _requested(resource, facts, moment)
    conditions = [as_condition(finding, before, generation, moment) for finding in (*findings, *more)]
    return {"observed_generation": generation, "conditions": conditions, "waiting": waiting}
