"""Serves /metrics, /healthz and /readyz: from the process's own event loop, so that they go silent if that blocks."""

import contextlib
import os
from collections.abc import AsyncIterator

import prometheus_client
import structlog
from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from temper.api.problems import UserError
from temper.runtime.health import Health

log = structlog.get_logger()


@contextlib.asynccontextmanager
async def serving(host: str, port: int, health: Health) -> AsyncIterator[None]:
    async def alive(_: web.Request) -> web.Response:
        if stalls := health.stalls():
            log.error("stalled", causes=stalls)  # the kubelet keeps no answer's text
        return _verdict(stalls)

    async def ready(_: web.Request) -> web.Response:
        return _verdict(health.stalls() if health.ready else ["It is starting or stopping. Its log says more."])

    prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
    app = web.Application()
    app.add_routes([web.get("/metrics", make_aiohttp_handler()), web.get("/healthz", alive), web.get("/readyz", ready)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except (OSError, UnicodeError) as error:
            cause = os.strerror(number) if (number := getattr(error, "errno", None) or 0) > 0 else "No such host"
            raise UserError(
                f"Cannot listen on {host}:{port}: {cause}. Correct --status-host or --status-port."
            ) from None
        yield
    finally:
        await runner.cleanup()


def _verdict(faults: list[str]) -> web.Response:
    return web.Response(status=503 if faults else 200, text="\n".join(faults or ["ok"]) + "\n")
