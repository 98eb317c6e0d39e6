"""The histories that are kept: a file for each workflow type, with a line of JSON for each run."""

import json
import lzma
from pathlib import Path

from temporalio.client import WorkflowHistory

from workers import worker

FOLDER = Path(__file__).with_name("histories")
WORKFLOW_TYPES = sorted(getattr(each, "__temporal_workflow_definition").name for each in worker.WORKFLOWS)
ACTIVITIES = {
    each.__name__ for each in worker._activities(*worker.MAIN_MODULES, *worker.SITE_MODULES, *worker.ANSIBLE_MODULES)
}


def load(type_):
    file = FOLDER / f"{type_}.jsonl.xz"
    lines = lzma.decompress(file.read_bytes()).splitlines() if file.exists() else []
    return [WorkflowHistory.from_json(run["id"], run["history"]) for run in map(json.loads, lines)]


def store(type_, histories):
    runs = ({"id": each.workflow_id, "history": each.to_json_dict()} for each in histories)
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{type_}.jsonl.xz").write_bytes(lzma.compress("\n".join(map(json.dumps, runs)).encode()))


def activity_of(event):
    if event.HasField("activity_task_scheduled_event_attributes"):
        return event.activity_task_scheduled_event_attributes.activity_type.name
    if (marker := event.marker_recorded_event_attributes).marker_name == "core_local_activity":
        return json.loads(marker.details["data"].payloads[0].data)["activity_type"]
    return None


def places_in(history):
    """Where the run waited: pairs of its last step, and what it then waited for."""
    places, step = set(), "the start"
    for event in history.events:
        if activity := activity_of(event):
            step = step if activity == "note_progress" else activity
            places.add((step, activity))
        elif event.HasField("timer_started_event_attributes"):
            places.add((step, "a timer"))
        elif child := event.start_child_workflow_execution_initiated_event_attributes.workflow_type.name:
            places.add((step, child))
        elif event.HasField("signal_external_workflow_execution_initiated_event_attributes"):
            places.add((step, "a signal's delivery"))
        elif patch := event.marker_recorded_event_attributes.details.get("patch-data"):
            places.add(("a patch", patch.payloads[0].data.decode()))
    return places


def missing_from(histories):
    """Of the worker's workflow types and activities. `histories` are by type."""
    met = {activity_of(event) for runs in histories.values() for run in runs for event in run.events}
    return sorted([each for each in WORKFLOW_TYPES if not histories.get(each)] + list(ACTIVITIES - met))
