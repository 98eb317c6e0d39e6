"""What the workflows of all resources share: look, until nothing is left to do."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from typing import Any

from temporalio import workflow
from temporalio.common import Priority
from temporalio.exceptions import ApplicationError, ChildWorkflowError, WorkflowAlreadyStartedError

from activities.runtime.convergence import settle
from temper.api.base import Model, Wait
from temper.api.problems import ROUTINE, Problem, Reason, Stop
from temper.state.work import LOOK_AGAIN, Look, Outcome, Progress, Ref, Urgency
from workflows.runtime.attempts import Doorbell, HistoryFull, attempt, pause_for, relay_until_done, report, waiting_for
from workflows.runtime.display import Display, inherited

FOLLOW_SECONDS = 10
LOOKS_IN_A_ROW = 4
"""Then comes a pause, lest work that is always superseded should spin."""


class ObjectWorkflow(ABC):
    def __init__(self) -> None:
        self.latest: Look | None = None
        self.doorbell = Doorbell()
        self.display = Display()

    @workflow.signal(name=LOOK_AGAIN)
    def look_again(self, look: Look) -> None:
        self.latest = look
        self.doorbell.rung = True

    @abstractmethod
    async def look(self, look: Look) -> Outcome[Any]:
        """One pass over the object. An outcome that was not stopped means that all is done."""

    async def until_settled(self, first: Look) -> None:
        self.latest = self.latest or first  # a signal may have come before the run began
        began, looks = workflow.time(), 0
        while not workflow.info().is_continue_as_new_suggested():
            self.doorbell.rung, looks = False, looks + 1
            look = self.latest
            outcome = await self.look(look)
            is_paused = look.paused and outcome.problem and outcome.problem.reason == Reason.PAUSED
            if outcome.stop is None or is_paused:
                outcome = settled = await attempt(settle, look, "Settled")
                if settled.stop is None and not self.doorbell.rung:
                    self._leave(settled.value)
                    return
            if outcome.stop == Stop.SUPERSEDE:
                self.display.clear()
                if looks % LOOKS_IN_A_ROW == 0:
                    await self.doorbell.wait(1, "Looking again")
            elif outcome.stop and (problem := outcome.problem):
                await report(Progress(ref=look.ref, generation=look.generation, problem=problem), self.display)
                await self.doorbell.wait(pause_for(outcome.stop, workflow.time() - began), waiting_for(problem))
        workflow.continue_as_new(self.latest, search_attributes=inherited())

    def _leave(self, wait: Wait | None) -> None:
        """What is paused, Held or Failed has no open workflow, so its last one says why."""
        if wait is None or wait.reason in ROUTINE:
            self.display.clear()
        else:
            problem = Problem(reason=wait.reason, message=wait.message, remedy=wait.remedy or "")
            self.display.show(wait.step, problem, since=wait.since)

    async def run_child(self, type_: str, argument: Model, ref: Ref, *, outlives: bool = False) -> None:
        """However it ends, even if a person terminates it, the Records say what is left to do.

        One that `outlives` this run is not cut off when this history is, and is then followed.
        """
        policy = workflow.ParentClosePolicy.ABANDON if outlives else workflow.ParentClosePolicy.TERMINATE
        id_ = ref.child_id(type_)
        urgency = Urgency.INSTALL if type_ == "Provision" else Urgency.IN_SERVICE if ref.is_machine else Urgency.USUAL
        self.display.show(f"{type_}, in a child workflow", None)
        try:
            child = await workflow.start_child_workflow(
                type_,
                argument,
                id=id_,
                static_summary=f"{type_} {ref.namespace}/{ref.name}",
                search_attributes=inherited(),
                parent_close_policy=policy,
                priority=Priority(urgency.value),
            )
            with contextlib.suppress(ChildWorkflowError):
                await relay_until_done(child, self.doorbell)
        except WorkflowAlreadyStartedError:  # it has outlived the last run, or a person has reset it
            await self.follow(id_)
        except HistoryFull:
            workflow.continue_as_new(self.latest, search_attributes=inherited())

    async def follow(self, id_: str) -> bool:
        """Passes the news to a workflow that is no child of this one. Returns whether it is still running."""
        try:
            await workflow.get_external_workflow_handle(id_).signal(LOOK_AGAIN)
        except ApplicationError:
            return False
        await self.doorbell.wait(FOLLOW_SECONDS, f"Following {id_}")
        return True
