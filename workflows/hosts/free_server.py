"""What the operations on a free server share: however their work goes, the server is not left running."""

from collections.abc import Awaitable

from temporalio import workflow

from activities.hosts.free_servers import stop_operation, tidy_up
from activities.runtime.definition import Activity
from temper.api.problems import Problem, Stop
from temper.state.versions import Versions
from temper.state.work import LOOK_AGAIN, HostFailure, HostJob, Step
from workflows.runtime.steps import Steps, Stopped, failure_of


class FreeServerWorkflow:
    steps: Steps

    @workflow.signal(name=LOOK_AGAIN)
    def look_again(self, seen: Versions | None = None) -> None:
        self.steps.wakeup.ring(seen)

    async def carry_out(
        self,
        job: HostJob,
        work: Awaitable[None],
        end: Activity[HostJob, Problem | None],
        result: str,
        on_failure: Activity[HostFailure, None] = stop_operation,
    ) -> str:
        try:
            try:
                await work
            except Stopped as stopped:
                if stopped.stop == Stop.SUPERSEDE:
                    raise
                await self.steps.record(stopped.step, on_failure, HostFailure(job=job, problem=stopped.problem))
            # Even after a cancel, this power-off waits for the end of a flash.
            await self.steps.run_on_site(Step.TIDY_UP, tidy_up, job)
            problem = await self.steps.run(Step.FINISH, end, job)
        except Stopped as stopped:
            return stopped.result()
        self.steps.display.clear()
        if problem:
            raise failure_of(problem)
        return result
