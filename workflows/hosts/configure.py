"""Configure: brings a free server to its profile's BIOS settings, firmware and RAID, and leaves it off."""

from temporalio import workflow

from activities.hosts.configure import boot_to_configure, end_configure
from activities.hosts.free_servers import stop_operation, tidy_up
from temper.api.problems import Stop
from temper.state.versions import Versions
from temper.state.work import LOOK_AGAIN, HostFailure, HostJob, Step
from workflows.hosts import raid, setup
from workflows.runtime.steps import Steps, Stopped, failure_of


@workflow.defn
class Configure:
    @workflow.init
    def __init__(self, job: HostJob) -> None:
        self.steps = Steps(job)

    @workflow.signal(name=LOOK_AGAIN)
    def look_again(self, seen: Versions | None = None) -> None:
        self.steps.wakeup.ring(seen)

    @workflow.run
    async def run(self, job: HostJob) -> str:
        try:
            await self._configure(job)
            # Even after a cancel, this power-off waits for the end of a flash.
            await self.steps.run_on_site(Step.TIDY_UP, tidy_up, job)
            if problem := await self.steps.run(Step.FINISH, end_configure, job):
                self.steps.display.clear()
                raise failure_of(problem)
        except Stopped as stopped:
            return stopped.result()
        return self.steps.done("The server matches its profile.")

    async def _configure(self, job: HostJob) -> None:
        try:
            has_changes = await setup.hand_over(self.steps, job)
            has_raid = await raid.is_due(self.steps, job)
            if has_changes or has_raid:
                # Without RAID the agent gets no order. It is booted so that the POST does not end on the disk.
                boot = await self.steps.boot(Step.BOOT_AGENT, boot_to_configure, job)
                if has_changes:
                    setup.fail_if(await setup.read_back(self.steps, job, boot))
                if has_raid:
                    await raid.change(self.steps, job, boot, boot_to_configure)
        except Stopped as stopped:
            if stopped.stop == Stop.SUPERSEDE:
                raise
            await self.steps.record(stopped.step, stop_operation, HostFailure(job=job, problem=stopped.problem))
