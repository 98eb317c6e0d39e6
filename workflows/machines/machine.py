"""The workflow of a machine. It has the operation run that is due, and otherwise checks the machine's health."""

from typing import Any

from temporalio import workflow

from activities.fleet.follow_up import next_follow_up
from activities.machines.enrolment import prepare_operation
from activities.machines.health import check_up
from temper.api.problems import Stop
from temper.state.work import Outcome, Trigger, Urgency
from workflows.fleet.follow_up import do_follow_up
from workflows.runtime.attempts import attempt
from workflows.runtime.objects import ObjectWorkflow


@workflow.defn(name="MetalMachine")
class MachineWorkflow(ObjectWorkflow):
    @workflow.run
    async def run(self, trigger: Trigger) -> None:
        await self.until_converged(trigger)

    async def reconcile(self, trigger: Trigger) -> Outcome[Any]:
        due = await attempt(prepare_operation, trigger.ref, "Reading the machine")
        if due.stop:
            return due
        if task := due.value:
            if not (task.runner and await self.follow(task.runner)):
                urgency = Urgency.IN_SERVICE if task.traits.disrupts else Urgency.INSTALL
                await self.run_child(task.type, task.model_copy(update={"runner": None}), trigger.ref, urgency)
        else:
            checkup = await attempt(check_up, trigger.ref, "Checking its health")
            if checkup.value and checkup.value.needs_follow_up:
                return await do_follow_up(await attempt(next_follow_up, trigger.ref, "Looking for what it still needs"))
            if checkup.value is None or checkup.value.again_in is None:
                return checkup
            if checkup.value.again_in:
                await self.wakeup.wait(checkup.value.again_in, "The machine is unhealthy: checks it again then")
        return Outcome(stop=Stop.SUPERSEDE)


@workflow.defn(name="TemperMachine")
class TemperMachineWorkflow(MachineWorkflow):
    @workflow.run
    async def run(self, trigger: Trigger) -> None:
        await self.until_converged(trigger)
