"""Inspect and BurnIn: each boots the agent on a free server, writes no disk, and leaves the server off."""

from temporalio import workflow

from activities.hosts.inspection import (
    await_findings,
    boot_to_inspect,
    end_inspection,
    fail_burn_in,
    order_burn_in,
    order_inspection,
)
from activities.hosts.raid import read_raid
from activities.runtime.definition import Activity
from temper.state.work import HostJob, Step
from workflows.hosts.free_server import FreeServerWorkflow
from workflows.runtime.steps import Steps

FOUND = "The Host's status has the findings."


async def _give_order(steps: Steps, job: HostJob, step: Step, order: Activity[HostJob, float]) -> None:
    boot = await steps.boot(Step.BOOT_AGENT, boot_to_inspect, job)
    done = False
    while not done:  # once more each time that the agent starts afresh
        boot.allow(await steps.run(Step.AWAIT_AGENT, order, job, during=boot))
        done = await steps.run(step, await_findings, job, during=boot)
    await steps.run_on_site(step, read_raid, job)


@workflow.defn
class Inspect(FreeServerWorkflow):
    @workflow.init
    def __init__(self, job: HostJob) -> None:
        self.steps = Steps(job)

    @workflow.run
    async def run(self, job: HostJob) -> str:
        work = _give_order(self.steps, job, Step.INSPECT, order_inspection)
        return await self.carry_out(job, work, end_inspection, FOUND)


@workflow.defn
class BurnIn(FreeServerWorkflow):
    @workflow.init
    def __init__(self, job: HostJob) -> None:
        self.steps = Steps(job)

    @workflow.run
    async def run(self, job: HostJob) -> str:
        work = _give_order(self.steps, job, Step.BURN_IN, order_burn_in)
        return await self.carry_out(job, work, end_inspection, FOUND, on_failure=fail_burn_in)
