"""Objects that need attention: one at a time for each, several side by side, and repeats merged."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable

import structlog

from temper.runtime.health import HEALTH, STALL_SECONDS
from temper.runtime.logs import subject_of
from temper.state.work import Ref

log = structlog.get_logger()

HANDLERS = 8
RETRY_SECONDS = 2
SHORTEST_REST = 0.05
LONGEST_REST = 5
REST_FOR_EACH_LISTED = 0.001
"""Whoever reads a whole fleet each time then gets a few percent of the watcher's time, and not all."""


class WorkQueue:
    def __init__(
        self,
        handle: Callable[[Ref], Awaitable[None]],
        expected: tuple[type[Exception], ...],
        gate: Callable[[], Awaitable[None]],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """An `expected` error is an outage: it is retried like any other, without a traceback.

        Each pass begins by waiting for the `gate`, which may take any time. `handle` may not.
        """
        self._handle = handle
        self._expected = expected
        self._gate = gate
        self._clock = clock
        self._queue: asyncio.Queue[Ref] = asyncio.Queue()
        self._due: dict[Ref, float] = {}
        self._busy: dict[Ref, float] = {}
        """For both, since when."""
        self._later: set[Ref] = set()
        self._rests: dict[Ref, float] = {}

    def add(self, ref: Ref) -> None:
        if ref not in self._due:
            self._due[ref] = self._clock()
            if ref not in self._busy:
                self._queue.put_nowait(ref)

    def add_later(self, ref: Ref, seconds: float | None = None) -> None:
        def due() -> None:
            self._later.discard(ref)
            self.add(ref)

        if ref not in self._later:
            self._later.add(ref)
            asyncio.get_running_loop().call_later(seconds or RETRY_SECONDS, due)

    def rest(self, ref: Ref, seconds: float) -> None:
        """Delays the next pass over the object that is being handled. That pass covers all that happens meanwhile."""
        if seconds >= SHORTEST_REST:
            self._rests[ref] = max(self._rests.get(ref, 0), min(seconds, LONGEST_REST))

    def lag(self) -> float:
        """The seconds for which the oldest has been waiting, or in hand."""
        now = self._clock()
        return now - min(itertools.chain(self._due.values(), self._busy.values()), default=now)

    def stall(self) -> str | None:
        stuck = (ref for ref, since in self._busy.items() if self._clock() - since > STALL_SECONDS)
        return next((f"The watcher has been stuck on {ref.workflow_id} for {STALL_SECONDS} s." for ref in stuck), None)

    async def run(self) -> None:
        with HEALTH.checking(self.stall):
            await asyncio.gather(*(self._work() for _ in range(HANDLERS)))

    async def _work(self) -> None:
        while True:
            ref = await self._queue.get()
            await self._gate()
            del self._due[ref]
            self._busy[ref] = self._clock()
            try:
                await self._handle(ref)
            except Exception as error:  # one bad object must not stop the others
                unexpected = not isinstance(error, self._expected)
                log.warning("will try again", **subject_of(ref), error=str(error), exc_info=unexpected)
                self.add_later(ref)
            if seconds := self._rests.pop(ref, 0):
                asyncio.get_running_loop().call_later(seconds, self._release, ref)
            else:
                self._release(ref)
            await asyncio.sleep(0)  # a handler may never wait, and the watches need their turn

    def _release(self, ref: Ref) -> None:
        del self._busy[ref]
        if ref in self._due:
            self._queue.put_nowait(ref)
