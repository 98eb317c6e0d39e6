"""Notices a worker that has stopped taking work, by Temporal's own account of who polls each queue."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import structlog
from prometheus_client import Gauge
from temporalio import activity
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor, Worker

from temper.clients.temporal import TEMPORAL_ERRORS, Connection
from temper.runtime.health import HEALTH, STALL_SECONDS

log = structlog.get_logger()

LOOK_SECONDS = 30
RPC_TIMEOUT = timedelta(seconds=10)
_TYPES = {"workflow": TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW, "activity": TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY}

REACHABLE = Gauge("temper_temporal_reachable", "Whether Temporal answered the worker's latest question.")
QUEUE_WAIT = Gauge("temper_queue_wait_seconds", "How long a queue's oldest task has lain there.", ["queue", "type"])


@dataclass
class _Queue:
    name: str
    type: str
    polled: int | None = None
    """When this worker last did, by Temporal's clock, and so only ever compared with itself."""
    neglected_since: float | None = None


class Liveness(Interceptor):
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._queues: list[_Queue] = []
        self._running: Counter[str] = Counter()

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Counting(next, self._running)

    def follow(self, workers: Iterable[Worker]) -> None:
        self._queues += [
            _Queue(worker.task_queue, "workflow" if worker.config().get("workflows") else "activity")
            for worker in workers
        ]

    async def run(self, connection: Connection) -> None:
        with HEALTH.checking(self.stall):
            while True:
                await self.look(connection.client)
                await asyncio.sleep(LOOK_SECONDS)

    def stall(self) -> str | None:
        for queue in self._queues:
            if queue.neglected_since is not None and self._clock() - queue.neglected_since > STALL_SECONDS:
                return f"Work lies in the queue {queue.name}, and this worker has stopped polling it."
        return None

    async def look(self, client: Client) -> None:
        try:
            for queue in self._queues:
                await self._look_at(client, queue)
        except TEMPORAL_ERRORS as error:
            log.warning("cannot reach Temporal", error=str(error))
            REACHABLE.set(0)
            QUEUE_WAIT.clear()
            for queue in self._queues:
                queue.neglected_since = None
        else:
            REACHABLE.set(1)

    async def _look_at(self, client: Client, queue: _Queue) -> None:
        request = DescribeTaskQueueRequest(
            namespace=client.namespace,
            task_queue=TaskQueue(name=queue.name),
            task_queue_type=_TYPES[queue.type],
            report_stats=True,
        )
        found = await client.workflow_service.describe_task_queue(request, timeout=RPC_TIMEOUT)
        waited = found.stats.approximate_backlog_age.ToTimedelta().total_seconds()
        QUEUE_WAIT.labels(queue.name, queue.type).set(waited)
        ours = [
            poller.last_access_time.ToNanoseconds() for poller in found.pollers if poller.identity == client.identity
        ]
        before, queue.polled = queue.polled, max(ours, default=queue.polled)
        # With its slots full it rightly does not poll. And Temporal lists the pollers of only one of a queue's
        # partitions, which may miss an idle worker's rare polls; so silence counts only while work waits.
        busy = queue.type == "activity" and self._running[queue.name] > 0
        if queue.polled != before or busy or not waited:
            queue.neglected_since = None
        elif queue.neglected_since is None:
            queue.neglected_since = self._clock()


class _Counting(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, running: Counter[str]) -> None:
        super().__init__(next)
        self._running = running

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        info = activity.info()
        slots = 0 if info.is_local else 1
        self._running[info.task_queue] += slots
        try:
            return await self.next.execute_activity(input)
        finally:
            self._running[info.task_queue] -= slots
