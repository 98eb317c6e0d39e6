"""The deadline of one boot. It does not run while Temper itself is down, so an outage fails no machine."""

from typing import Any, TypeVar

from temporalio import workflow

from activities.runtime.definition import Activity
from temper.api.problems import Problem, Reason, Stop
from temper.state.work import HostJob, Outcome
from workflows.runtime.attempts import Wakeup, attempt

R = TypeVar("R")
J = TypeVar("J", bound=HostJob)

CHECK_AFTER = 5.0


class BootDeadline:
    def __init__(self, job: J, start: Activity[J, None]) -> None:
        """`start` began this boot. Run again, it checks the gateway, and restarts a server that went off."""
        self._job = job
        self._start: Activity[Any, None] = start
        self._left = job.timeout
        self._silence = 0.0  # not yet charged to the server
        self._in_doubt = False

    def start_afresh(self) -> None:
        """A kubelet backs off while its cluster is away, so afterwards it needs its whole time."""
        self._left, self._silence = max(self._left, self._job.timeout), 0

    def allow(self, seconds: float) -> None:
        self._left += seconds

    async def give_time(self, wakeup: Wakeup, waited: float, summary: str) -> None:
        rarest = max(60, self._job.timeout / 50)  # keeps the history short under any timeout
        seconds = max(min(max(waited / 4, CHECK_AFTER), rarest, self._left), 1)
        before = workflow.time()
        await wakeup.wait(seconds, summary)
        self._silence += min(workflow.time() - before, seconds)  # after an outage the timer fires late

    async def charge_silence(self, step: str, expecting: Outcome[R]) -> Outcome[R]:
        """Charges the time to the server only if it is on, and could have been heard."""
        assert expecting.problem
        if self._silence < min(CHECK_AFTER, self._left) and not self._in_doubt:
            return expecting
        upkeep = await attempt(self._start, self._job, "Checking that the server is on", self._job.site)
        silence, self._silence, self._in_doubt = self._silence, 0, upkeep.stop is not None
        if upkeep.stop:
            self._left = max(self._left, min(self._job.timeout, 2 * CHECK_AFTER))  # time to call again
            return Outcome(stop=upkeep.stop, problem=upkeep.problem)
        if self._left > 0:  # so the step gets one more attempt after the time is up
            self._left -= silence
            return expecting
        limit = "joinTimeout" if self._job.traits.needs_machine else "The time for a boot"
        problem = Problem(
            reason=Reason.JOIN_TIMEOUT,
            message=f'{limit} ({self._job.timeout:g}s) ran out at "{step}". {expecting.problem.message}',
            remedy=expecting.problem.remedy.replace("If this lasts, ", "To find out why, "),
        )
        return Outcome(stop=Stop.FAIL, problem=problem)
