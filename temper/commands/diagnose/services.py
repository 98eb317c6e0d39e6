"""Whether Temper's own parts are up, by quick checks. `temper doctor` does the thorough ones."""

import contextlib
import os
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING
from urllib.parse import quote

from temper.api.base import Json, Kind, now
from temper.api.problems import Problem, Reason, UserError
from temper.clients.kubernetes import Kube, KubeError
from temper.state.work import MAIN_QUEUE

if TYPE_CHECKING:
    from temporalio.client import Client

LEASE = Kind("Lease", "leases", "coordination.k8s.io/v1")
RPC_TIMEOUT = timedelta(seconds=10)
NOT_POLLED_FOR = timedelta(seconds=90)  # an idle worker's poll lasts a minute
NOT_RENEWED_FOR = timedelta(seconds=60)
NO_ADDRESS = "TEMPORAL_ADDRESS is not set."


def knows_temporal() -> bool:
    return bool(os.environ.get("TEMPER_TEMPORAL_ADDRESS") or os.environ.get("TEMPORAL_ADDRESS"))


def link_to(temporal_ui: str, workflow: str) -> str:
    theirs = os.environ.get("TEMPER_TEMPORAL_NAMESPACE") or os.environ.get("TEMPORAL_NAMESPACE") or "default"
    return f"{temporal_ui.rstrip('/')}/namespaces/{quote(theirs)}/workflows/{quote(workflow, safe='')}"


async def reach_temporal() -> "Client":
    """Needs an explicit address, since a Temporal on a person's own port 7233 is seldom Temper's."""
    if not knows_temporal():
        raise UserError(NO_ADDRESS)
    from temper.clients.temporal import connect_from_environment  # which takes a second to import

    return await connect_from_environment()


async def worker_outage(client: "Client") -> Problem | None:
    from temporalio.api.enums.v1 import TaskQueueType
    from temporalio.api.taskqueue.v1 import TaskQueue
    from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest

    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=MAIN_QUEUE),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )
    queue = await client.workflow_service.describe_task_queue(request, timeout=RPC_TIMEOUT)
    if any(now() - poller.last_access_time.ToDatetime(UTC) < NOT_POLLED_FOR for poller in queue.pollers):
        return None
    message = f"No worker is taking work from the queue {MAIN_QUEUE}."
    return Problem(reason=Reason.NO_WORKER, message=message, remedy="Start temper-worker.")


async def watcher_leases(kube: Kube, home: str) -> list[Json]:
    return [
        lease
        for lease in (await kube.list_raw(LEASE, home))[0]
        if lease["metadata"]["name"].startswith("temper-watcher")
    ]


async def watcher_outage(kube: Kube, home: str) -> Problem | None:
    """None, too, if the watcher's Lease may not be read."""
    with contextlib.suppress(KubeError):
        leases = await watcher_leases(kube, home)
        return silent_watcher(leases, now() + timedelta(seconds=await kube.clock_offset())) if leases else None
    return None


def silent_watcher(leases: list[Json], time: datetime) -> Problem | None:
    held = [lease["spec"] for lease in leases if lease["spec"].get("holderIdentity") and lease["spec"].get("renewTime")]
    for term in held:
        with contextlib.suppress(ValueError):  # Kubernetes takes the year 0
            if time - datetime.fromisoformat(term["renewTime"]) < NOT_RENEWED_FOR:
                return None
    return Problem(
        reason="NoWatcher",
        message="No temper-watcher is at work, so status is as it last reported, and changes are not acted on.",
        remedy="Start it, or read its log.",
    )
