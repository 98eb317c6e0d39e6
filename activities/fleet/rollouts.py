"""Enrols, plans, starts and finishes a rollout."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from uuid import uuid4

from activities.runtime.definition import Scope, defn
from activities.runtime.marks import acknowledge, let_go, mark, stop_if_paused, take
from temper.api.base import REQUEST, now
from temper.api.node_rollout import NodeRollout, RolloutPhase
from temper.api.problems import Polling, Reason, Superseded, Waiting
from temper.clients import checkouts, revisions
from temper.clients.sets import read_members, read_views
from temper.rules.fleet import hardware, rollout_plan, rollout_progress, rollout_targets
from temper.rules.fleet.undo import inputs_digest
from temper.rules.hosts.identity import namespace_flag, own_facts
from temper.rules.verdicts import PAUSED
from temper.state.fleet_record import RolloutFacts, RolloutPlan, RolloutRecord, SetRecord, StoredRevision
from temper.state.work import BatchJob, Ref, RolloutTask

CHANGES_KEPT = 50


@dataclass
class Run:
    """A rollout, as it stands now."""

    scope: Scope
    rollout: NodeRollout
    record: RolloutRecord

    @property
    def facts(self) -> RolloutFacts:
        return self.record.spec

    @property
    def plan(self) -> RolloutPlan:
        return rollout_progress.plan_of(self.facts)

    async def update(self, change: Callable[[RolloutFacts], object]) -> None:
        def write(record: RolloutRecord) -> None:
            change(record.spec)

        self.record = await self.scope.records.update(self.record, write)

    async def take_commands(self) -> None:
        """Every step calls this, so that a command needs no workflow of its own. A deletion counts as Cancel."""

        def obey(facts: RolloutFacts) -> None:
            if command := self.rollout.command:
                rollout_progress.obey(facts, command)
            facts.cancelled |= self.rollout.deleting
            facts.generation = self.rollout.metadata.generation

        if self.rollout.command and self.rollout.command.id not in self.facts.requests:
            await take(self.scope.kube, self.rollout)
        await self.update(obey)
        if REQUEST in self.rollout.metadata.annotations:
            await acknowledge(self.scope.kube, self.rollout)


async def load_run(scope: Scope, task: RolloutTask, *, even_if_paused: bool = False) -> Run:
    rollout, record = await asyncio.gather(
        scope.kube.get(NodeRollout, task.namespace, task.name),
        scope.records.get(RolloutRecord, task.namespace, task.name),
    )
    if (
        not (rollout and record and record.spec.id == task.id and own_facts(rollout, record.spec))
        or record.spec.outcome
    ):
        raise Superseded("The rollout is over.")
    run = Run(scope, rollout, record)
    await run.take_commands()
    if rollout.paused and not even_if_paused:
        raise Waiting.of(PAUSED)
    return run


@defn
async def enrol_rollout(scope: Scope, ref: Ref) -> RolloutTask | None:
    """Plans the rollout, and starts it once it may. Returns it for as long as it has work left."""
    rollout, record = await asyncio.gather(
        scope.kube.get(NodeRollout, ref.namespace, ref.name), scope.records.get(RolloutRecord, ref.namespace, ref.name)
    )
    if rollout is None:
        return None
    stop_if_paused(rollout)
    if record is None or not own_facts(rollout, record.spec):
        if rollout.deleting:
            await let_go(scope.kube, rollout)
        if rollout.deleting or rollout.id:
            return None  # in the middle of a restore: it may have run already
        facts = RolloutFacts(name=ref.name, id=str(uuid4()), spec=rollout.spec)
        record = await scope.records.create(RolloutRecord, ref.namespace, facts)
    await mark(scope.kube, rollout, record.spec.id)
    run = Run(scope, rollout, record)
    await run.take_commands()
    if not run.facts.started and not run.facts.outcome:
        await (run.update(_end) if run.facts.cancelled else _start(run))
    await _delete_revisions(run)
    if run.facts.outcome is None:
        return RolloutTask(namespace=ref.namespace, name=ref.name, id=run.facts.id)
    if rollout.deleting:
        await scope.kube.delete(run.record)
        await let_go(scope.kube, rollout)
    return None


async def _start(run: Run) -> None:
    scope, rollout, spec = run.scope, run.rollout, run.rollout.spec
    await run.update(lambda facts: setattr(facts, "spec", spec))
    sites_read = run.facts.sites_read  # read first, so that the readings below are at least as new
    views = await read_views(scope.kube, rollout.namespace, spec)
    if problem := rollout_targets.still_coming(spec, views) or rollout_targets.still_unread(spec, views, sites_read):
        raise Waiting.of(problem)
    if problem := rollout_targets.still_surveyed(spec, views):
        raise Waiting.of(problem)
    plan = rollout_plan.plan(spec, views).in_brief()
    await run.update(lambda facts: setattr(facts, "plan", plan))
    if hardware.unverified(run.facts):
        raise Polling(Reason.VERIFYING_FIRMWARE, "The gateways are verifying its firmware.")
    if rollout_plan.needs_approval(spec) and plan.digest not in (spec.plan, run.facts.approved):
        outdated = "The plan is no longer the one that was agreed to. " if spec.plan or run.facts.approved else ""
        message = f"{outdated}{rollout_plan.summary(spec, plan)} Its plan is {plan.digest}."
        remedy = f"`temper rollout approve {rollout.name}{namespace_flag(rollout)}` shows the plan, and asks."
        raise Waiting(Reason.AWAITING_APPROVAL, message, remedy)

    whole = [await checkouts.filled(scope.kube, rollout.namespace, view.revision) for view in views]
    packed = {revision.node_set: await asyncio.to_thread(revisions.pack, revision) for revision in whole}
    stored = {name: ref for name, (ref, _) in packed.items()}
    await run.update(lambda facts: facts.unused.extend(stored.values()))
    for name, (ref, pieces) in packed.items():
        await revisions.store(scope.kube, rollout.namespace, name, ref, pieces)

    changes = {str(change): change for own in rollout_plan.values_changed(spec, views, plan).values() for change in own}

    def begin(facts: RolloutFacts) -> None:
        if facts.started or facts.plan != plan or any(revision not in facts.unused for revision in stored.values()):
            raise Superseded("Another attempt has gone on with the rollout.")
        facts.unused = [revision for revision in facts.unused if revision not in stored.values()]
        facts.revisions, facts.started, facts.note = stored, now(), None
        facts.inputs, facts.changes = inputs_digest(spec, views), list(changes.values())[:CHANGES_KEPT]

    await run.update(begin)


async def _delete_revisions(run: Run) -> None:
    """Deletes the rollout's stored revisions that neither it nor a set will use again."""
    scope, namespace, spent = run.scope, run.rollout.namespace, list(run.facts.unused)
    for name, stored in run.facts.revisions.items() if run.facts.outcome else ():
        record = await scope.records.get(SetRecord, namespace, name)
        spent += [] if record and record.spec.revision == stored else [stored]
    for stored in spent:
        await revisions.delete(scope.kube, namespace, stored)

    def forget(facts: RolloutFacts) -> None:
        facts.unused = [revision for revision in facts.unused if revision not in spent]
        facts.revisions = {} if facts.outcome else facts.revisions

    await run.update(forget)


