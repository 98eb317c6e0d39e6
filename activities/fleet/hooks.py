"""Runs a budget's hooks. Each attempt reads them afresh, so that a failing hook can be fixed while the work waits."""

from collections.abc import Awaitable, Callable

from activities.fleet.batches import fail_machine, members_in_play
from activities.fleet.budgets import change_slot, find_slot
from activities.fleet.plays import Order, playing
from activities.fleet.rollouts import Run, load_run
from activities.fleet.services import fault_in, keep_own_output, require_at_work
from activities.operations.guard import load_server
from activities.runtime.definition import Scope, defn
from activities.runtime.progress import note_end_of_pause
from temper.api.base import digest
from temper.api.node_set import NodeSet
from temper.api.problems import Polling, Reason, Superseded, Waiting
from temper.clients import checkouts
from temper.clients.sets import read_member, read_members, read_revision
from temper.rules.fleet import rollout_progress as progress
from temper.rules.fleet.budget import HookTime, is_free_for_follow_up, next_hook
from temper.rules.fleet.members import Member
from temper.state.fleet_record import RolloutFacts, Slot
from temper.state.work import BatchJob, FollowUp, Job, Progress, Step


@defn
async def prepare_for_operation(scope: Scope, job: Job) -> None:
    async def require_wanted() -> None:
        if (await load_server(scope, job)).machine.forced:
            raise Superseded("The deletion has been forced.")

    await require_wanted()
    budget = (await load_server(scope, job)).machine_record.spec.budget
    waiting = Progress(ref=job.ref, task=job, step=Step.PREPARE)
    await note_end_of_pause(scope, waiting)
    await _run_hooks(scope, waiting, job.name, budget, job.id, require_wanted, "before")


@defn
async def prepare_for_batch(scope: Scope, job: BatchJob) -> None:
    run, waiting = await load_run(scope, job), Progress(ref=job.ref, rollout=job, step=Step.PREPARE)
    if not progress.is_at_work(run.facts, job.number):
        return
    members = await members_in_play(run, job)
    await note_end_of_pause(scope, waiting)
    for member in members:
        assert member.facts
        budget, id_ = member.facts.budget, member.facts.id
        try:
            await _run_hooks(scope, waiting, member.name, budget, id_, lambda: require_at_work(scope, job), "before")
        except Polling as error:
            if error.problem.reason != Reason.SSH_UNREACHABLE or await _may_try_again(run, job):
                raise
            # Nothing was disturbed, so there is nothing to verify, unless a hook that has passed is to be undone.
            if budget and (slot := await find_slot(scope, job.namespace, budget, id_)) and not slot.done:
                await change_slot(scope, job.namespace, budget, slot, lambda _: None)
            await fail_machine(run, member, error.problem)


async def _may_try_again(run: Run, job: BatchJob) -> bool:
    def count(facts: RolloutFacts) -> None:
        progress.plan_of(facts).batches[job.number].tries += 1

    await run.update(count)
    return run.plan.batches[job.number].tries <= run.facts.spec.unreachable_retries


@defn
async def verify_and_close(scope: Scope, follow_up: FollowUp) -> None:
    async def require_wanted() -> None:
        member = await read_member(scope.kube, follow_up.namespace, follow_up.name)
        if member is None or (
            member.facts and member.facts.id == follow_up.subject and not is_free_for_follow_up(member)
        ):
            raise Superseded("Other work has come for the machine.")

    waiting = Progress(ref=follow_up.ref)
    await _run_hooks(
        scope, waiting, follow_up.name, follow_up.budget, follow_up.subject, require_wanted, "verify", "after"
    )


async def _run_hooks(
    scope: Scope,
    waiting: Progress,
    on: str,
    budget: str | None,
    subject: str,
    require_wanted: Callable[[], Awaitable[None]],
    *times: HookTime,
) -> None:
    namespace = waiting.ref.namespace

    while budget and (slot := await find_slot(scope, namespace, budget, subject)):
        node_set = await scope.kube.get(NodeSet, namespace, slot.node_set)
        if node_set is None or (hook := next_hook(node_set, slot, *times)) is None:
            return
        everyone = await read_members(scope.kube, namespace)
        member = next((candidate for candidate in everyone if candidate.name == on), None)
        if member is None:
            raise Superseded("The machine is gone.")
        fault = None
        if order := await _order(scope, node_set, slot, hook, everyone, member):
            async with playing(scope, order, require_wanted, waiting) as result:
                await keep_own_output(scope, member, order.service.name, result)
                fault = fault_in(result, member, order.service.name, Reason.HOOK_FAILED)
        if fault:
            raise Polling(
                fault.reason, f"The {hook.partition('/')[0]} hook has not passed: {fault.message}", fault.remedy
            )
        await change_slot(
            scope, namespace, budget, slot, lambda held: held.model_copy(update={"done": [*held.done, hook]})
        )


async def _order(
    scope: Scope, node_set: NodeSet, slot: Slot, hook: str, everyone: list[Member], member: Member
) -> Order | None:
    """None if the hook is optional and absent, or if the set is being deleted and the hook's inputs are gone."""
    time, _, name = hook.partition("/")
    refs = [ref for ref in getattr(node_set.spec.disruption.hooks, time) if ref.name == name]
    try:
        revision = await read_revision(scope.kube, node_set, refs)
    except Waiting as lacking:
        if node_set.deleting:
            return None
        raise Polling.of(lacking.problem) from None
    if not revision.services:
        return None
    revision = await checkouts.filled(scope.kube, node_set.namespace, revision)
    disturbed = {"temper_disrupted": slot.machine, "temper_disruption": slot.purpose}
    play_id = digest(slot.id, slot.occasion, hook)
    return Order(
        play_id, node_set.namespace, revision.services[0], {node_set.name: revision}, everyone, [member], disturbed
    )
