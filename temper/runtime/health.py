"""Whether this process does its work. Another system's outage is no stall, since a restart would not help."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator

STALL_SECONDS = 300

Check = Callable[[], str | None]
"""Says what has stalled, if anything has."""


class Health:
    def __init__(self) -> None:
        self.ready = False
        self._checks: list[Check] = []

    @contextlib.contextmanager
    def checking(self, check: Check) -> Iterator[None]:
        self._checks.append(check)
        try:
            yield
        finally:
            self._checks.remove(check)

    def stalls(self) -> list[str]:
        return [stall for check in self._checks if (stall := check())]


HEALTH = Health()


async def vital(loop: Awaitable[None]) -> None:
    """Makes the end of a loop an error. A TaskGroup carries on without one that returns, or lets a cancellation out."""
    try:
        await loop
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
    raise RuntimeError(f"{getattr(loop, '__qualname__', loop)} has ended")
