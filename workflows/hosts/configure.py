"""Configure: brings a free server to its profile's BIOS settings, firmware and RAID, and leaves it off."""

from temporalio import workflow

from activities.hosts.configure import boot_to_configure, end_configure
from temper.state.work import HostJob, Step
from workflows.hosts import raid, setup
from workflows.hosts.free_server import FreeServerWorkflow
from workflows.runtime.steps import Steps


@workflow.defn
class Configure(FreeServerWorkflow):
    @workflow.init
    def __init__(self, job: HostJob) -> None:
        self.steps = Steps(job)

    @workflow.run
    async def run(self, job: HostJob) -> str:
        return await self.carry_out(job, self._configure(job), end_configure, "The server matches its profile.")

    async def _configure(self, job: HostJob) -> None:
        has_changes = await setup.hand_over(self.steps, job)
        has_raid = await raid.is_due(self.steps, job)
        if has_changes or has_raid:
            # Without RAID the agent gets no order. It is booted so that the POST does not end on the disk.
            boot = await self.steps.boot(Step.BOOT_AGENT, boot_to_configure, job)
            if has_changes:
                setup.fail_if(await setup.read_back(self.steps, job, boot))
            if has_raid:
                await raid.change(self.steps, job, boot, boot_to_configure)
