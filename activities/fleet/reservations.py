"""A batch takes its machines, and hands them back. It never waits while it holds only some of what it needs."""

from activities.fleet.batches import call_off, forget_cut_off_play, members_in_play, require_planned_class, waiting_for
from activities.fleet.budgets import take_slot
from activities.fleet.rollouts import Run, load_run
from activities.runtime.definition import Scope, defn
from temper.api.problems import Blocked
from temper.clients.kubernetes import Conflict
from temper.rules.fleet import rollout_progress as progress
from temper.rules.fleet import rollout_targets
from temper.rules.fleet.budget import is_down
from temper.rules.fleet.members import Member
from temper.rules.operations import transitions
from temper.state.fleet_record import BatchState, RolloutFacts, RolloutRecord
from temper.state.record import MachineFacts, MachineRecord, Reservation
from temper.state.work import BatchJob


@defn
async def reserve_machines(scope: Scope, job: BatchJob) -> bool:
    """Reserves the batch's machines, with budget slots if it disrupts them. Returns whether it has any work."""
    run = await load_run(scope, job)
    if not progress.is_at_work(run.facts, job.number):
        return False
    if progress.SLOT not in run.plan.batches[job.number].done:
        try:
            await _reserve(run, job)
        except Blocked:
            await _release(run, job)
            raise
        await run.update(lambda facts: progress.mark_done(facts, job.number, progress.SLOT))
    return bool(progress.in_play(run.facts, job.number))


async def _reserve(run: Run, job: BatchJob) -> None:
    scope, ours, disruptive = run.scope, Reservation(rollout=job.name, id=job.id), job.disruption != "None"
    progress.wait_if_paused(run.rollout, run.facts)
    members = await members_in_play(run, job)
    passed = {
        member.name: why for member in members if (why := rollout_targets.why_pass_over(member, disruptive=disruptive))
    }
    await run.update(lambda facts: progress.skip(facts, passed))
    members = [member for member in members if member.name not in passed]
    for member in members:
        if busy := await _busy_with(scope, member, ours, disruptive=disruptive):
            raise waiting_for(member, f"Machine {member.name} is busy with {busy}.")
        if job.disruption == "Reimage":
            await require_planned_class(run, member)
    for member in members:
        record = await scope.records.get(MachineRecord, job.namespace, member.name)
        if (
            record is None
            or member.facts is None
            or _reservation_state(record.spec) != _reservation_state(member.facts)
        ):
            raise Conflict(f"machine {member.name} has just changed", 409)
        record.spec.reservation = ours
        if disruptive:
            await take_slot(scope, record, job.id, ours.asker)
        else:
            await scope.kube.replace(record)


def _reservation_state(facts: MachineFacts) -> object:
    return facts.id, facts.reservation, facts.configuring


async def _busy_with(scope: Scope, member: Member, ours: Reservation, *, disruptive: bool) -> str | None:
    assert member.facts
    if member.operation:
        return transitions.describe(member.operation)
    if member.facts.reservation == ours:
        return None
    if other := await valid_reservation(scope, member.machine.namespace, member.facts):
        return other.asker
    if member.facts.configuring:
        return "its first configuration"
    # An unconfigured machine may need this very rollout to pass its hooks, so the rollout takes over its slot.
    unverified = disruptive and member.facts.budget and not member.facts.fresh and not is_down(member, ())
    return "the last hooks of an earlier operation" if unverified else None


async def valid_reservation(scope: Scope, namespace: str, machine: MachineFacts) -> Reservation | None:
    if (reservation := machine.reservation) is None:
        return None
    holder = await scope.records.get(RolloutRecord, namespace, reservation.rollout)
    return reservation if progress.holds(holder.spec if holder else None, reservation, machine.name) else None


@defn
async def hand_back(scope: Scope, job: BatchJob) -> None:
    """Each machine's own workflow then uncordons it, runs its last hooks, and gives back its slot."""
    run = await load_run(scope, job)
    batch = run.plan.batches[job.number]
    if batch.state == BatchState.DONE:
        return

    def worked(facts: RolloutFacts) -> None:
        batch = progress.plan_of(facts).batches[job.number]
        batch.state, batch.playing = max(batch.state, BatchState.WORKED), None

    await forget_cut_off_play(run, job)
    if batch.disruptive:
        await call_off(run, job)
    await run.update(worked)
    await _release(run, job)


async def _release(run: Run, job: BatchJob) -> None:
    def release(record: MachineRecord) -> None:
        if record.spec.reservation and record.spec.reservation.id == job.id:
            record.spec.reservation = None

    for name in run.plan.batches[job.number].machines:
        if record := await run.scope.records.get(MachineRecord, job.namespace, name):
            await run.scope.records.update(record, release)
