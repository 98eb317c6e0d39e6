"""Signals the workflow of each object whose inputs have changed, and restarts work that has lost its own."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import structlog
from temporalio.common import Priority, WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode

from temper.api.base import Resource
from temper.api.problems import Problem
from temper.clients import search
from temper.clients.temporal import TEMPORAL_ERRORS, Connection
from temper.state.kinds import RECORD_OF
from temper.state.search import tags_of
from temper.state.versions import Versions
from temper.state.work import LOOK_AGAIN, MAIN_QUEUE, Ref, Trigger, Urgency
from workers.watcher.admission import AdmissionLimiter
from workers.watcher.cache import Cache
from workers.watcher.inputs import trigger_for
from workers.watcher.routing import child_at_work, is_on_first_steps, is_starting, priority_of
from workers.watcher.survey import NO_TEMPORAL, NO_WORKER, RPC_TIMEOUT, running_workflows, workers_keep_up
from workers.watcher.view import NotSeenYet, View
from workers.watcher.work_queue import REST_FOR_EACH_LISTED, WorkQueue

log = structlog.get_logger()

SWEEP_SECONDS = 5
SWEPT_A_SECOND = 50
TICK_SECONDS = 60
BREATH_FOR_EACH = 0.01
LONGEST_BREATH = 3
FIRST_STEPS_SECONDS = 5
"""For how long news may be held back from a workflow that is on its first steps."""


@dataclass(frozen=True)
class Sent:
    inputs: str
    child: str | None
    """Signals go straight to this child, so the object's own workflow needs one when the child's work is over."""
    for_parent: tuple[int | None, bool, bool]
    """What the object's own workflow takes from a trigger. It gets each signal in which this has changed."""
    at: float = field(default_factory=time.monotonic, compare=False)

    @classmethod
    def of(cls, trigger: Trigger, child: str | None) -> "Sent":
        return cls(trigger.inputs, child, (trigger.generation, trigger.paused, trigger.signed))


