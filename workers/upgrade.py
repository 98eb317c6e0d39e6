"""Terminates the workflows that another release has begun. The watcher then starts new ones."""

import contextlib

import structlog
from temporalio.client import Client, WorkflowExecution
from temporalio.common import SearchAttributeKey

from temper.clients.many import map_concurrently
from temper.clients.temporal import TEMPORAL_ERRORS
from workers.watcher.survey import RPC_TIMEOUT, RUNNING
from workflows.runtime.upgrades import HISTORY_FORMAT

log = structlog.get_logger()

FORMATS = SearchAttributeKey.for_keyword_list("TemporalChangeVersion")
"""Temporal puts there what a workflow has given to `workflow.patched`."""


async def end_workflows_of_other_releases(client: Client) -> None:
    """Before a worker takes any work. One that this misses fails at its next event, when it does not replay."""

    async def end(run: WorkflowExecution) -> None:
        handle = client.get_workflow_handle(run.id, run_id=run.run_id)
        with contextlib.suppress(*TEMPORAL_ERRORS):  # it may have ended with its parent
            events = (await handle.fetch_history(rpc_timeout=RPC_TIMEOUT)).events
            # One that no worker has begun has no format yet. The list may lag, so the format is read again, and last.
            begun = any(event.HasField("workflow_task_completed_event_attributes") for event in events)
            if begun and not _is_of_this_release(await handle.describe(rpc_timeout=RPC_TIMEOUT)):
                reason = "Another release of Temper began it. A new workflow goes on with its work."
                await handle.terminate(reason=reason, rpc_timeout=RPC_TIMEOUT)
                log.info("ended a workflow of another release", workflow=run.id)

    with contextlib.suppress(*TEMPORAL_ERRORS):
        running = [run async for run in client.list_workflows(RUNNING, rpc_timeout=RPC_TIMEOUT)]
        await map_concurrently([run for run in running if not _is_of_this_release(run)], end)


def _is_of_this_release(run: WorkflowExecution) -> bool:
    return HISTORY_FORMAT in (run.typed_search_attributes.get(FORMATS) or ())
