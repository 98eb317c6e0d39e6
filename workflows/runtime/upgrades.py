"""Marks each history with its format, and fails a workflow that has another. A new one takes up from the Records."""

from typing import Any

from temporalio import workflow
from temporalio.worker import (
    ExecuteWorkflowInput,
    Interceptor,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
)

HISTORY_FORMAT = "history-format-3"
"""Raise it in a release that changes the steps of a workflow, or what they hand each other."""
ENDS_A_WORKFLOW = [workflow.NondeterminismError]
"""Left to itself, Temporal would have such a workflow stand still until the old code came back."""


class HistoryFormat(Interceptor):
    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> type[WorkflowInboundInterceptor]:
        return _CheckedFirst


class _CheckedFirst(WorkflowInboundInterceptor):
    async def execute_workflow(self, input: ExecuteWorkflowInput) -> Any:
        # This writes the format into a new history, and is false for one that lacks it.
        if not workflow.patched(HISTORY_FORMAT):
            raise workflow.NondeterminismError("Another release of Temper began this workflow. A new one takes over.")
        return await super().execute_workflow(input)