@defn
async def next_targets(scope: Scope, task: RolloutTask) -> list[str]:
    return rollout_progress.targets_now((await load_run(scope, task)).facts)


@defn
async def begin_wave(scope: Scope, task: RolloutTask) -> list[BatchJob]:
    run = await load_run(scope, task)
    numbers: list[int] = []

    def begin(facts: RolloutFacts) -> None:
        numbers[:] = rollout_progress.begin_wave(run.rollout, facts, task.target, now())
        facts.notes.pop(task.target, None)

    await run.update(begin)
    return [
        BatchJob(
            **task.model_dump(),
            number=number,
            site=batch.site,
            services=run.plan.services[batch.place],
            disruption=rollout_progress.disruption_of(run.facts, batch),
            was_playing=batch.playing is not None,
        )
        for number in numbers
        if (batch := run.plan.batches[number])
    ]


@defn
async def cancel_rollout(scope: Scope, task: RolloutTask) -> None:
    run = await load_run(scope, task, even_if_paused=True)
    await run.update(lambda facts: setattr(facts, "cancelled", True))


@defn
async def finish_rollout(scope: Scope, task: RolloutTask) -> RolloutPhase:
    run = await load_run(scope, task)
    if rollout_progress.outcome(run.facts) == RolloutPhase.SUCCEEDED:
        everyone = await read_members(scope.kube, task.namespace)
        for name, stored in run.facts.revisions.items():
            revision = await revisions.load(scope.kube, task.namespace, stored)
            members = [member for member in everyone if member.machine.node_set == name and member.grace is None]
            if rollout_plan.is_rolled_out(run.facts.spec, revision.fingerprint, members):
                await _make_latest(scope, task.namespace, name, stored)
    await run.update(_end)
    assert run.facts.outcome
    return run.facts.outcome


async def _make_latest(scope: Scope, namespace: str, node_set: str, stored: StoredRevision) -> None:
    def write(record: SetRecord) -> None:
        facts = record.spec
        if facts.revision != stored and stored not in facts.retired:
            facts.retired += [facts.revision] if facts.revision else []
            facts.revision = stored

    if record := await scope.records.get(SetRecord, namespace, node_set):
        await scope.records.update(record, write)


def _end(facts: RolloutFacts) -> None:
    if facts.outcome is None:
        facts.outcome, facts.finished, facts.notes = rollout_progress.outcome(facts), now(), {}
