"""Brings a server to its profile. The runbook that calls these makes the one boot between them."""

from activities.hosts.setup import choose_changes, hand_over_changes, may_have_changes, read_back_changes
from temper.api.problems import Problem, Stop
from temper.state.work import HostJob, Step
from workflows.runtime.boots import BootDeadline
from workflows.runtime.steps import Steps, Stopped


async def hand_over(steps: Steps, job: HostJob) -> bool:
    """Before the boot. Returns whether there is anything to read back."""
    if not await steps.run(Step.CHECK_PROFILE, may_have_changes, job):
        return False
    # Nothing is sent before the BMC's registry allows each value, and the gateway has verified each file.
    if not await steps.run_on_site(Step.CHECK_PROFILE, choose_changes, job):
        return False
    await steps.run_on_site(Step.SET_UP, hand_over_changes, job)
    return True


async def read_back(steps: Steps, job: HostJob, boot: BootDeadline) -> Problem | None:
    """Returns what did not take."""
    problem = await steps.run_on_site(Step.READ_BACK, read_back_changes, job, during=boot)
    boot.start_afresh()
    return problem


def fail_if(problem: Problem | None) -> None:
    if problem:
        raise Stopped(Step.READ_BACK, Stop.FAIL, problem)
