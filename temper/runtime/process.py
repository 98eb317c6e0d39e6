"""Starts a process: settings, logging, the status port, and a clean end on SIGTERM."""

import asyncio
import contextlib
import gc
import signal
import sys
from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from temper.api.problems import UserError, one_line
from temper.runtime import logs
from temper.runtime.health import HEALTH, vital
from temper.runtime.settings import Settings
from temper.runtime.sources import read_settings

log = structlog.get_logger()

S = TypeVar("S", bound=Settings)


def run(program: str, model: type[S], serve: Callable[[S], Awaitable[None]]) -> None:
    try:
        settings = read_settings(program, model, sys.argv[1:])
        logs.set_up(settings.log_level)
        # What has been imported lives for ever, and so do most objects of a cache. Searching them is wasted.
        gc.freeze()
        gc.set_threshold(20_000, 20, 20)
        gc.enable()
        asyncio.run(_until_signalled(settings, serve))
    except UserError as error:
        sys.exit(f"{program}: {one_line(str(error))}")
    except Exception:
        log.exception("cannot go on")
        sys.exit(1)


async def _until_signalled(settings: S, serve: Callable[[S], Awaitable[None]]) -> None:
    def stop() -> None:
        HEALTH.ready = False
        work.cancel()

    async with contextlib.AsyncExitStack() as stack:
        if settings.status_port:
            from temper.runtime import status_port  # only then is a web server worth its import

            await stack.enter_async_context(status_port.serving(settings.status_host, settings.status_port, HEALTH))
        work = asyncio.create_task(vital(serve(settings)))
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        with contextlib.suppress(asyncio.CancelledError):
            await work
