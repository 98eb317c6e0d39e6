"""Inspect and BurnIn: each boots the agent on a free server, writes no disk, and leaves the server off."""

from temporalio import workflow

from activities.hosts.free_servers import stop_operation, tidy_up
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
from temper.api.problems import Stop
from temper.state.versions import Versions
from temper.state.work import LOOK_AGAIN, HostFailure, HostJob, Step
from workflows.runtime.steps import Steps, Stopped, failure_of


class _OneOrder:
    steps: Steps

    @workflow.signal(name=LOOK_AGAIN)
    def look_again(self, seen: Versions | None = None) -> None:
        self.steps.wakeup.ring(seen)

    async def carry_out(
        self, job: HostJob, step: Step, order: Activity[HostJob, float], on_failure: Activity[HostFailure, None]
    ) -> str:
        try:
            try:
                boot = await self.steps.boot(Step.BOOT_AGENT, boot_to_inspect, job)
                done = False
                while not done:  # once more each time that the agent starts afresh
                    boot.allow(await self.steps.run(Step.AWAIT_AGENT, order, job, during=boot))
                    done = await self.steps.run(step, await_findings, job, during=boot)
                await self.steps.run_on_site(step, read_raid, job)
            except Stopped as stopped:
                if stopped.stop == Stop.SUPERSEDE:
                    raise
                await self.steps.record(stopped.step, on_failure, HostFailure(job=job, problem=stopped.problem))
            # However that went, the server is not left running.
            await self.steps.run_on_site(Step.TIDY_UP, tidy_up, job)
            problem = await self.steps.run(Step.FINISH, end_inspection, job)
        except Stopped as stopped:
            return stopped.result()
        self.steps.display.clear()
        if problem:
            raise failure_of(problem)
        return "The Host's status has the findings."


@workflow.defn
class Inspect(_OneOrder):
    @workflow.init
    def __init__(self, job: HostJob) -> None:
        self.steps = Steps(job)

    @workflow.run
    async def run(self, job: HostJob) -> str:
        return await self.carry_out(job, Step.INSPECT, order_inspection, stop_operation)


@workflow.defn
class BurnIn(_OneOrder):
    @workflow.init
    def __init__(self, job: HostJob) -> None:
        self.steps = Steps(job)

    @workflow.run
    async def run(self, job: HostJob) -> str:
        return await self.carry_out(job, Step.BURN_IN, order_burn_in, fail_burn_in)
