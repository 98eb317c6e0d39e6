"""Where a rollout stands, and what comes next. Functions that record progress change `facts` in place."""

from collections import Counter
from datetime import datetime, timedelta

from temper.api.commands import Command
from temper.api.fields import seconds
from temper.api.node_rollout import DisruptionLevel, FailedMachine, NodeRollout, NodeRolloutSpec, RolloutPhase
from temper.api.plays import HostResult, PlayResult
from temper.api.problems import Polling, Reason, Waiting, one_line
from temper.rules.hosts.identity import namespace_flag
from temper.rules.hosts.registration import REMEMBERED_REQUESTS
from temper.rules.nodes.drain import listing
from temper.state.fleet_record import Batch, BatchState, RolloutFacts, RolloutPlan
from temper.state.record import Reservation

FAILURES_KEPT = 100
SLOT, OUT, REBOOTED = "/Slot", "/Out", "/Reboot"


def plan_of(facts: RolloutFacts) -> RolloutPlan:
    assert facts.plan, "it has started"
    return facts.plan


def obey(facts: RolloutFacts, command: Command) -> None:
    """Changes `facts` as the command says, unless it has been obeyed before."""
    if command.id in facts.requests:
        return
    facts.requests = [*facts.requests, command.id][-REMEMBERED_REQUESTS:]
    match command.action:
        case "Approve" if not facts.started:
            facts.approved, facts.approved_by = command.approves, command.by
        case "Pause":
            facts.paused = True
        case "Resume":
            ended = (batch.target for batch in facts.plan.batches if batch.ended) if facts.plan else ()
            facts.paused, facts.resumed_after = False, dict(Counter(ended))
        case "Cancel":
            facts.cancelled = True


def count(facts: RolloutFacts, state: str) -> int:
    return sum(target.state == state for target in facts.plan.targets.values()) if facts.plan else 0


def has_failed(facts: RolloutFacts) -> bool:
    return count(facts, "Failed") > facts.spec.max_failures


def targets_now(facts: RolloutFacts) -> list[str]:
    """The targets of the first stage with work left. After a cancel or a failure, only begun batches count."""
    stopped = facts.cancelled or has_failed(facts)
    least = BatchState.BEGUN if stopped else BatchState.PLANNED
    left = [batch for batch in plan_of(facts).batches if least <= batch.state < BatchState.DONE]
    stage = min((batch.stage for batch in left), default=0)
    return list(dict.fromkeys(batch.target for batch in left if batch.stage == stage))


def begin_wave(rollout: NodeRollout, facts: RolloutFacts, target: str, now: datetime) -> list[int]:
    """Returns the numbers of the target's batches to run now, and marks a new wave as begun in `facts`.

    The list is empty when the target's stage is over.
    """
    if target not in targets_now(facts):
        return []
    batches = plan_of(facts).batches
    left = {
        number: batch
        for number, batch in enumerate(batches)
        if batch.target == target and batch.state != BatchState.DONE
    }
    if begun := [number for number, batch in left.items() if batch.state != BatchState.PLANNED]:
        return begun
    _wait_while_paused(rollout, facts, target, now)
    first = min((batch.stage, batch.wave) for batch in left.values())
    wave = [number for number, batch in left.items() if (batch.stage, batch.wave) == first]
    for number in wave:
        batches[number].state = BatchState.BEGUN
    return wave


def _resume(rollout: NodeRollout) -> str:
    return f"`temper rollout resume {rollout.name}{namespace_flag(rollout)}` goes on."


def wait_if_paused(rollout: NodeRollout, facts: RolloutFacts) -> None:
    if facts.paused:
        raise Waiting(Reason.ROLLOUT_PAUSED, "The rollout is paused.", _resume(rollout))


def _wait_while_paused(rollout: NodeRollout, facts: RolloutFacts, target: str, now: datetime) -> None:
    wait_if_paused(rollout, facts)
    ends = [batch.ended for batch in plan_of(facts).batches if batch.target == target and batch.ended]
    pause, resume = facts.spec.pause_after_batch, _resume(rollout)
    if pause is None or len(ends) == facts.resumed_after.get(target, 0):
        return
    if pause == "Manual":
        raise Waiting(Reason.ROLLOUT_PAUSED, "A batch is done, and the rollout pauses after each.", resume)
    if now < (due := max(ends) + timedelta(seconds=seconds(pause))):
        raise Polling(Reason.ROLLOUT_PAUSED, f"The next batch begins at {due:%H:%M:%S} UTC.", resume)


def disruption_of(facts: RolloutFacts, batch: Batch) -> DisruptionLevel:
    if not batch.disruptive:
        return "None"
    return "Drain" if batch.only_drained else facts.spec.disruption


def is_at_work(facts: RolloutFacts, number: int) -> bool:
    """A batch that has yet to get its machines counts as not begun."""
    batch = plan_of(facts).batches[number]
    return batch.state == BatchState.BEGUN and not facts.cancelled and (SLOT in batch.done or not has_failed(facts))


def in_play(facts: RolloutFacts, number: int) -> list[str]:
    plan = plan_of(facts)
    return [name for name in plan.batches[number].machines if plan.targets[name].state == "Pending"]


def fail(facts: RolloutFacts, failure: FailedMachine) -> None:
    """Marks a pending machine as Failed in `facts`."""
    target = plan_of(facts).targets[failure.machine]
    if target.state == "Pending":
        target.state = "Failed"
        facts.failures = [*facts.failures, failure][:FAILURES_KEPT]


