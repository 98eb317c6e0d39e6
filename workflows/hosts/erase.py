"""Erase: makes every local disk of a free server unreadable, in one boot, and leaves the server off."""

from temporalio import workflow

from activities.hosts.erase import await_erasure, boot_to_erase, end_erase, order_erase_of_all
from temper.state.work import HostJob, Step
from workflows.hosts.free_server import FreeServerWorkflow
from workflows.runtime.steps import Steps


@workflow.defn
class Erase(FreeServerWorkflow):
    @workflow.init
    def __init__(self, job: HostJob) -> None:
        self.steps = Steps(job)

    @workflow.run
    async def run(self, job: HostJob) -> str:
        return await self.carry_out(job, self._erase(job), end_erase, "Every local disk is erased.")

    async def _erase(self, job: HostJob) -> None:
        boot = await self.steps.boot(Step.BOOT_AGENT, boot_to_erase, job)
        erased = False
        while not erased:  # once more after each power cut
            boot.allow(await self.steps.run(Step.AWAIT_AGENT, order_erase_of_all, job, during=boot))
            erased = await self.steps.run(Step.ERASE, await_erasure, job, during=boot)
