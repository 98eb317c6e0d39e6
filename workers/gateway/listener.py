"""The gateway's port."""

import asyncio
import contextlib
import socket
import ssl
from asyncio.sslproto import SSLProtocol
from collections.abc import AsyncIterator

from aiohttp import web

from temper.api.problems import UserError
from temper.runtime import open_files
from workers.gateway import limits
from workers.gateway.idle_connections import AdmissionLimiter, IdleConnections


@contextlib.asynccontextmanager
async def listening(
    app: web.Application,
    idle_connections: IdleConnections,
    host: str,
    port: int,
    tls: ssl.SSLContext | None,
    flags: str = "--listen-host or --listen-port",
) -> AsyncIterator[web.AppRunner]:
    open_files.allow_most()
    # asyncio gives each TLS connection a buffer of 256 KiB to read into, and has no setting for that.
    SSLProtocol.max_size = 2**15
    runner = web.AppRunner(
        app,
        access_log=None,  # the ISO's path holds a token
        shutdown_timeout=1,
        handler_cancellation=True,
        keepalive_timeout=limits.IDLE_SECONDS,  # also the time for a request's headers
        auto_decompress=False,
    )
    await runner.setup()
    try:
        try:
            loop = asyncio.get_running_loop()
            found = await loop.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
            for family, *_, address in dict.fromkeys(found):
                await web.SockSite(runner, AdmissionLimiter(idle_connections, family, address), ssl_context=tls).start()
        except OSError as error:
            raise UserError(f"Cannot listen on {host}:{port}: {error.strerror}. Correct {flags}.") from None
        yield runner
    finally:
        await runner.cleanup()
