"""The operations that power a machine off and on again, and keep its install."""

from typing import Any

from temporalio import workflow

from activities.hosts.orders import await_result, must_read_stamp, order_boot_entry
from activities.hosts.power import boot_agent, power_up, take_new_macs
from activities.nodes.fencing import power_off_machine, release_workloads
from activities.nodes.membership import await_return
from activities.operations.transitions import conclude, park
from temper.state.work import Job, Step
from workflows.hosts import setup
from workflows.nodes.drain import drain_first
from workflows.runtime.operation import OperationWorkflow
from workflows.runtime.steps import Steps


async def take_down(steps: Steps, job: Job) -> None:
    await drain_first(steps, job)
    await steps.run_on_site(Step.POWER_OFF, power_off_machine, job)
    # What a forced drain or a dead Node left is removed only now that the BMC has reported Off.
    await steps.run_on_site(Step.CLEAR_NODE, release_workloads, job)


async def bring_back(steps: Steps, job: Job, *, has_changes: bool = False) -> str:
    if await steps.run(Step.READ_STAMP, must_read_stamp, job):  # after a board swap
        await steps.run_on_site(Step.NEW_MACS, take_new_macs, job)
        boot = await steps.boot(Step.BOOT_AGENT, boot_agent, job)
        kept = False
        while not kept:  # once more after each power cut
            await steps.run(Step.AWAIT_AGENT, order_boot_entry, job, during=boot)
            kept = await steps.run(Step.READ_STAMP, await_result, job, during=boot)
    boot = await steps.boot(Step.POWER_ON, power_up, job)
    problem = await setup.read_back(steps, job, boot) if has_changes else None
    await steps.run(Step.RETURN, await_return, job, during=boot)
    setup.fail_if(problem)  # only now, so that the machine is back in either case
    await steps.run(Step.FINISH, conclude, job)
    return "The machine is back."


@workflow.defn
class Reboot(OperationWorkflow):
    ASKED_AS = "Reboot"

    @workflow.run
    async def run(self, *arguments: Any) -> str:
        return await self.serve(arguments)

    async def runbook(self, steps: Steps, job: Job) -> str:
        await take_down(steps, job)
        has_changes = await setup.hand_over(steps, job)  # only a rollout's has any
        return await bring_back(steps, job, has_changes=has_changes)


@workflow.defn
class Repair(OperationWorkflow):
    """A reboot that the class's policy asks for. Until the power-off it is dropped if the machine recovers.

    If it does not help, the machine's check-up decides whether a Reprovision follows.
    """

    @workflow.run
    async def run(self, *arguments: Any) -> str:
        return await self.serve(arguments)

    async def runbook(self, steps: Steps, job: Job) -> str:
        await take_down(steps, job)
        return await bring_back(steps, job)


@workflow.defn
class Maintenance(OperationWorkflow):
    """It ends while the server is off, and runs a second time when the maintenance is over."""

    @workflow.run
    async def run(self, *arguments: Any) -> str:
        return await self.serve(arguments)

    async def runbook(self, steps: Steps, job: Job) -> str:
        await take_down(steps, job)
        if await steps.run(Step.FINISH, park, job):
            return "The server is off for maintenance."
        return await bring_back(steps, job)


@workflow.defn
class Removal(OperationWorkflow):
    """Of a member from its set, which deletes it after the grace. If it is wanted again, this runs a second time."""

    @workflow.run
    async def run(self, *arguments: Any) -> str:
        return await self.serve(arguments)

    async def runbook(self, steps: Steps, job: Job) -> str:
        await take_down(steps, job)
        if await steps.run(Step.FINISH, park, job):
            return "The server is off, with its disk whole."
        return await bring_back(steps, job)


@workflow.defn
class Retry(OperationWorkflow):
    """Granting it is all there is to do: the machine's own workflow then goes on from the step that failed."""

    ASKED_AS = "Retry"

    @workflow.run
    async def run(self, *arguments: Any) -> str:
        return await self.serve(arguments)

    async def runbook(self, steps: Steps, job: Job) -> str:
        raise AssertionError("a Retry is never an operation")
