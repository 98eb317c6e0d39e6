"""The workflow of a Host."""

from __future__ import annotations

from typing import Any

from temporalio import workflow

from activities.hosts.enrolment import enrol_host
from activities.hosts.registration import register_host
from temper.state.search import Attribute
from temper.state.work import Outcome, Trigger
from workflows.runtime.attempts import attempt
from workflows.runtime.display import tag
from workflows.runtime.objects import ObjectWorkflow


@workflow.defn(name="Host")
class HostWorkflow(ObjectWorkflow):
    @workflow.run
    async def run(self, trigger: Trigger) -> None:
        await self.until_converged(trigger)

    async def reconcile(self, trigger: Trigger) -> Outcome[Any]:
        site = await attempt(enrol_host, trigger.ref, "Reading the Host")
        if site.value is None:
            return site
        tag({Attribute.SITE: site.value})
        return await attempt(register_host, trigger.ref, "Checking the BMC", site.value)