class Waker:
    def __init__(self, cache: Cache, temporal: Connection, home: str) -> None:
        self._cache = cache
        self._temporal = temporal
        self._home = home
        self.work_queue = WorkQueue(self._wake, TEMPORAL_ERRORS, cache.until_current)
        self._unfinished: dict[Ref, Sent | None] = {}
        """What each was last sent, or None if that is still to do."""
        self._timed: set[Ref] = set()
        """Those whose inputs change with time alone."""
        self._unregistered = False
        self._outage: Problem | None = None
        self._told_of_outage: set[Ref] = set()
        """Their status may name it, even if they have converged since."""
        self._failing: dict[Ref, Problem] = {}
        self.on_outage_change: Callable[[Ref], None] = lambda _: None
        self._admission = AdmissionLimiter(self.work_queue.add)
        cache.listeners += [self.work_queue.add, self._make_room]

    async def run(self) -> None:
        await asyncio.gather(self.work_queue.run(), self._sweep(), self._tick())

    @property
    def breathing_space(self) -> float:
        """Seconds. In a burst, news of one object that comes in quick succession is worth merging."""
        return min(len(self._unfinished) * BREATH_FOR_EACH, LONGEST_BREATH)

    def outage_of(self, ref: Ref) -> Problem | None:
        """What keeps its workflow from running, if anything does."""
        if self._outage:
            self._told_of_outage.add(ref)
        return self._outage or self._failing.get(ref)

    def _make_room(self, ref: Ref) -> None:
        if ref in self._unfinished and not is_starting(self._cache.glance(), ref):
            self._admission.let_go(ref)

    async def _wake(self, ref: Ref) -> None:
        if ref.kind not in RECORD_OF or ref.kind == "NodeService":  # it has no work of its own
            return
        if not self._cache.is_whole(ref.namespace):
            self.work_queue.add_later(ref)
            return
        view = self._cache.view(self.work_queue.add, ref)
        resource = view.resource(ref)
        unreadable = view.unreadable_record(ref) or (resource and resource.fault and not resource.deleting)
        try:
            trigger = None if unreadable else trigger_for(view, ref, self._home)
        except NotSeenYet:
            return
        self.work_queue.rest(ref, view.objects_listed * REST_FOR_EACH_LISTED)
        record = view.record(RECORD_OF[ref.kind], ref.namespace, ref.name)
        if trigger and ref.kind == "MachineClass":
            self._timed.add(ref)
        if trigger is None:
            if ref in self._unfinished:
                await self._dismiss(ref, resource)
            if view.resource(ref) is None:
                self._cache.forget(self.work_queue.add, ref)
        elif record and record.spec.handled == trigger.inputs:
            self._unfinished.pop(ref, None)
        elif record is None and is_starting(view, ref) and not self._admission.admits(ref):
            self._unfinished[ref] = None
        elif (before := self._unfinished.get(ref)) != (news := Sent.of(trigger, child_at_work(view, ref))):
            await self._send(view, trigger, before, news)

    async def _send(self, view: View, trigger: Trigger, before: Sent | None, news: Sent) -> None:
        ref, child = trigger.ref, None
        if before and before.for_parent == news.for_parent:
            if news.at - before.at < FIRST_STEPS_SECONDS and is_on_first_steps(view, ref):
                self.work_queue.add_later(ref)
                return
            child = news.child
        self._unfinished[ref], priority = None, priority_of(view, ref)
        trigger.seen = self._cache.versions(ref.namespace)
        if not (child and await self._signal_if_running(child, trigger.seen)):
            await self._signal(trigger, priority)
        self._unfinished[ref] = news
        if priority == Urgency.NEW_MACHINE:
            self.work_queue.rest(ref, self.breathing_space)

    async def _signal(self, trigger: Trigger, priority: Urgency) -> None:
        ref = trigger.ref
        try:
            await self._temporal.client.start_workflow(
                ref.kind,
                trigger,
                id=ref.workflow_id,
                task_queue=MAIN_QUEUE,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                start_signal=LOOK_AGAIN,
                start_signal_args=[trigger],
                static_summary=f"{ref.kind} {ref.namespace}/{ref.name}",
                search_attributes=search.typed(tags_of(ref)),
                priority=Priority(priority.value),
                rpc_timeout=RPC_TIMEOUT,
            )
        except RPCError as error:
            if error.status == RPCStatusCode.INVALID_ARGUMENT and "search attribute" in error.message:
                self._unregistered = not await search.register(self._temporal.client)  # it is new, or has been wiped
            raise
        self._unregistered = False

    async def _dismiss(self, ref: Ref, resource: Resource | None) -> None:
        """A workflow may still be waiting on behalf of an object that is gone, or paused before it got a Record."""
        trigger = Trigger(ref=ref, inputs="gone", paused=resource is not None and resource.paused)
        trigger.seen = self._cache.versions(ref.namespace)
        await self._signal_if_running(ref.workflow_id, trigger)
        del self._unfinished[ref]

    async def _signal_if_running(self, id_: str, argument: Trigger | Versions) -> bool:
        try:
            handle = self._temporal.client.get_workflow_handle(id_)
            await handle.signal(LOOK_AGAIN, argument, rpc_timeout=RPC_TIMEOUT)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return False
        return True

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            while self._timed:
                self.work_queue.add(self._timed.pop())

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(max(SWEEP_SECONDS, len(self._unfinished) / SWEPT_A_SECOND))
            if not (expected := dict(self._unfinished)) and self._outage is None and not self._failing:
                continue
            try:
                running = await running_workflows(self._temporal.client)
                refused = search.NOT_REGISTERED if self._unregistered else None
                self._set_outage(refused if await workers_keep_up(self._temporal.client) else NO_WORKER)
            except TEMPORAL_ERRORS as error:
                log.warning("cannot reach Temporal", error=str(error))
                self._set_outage(NO_TEMPORAL)
                continue
            self._set_failing(running)
            for ref, sent in expected.items():
                if ref.workflow_id not in running and sent and self._unfinished.get(ref) == sent:
                    self._unfinished[ref] = None
                    self.work_queue.add(ref)

    def _set_outage(self, outage: Problem | None) -> None:
        if outage != self._outage:
            self._outage, told, self._told_of_outage = outage, self._told_of_outage, set()
            for ref in {*self._unfinished, *told}:
                self.on_outage_change(ref)

    def _set_failing(self, running: dict[str, Problem | None]) -> None:
        # A child's id extends its object's.
        by_owner = {"/".join(id_.split("/")[:3]): problem for id_, problem in running.items() if problem}
        before = self._failing
        self._failing = {ref: problem for ref in self._unfinished if (problem := by_owner.get(ref.workflow_id))}
        for ref in {*before, *self._failing}:
            if before.get(ref) != self._failing.get(ref):
                self.on_outage_change(ref)
