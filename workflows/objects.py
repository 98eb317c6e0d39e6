"""What the workflows of all resources share: look, until nothing is left to do."""

from abc import ABC, abstractmethod
from typing import Any

from temporalio import workflow

from activities.kubernetes.progress import settle
from temper.api.problems import Stop
from temper.api.work import LOOK_AGAIN, Look, Outcome, Progress
from workflows.attempts import Doorbell, attempt, pause_for, report


class ObjectWorkflow(ABC):
    def __init__(self) -> None:
        self.latest: Look | None = None
        self.doorbell = Doorbell()

    @workflow.signal(name=LOOK_AGAIN)
    def look_again(self, look: Look) -> None:
        self.latest = look
        self.doorbell.rung = True

    @abstractmethod
    async def look(self, look: Look) -> Outcome[Any]:
        """One pass over the object. An outcome that was not stopped means that all is done."""

    async def until_settled(self, first: Look) -> None:
        self.latest = self.latest or first  # a signal may have come before the run began
        began = workflow.time()
        while not workflow.info().is_continue_as_new_suggested():
            self.doorbell.rung = False
            look = self.latest
            outcome = await self.look(look)
            if outcome.stop is None:
                outcome = await attempt(settle, look, "Settled")
                if outcome.stop is None and not self.doorbell.rung:
                    return
            if outcome.stop == Stop.SUPERSEDE:
                await self.doorbell.wait(1, "Looking again")
            elif outcome.stop and outcome.problem:
                await report(Progress(ref=look.ref, generation=look.generation, problem=outcome.problem))
                await self.doorbell.wait(pause_for(outcome.stop, workflow.time() - began), outcome.problem.reason)
        workflow.continue_as_new(self.latest)
