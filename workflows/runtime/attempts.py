"""How workflows call activities, report, and pause. All timeouts and retry policies are here."""

import asyncio
import contextlib
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import (
    ActivityError,
    ApplicationError,
    CancelledError,
    FailureError,
    TimeoutType,
    is_cancelled_exception,
)
from temporalio.exceptions import TimeoutError as ActivityTimeout

from activities.fleet.rollouts import finish_rollout
from activities.hosts.configure import end_configure
from activities.hosts.erase import end_erase
from activities.hosts.inspection import end_inspection
from activities.images.cache import cache_image
from activities.machines.outcomes import mark_running
from activities.machines.releases import forget_machine
from activities.nodes.drain import drain_node
from activities.operations.transitions import conclude, give_up, park
from activities.runtime.definition import Activity, internal_error
from activities.runtime.progress import note_progress
from temper.api.problems import Problem, Reason, Stop
from temper.state.versions import Versions
from temper.state.work import LOOK_AGAIN, MAIN_QUEUE, Outcome, Progress, ansible_queue, site_queue
from workflows.runtime.display import Display
from workflows.runtime.seen import hear_of, seen

A = TypeVar("A")
R = TypeVar("R")

# A few quick retries. After them the error is reported, and tried again as a wait.
BRIEFLY = RetryPolicy(initial_interval=timedelta(seconds=1), maximum_attempts=3)
ONCE = RetryPolicy(maximum_attempts=1)
LOCAL_TIMEOUT = timedelta(seconds=5)
WAITING_INSIDE = (cache_image, drain_node)
# Temporal discards a workflow's last task, and the results of its local activities, if a signal arrives meanwhile.
# These steps end the operation, which makes the watcher send one. Were they local, the earlier steps of that task would
# run again, find the operation over, and report a success as superseded.
ENDING_AN_OPERATION = (
    conclude,
    end_configure,
    end_erase,
    end_inspection,
    finish_rollout,
    forget_machine,
    give_up,
    mark_running,
    park,
)
NEVER_LOCAL = (*WAITING_INSIDE, *ENDING_AN_OPERATION)
ATTEMPT_TIMEOUT = timedelta(minutes=5)
PLAY_TIMEOUT = timedelta(days=30)  # a service has its own, and the heartbeat finds a worker that has died
HEARTBEAT_TIMEOUT = timedelta(seconds=10)
SITE_PICKUP_TIMEOUT = timedelta(seconds=20)


async def attempt(
    activity: Activity[A, R], argument: A, summary: str, site: str | None = None, *, plays: bool = False
) -> Outcome[R]:
    """One try, with its retries. It never fails: what goes wrong comes back as something to poll."""
    is_local = site is None and activity not in NEVER_LOCAL
    outcome = await _as_local_activity(activity, argument, summary) if is_local else None
    outcome = outcome or await _through_a_queue(activity, argument, summary, site, plays=plays)
    hear_of(outcome.seen)
    return outcome


async def _through_a_queue(
    activity: Activity[A, R], argument: A, summary: str, site: str | None, *, plays: bool
) -> Outcome[R]:
    queue = (ansible_queue if plays else site_queue)(site) if site else MAIN_QUEUE
    try:
        return await workflow.execute_activity(
            activity,
            args=[argument, seen()],
            task_queue=queue,
            summary=summary,
            retry_policy=BRIEFLY,
            start_to_close_timeout=PLAY_TIMEOUT if plays else ATTEMPT_TIMEOUT,
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            schedule_to_start_timeout=SITE_PICKUP_TIMEOUT if site else None,
        )
    except ActivityError as error:
        if isinstance(error.cause, CancelledError):
            raise
        return Outcome(stop=Stop.POLL, problem=_problem_in(error.cause, site, queue))


async def _as_local_activity(activity: Activity[A, R], argument: A, summary: str) -> Outcome[R] | None:
    """Most steps are a few requests to Kubernetes, and a round through a queue costs more than they do.

    A local activity keeps its workflow from hearing anything, so one that is slow or fails goes to the queue after all.
    """
    try:
        return await workflow.execute_local_activity(
            activity, args=[argument, seen()], summary=summary, retry_policy=ONCE, start_to_close_timeout=LOCAL_TIMEOUT
        )
    except FailureError as error:
        if is_cancelled_exception(error):
            raise asyncio.CancelledError from None
        return None


def _problem_in(cause: BaseException | None, site: str | None, queue: str) -> Problem:
    if isinstance(cause, ApplicationError) and cause.details:
        return Problem.model_validate(cause.details[0])
    if not isinstance(cause, ActivityTimeout):
        return internal_error(type(cause).__name__)
    if site and cause.type == TimeoutType.SCHEDULE_TO_START:
        message = f"No worker is taking work from the queue {queue}."
        remedy = f"Start a temper-worker with --site {site}, or correct the Host's spec.site."
        return Problem(reason=Reason.NO_WORKER, message=message, remedy=remedy)
    return Problem(reason=Reason.NO_WORKER, message="Workers keep stopping in this step.", remedy="Read their logs.")


class HistoryFull(Exception):
    """The workflow must start afresh. That ends its child too, whose work resumes from the Records."""


class Wakeup:
    """Whether the signal to reconcile has come since the last attempt began."""

    def __init__(self) -> None:
        self.pending = False

    def ring(self, news: Versions | None) -> None:
        hear_of(news)
        self.pending = True

    async def wait(self, seconds: float, summary: str) -> None:
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(lambda: self.pending, timeout=seconds, timeout_summary=summary)


async def relay_until_done(child: workflow.ChildWorkflowHandle[Any, R], wakeup: Wakeup) -> R:
    """Passes each signal on to a child, and returns its result."""
    while True:
        await workflow.wait_condition(lambda: child.done() or wakeup.pending)
        if child.done():
            return await child
        if workflow.info().is_continue_as_new_suggested():
            raise HistoryFull
        wakeup.pending = False
        with contextlib.suppress(ApplicationError):  # it has just ended
            await child.signal(LOOK_AGAIN, seen())


async def report(progress: Progress, display: Display) -> Outcome[None]:
    problem = progress.problem
    display.show(progress.step, problem, progress.rollout.branch if progress.rollout else "")
    return await attempt(note_progress, progress, f"Status: {problem.reason if problem else progress.step}")


def waiting_for(problem: Problem) -> str:
    """A timer's summary. The UI renders it as Markdown, so it quotes no message."""
    return f"Waiting ({problem.reason}): looks again then, or at once on any news"


def pause_for(stop: Stop, waited: float) -> float:
    """Seconds until the next attempt, if no signal comes. The longer a wait has lasted, the rarer the polls."""
    return 300 if stop == Stop.WAIT else min(max(waited / 4, 2), 60)
