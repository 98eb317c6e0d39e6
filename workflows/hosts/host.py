"""The workflow of a Host."""

from __future__ import annotations

from typing import Any

from temporalio import workflow

from activities.hosts.enrolment import enrol_host
from activities.hosts.registration import register_host
from temper.state.search import Attribute
from temper.state.work import Look, Outcome
from workflows.runtime.attempts import attempt
from workflows.runtime.display import tag
from workflows.runtime.objects import ObjectWorkflow


@workflow.defn(name="Host")
class HostWorkflow(ObjectWorkflow):
    @workflow.run
    async def run(self, look: Look) -> None:
        await self.until_settled(look)

    async def look(self, look: Look) -> Outcome[Any]:
        site = await attempt(enrol_host, look.ref, "Reading the Host")
        if site.value is None:
            return site
        tag({Attribute.SITE: site.value})
        return await attempt(register_host, look.ref, "Checking the BMC", site.value)
