"""Asks Temporal which workflows run, and what keeps them from it."""

import json
from datetime import UTC, timedelta

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest, ListWorkflowExecutionsRequest
from temporalio.client import Client

from temper.api.base import now
from temper.api.problems import Problem, Reason
from temper.state.work import MAIN_QUEUE

RPC_TIMEOUT = timedelta(seconds=10)
RUNNING = f"ExecutionStatus = 'Running' AND TaskQueue = '{MAIN_QUEUE}'"
TASK_PROBLEMS = "TemporalReportedProblems"
"""Temporal sets it on a workflow whose task has failed five times in a row."""
UNSERVED_AFTER = timedelta(seconds=10)
NO_TEMPORAL = Problem(
    reason=Reason.TEMPORAL_UNREACHABLE,
    message="Temporal cannot be reached.",
    remedy="Check the Temporal server. The work goes on by itself once it is back.",
)
NO_WORKER = Problem(
    reason=Reason.NO_WORKER,
    message=f"No worker is taking work from the queue {MAIN_QUEUE}.",
    remedy="Start temper-worker. The work goes on by itself once it runs.",
)


async def running_workflows(client: Client) -> dict[str, Problem | None]:
    """By id, each with what makes it stand still. Not by `list_workflows`, which decodes all search attributes."""
    found: dict[str, Problem | None] = {}
    request = ListWorkflowExecutionsRequest(namespace=client.namespace, query=RUNNING)
    while True:
        page = await client.workflow_service.list_workflow_executions(request, retry=True, timeout=RPC_TIMEOUT)
        for run in page.executions:
            id_, problems = run.execution.workflow_id, run.search_attributes.indexed_fields.get(TASK_PROBLEMS)
            found[id_] = _task_fails(id_) if problems and json.loads(problems.data or "[]") else None
        if not page.next_page_token:
            return found
        request.next_page_token = page.next_page_token


async def workers_keep_up(client: Client) -> bool:
    """False if work lies in the main queue, and nobody has come for it lately."""
    for kind in (TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW, TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY):
        request = DescribeTaskQueueRequest(
            namespace=client.namespace, task_queue=TaskQueue(name=MAIN_QUEUE), task_queue_type=kind, report_stats=True
        )
        queue = await client.workflow_service.describe_task_queue(request, timeout=RPC_TIMEOUT)
        polled = any(now() - poller.last_access_time.ToDatetime(UTC) < UNSERVED_AFTER for poller in queue.pollers)
        if not polled and queue.stats.approximate_backlog_age.ToTimedelta() > UNSERVED_AFTER:
            return False
    return True


def _task_fails(workflow_id: str) -> Problem:
    return Problem(
        reason=Reason.INTERNAL_ERROR,
        message=f"The workflow {workflow_id} stands still, because its task keeps failing.",
        remedy="The worker's log has the cause. Terminate that workflow, and a new one takes up from the Records.",
    )
