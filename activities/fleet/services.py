"""Runs a set's services: for a batch of a rollout, or for one member that is new."""

import asyncio

from activities.fleet.batches import forget_cut_off_play, members_in_play
from activities.fleet.plays import Order, change_facts, executor, playing, record_applied
from activities.fleet.rollouts import Run, load_run
from activities.runtime.definition import Scope, defn
from activities.runtime.progress import note_end_of_pause
from temper.api.base import digest
from temper.api.plays import PlayResult
from temper.api.problems import Polling, Problem, Reason, Superseded, Waiting
from temper.clients import reports, revisions
from temper.clients.sets import read_member, read_members, read_set
from temper.rules.fleet import rollout_progress as progress
from temper.rules.fleet.budget import is_free_for_follow_up
from temper.rules.fleet.drift import has_had
from temper.rules.fleet.members import Member
from temper.rules.fleet.rollout_batches import ALL_SETS
from temper.rules.fleet.rollout_targets import is_due
from temper.rules.hosts.identity import namespace_flag
from temper.rules.nodes.drain import listing
from temper.state.fleet_record import Playing, RolloutFacts
from temper.state.record import MachineRecord
from temper.state.work import BatchJob, FollowUp, Progress, Step

RECORDS_AT_ONCE = 20


@defn
async def run_service(scope: Scope, job: BatchJob) -> None:
    run = await load_run(scope, job)
    batch = run.plan.batches[job.number]
    if job.service in batch.done or not progress.is_at_work(run.facts, job.number):
        return
    order = await _order(run, job, _play_id(job, job.service, batch.tries))
    batch = run.plan.batches[job.number]  # _order may have reloaded the Record
    if job.service in batch.done:
        return
    cut_off = batch.playing.machines if batch.playing else []
    # A machine that is still in play is either played on again, or has the earlier attempt's result in its Record.
    await forget_cut_off_play(run, job, sparing=progress.in_play(run.facts, job.number))
    if order is None:
        await _stop_play(run, job)
        await run.update(lambda facts: progress.mark_done(facts, job.number, job.service))
        return

    async def require_wanted() -> None:
        await require_at_work(scope, job)

    def begin(facts: RolloutFacts) -> None:
        batch = progress.plan_of(facts).batches[job.number]
        if job.service in batch.done:
            raise Superseded("Another attempt has run the service.")
        batch.playing = Playing(
            service=job.service, machines=[] if order.check else [member.name for member in order.limit]
        )

    waiting = Progress(ref=job.ref, rollout=job, step=job.step)
    await run.update(begin)
    await note_end_of_pause(scope, waiting)
    async with playing(scope, order, require_wanted, waiting) as result:
        await _record(run, job, order, result, cut_off)
    if again := run.plan.batches[job.number].unreachable:
        raise Polling(Reason.SSH_UNREACHABLE, f"Trying again, since Ansible could not reach {listing(again)}.")


def _play_id(job: BatchJob, service: str, tries: int) -> str:
    return digest(job.id, job.number, service, tries)


async def require_at_work(scope: Scope, job: BatchJob) -> None:
    if not progress.is_at_work((await load_run(scope, job, even_if_paused=True)).facts, job.number):
        raise Superseded("The rollout has been cancelled.")


@defn
async def stop_service(scope: Scope, job: BatchJob) -> None:
    """Stops a Job that no activity is following. If the site has no worker, the Job's deadline ends it."""
    await _stop_play(await load_run(scope, job), job)


async def _stop_play(run: Run, job: BatchJob) -> None:
    batch = run.plan.batches[job.number]
    if batch.playing:
        await executor(run.scope).stop(job.namespace, _play_id(job, batch.playing.service, batch.tries))


async def _order(run: Run, job: BatchJob, play_id: str) -> Order | None:
    """None if no machine needs the service."""
    kube, spec, batch = run.scope.kube, run.facts.spec, run.plan.batches[job.number]
    stored = {name: revision for name, revision in run.facts.revisions.items() if job.target in (name, ALL_SETS)}
    frozen = {name: await revisions.load(kube, job.namespace, revision) for name, revision in stored.items()}
    everyone = await read_members(kube, job.namespace)

    def needs_it(member: Member) -> bool:
        fingerprint = frozen[run.plan.targets[member.name].node_set].fingerprint
        service = next(candidate for candidate in fingerprint.services if candidate.name == job.service)
        return member.name in batch.unreachable if batch.tries else is_due(spec, fingerprint, service, member)

    limit = [member for member in await members_in_play(run, job, everyone) if needs_it(member)]
    service = next(found for revision in frozen.values() if (found := revision.service(job.service)))
    options = spec.extra_vars, spec.tags, spec.skip_tags, spec.check
    return Order(play_id, job.namespace, service, frozen, everyone, limit, *options) if limit else None


