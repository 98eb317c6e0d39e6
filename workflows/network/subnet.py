"""The workflow of a Subnet."""

from __future__ import annotations

from typing import Any

from temporalio import workflow

from activities.network.subnets import tend_subnet
from temper.state.work import Look, Outcome
from workflows.runtime.attempts import attempt
from workflows.runtime.objects import ObjectWorkflow


@workflow.defn(name="Subnet")
class SubnetWorkflow(ObjectWorkflow):
    @workflow.run
    async def run(self, look: Look) -> None:
        await self.until_settled(look)

    async def look(self, look: Look) -> Outcome[Any]:
        return await attempt(tend_subnet, look.ref, "Reading the Subnet")
