"""What membership of a set adds to an operation: a slot of the budget before it, and follow-up work after it."""

from typing import Any

from activities.fleet.budgets import await_slot
from activities.fleet.hooks import prepare_for_operation, verify_and_close
from activities.fleet.services import configure_member
from temper.api.problems import Stop
from temper.state.work import FollowUp, Job, Outcome, Step
from workflows.runtime.attempts import attempt
from workflows.runtime.steps import Steps


async def await_budget(steps: Steps, job: Job) -> None:
    """The slot outlasts the operation. The machine's own workflow gives it back, however the operation ends."""
    if job.in_a_set and await steps.run(Step.AWAIT_SLOT, await_slot, job):
        await steps.play(Step.PREPARE, prepare_for_operation, job, job.site)


async def do_follow_up(due: Outcome[FollowUp | None]) -> Outcome[Any]:
    """Afterwards the machine is always reconciled again, since more may be due."""
    if (follow_up := due.value) is None:
        return due
    activity = configure_member if follow_up.step == Step.CONFIGURE else verify_and_close
    done = await attempt(activity, follow_up, follow_up.step, follow_up.site, plays=True)
    return done if done.stop else Outcome(stop=Stop.SUPERSEDE)
