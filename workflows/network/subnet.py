"""The workflow of a Subnet."""

from typing import Any

from temporalio import workflow

from activities.network.subnets import tend_subnet
from temper.state.work import Outcome, Trigger
from workflows.runtime.attempts import attempt
from workflows.runtime.objects import ObjectWorkflow


@workflow.defn(name="Subnet")
class SubnetWorkflow(ObjectWorkflow):
    @workflow.run
    async def run(self, trigger: Trigger) -> None:
        await self.until_converged(trigger)

    async def reconcile(self, trigger: Trigger) -> Outcome[Any]:
        return await attempt(tend_subnet, trigger.ref, "Reading the Subnet")
