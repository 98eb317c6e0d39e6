"""What the workflows of all resources share: reconcile, until nothing is left to do."""

import contextlib
from abc import ABC, abstractmethod
from typing import Any

from temporalio import workflow
from temporalio.common import Priority
from temporalio.exceptions import ApplicationError, ChildWorkflowError, WorkflowAlreadyStartedError

from activities.runtime.convergence import mark_converged
from activities.runtime.trail import note_commands
from temper.api.base import Model
from temper.api.problems import Problem, Reason, Stop
from temper.state.work import LOOK_AGAIN, Outcome, Progress, Ref, Trigger, Urgency
from workflows.runtime.attempts import HistoryFull, Wakeup, attempt, pause_for, relay_until_done, report, waiting_for
from workflows.runtime.display import Display, inherited
from workflows.runtime.seen import MEMO, hear_of, seen

FOLLOW_SECONDS = 10
PASSES_IN_A_ROW = 4
"""Then comes a pause, lest work that is always superseded should spin."""


class ObjectWorkflow(ABC):
    def __init__(self) -> None:
        self.latest: Trigger | None = None
        self.wakeup = Wakeup()
        self.display = Display()

    @workflow.signal(name=LOOK_AGAIN)
    def look_again(self, trigger: Trigger) -> None:
        self.latest = trigger
        self.wakeup.ring(trigger.seen)

    @abstractmethod
    async def reconcile(self, trigger: Trigger) -> Outcome[Any]:
        """One pass over the object. An outcome that was not stopped means that all is done."""

    async def until_converged(self, first: Trigger) -> None:
        self.latest = self.latest or first  # a signal may have come before the run began
        hear_of(first.seen)
        began, passes = workflow.time(), 0
        while not workflow.info().is_continue_as_new_suggested():
            self.wakeup.pending, passes = False, passes + 1
            trigger = self.latest
            outcome = await self._reconcile_and_note_commands(trigger)
            is_paused = trigger.paused and outcome.problem and outcome.problem.reason == Reason.PAUSED
            if outcome.stop is None and self.wakeup.pending and passes == 1:
                continue  # a first pass mostly hears of its own writes, and the next would only mark it again
            if outcome.stop is None or is_paused:
                pause, outcome = outcome.problem, await attempt(mark_converged, trigger, "Converged")
                if outcome.stop is None and not self.wakeup.pending:
                    self._leave(pause)
                    return
            if outcome.stop == Stop.SUPERSEDE:
                self.display.clear()
                if passes % PASSES_IN_A_ROW == 0:
                    await self.wakeup.wait(1, "Looking again")
            elif outcome.stop and (problem := outcome.problem):
                await report(Progress(ref=trigger.ref, generation=trigger.generation, problem=problem), self.display)
                await self.wakeup.wait(pause_for(outcome.stop, workflow.time() - began), waiting_for(problem))
        workflow.continue_as_new(self.latest, search_attributes=inherited())

    async def _reconcile_and_note_commands(self, trigger: Trigger) -> Outcome[Any]:
        """They are noted first, since a pass may take hours, and afterwards only if a signature had to stay."""
        noted = (
            await attempt(note_commands, trigger.ref, "Status: who asked") if trigger.signed else Outcome(value=False)
        )
        outcome = await self.reconcile(trigger)
        if noted.value is not False:
            noted = await attempt(note_commands, trigger.ref, "Status: who asked")
        return noted if noted.stop and not outcome.stop else outcome

    def _leave(self, pause: Problem | None) -> None:
        """What is paused has no open workflow, so its last one says why."""
        if pause:
            self.display.show(None, pause)
        else:
            self.display.clear()

    async def run_child(
        self, type_: str, argument: Model, ref: Ref, urgency: Urgency, *, outlives: bool = False
    ) -> None:
        """However it ends, even if a person terminates it, the Records say what is left to do.

        One that `outlives` this run is not cut off when this history is, and is then followed.
        """
        policy = workflow.ParentClosePolicy.ABANDON if outlives else workflow.ParentClosePolicy.TERMINATE
        id_ = ref.child_id(type_)
        self.display.show(f"{type_}, in a child workflow", None)
        try:
            child = await workflow.start_child_workflow(
                type_,
                argument,
                id=id_,
                static_summary=f"{type_} {ref.namespace}/{ref.name}",
                search_attributes=inherited(),
                memo={MEMO: seen()},
                parent_close_policy=policy,
                priority=Priority(urgency.value),
            )
            with contextlib.suppress(ChildWorkflowError):
                await relay_until_done(child, self.wakeup)
        except WorkflowAlreadyStartedError:  # it has outlived the last run, or a person has reset it
            await self.follow(id_)
        except HistoryFull:
            workflow.continue_as_new(self.latest, search_attributes=inherited())

    async def follow(self, id_: str) -> bool:
        """Passes the news to a workflow that is no child of this one. Returns whether it is still running."""
        try:
            await workflow.get_external_workflow_handle(id_).signal(LOOK_AGAIN, seen())
        except ApplicationError:
            return False
        await self.wakeup.wait(FOLLOW_SECONDS, f"Following {id_}")
        return True
