"""Work in the background, whose failure must not end the worker."""

import asyncio
import contextvars
import traceback
from collections.abc import Coroutine

import structlog

log = structlog.get_logger()


class Tasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[None, None, None]) -> None:
        # In a context of its own: that of the activity which starts it says how stale a read may be.
        task = asyncio.create_task(work, context=contextvars.Context())
        self._running.add(task)
        task.add_done_callback(self._end)

    async def stop(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def _end(self, task: "asyncio.Task[None]") -> None:
        self._running.discard(task)
        error = None if task.cancelled() else task.exception()
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if error:  # without its message, which may quote a console
            where = "".join(traceback.format_tb(error.__traceback__))
            log.error("console failed", error=type(error).__name__, traceback=f"Traceback:\n{where}")
