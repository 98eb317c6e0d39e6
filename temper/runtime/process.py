"""Starts a process: settings, logging, and a clean end on SIGTERM."""

import asyncio
import contextlib
import logging
import signal
import sys
from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog
from pydantic import ValidationError
from pydantic_settings import SettingsError

from temper.api.problems import UserError, one_line
from temper.runtime.settings import Settings

S = TypeVar("S", bound=Settings)


def run(program: str, model: type[S], serve: Callable[[S], Awaitable[None]]) -> None:
    try:
        settings = _read_settings(program, model)
        _set_up_logging(settings.log_level)
        asyncio.run(_until_signalled(serve(settings)))
    except UserError as error:
        sys.exit(f"{program}: {one_line(str(error))}")


def _read_settings(program: str, model: type[S]) -> S:
    try:
        return model(_cli_parse_args=True, _cli_prog_name=program)
    except (SettingsError, OSError) as error:
        raise UserError(f"{error}. See --help.") from None
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            name = str(fault["loc"][0]).replace("-", "_").removeprefix("temper_")
            cause = "is required" if fault["type"] == "missing" else fault["msg"].removeprefix("Value error, ")
            faults.append(f"--{name.replace('_', '-')} (TEMPER_{name.upper()}): {cause}")
        raise UserError("; ".join(faults)) from None


def _set_up_logging(level: str) -> None:
    shared: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.make_filtering_bound_logger(level),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=shared,
            processors=[
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                structlog.processors.format_exc_info,  # plain tracebacks: local variables hold secrets
                structlog.processors.JSONRenderer(),
            ],
        )
    )
    logging.basicConfig(handlers=[handler], level=max(logging.getLevelNamesMapping()[level.upper()], logging.WARNING))
    for ours in ("temper", "activities", "workers", "__main__"):
        logging.getLogger(ours).setLevel(level.upper())
    # These quote requests and what BMCs answer, with boot tokens and whatever else is in them.
    for talkative in ("sushy", "urllib3", "aiohttp.server"):
        logging.getLogger(talkative).setLevel(logging.CRITICAL)


async def _until_signalled(work: Awaitable[None]) -> None:
    task = asyncio.ensure_future(work)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    with contextlib.suppress(asyncio.CancelledError):
        await task
