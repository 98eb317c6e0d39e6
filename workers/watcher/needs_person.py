"""Keeps a `NeedsPerson` workflow open for each object whose status names a wait that is not routine."""

import asyncio
import contextlib
import math
import time

from temporalio.common import WorkflowIDConflictPolicy

from temper.api.base import Wait, now
from temper.api.problems import ROUTINE, Problem, Reason
from temper.clients import search
from temper.clients.many import map_concurrently
from temper.clients.temporal import TEMPORAL_ERRORS, Connection
from temper.state.search import Attribute, tags_of
from temper.state.work import MAIN_QUEUE, WAIT_IS_OVER, Ref
from workers.watcher.cache import Cache
from workers.watcher.survey import NO_WORKER, RPC_TIMEOUT
from workflows.runtime.display import Standing

ROUND_SECONDS = 5
"""Also the least that a wait must have lasted."""
LIST_EVERY = 60
"""An upgrade, a wiped Temporal or a person may have ended some."""
LEFT_OUT = ROUTINE | {Reason.PAUSED, Reason.TEMPORAL_UNREACHABLE}
"""A pause was asked for. An outage of Temporal or of all workers would list every object."""


class PersonWaits:
    def __init__(self, cache: Cache, temporal: Connection, scope: str) -> None:
        """`scope` tells this watcher's workflows from those of one that acts on other objects."""
        self._cache = cache
        self._temporal = temporal
        self._prefix = f"needs-person/{scope}/"
        self._waits: dict[Ref, Wait] = {}
        self._open: set[str] = set()
        self._listed_at = -math.inf
        cache.listeners.append(self._note)

    def _note(self, ref: Ref) -> None:
        resource = self._cache.glance().resource(ref)
        wait = resource.status.waiting if resource and resource.status and not resource.paused else None
        if wait and wait.reason not in LEFT_OUT and NO_WORKER.message not in wait.message:
            self._waits[ref] = wait
        else:
            self._waits.pop(ref, None)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(ROUND_SECONDS)
            await self._cache.until_current()
            with contextlib.suppress(*TEMPORAL_ERRORS):
                await self._catch_up()

    async def _catch_up(self) -> None:
        if time.monotonic() - self._listed_at > LIST_EVERY:
            query = f"ExecutionStatus = 'Running' AND WorkflowId STARTS_WITH '{self._prefix}'"
            self._open = {run.id async for run in self._temporal.client.list_workflows(query, rpc_timeout=RPC_TIMEOUT)}
            self._listed_at = time.monotonic()
        wanted = {
            f"{self._prefix}{ref.workflow_id}/{wait.reason}": (ref, wait)
            for ref, wait in self._waits.items()
            if (now() - wait.since).total_seconds() >= ROUND_SECONDS
        }
        await map_concurrently(list(self._open - wanted.keys()), self._end)
        await map_concurrently(list(wanted.keys() - self._open), lambda id_: self._begin(id_, *wanted[id_]))

    async def _begin(self, id_: str, ref: Ref, wait: Wait) -> None:
        problem = Problem(reason=wait.reason, message=wait.message, remedy=wait.remedy or "")
        with contextlib.suppress(*TEMPORAL_ERRORS):  # the next round tries again
            await self._temporal.client.start_workflow(
                "NeedsPerson",
                id=id_,
                task_queue=MAIN_QUEUE,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                static_summary=f"{ref.kind} {ref.namespace}/{ref.name}",
                static_details=str(Standing(wait.step, problem, wait.since)),
                search_attributes=search.typed(tags_of(ref) | {Attribute.WAITING: wait.reason}),
                rpc_timeout=RPC_TIMEOUT,
            )
            self._open.add(id_)

    async def _end(self, id_: str) -> None:
        self._open.discard(id_)
        with contextlib.suppress(*TEMPORAL_ERRORS):  # if it is still open, the next listing finds it
            await self._temporal.client.get_workflow_handle(id_).signal(WAIT_IS_OVER, rpc_timeout=RPC_TIMEOUT)
