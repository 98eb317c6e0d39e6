"""Brings a server's RAID volumes to its profile. The runbook that calls this has booted the agent."""

from typing import TypeVar

from activities.hosts.raid import advance_raid, await_raid_erase, is_raid_due
from activities.runtime.definition import Activity
from temper.state.work import HostJob, Step
from workflows.runtime.boots import BootDeadline
from workflows.runtime.steps import Steps

J = TypeVar("J", bound=HostJob)


async def is_due(steps: Steps, job: HostJob) -> bool:
    return await steps.run(Step.CHECK_PROFILE, is_raid_due, job)


async def change(steps: Steps, job: J, boot: BootDeadline, boot_agent: Activity[J, None]) -> BootDeadline:
    """Erases what is to go, makes each change in turn, and erases what the new volumes show. Returns the last boot."""
    while (turn := await steps.run_on_site(Step.RAID, advance_raid, job, during=boot)).next != "Done":
        if turn.next == "AwaitErase":
            boot.allow(turn.seconds)
            await steps.run(Step.ERASE, await_raid_erase, job, during=boot)
        elif turn.next == "Restart":
            boot = await steps.boot(Step.BOOT_AGENT, boot_agent, job)
        boot.start_afresh()
    return boot
