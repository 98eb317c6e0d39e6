"""The workflow of a NodeSet."""

from typing import Any

from temporalio import workflow

from activities.fleet.removal_power import check_off
from activities.fleet.sets import tend_set
from temper.api.problems import Stop
from temper.state.work import Outcome, Step, Trigger
from workflows.fleet.follow_up import do_follow_up
from workflows.runtime.attempts import attempt
from workflows.runtime.objects import ObjectWorkflow


@workflow.defn(name="NodeSet")
class NodeSetWorkflow(ObjectWorkflow):
    @workflow.run
    async def run(self, trigger: Trigger) -> None:
        await self.until_converged(trigger)

    async def reconcile(self, trigger: Trigger) -> Outcome[Any]:
        due = await attempt(tend_set, trigger.ref, "Reading the set")
        if (follow_up := due.value) is None or follow_up.step != Step.CHECK_OFF:
            return await do_follow_up(due)
        if follow_up.due_in:
            await self.wakeup.wait(follow_up.due_in, "A removed member is in its grace")
        elif (checked := await attempt(check_off, follow_up, follow_up.step, follow_up.site)).stop:
            return checked
        return Outcome(stop=Stop.SUPERSEDE)
