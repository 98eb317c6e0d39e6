"""The product's worker, whose attempts die at random. Usage: FOLDER, then the worker's own flags.

They die by FOLDER's file `seed`, while it has `raging`. Its file `log` gets a line for each death, and for each
operation that succeeds.
"""

import contextlib
import math
import random

from temporalio import activity
from temporalio.worker import ActivityInboundInterceptor, Interceptor

from activities.runtime.definition import SCOPE
from temper.api.host import Host
from temper.clients.freshness import from_cache
from temper.clients.kubernetes import KubeError
from temper.state.record import HostRecord
from tests.reliability.striking_worker import FATE, Fate, main, struck
from workflows.runtime.attempts import ENDING_AN_OPERATION

# Few activities write twice, so most of those that are to die midway are spared.
FATES = {"before": 8, "midway": 30, "after": 8, "none": 54}
LUCK = random.Random()
LAST_STEPS = {step.__name__ for step in ENDING_AN_OPERATION} - {"give_up"}
SUCCESSES = (None, True, "Succeeded")
"""What the last steps return: no problem, that the server is parked, or a rollout's phase."""


class Reaper(Interceptor):
    def __init__(self, folder):
        self.folder = folder
        LUCK.seed((folder / "seed").read_text())

    def intercept_activity(self, next):
        return Reap(next, self.folder)


class Reap(ActivityInboundInterceptor):
    def __init__(self, next, folder):
        super().__init__(next)
        self._folder = folder

    async def execute_activity(self, input):
        if not (self._folder / "raging").exists():
            return await self.next.execute_activity(input)
        self._operation = await _operation()
        (when,) = LUCK.choices(list(FATES), list(FATES.values()))
        if when == "before":
            self._die(when)
        fate = Fate(writes_left=LUCK.choice((1, 1, 2, 3)) if when == "midway" else math.inf)
        token = FATE.set(fate)
        try:
            outcome = await self.next.execute_activity(input)
        except BaseException:
            if fate.writes_left >= 0:
                raise
            self._die(when)
        finally:
            fate.writes_left = math.inf  # a task that the attempt has started may outlive it
            FATE.reset(token)
        if activity.info().activity_type in LAST_STEPS and outcome.stop is None and outcome.value in SUCCESSES:
            self._note("ended")
        if when == "after":
            self._die(when)
        return outcome

    def _die(self, when):
        self._note(when)
        raise struck() from None

    def _note(self, word):
        with (self._folder / "log").open("a") as log:
            print(word, self._operation, file=log)


async def _operation():
    """The workflow's type, but for the two operations that have none of their own."""
    info, scope = activity.info(), SCOPE.get()
    if info.workflow_type == "Erase" or info.activity_type == "register_host":
        with contextlib.suppress(KubeError), from_cache():
            key = info.workflow_id.split("/")[1:3]
            host, record = await scope.kube.get(Host, *key), await scope.records.get(HostRecord, *key)
            if info.workflow_type == "Erase":
                return "Retire" if record and record.spec.retirement else "Erase"
            is_asked = host and host.request and host.request.action == "rotate-password"
            return "Rotate" if is_asked or (record and record.spec.is_rotating) else "Host"
    return info.workflow_type


if __name__ == "__main__":
    main(Reaper)
