"""The workflow of a NodeSet."""

from __future__ import annotations

from typing import Any

from temporalio import workflow

from activities.kubernetes.sets import tend_set
from activities.redfish.removals import check_off
from temper.api.problems import Stop
from temper.api.work import Look, Outcome, Step
from workflows.attempts import attempt
from workflows.chores import do_chore
from workflows.objects import ObjectWorkflow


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
