"""Finds the workflows that people have started in Temporal, and that no worker has looked at yet."""

import contextlib
import json
from datetime import UTC, timedelta
from typing import TYPE_CHECKING, get_args

from temper.rules.operations.requests import Pending
from temper.state.search import Attribute
from temper.state.work import MAIN_QUEUE, Asked, Target

if TYPE_CHECKING:
    from temporalio.client import Client

RPC_TIMEOUT = timedelta(seconds=10)
AT_MOST = 200
# The first thing that a worker does for one is to tag it with its machine. A child inherits that tag.
UNSEEN = (
    f"ExecutionStatus = 'Running' AND TaskQueue = '{MAIN_QUEUE}' AND WorkflowType IN {get_args(Asked)} "
    f"AND {Attribute.MACHINE} IS NULL"
)

Started = dict[tuple[str, str], list[Pending]]
"""By the namespace and the name of the machine."""


async def started_by_hand(client: "Client") -> Started:
    found: Started = {}
    async for run in client.list_workflows(UNSEEN, limit=AT_MOST, rpc_timeout=RPC_TIMEOUT):
        handle = client.get_workflow_handle(run.id, run_id=run.run_id)
        first, *later = (await handle.fetch_history(rpc_timeout=RPC_TIMEOUT)).events
        if any(event.HasField("workflow_execution_cancel_requested_event_attributes") for event in later):
            continue
        start = first.workflow_execution_started_event_attributes
        with contextlib.suppress(ValueError, RecursionError):  # the workflow will fail, and say what is wrong
            (argument,) = start.input.payloads
            target = Target.model_validate(json.loads(argument.data))
            began = first.event_time.ToDatetime(UTC)
            pending = Pending(start.first_execution_run_id, run.workflow_type, f"the workflow {run.id}", began)
            found.setdefault((target.namespace, target.name), []).append(pending)
    return found