def skip(facts: RolloutFacts, reasons: dict[str, str]) -> None:
    """Marks pending machines as Skipped in `facts`. `reasons` is by machine name."""
    plan = plan_of(facts)
    for name, why in reasons.items():
        if plan.targets[name].state == "Pending":
            plan.targets[name].state, plan.left_out[name] = "Skipped", why


def mark_done(facts: RolloutFacts, number: int, step: str) -> None:
    """Marks a step of the batch as done in `facts`, and resets the batch's retries."""
    batch = plan_of(facts).batches[number]
    if step not in batch.done:
        batch.done.append(step)
        batch.unreachable, batch.tries, batch.playing = [], 0, None
    for name in in_play(facts, number) if step == SLOT else ():
        plan_of(facts).targets[name].reached = True


def after_play(facts: RolloutFacts, number: int, service: str, result: PlayResult) -> None:
    """Records a play's result in `facts`: which machines failed, which to retry, and whether the service is done."""
    batch = plan_of(facts).batches[number]
    if service in batch.done:
        return
    may_retry = batch.tries < facts.spec.unreachable_retries
    batch.unreachable = [
        name for name, host_result in result.hosts.items() if host_result.state == "Unreachable" and may_retry
    ]
    batch.tries, batch.playing = batch.tries + 1, None
    for name, host_result in result.hosts.items():
        if host_result.state != "Ok" and name not in batch.unreachable:
            fail(facts, failure_in(host_result, result.error, name, service))
    if not batch.unreachable:
        mark_done(facts, number, service)


def failure_in(result: HostResult, error: str | None, machine: str, service: str) -> FailedMachine:
    message = result.message or error or "The run ended before this machine was through."
    unreachable = "Unreachable: " if result.state == "Unreachable" else ""
    task = one_line(result.task)[:200] or None
    return FailedMachine(machine=machine, service=service, task=task, message=unreachable + one_line(message)[:1000])


def tell(failure: FailedMachine) -> str:
    service = f", service {failure.service}" if failure.service else ""
    task = f', task "{failure.task}"' if failure.task else ""
    return f"{failure.machine}{service}{task}: {failure.message.rstrip('.')}."


def end_batch(facts: RolloutFacts, number: int, now: datetime) -> None:
    """Marks the batch as done in `facts`. A machine succeeds once the last of its batches has done every step."""
    plan = plan_of(facts)
    batch = plan.batches[number]
    if batch.state == BatchState.DONE:
        return
    batch.state, batch.ended = BatchState.DONE, now
    facts.notes.pop(f"#{number}", None)
    steps = [*plan.services[batch.place], *[REBOOTED] * (batch.disruptive and facts.spec.disruption == "Reboot")]
    whole = set(steps) <= set(batch.done) and (not batch.disruptive or OUT in batch.done)
    batch.done = []
    if whole and (passed := in_play(facts, number)):
        unfinished = {name for other in plan.batches if other.state != BatchState.DONE for name in other.machines}
        for name in passed:
            plan.targets[name].disturbed |= batch.disruptive
            plan.targets[name].state = "Pending" if name in unfinished else "Succeeded"


def batches_under_way(facts: RolloutFacts) -> list[str]:
    """For people: each batch, its machines, its step, and the task or the wait that it is at."""
    batches, lines = facts.plan.batches if facts.plan else [], []
    for number, batch in enumerate(batches):
        if BatchState.PLANNED < batch.state < BatchState.DONE and (note := facts.notes.get(f"#{number}")):
            waves = sorted({(other.stage, other.wave) for other in batches if other.target == batch.target})
            place = f"Batch {waves.index((batch.stage, batch.wave)) + 1} of {len(waves)}"
            detail = f" {note.problem.message}" if note.problem else ""
            lines.append(f"{place}, {listing(batch.machines)}: {note.step}.{detail}")
    return lines


def outcome(facts: RolloutFacts) -> RolloutPhase:
    if facts.cancelled and (not facts.started or count(facts, "Pending")):
        return RolloutPhase.CANCELLED
    return RolloutPhase.FAILED if has_failed(facts) else RolloutPhase.SUCCEEDED


def remainder(facts: RolloutFacts) -> NodeRolloutSpec | None:
    """What failed or was not reached, as a rollout of its own. No machine is disturbed a second time."""
    if not facts.started:
        return facts.spec.model_copy(update={"plan": None})
    left = {name: target for name, target in plan_of(facts).targets.items() if target.state in ("Failed", "Pending")}
    undisturbed = [name for name, target in left.items() if not target.disturbed]
    due = {name for batch in plan_of(facts).batches if batch.disruptive for name in batch.machines}
    changes = (
        {"limit": undisturbed}
        if due.intersection(undisturbed)
        else {"limit": list(left), "disruption": "None", "hardware": False}
    )
    return facts.spec.model_copy(update={"plan": None} | changes) if left else None


def holds(facts: RolloutFacts | None, reservation: Reservation, machine: str) -> bool:
    """A reservation is good only while its rollout's Record says so, and so can never be left behind."""
    if facts is None or facts.id != reservation.id or facts.plan is None or facts.outcome:
        return False
    return any(batch.state == BatchState.BEGUN and machine in batch.machines for batch in facts.plan.batches)
