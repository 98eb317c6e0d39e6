"""The workflow of a MetalMachine. It picks the operation that is due, and passes signals on to it."""

import contextlib
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ApplicationError, ChildWorkflowError, WorkflowAlreadyStartedError

from activities.kubernetes.machines import enrol_machine
from temper.api.problems import Stop
from temper.api.work import LOOK_AGAIN, Look, Outcome, Task
from workflows.attempts import attempt
from workflows.deprovision import Deprovision
from workflows.objects import ObjectWorkflow
from workflows.provision import Provision


@workflow.defn(name="MetalMachine")
class MachineWorkflow(ObjectWorkflow):
    @workflow.run
    async def run(self, look: Look) -> None:
        await self.until_settled(look)

    async def look(self, look: Look) -> Outcome[Any]:
        due = await attempt(enrol_machine, look.ref, "Reading the machine")
        if due.value is None:
            return due
        # However the operation ends, even if a person terminates it, the Records say what is left to do.
        with contextlib.suppress(ChildWorkflowError, WorkflowAlreadyStartedError):
            await self._operate(due.value)
        return Outcome(stop=Stop.SUPERSEDE)

    async def _operate(self, task: Task) -> None:
        operation = await workflow.start_child_workflow(
            Provision.run if task.type == "Provision" else Deprovision.run,
            task,
            id=f"{task.ref.workflow_id}/{task.type.lower()}",
            static_summary=f"{task.type} {task.namespace}/{task.name}",
        )
        while True:
            await workflow.wait_condition(lambda: operation.done() or self.doorbell.rung)
            if operation.done():
                await operation
                return
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(self.latest)  # ends the operation too, which resumes from the Records
            self.doorbell.rung = False
            with contextlib.suppress(ApplicationError):  # it has just ended
                await operation.signal(LOOK_AGAIN)
