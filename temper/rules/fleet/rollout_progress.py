"""Where a rollout stands, and what comes next."""

from collections import Counter
from datetime import datetime, timedelta

from temper.api.commands import Command
from temper.api.fields import seconds
from temper.api.node_rollout import FailedMachine, NodeRollout, NodeRolloutSpec, RolloutPhase
from temper.api.plays import HostResult, PlayResult
from temper.api.problems import Polling, Reason, Waiting, one_line
from temper.rules.hosts.identity import namespace_flag
from temper.rules.hosts.registration import REMEMBERED_REQUESTS
from temper.state.fleet_record import BatchState, RolloutFacts, RolloutPlan
from temper.state.record import Reservation

FAILURES_KEPT = 100
SLOT, OUT, REBOOTED = "/Slot", "/Out", "/Reboot"


def plan_of(facts: RolloutFacts) -> RolloutPlan:
    assert facts.plan, "it has started"
    return facts.plan


def obey(facts: RolloutFacts, command: Command) -> None:
    if command.id in facts.requests:
        return
    facts.requests = [*facts.requests, command.id][-REMEMBERED_REQUESTS:]
    match command.action:
        case "Approve" if not facts.started:
            facts.approved, facts.approved_by = command.approves, command.by
        case "Pause":
            facts.paused = True
        case "Resume":
            ended = (each.target for each in facts.plan.batches if each.ended) if facts.plan else ()
            facts.paused, facts.resumed_after = False, dict(Counter(ended))
        case "Cancel":
            facts.cancelled = True


def count(facts: RolloutFacts, state: str) -> int:
    return sum(each.state == state for each in facts.plan.targets.values()) if facts.plan else 0


def has_failed(facts: RolloutFacts) -> bool:
    return count(facts, "Failed") > facts.spec.max_failures


def targets_now(facts: RolloutFacts) -> list[str]:
    """Those of the first stage that has work left. After a cancel or a failure, only what has begun is work."""
    stopped = facts.cancelled or has_failed(facts)
    least = BatchState.BEGUN if stopped else BatchState.PLANNED
    left = [each for each in plan_of(facts).batches if least <= each.state < BatchState.DONE]
    stage = min((each.stage for each in left), default=0)
    return list(dict.fromkeys(each.target for each in left if each.stage == stage))


def begin_wave(rollout: NodeRollout, facts: RolloutFacts, target: str, now: datetime) -> list[int]:
    """The numbers of the lane's batches that are to run now. None are left when its stage is over."""
    if target not in targets_now(facts):
        return []
    batches = plan_of(facts).batches
    left = {n: each for n, each in enumerate(batches) if each.target == target and each.state != BatchState.DONE}
    if begun := [number for number, each in left.items() if each.state != BatchState.PLANNED]:
        return begun
    _wait_while_paused(rollout, facts, target, now)
    first = min((each.stage, each.wave) for each in left.values())
    wave = [number for number, each in left.items() if (each.stage, each.wave) == first]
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
    ends = [each.ended for each in plan_of(facts).batches if each.target == target and each.ended]
    pause, resume = facts.spec.pause_after_batch, _resume(rollout)
    if pause is None or len(ends) == facts.resumed_after.get(target, 0):
        return
    if pause == "Manual":
        raise Waiting(Reason.ROLLOUT_PAUSED, "A batch is done, and the rollout pauses after each.", resume)
    if now < (due := max(ends) + timedelta(seconds=seconds(pause))):
        raise Polling(Reason.ROLLOUT_PAUSED, f"The next batch begins at {due:%H:%M:%S} UTC.", resume)


def is_at_work(facts: RolloutFacts, number: int) -> bool:
    """A batch that has yet to get its machines counts as not begun."""
    batch = plan_of(facts).batches[number]
    return batch.state == BatchState.BEGUN and not facts.cancelled and (SLOT in batch.done or not has_failed(facts))


def in_play(facts: RolloutFacts, number: int) -> list[str]:
    plan = plan_of(facts)
    return [name for name in plan.batches[number].machines if plan.targets[name].state == "Pending"]


def fail(facts: RolloutFacts, failure: FailedMachine) -> None:
    target = plan_of(facts).targets[failure.machine]
    if target.state == "Pending":
        target.state = "Failed"
        facts.failures = [*facts.failures, failure][:FAILURES_KEPT]


def skip(facts: RolloutFacts, reasons: dict[str, str]) -> None:
    plan = plan_of(facts)
    for name, why in reasons.items():
        if plan.targets[name].state == "Pending":
            plan.targets[name].state, plan.left_out[name] = "Skipped", why


def mark_done(facts: RolloutFacts, number: int, step: str) -> None:
    batch = plan_of(facts).batches[number]
    if step not in batch.done:
        batch.done.append(step)
        batch.unreachable, batch.tries, batch.playing = [], 0, None


def after_play(facts: RolloutFacts, number: int, service: str, result: PlayResult) -> None:
    batch = plan_of(facts).batches[number]
    if service in batch.done:
        return
    may_retry = batch.tries < facts.spec.unreachable_retries
    batch.unreachable = [name for name, each in result.hosts.items() if each.state == "Unreachable" and may_retry]
    batch.tries, batch.playing = batch.tries + 1, None
    for name, each in result.hosts.items():
        if each.state != "Ok" and name not in batch.unreachable:
            fail(facts, failure_in(each, result.error, name, service))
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
    """A machine has succeeded when the last of its batches has done all that it was to do."""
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
        unfinished = {name for each in plan.batches if each.state != BatchState.DONE for name in each.machines}
        for name in passed:
            plan.targets[name].disturbed |= batch.disruptive
            plan.targets[name].state = "Pending" if name in unfinished else "Succeeded"


def outcome(facts: RolloutFacts) -> RolloutPhase:
    if facts.cancelled and (not facts.started or count(facts, "Pending")):
        return RolloutPhase.CANCELLED
    return RolloutPhase.FAILED if has_failed(facts) else RolloutPhase.SUCCEEDED


def remainder(facts: RolloutFacts) -> NodeRolloutSpec | None:
    """What failed or was not reached, as a rollout of its own. No machine is disturbed a second time."""
    if not facts.started:
        return facts.spec.model_copy(update={"plan": None})
    left = {name: each for name, each in plan_of(facts).targets.items() if each.state in ("Failed", "Pending")}
    undisturbed = [name for name, each in left.items() if not each.disturbed]
    changes = {"limit": undisturbed} if undisturbed else {"limit": list(left), "disruption": "None"}
    return facts.spec.model_copy(update={"plan": None} | changes) if left else None


def holds(facts: RolloutFacts | None, reservation: Reservation, machine: str) -> bool:
    """A reservation is good only while its rollout's Record says so, and so can never be left behind."""
    if facts is None or facts.id != reservation.id or facts.plan is None or facts.outcome:
        return False
    return any(each.state == BatchState.BEGUN and machine in each.machines for each in facts.plan.batches)
