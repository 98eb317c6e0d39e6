"""Runs the steps of an operation, each until it is done, and says meanwhile what it waits for."""

from collections.abc import Callable
from typing import TypeVar, cast

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from activities.runtime.definition import Activity
from temper.api.problems import Problem, Reason, Stop
from temper.state.search import tags_of
from temper.state.work import HostJob, Progress, RolloutTask, Task
from workflows.runtime.attempts import Wakeup, attempt, pause_for, report, waiting_for
from workflows.runtime.boots import BootDeadline
from workflows.runtime.display import Display, tag

A = TypeVar("A")
R = TypeVar("R")
T = TypeVar("T", bound=Task | HostJob | RolloutTask)
J = TypeVar("J", bound=HostJob)


class Stopped(Exception):
    """An operation cannot go on: the Host is Held, the step failed, or the work is no longer wanted."""

    def __init__(self, step: str, stop: Stop, problem: Problem) -> None:
        super().__init__(str(problem))
        self.step = step
        self.stop = stop
        self.problem = problem

    def result(self) -> str:
        """What the workflow returns. If the step failed, so does the workflow."""
        if self.stop == Stop.FAIL:
            raise failure_of(self.problem) from None
        return str(self)


def failure_of(problem: Problem) -> ApplicationError:
    """Fails a workflow, with the reason code as the failure's type."""
    return ApplicationError(str(problem), type=problem.reason, non_retryable=True)


class Steps:
    """The steps of one operation, or of one branch of a rollout."""

    def __init__(
        self,
        task: Task | HostJob | RolloutTask,
        wakeup: Wakeup | None = None,
        display: Display | None = None,
        halted: Callable[[], bool] = lambda: False,
    ) -> None:
        """`halted`: whether it is to stop rather than wait."""
        self._halted = halted
        self.wakeup = wakeup or Wakeup()
        self.display = display or Display()
        self._task = task
        self._reported: tuple[str, Problem | None] | None = None

    async def run(self, step: str, activity: Activity[T, R], task: T, during: BootDeadline | None = None) -> R:
        """`during`: the boot whose server this step waits for."""
        return await self._until_done(step, activity, task, None, during)

    async def run_serialised(self, step: str, activity: Activity[T, R], task: T) -> R:
        """A step that machines take one after another, so that in a burst it takes a while."""
        await self._report(step, None)
        return await self.run(step, activity, task)

    async def run_on_site(self, step: str, activity: Activity[J, R], job: J, during: BootDeadline | None = None) -> R:
        await self._report(step, None)  # BMCs are slow. A step that takes an instant reports only if it waits.
        return await self._until_done(step, activity, job, job.site, during)

    async def play(self, step: str, activity: Activity[T, R], task: T, site: str) -> R:
        await self._report(step, None)
        return await self._until_done(step, activity, task, site, None, plays=True)

    async def boot(self, step: str, start: Activity[J, None], job: J) -> BootDeadline:
        await self.run_on_site(step, start, job)
        return BootDeadline(job, start)

    async def record(self, step: str, activity: Activity[A, R], argument: A) -> R:
        """Writes down how `step` ended."""
        return await self._until_done(step, activity, argument, None, None)

    def done(self, result: str) -> str:
        self.display.clear()
        return result

    async def report(self, step: str, problem: Problem) -> None:
        """For a step that waits inside its activity, but only while it finds its problem in the Record."""
        self._reported = None
        await self._report(step, problem)
        if workflow.info().is_continue_as_new_suggested():
            raise Stopped(step, Stop.SUPERSEDE, problem)

    async def _until_done(
        self,
        step: str,
        activity: Activity[A, R],
        argument: A,
        site: str | None,
        boot: BootDeadline | None,
        *,
        plays: bool = False,
    ) -> R:
        began = workflow.time()
        tag(tags_of(argument if isinstance(argument, HostJob) else self._task))
        while True:
            self.wakeup.pending = False
            outcome = await attempt(activity, argument, step, site, plays=plays)
            if outcome.stop is None:
                return cast(R, outcome.value)
            if outcome.stop == Stop.EXPECT and boot:
                outcome = await boot.charge_silence(step, outcome)
            stop, problem = outcome.stop, outcome.problem
            assert stop
            assert problem
            if stop in (Stop.HOLD, Stop.FAIL, Stop.SUPERSEDE):
                self.display.show(step, problem, self._task.branch if isinstance(self._task, RolloutTask) else "")
                raise Stopped(step, stop, problem)
            # A play may have written over the last report, and a restore of etcd during a long wait drops it.
            if plays or (stop == Stop.WAIT and isinstance(self._task, Task)):
                self._reported = None
            await self._report(step, problem)
            if boot and problem.reason == Reason.CLUSTER_UNREACHABLE:
                boot.start_afresh()

            waited = workflow.time() - began
            if stop == Stop.EXPECT and boot:
                await boot.give_time(self.wakeup, waited, waiting_for(problem))
            elif not self._halted():
                await self.wakeup.wait(pause_for(stop, waited), waiting_for(problem))
            # With no worker the step cannot notice a deletion, or a Host's new site. Starting over does.
            unserved = problem.reason == Reason.NO_WORKER and self.wakeup.pending
            if unserved or self._halted() or workflow.info().is_continue_as_new_suggested():
                raise Stopped(step, Stop.SUPERSEDE, problem)

    async def _report(self, step: str, problem: Problem | None) -> None:
        if (step, problem) == self._reported:
            return
        task = self._task if isinstance(self._task, Task) else None
        rollout = self._task if isinstance(self._task, RolloutTask) else None
        progress = Progress(ref=self._task.ref, task=task, rollout=rollout, step=step, problem=problem)
        outcome = await report(progress, self.display)
        if outcome.stop == Stop.SUPERSEDE and outcome.problem:
            raise Stopped(step, outcome.stop, outcome.problem)
        self._reported = (step, problem) if outcome.stop is None else None
