"""The progress note, from which status is computed."""

from activities.machines.claims import claimed_record
from activities.operations.guard import load_task
from activities.runtime.definition import Scope, cached, defn
from temper.api.base import now
from temper.api.problems import Reason, Superseded
from temper.clients.freshness import require_fresh
from temper.rules.machines.progress import says
from temper.state.fleet_record import RolloutFacts
from temper.state.kinds import RECORD_OF
from temper.state.operation import Note
from temper.state.record import Record
from temper.state.work import Progress, Ref


@defn
@cached
async def note_progress(scope: Scope, progress: Progress) -> None:
    await note_on(scope, progress)


async def note_on(scope: Scope, progress: Progress) -> None:
    record: Record | None
    is_told = False
    if progress.task:
        _, record = await load_task(scope, progress.task)
        server = await claimed_record(scope, record) if progress.task.traits.installs else None
        operation = server.spec.operation if server else None
        is_told = operation is not None and says(operation.note, progress.step, progress.problem)
    else:
        require_fresh()  # this workflow has not heard of what its children wrote there
        record = await record_of(scope, progress.ref)
    if record is None:
        raise Superseded("There is no Record to write to.")

    def write(record: Record) -> None:
        facts, note = record.spec, Note(step=progress.step, problem=progress.problem, since=now())
        if isinstance(facts, RolloutFacts) and progress.rollout and progress.rollout.branch:
            facts.notes[progress.rollout.branch] = _continued(facts.notes.get(progress.rollout.branch), note)
            facts.note = None
        else:
            facts.note = None if is_told else _continued(facts.note, note)
        facts.handled = None
        facts.generation = progress.generation or facts.generation

    await scope.records.update(record, write)


async def note_end_of_pause(scope: Scope, waiting: Progress) -> None:
    """For a play that begins: it may take long, and writes no note unless it waits."""

    def write(record: Record) -> None:
        facts, branch = record.spec, waiting.rollout.branch if waiting.rollout else ""
        going_on = Note(step=waiting.step, since=now())
        if _names_a_pause(facts.note):
            facts.note = going_on if waiting.task else None
        if isinstance(facts, RolloutFacts) and _names_a_pause(facts.notes.get(branch)):
            facts.notes[branch] = going_on

    if record := await record_of(scope, waiting.ref):
        await scope.records.update(record, write)


def _names_a_pause(note: Note | None) -> bool:
    return note is not None and note.problem is not None and note.problem.reason == Reason.PAUSED


async def record_of(scope: Scope, ref: Ref) -> Record | None:
    record = await scope.records.get(RECORD_OF[ref.kind], ref.namespace, ref.name)
    return record if record and record.spec.kind == ref.kind else None  # not that of a machine's namesake


def _continued(before: Note | None, note: Note) -> Note:
    return note.model_copy(update={"since": before.since}) if before and _subject(before) == _subject(note) else note


def _subject(note: Note) -> tuple[str | None, str | None]:
    return note.step, note.problem.reason if note.problem else None