async def _record(run: Run, job: BatchJob, order: Order, result: PlayResult, cut_off: list[str]) -> None:
    """`cut_off`: the machines that an earlier attempt may have changed."""
    scope, tries, limiter = run.scope, run.plan.batches[job.number].tries, asyncio.Semaphore(RECORDS_AT_ONCE)
    shares = len(job.services) * (run.facts.spec.unreachable_retries + 1)
    title = f"{job.services.index(job.service):02}.{tries:03}.{job.service}"[:253].rstrip(".")
    await reports.keep_output(scope.kube, run.rollout, job.number, title, _output(result), one_of=shares)

    async def record(member: Member) -> None:
        async with limiter:
            own = result.hosts[member.name]
            changed = own.changed or int(member.name in cut_off)
            await record_applied(scope, order, member, own.model_copy(update={"changed": changed}), result.content)
            if member.facts and member.facts.fresh and not order.check:
                await _note_failure(scope, member, job.service, result)

    def write(facts: RolloutFacts) -> None:
        if progress.plan_of(facts).batches[job.number].tries == tries:
            progress.after_play(facts, job.number, job.service, result)

    await asyncio.gather(*map(record, order.limit))
    await run.update(write)


def _output(result: PlayResult) -> str:
    return f"{result.output}\n{result.error}\n" if result.error else result.output


def fault_in(result: PlayResult, member: Member, service: str, reason: Reason) -> Problem | None:
    own = result.hosts[member.name]
    if own.state == "Ok":
        return None
    message = progress.tell(progress.failure_in(own, result.error, member.name, service))
    remedy = f"It is tried again. `temper machine logs {member.name}{namespace_flag(member.machine)}` has the output."
    return Problem(
        reason=Reason.SSH_UNREACHABLE if own.state == "Unreachable" else reason, message=message, remedy=remedy
    )


async def _note_failure(scope: Scope, member: Member, service: str, result: PlayResult) -> Problem | None:
    fault = fault_in(result, member, service, Reason.SERVICE_FAILED)
    await change_facts(scope, member, lambda record: setattr(record.spec, "service_failure", fault))
    return fault


async def keep_own_output(scope: Scope, member: Member, service: str, result: PlayResult) -> None:
    """Stores the output of a play outside any rollout, for `temper machine logs`."""
    await reports.keep_output(scope.kube, member.machine, 0, service, _output(result))


@defn
async def configure_member(scope: Scope, follow_up: FollowUp) -> None:
    """Runs the next service of the set's last revision that this install has not had."""
    everyone = await read_members(scope.kube, follow_up.namespace)
    member = next(
        (candidate for candidate in everyone if candidate.facts and candidate.facts.id == follow_up.subject), None
    )
    _, set_facts = await read_set(scope.kube, follow_up.namespace, member.machine.node_set if member else None)
    if member is None or set_facts is None or set_facts.revision is None or not is_free_for_follow_up(member):
        raise Superseded("The machine no longer needs this.")
    revision = await revisions.load(scope.kube, follow_up.namespace, set_facts.revision)
    service = next((candidate for candidate in revision.services if not has_had(member, candidate.name)), None)
    if service is None:
        return

    def begin(record: MachineRecord) -> None:
        if record.spec.reservation or not record.spec.fresh:
            raise Superseded("A rollout has the machine.")
        record.spec.configuring = True

    async def require_wanted() -> None:
        latest = await read_member(scope.kube, follow_up.namespace, follow_up.name)
        if latest is None or latest.install != member.install or latest.machine.deleting or latest.operation:
            raise Superseded("The machine no longer needs this.")

    play_id = digest(member.install, set_facts.revision.name, Step.CONFIGURE, service.name)
    order = Order(play_id, follow_up.namespace, service, {revision.node_set: revision}, everyone, [member])
    await change_facts(scope, member, begin)
    async with playing(scope, order, require_wanted, Progress(ref=follow_up.ref)) as result:
        await keep_own_output(scope, member, service.name, result)
        await record_applied(scope, order, member, result.hosts[member.name], result.content)
        fault = await _note_failure(scope, member, service.name, result)
    await change_facts(scope, member, lambda record: setattr(record.spec, "configuring", False))
    if fault:
        # A system that is still starting soon answers. A task that failed is left alone for longer.
        raise (Polling if fault.reason == Reason.SSH_UNREACHABLE else Waiting).of(fault)
