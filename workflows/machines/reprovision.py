"""Reprovision: installs a machine again, on the same server and with the same name and addresses, in two boots."""

from typing import Any

from temporalio import workflow

from activities.hosts.power import check_reinstall
from activities.network.addresses import lease_addresses
from temper.state.work import Job, Step
from workflows.machines.provision import install
from workflows.machines.restart import take_down
from workflows.runtime.operation import OperationWorkflow
from workflows.runtime.steps import Steps


@workflow.defn
class Reprovision(OperationWorkflow):
    ASKED_AS = "Reprovision"

    @workflow.run
    async def run(self, *arguments: Any) -> str:
        return await self.serve(arguments)

    async def runbook(self, steps: Steps, job: Job) -> str:
        # Nothing is disturbed before the class, its image, the addresses and the BMC are known to be in order.
        await steps.run_on_site(Step.CHECK_CLASS, check_reinstall, job)
        await take_down(steps, job)
        await steps.run(Step.LEASE, lease_addresses, job)
        await install(steps, job)
        return "The machine is running."
