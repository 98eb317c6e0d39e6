"""The product's worker, with an interceptor that strikes activities. Usage: FOLDER, then the worker's own flags.

While FOLDER has a file named for a namespace, with a scenario and a fault in it, every call of every activity in that
namespace meets the fault, and its retry does not. `<namespace>.log` gets a line as each strike begins and ends.
"""

import asyncio
import contextlib
import functools
import sys
from collections import defaultdict
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import ActivityInboundInterceptor, Interceptor, Worker

from activities.runtime.definition import SCOPE
from temper.clients.kubernetes import Kube
from temper.drivers.bmc import ipmi, redfish
from temper.drivers.bmc.redfish.configurator import Configurator
from workers import worker

BMC_COMMANDS = ("power_on", "power_off", "shut_down", "boot_once_from", "set_password")


class Death(BaseException):
    """No `except` in the product catches it."""


@dataclass
class Fate:
    writes_left: float = float("inf")
    thaw: asyncio.Event | None = None
    """What its writes to Kubernetes wait for."""
    frozen: asyncio.Event = field(default_factory=asyncio.Event)
    writes: list[str] = field(default_factory=list)
    """With the one at which it died."""

    def spend_write(self, write):
        self.writes.append(write)
        self.writes_left -= 1
        if self.writes_left < 0:
            raise Death


FATE = ContextVar("fate", default=None)


def struck():
    soon, benign = timedelta(milliseconds=10), ApplicationErrorCategory.BENIGN
    return ApplicationError("struck", next_retry_delay=soon, category=benign)


class Striker(Interceptor):
    def __init__(self, folder):
        self.folder = folder
        self.struck = {}
        """The calls whose retry is still to come, each with the event that says it has finished."""
        self.zombies = set()

    def intercept_activity(self, next):
        return Strike(next, self)


class Strike(ActivityInboundInterceptor):
    def __init__(self, next, striker):
        super().__init__(next)
        self._striker = striker

    async def execute_activity(self, input):
        info, run = activity.info(), functools.partial(self.next.execute_activity, input)
        # Not by attempt or by id: a local activity is retried as an ordinary one.
        call = (info.workflow_id, info.activity_type, repr(input.args[0]))
        if retried := self._striker.struck.pop(call, None):
            try:
                return await run()
            finally:
                retried.set()
        self._orders = self._striker.folder / (info.workflow_id + "/").split("/")[1]
        try:
            scenario, fault = self._orders.read_text().split()
        except (OSError, ValueError):
            return await run()
        self._cell = f"{scenario} {info.workflow_type} {info.activity_type}"
        if fault in ("none", "midway"):
            with self._noted():
                return await (run() if fault == "none" else _by_fits_and_starts(run))
        retried = asyncio.Event()
        if fault in ("before", "after"):
            with self._noted(), contextlib.suppress(ApplicationError):
                if fault == "after":
                    await run()
        else:
            await self._hang(run, fault, retried)
        self._striker.struck[call] = retried
        raise struck()

    @contextlib.contextmanager
    def _noted(self):
        self._note("began")
        try:
            yield
        finally:
            self._note("ended")

    def _note(self, word):
        with self._orders.with_suffix(".log").open("a") as log:
            print(word, self._cell, file=log)

    async def _hang(self, run, fault, retried):
        """Returns once the attempt hangs."""
        fate = Fate(thaw=asyncio.Event())

        async def alarm():
            while self._orders.exists() and (fault == "hangs-long" or not retried.is_set()):
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for((fate.thaw if fault == "hangs-long" else retried).wait(), 1)
            fate.thaw.set()

        async def zombie():
            # As if on another worker, whose locks keep nobody here waiting.
            SCOPE.set(replace(SCOPE.get(), locks=defaultdict(asyncio.Lock)))
            FATE.set(fate)
            ringing = asyncio.create_task(alarm())
            try:
                with self._noted(), contextlib.suppress(ApplicationError):
                    if fault != "stalls":
                        fate.frozen.set()
                        await fate.thaw.wait()
                    await run()
            finally:
                fate.frozen.set()
                ringing.cancel()

        task = asyncio.create_task(zombie())
        self._striker.zombies.add(task)
        task.add_done_callback(self._striker.zombies.discard)
        await fate.frozen.wait()


async def _by_fits_and_starts(run):
    """Each run dies just before its second write, and runs get one more only when they start to repeat themselves.

    A run skips what earlier ones have written, so a share that grew sooner would carry it over a gap between writes.
    """
    share, seen = 1, set()
    for _ in range(100):
        fate = Fate(writes_left=share)
        token = FATE.set(fate)
        if not activity.info().is_local:
            activity.heartbeat()  # each run starts the product's own heartbeat afresh
        try:
            return await run()
        except BaseException:
            if fate.writes_left >= 0:
                raise
        finally:
            FATE.reset(token)
        share += tuple(fate.writes) in seen
        seen.add(tuple(fate.writes))
    raise AssertionError("the activity never ends")


def _tap_writes():
    request = Kube.request

    async def fated_request(self, method, path, *arguments, **options):
        if method != "GET" and (fate := FATE.get()):
            fate.spend_write(f"{method} {path}")
            if fate.thaw:
                fate.frozen.set()
                await fate.thaw.wait()
        return await request(self, method, path, *arguments, **options)

    def fated(command):
        def send(*arguments, **options):
            if fate := FATE.get():
                fate.spend_write(command.__name__)
            return command(*arguments, **options)

        return send

    def fated_once(command):
        """For each server. Its entry in the Record comes just before, so a death each time would let none be sent."""
        struck = set()

        def send(self, *arguments, **options):
            is_first = FATE.get() and self._system.path not in struck
            struck.add(self._system.path)
            return (fated(command) if is_first else command)(self, *arguments, **options)

        return send

    Kube.request = fated_request
    Configurator.start_update = fated_once(Configurator.start_update)
    Configurator.change_volume = fated_once(Configurator.change_volume)
    Configurator.change_settings = fated(Configurator.change_settings)
    for driver, names in ((redfish.Bmc, (*BMC_COMMANDS, "insert", "eject")), (ipmi.Bmc, BMC_COMMANDS)):
        for name in names:
            setattr(driver, name, fated(getattr(driver, name)))


def main(interceptor=Striker):
    striker, create = interceptor(Path(sys.argv.pop(1))), Worker.__init__

    def with_striker(self, *arguments, interceptors=(), **options):
        create(self, *arguments, interceptors=[*interceptors, striker], **options)

    Worker.__init__ = with_striker
    _tap_writes()
    worker.main()


if __name__ == "__main__":
    main()
