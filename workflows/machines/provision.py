"""Provision: from a powered-off server to a Running machine, in two boots.

Every step first reads the Records and skips what is done, so a new run takes up where any other stopped.
"""

import contextlib

from temporalio import workflow

from activities.hosts.orders import await_result, order_write
from activities.hosts.power import begin_install, boot_agent, boot_from_disk
from activities.machines.claims import await_class, claim_server
from activities.machines.outcomes import await_first_boot, mark_running
from activities.network.addresses import lease_addresses
from activities.nodes.membership import await_node
from activities.operations.transitions import give_up
from temper.api.problems import Stop
from temper.state.versions import Versions
from temper.state.work import LOOK_AGAIN, Job, Step, StepFailure, Task
from workflows.hosts import raid, setup
from workflows.runtime.steps import Steps, Stopped


@workflow.defn
class Provision:
    @workflow.init
    def __init__(self, task: Task) -> None:
        self.steps = Steps(task)

    @workflow.signal(name=LOOK_AGAIN)
    def look_again(self, seen: Versions | None = None) -> None:
        self.steps.wakeup.ring(seen)

    @workflow.run
    async def run(self, task: Task) -> str:
        job = None
        try:
            # No server is touched before the class is valid and its image is cached and verified.
            await self.steps.run(Step.CHECK_CLASS, await_class, task)
            job = await self.steps.run(Step.CLAIM, claim_server, task)
            await self.steps.run(Step.LEASE, lease_addresses, job)
            await install(self.steps, job)
        except Stopped as stopped:
            if job and stopped.stop == Stop.FAIL:
                failure = StepFailure(job=job, step=stopped.step, problem=stopped.problem)
                with contextlib.suppress(Stopped):
                    await self.steps.record(stopped.step, give_up, failure)
            return stopped.result()
        return self.steps.done("The machine is running.")


async def install(steps: Steps, job: Job) -> None:
    # The BMC must show the pinned identity, and power Off. If not, the Host is Held.
    if await steps.run_on_site(Step.CHECK_SERVER, begin_install, job):
        has_changes = await setup.hand_over(steps, job)  # the agent's boot puts them into effect
        boot = await steps.boot(Step.BOOT_AGENT, boot_agent, job)
        if has_changes:
            setup.fail_if(await setup.read_back(steps, job, boot))
        if await raid.is_due(steps, job):  # Held if that would destroy data which nobody has given up
            boot = await raid.change(steps, job, boot, boot_agent)
        written = False
        while not written:  # once more after each power cut
            # Held if it is another server, the root disk is unclear, or it holds something unknown.
            boot.allow(await steps.run(Step.AWAIT_AGENT, order_write, job, during=boot))
            written = await steps.run(Step.WRITE, await_result, job, during=boot)

    # Running needs proof that this very install booted.
    boot = await steps.boot(Step.BOOT_DISK, boot_from_disk, job)
    await steps.run(Step.FIRST_BOOT, await_first_boot, job, during=boot)
    await steps.run(Step.JOIN, await_node, job, during=boot)
    await steps.run(Step.JOIN, mark_running, job)
