"""Keeps a progress note in step with a play: what it waits for, which task it is at, and that it is over."""

import contextlib

from activities.runtime.definition import Scope
from activities.runtime.progress import note_on, record_of
from temper.api.base import now
from temper.api.problems import Blocked, Problem, Reason
from temper.clients.kubernetes import KubeError
from temper.state.fleet_record import RolloutFacts
from temper.state.operation import Note
from temper.state.record import Facts, Record
from temper.state.work import Progress

_UNTIL_IT_PASSES = (Reason.HOOK_FAILED, Reason.SERVICE_FAILED)
"""These plays are tried again without end. Their failure stays in view meanwhile, since it needs a person."""


class PlayNotes:
    def __init__(self, scope: Scope, waiting: Progress) -> None:
        self._scope = scope
        self._waiting = waiting
        self._branch = waiting.rollout.branch if waiting.rollout else ""
        self._told: Problem | None = None

    async def tell(self, problem: Problem) -> None:
        if problem.reason == Reason.IN_PROGRESS:
            record = await record_of(self._scope, self._waiting.ref)
            if record and (shown := self._problem_in(record.spec)) and shown.reason in _UNTIL_IT_PASSES:
                return
        await note_on(self._scope, self._waiting.model_copy(update={"problem": problem}))
        self._told = problem

    async def clear(self) -> None:
        """Takes back what it has told, unless another has written since."""

        def write(record: Record) -> None:
            facts, step = record.spec, self._waiting.step
            if self._problem_in(facts) != self._told:
                return
            if isinstance(facts, RolloutFacts) and self._branch:
                facts.notes[self._branch] = Note(step=step, since=now())
            else:
                facts.note = Note(step=step, since=now()) if step else None

        with contextlib.suppress(KubeError, Blocked):  # the play's result must not be lost over this
            if self._told and (record := await record_of(self._scope, self._waiting.ref)):
                await self._scope.records.update(record, write)

    def _problem_in(self, facts: Facts) -> Problem | None:
        note = facts.notes.get(self._branch) if isinstance(facts, RolloutFacts) and self._branch else facts.note
        return note.problem if note else None
