"""The workflow of a NodeSet."""

from __future__ import annotations

from typing import Any

from temporalio import workflow

from activities.fleet.removal_power import check_off
from activities.fleet.sets import tend_set
from temper.api.problems import Stop
from temper.state.work import Look, Outcome, Step
from workflows.fleet.follow_up import do_chore
from workflows.runtime.attempts import attempt
from workflows.runtime.objects import ObjectWorkflow


@workflow.defn(name="NodeSet")
class NodeSetWorkflow(ObjectWorkflow):
    @workflow.run
    async def run(self, look: Look) -> None:
        await self.until_settled(look)

    async def look(self, look: Look) -> Outcome[Any]:
        due = await attempt(tend_set, look.ref, "Reading the set")
        if (chore := due.value) is None or chore.step != Step.CHECK_OFF:
            return await do_chore(due)
        if chore.due_in:
            await self.doorbell.wait(chore.due_in, "A removed member is in its grace")
        elif (checked := await attempt(check_off, chore, chore.step, chore.site)).stop:
            return checked
        return Outcome(stop=Stop.SUPERSEDE)
