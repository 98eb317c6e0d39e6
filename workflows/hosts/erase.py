"""Erase: makes every local disk of a free server unreadable, in one boot, and leaves the server off."""

from temporalio import workflow

from activities.hosts.erase import await_erasure, boot_to_erase, end_erase, order_erase_of_all
from activities.hosts.free_servers import stop_operation, tidy_up
from temper.api.problems import Stop
from temper.state.versions import Versions
from temper.state.work import LOOK_AGAIN, HostFailure, HostJob, Step
from workflows.runtime.steps import Steps, Stopped, failure_of


@workflow.defn
class Erase:
    @workflow.init
    def __init__(self, job: HostJob) -> None:
        self.steps = Steps(job)

    @workflow.signal(name=LOOK_AGAIN)
    def look_again(self, seen: Versions | None = None) -> None:
        self.steps.wakeup.ring(seen)

    @workflow.run
    async def run(self, job: HostJob) -> str:
        try:
            await self._erase(job)
            # However that went, the server is not left running.
            await self.steps.run_on_site(Step.TIDY_UP, tidy_up, job)
            problem = await self.steps.run(Step.FINISH, end_erase, job)
        except Stopped as stopped:
            return stopped.result()
        self.steps.display.clear()
        if problem:
            raise failure_of(problem)
        return "Every local disk is erased."

    async def _erase(self, job: HostJob) -> None:
        try:
            boot = await self.steps.boot(Step.BOOT_AGENT, boot_to_erase, job)
            erased = False
            while not erased:  # once more after each power cut
                boot.allow(await self.steps.run(Step.AWAIT_AGENT, order_erase_of_all, job, during=boot))
                erased = await self.steps.run(Step.ERASE, await_erasure, job, during=boot)
        except Stopped as stopped:
            if stopped.stop == Stop.SUPERSEDE:
                raise
            await self.steps.record(stopped.step, stop_operation, HostFailure(job=job, problem=stopped.problem))
