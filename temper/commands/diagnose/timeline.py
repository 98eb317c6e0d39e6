"""Reads a workflow's history as a person would: who asked, each step and its waits, and the outcome."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic import Field
from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent

from temper.api.base import Model
from temper.api.problems import Reason, one_line
from temper.state.traits import TRAITS
from temper.state.work import Step

# "Settled" is what the first release's histories have for "Converged".
_BOOKKEEPING = ("Status: ", "Converged", "Settled", "Checking that the server is on")
_IMPLIED = {str(type_): traits.implied_by for type_, traits in TRAITS.items()} | {"Rollout": "creating the rollout"}
_ENDINGS = {
    "workflow_execution_failed": "Failed",
    "workflow_execution_canceled": "Cancelled",
    "workflow_execution_terminated": "Terminated",
    "workflow_execution_timed_out": "Timed out",
    "workflow_execution_continued_as_new": "Continued in the next run",
}


class Span(Model):
    step: str
    began: datetime
    ended: datetime | None = None
    waits: list[str] = Field(default_factory=list)
    """The reasons for which it did not finish at once."""


class Run(Model):
    type: str
    workflow: str
    run: str
    machine: str | None = None
    asked_by: str | None = None
    began: datetime
    ended: datetime | None = None
    outcome: str
    steps: list[Span]


@dataclass
class _Call:
    step: str
    began: datetime
    ended: datetime | None = None
    reason: str | None = None


def run_of(workflow: str, run: str, events: Sequence[HistoryEvent]) -> Run:
    start = events[0].workflow_execution_started_event_attributes
    given = _decoded(start.input.payloads)
    given = given if isinstance(given, dict) else {}
    type_, parent = start.workflow_type.name, start.parent_workflow_execution.workflow_id
    if parent:
        asker = given.get("askedBy") or _IMPLIED.get(type_) or f"the workflow {parent}"
    else:  # the watcher starts an object's workflow, and a person any other
        asker = None if "ref" in given else f"{start.identity or 'someone'} in Temporal"
    outcome = _outcome(events[-1])
    ended = _time(events[-1]) if outcome else None
    return Run(
        type=type_,
        workflow=workflow,
        run=run,
        asked_by=asker and one_line(str(asker)),
        began=_time(events[0]),
        ended=ended,
        outcome=one_line(outcome or "Under way"),
        steps=_spans([call for call in _calls(events) if _is_work(call)], ended),
    )


def _is_work(call: _Call) -> bool:
    only_a_read = call.step.startswith("Reading the ") and call.step not in list(Step) and not call.reason
    return not (only_a_read or call.step.startswith(_BOOKKEEPING))


def _spans(calls: list[_Call], ended: datetime | None) -> list[Span]:
    """A step that waits is called again until it is done, with other branches' steps in between."""
    spans: list[Span] = []
    waiting: dict[str, Span] = {}
    for call in calls:
        span = waiting.pop(call.step, None) or (spans[-1] if spans and spans[-1].step == call.step else None)
        if span is None:
            spans.append(span := Span(step=call.step, began=call.began))
        span.ended = call.ended or ended
        if call.reason:
            waiting[call.step] = span
            span.waits += [call.reason] if call.reason not in (*span.waits, Reason.SUPERSEDED) else []
    if spans and spans[-1].step in waiting:
        spans[-1].ended = ended
    return spans


def _calls(events: Sequence[HistoryEvent]) -> Iterator[_Call]:
    calls: dict[int, _Call] = {}
    for event in events:
        name = event.WhichOneof("attributes") or ""
        attributes, time = getattr(event, name, None), _time(event)
        summary = _decoded([event.user_metadata.summary])
        if attributes is None:
            continue
        if name == "marker_recorded_event_attributes" and isinstance(summary, str):
            calls[event.event_id] = _local_call(summary, attributes, time)
        elif name == "activity_task_scheduled_event_attributes":
            calls[event.event_id] = _Call(str(summary or attributes.activity_type.name), time)
        elif name == "start_child_workflow_execution_initiated_event_attributes":
            calls[event.event_id] = _Call(f"{attributes.workflow_type.name}, in a child workflow", time)
        elif name.startswith(("activity_task", "child_workflow")) and "started" not in name:
            opened = getattr(attributes, "scheduled_event_id", 0) or getattr(attributes, "initiated_event_id", 0)
            if call := calls.get(opened):
                call.ended, call.reason = time, _reason_in(attributes)
    return iter(calls.values())


def _local_call(step: str, marker: Any, recorded: datetime) -> _Call:
    """The markers of one workflow task are recorded together, so each one's own times are inside it."""
    data = _decoded(marker.details["data"].payloads) if "data" in marker.details else None
    data = data if isinstance(data, dict) else {}
    began = min(_stamp(data.get("original_schedule_time")) or recorded, recorded)
    ended = min(max(_stamp(data.get("complete_time")) or recorded, began), recorded)
    result = _decoded(marker.details["result"].payloads) if "result" in marker.details else None
    return _Call(step, began, ended, _stop_in(result))


def _stamp(stamp: Any) -> datetime | None:
    return datetime.fromtimestamp(stamp["seconds"] + stamp.get("nanos", 0) / 1e9, UTC) if stamp else None


def _reason_in(attributes: Any) -> str | None:
    failure: Failure | None = getattr(attributes, "failure", None)
    if failure is not None and failure.HasField("timeout_failure_info"):
        return Reason.NO_WORKER
    if failure is not None:
        return failure.application_failure_info.type or Reason.INTERNAL_ERROR
    return _stop_in(_decoded(attributes.result.payloads)) if hasattr(attributes, "result") else None


def _stop_in(outcome: Any) -> str | None:
    """A drain returns what it waits for as its value."""
    problem = outcome.get("problem") or outcome.get("value") if isinstance(outcome, dict) else None
    return str(problem["reason"]) if isinstance(problem, dict) and "reason" in problem else None


def _outcome(last: HistoryEvent) -> str | None:
    name = (last.WhichOneof("attributes") or "").removesuffix("_event_attributes")
    if name == "workflow_execution_completed":
        result = _decoded(last.workflow_execution_completed_event_attributes.result.payloads)
        return str(((result.get("problem") or {}).get("message") if isinstance(result, dict) else result) or "Done.")
    if name == "workflow_execution_failed":
        return f"Failed: {last.workflow_execution_failed_event_attributes.failure.message}"
    return _ENDINGS.get(name)


def _decoded(payloads: Sequence[Payload]) -> Any:
    """Whoever starts a workflow may give it any input."""
    try:
        return json.loads(payloads[0].data) if payloads else None
    except (ValueError, RecursionError):
        return None


def _time(event: HistoryEvent) -> datetime:
    return event.event_time.ToDatetime(UTC)
