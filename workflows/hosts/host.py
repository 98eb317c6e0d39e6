"""The workflow of a Host. It checks the BMC, and has an operation run that needs no machine."""

from typing import Any

from temporalio import workflow

from activities.hosts.enrolment import enrol_host
from activities.hosts.registration import register_host
from temper.api.problems import Stop
from temper.state.search import Attribute
from temper.state.work import Outcome, Trigger, Urgency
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
        checked = await attempt(register_host, trigger.ref, "Checking the BMC", site.value)
        if (job := checked.value) is None:
            return checked
        await self.run_child(job.type, job, trigger.ref, Urgency.USUAL)
        return Outcome(stop=Stop.SUPERSEDE)
