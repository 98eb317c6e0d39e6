"""Deprovision: from any phase to a server that is off, erased and free.

It undoes only what this machine did. What it cannot make safe stays behind as a Held Host.
"""

import contextlib
from collections.abc import Iterator

from temporalio import workflow

from activities.hosts.orders import await_result, order_erase
from activities.hosts.power import boot_agent, put_away_agent
from activities.machines.releases import forget_machine, hold_unerased, release_server, take_server
from activities.network.addresses import release_addresses
from activities.nodes.fencing import power_off_machine, release_workloads
from activities.nodes.membership import remove_node
from temper.api.problems import Problem, Reason, Stop
from temper.state.versions import Versions
from temper.state.work import LOOK_AGAIN, Job, Step, StepFailure, Task
from workflows.nodes.drain import drain_first
from workflows.runtime.steps import Steps, Stopped, failure_of


@workflow.defn
class Deprovision:
    @workflow.init
    def __init__(self, task: Task) -> None:
        self.steps = Steps(task)

    @workflow.signal(name=LOOK_AGAIN)
    def look_again(self, seen: Versions | None = None) -> None:
        self.steps.wakeup.ring(seen)

    @workflow.run
    async def run(self, task: Task) -> str:
        unerased = None
        try:
            if job := await self.steps.run(Step.TAKE_SERVER, take_server, task):
                # A machine that never touched its server can go even if the site is out of reach.
                if job.touched:
                    with _unless_held():
                        await drain_first(self.steps, job)
                        to_erase = await self.steps.run_on_site(Step.POWER_OFF, power_off_machine, job)
                        await self.steps.run_on_site(Step.CLEAR_NODE, release_workloads, job)
                        if to_erase:
                            unerased = await self._erase(job)
                    with _unless_held():
                        await self.steps.run_on_site(Step.TIDY_UP, put_away_agent, job)
                if not job.abandoned:
                    await self.steps.run(Step.REMOVE_NODE, remove_node, job)
                    await self.steps.run(Step.RELEASE_ADDRESSES, release_addresses, job)
                await self.steps.run(Step.RELEASE, release_server, job)
            await self.steps.run(Step.RELEASE, forget_machine, task)
        except Stopped as stopped:
            return stopped.result()
        if unerased:
            self.steps.display.clear()
            message = f"The machine is gone, but its Host is Held, since the erase failed. {unerased.message}"
            raise failure_of(Problem(reason=Reason.NOT_ERASED, message=message, remedy=unerased.remedy))
        return self.steps.done("The machine is gone.")

    async def _erase(self, job: Job) -> Problem | None:
        """Returns why it failed. The deletion goes on all the same."""
        try:
            boot = await self.steps.boot(Step.BOOT_AGENT, boot_agent, job)
            erased = False
            while not erased:  # once more after each power cut
                boot.allow(await self.steps.run(Step.AWAIT_AGENT, order_erase, job, during=boot))
                erased = await self.steps.run(Step.ERASE, await_result, job, during=boot)
        except Stopped as stopped:
            if stopped.stop != Stop.FAIL:
                raise
            await self.steps.record(
                stopped.step, hold_unerased, StepFailure(job=job, step=stopped.step, problem=stopped.problem)
            )
            return stopped.problem
        return None


@contextlib.contextmanager
def _unless_held() -> Iterator[None]:
    """A Held Host is left as it is, and the deletion goes on without it."""
    try:
        yield
    except Stopped as stopped:
        if stopped.stop != Stop.HOLD:
            raise
