"""What the operations on an installed machine share: the ways in, and what cancelling one means."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from pydantic import ValidationError
from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError

from activities.operations.transitions import accept, call_off, give_up, take_up
from temper.api.problems import Problem, Reason, Stop
from temper.state.search import Attribute
from temper.state.versions import Versions
from temper.state.work import LOOK_AGAIN, Ask, Asked, Job, Step, StepFailure, Target, Task
from workflows.runtime.attempts import Wakeup, attempt, pause_for, waiting_for
from workflows.runtime.display import Display, tag
from workflows.runtime.steps import Steps, Stopped, failure_of

CANCELLED = (asyncio.CancelledError, ActivityError)  # `attempt` lets no other error of an activity through
EXAMPLE = '{"namespace": "default", "name": "web-0"}'


class OperationWorkflow(ABC):
    """Its input is a `Task` from the machine's own workflow, or a `Target` from a person.

    The Host's Record holds the operation, and a workflow only runs it. If this one is terminated or lost, the
    machine's workflow starts another, which skips what is done.
    """

    ASKED_AS: ClassVar[Asked | None] = None

    def __init__(self) -> None:
        self.wakeup = Wakeup()
        self.display = Display()
        self._cancelled = False

    @workflow.signal(name=LOOK_AGAIN)
    def look_again(self, seen: Versions | None = None) -> None:
        self.wakeup.ring(seen)

    @abstractmethod
    async def runbook(self, steps: Steps, job: Job) -> str: ...

    async def serve(self, arguments: tuple[Any, ...]) -> str:
        if workflow.info().parent:
            try:
                return await self._carry_out(Task.model_validate(arguments[0]))
            except Stopped as stopped:
                return stopped.result()
        ask = self._ask_in(arguments)
        tag({Attribute.NAMESPACE: ask.namespace, Attribute.MACHINE: ask.name})
        while task := await self._accepted(ask):
            with contextlib.suppress(Stopped):  # the Record says how it stands
                return await self._carry_out(task)
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(*arguments)
            await self._pause(1, "Looking again")
        return "Done."

    def _ask_in(self, arguments: tuple[Any, ...]) -> Ask:
        info = workflow.info()
        if self.ASKED_AS is None:
            raise _refusal(f"Temper starts {info.workflow_type} itself.", "See the manual for what calls for one.")
        if len(arguments) != 1 or not isinstance(arguments[0], dict):
            raise _refusal("The input must be one JSON object.", f"For example: {EXAMPLE}")
        try:
            target = Target.model_validate(arguments[0])
        except ValidationError as error:
            faults = "; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())
            raise _refusal(f"The input is not valid: {faults}.", f"For example: {EXAMPLE}") from None
        return Ask(
            type=self.ASKED_AS,
            namespace=target.namespace,
            name=target.name,
            id=info.first_execution_run_id,
            by=f"the workflow {info.workflow_id}",
            runner=info.workflow_id,
            time=info.workflow_start_time,
        )

    async def _accepted(self, ask: Ask) -> Task | None:
        began = workflow.time()
        while True:
            self.wakeup.pending = False
            ask.cancelled = self._cancelled
            try:
                outcome = await attempt(accept, ask, "Asking for the machine")
            except CANCELLED:
                self._cancelled = True  # it may have been granted all the same, and must then be called off
                continue
            if outcome.stop is None:
                return outcome.value
            assert outcome.problem
            if outcome.stop == Stop.FAIL:
                raise failure_of(outcome.problem)
            if ask.cancelled and outcome.stop == Stop.WAIT:
                raise asyncio.CancelledError  # too late: the machine's own workflow finishes it
            self.display.show("Asking for the machine", outcome.problem)
            await self._pause(pause_for(outcome.stop, workflow.time() - began), waiting_for(outcome.problem))

    async def _pause(self, seconds: float, summary: str) -> None:
        try:
            await self.wakeup.wait(seconds, summary)
        except asyncio.CancelledError:
            self._cancelled = True

    async def _carry_out(self, task: Task) -> str:
        """Cancelled before the power-off, it puts all back. Cancelled after it, it finishes."""
        steps = Steps(task, self.wakeup, self.display)
        while True:
            if self._cancelled and await steps.record(Step.FINISH, call_off, task):
                raise asyncio.CancelledError
            try:
                return await self._run_through(steps, task)
            except CANCELLED:
                self._cancelled = True

    async def _run_through(self, steps: Steps, task: Task) -> str:
        job = await steps.run(Step.TAKE_SERVER, take_up, task)
        try:
            return steps.done(await self.runbook(steps, job))
        except Stopped as stopped:
            if stopped.stop == Stop.FAIL:
                failure = StepFailure(job=job, step=stopped.step, problem=stopped.problem)
                await steps.record(stopped.step, give_up, failure)
            raise


def _refusal(message: str, remedy: str) -> ApplicationError:
    return failure_of(Problem(reason=Reason.REFUSED, message=message, remedy=remedy))
