"""The ports of network boot, all on one address."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator

from aiohttp import web

from temper.api.problems import UserError
from temper.runtime.settings import GatewaySettings
from workers.gateway import ranges
from workers.gateway.idle_connections import IdleConnections
from workers.gateway.listener import listening
from workers.gateway.netboot.dhcp import BROADCAST, Responder
from workers.gateway.netboot.files import Files
from workers.gateway.netboot.tftp import TftpServer


def origin_of(settings: GatewaySettings) -> str:
    return f"http://{settings.network_boot_address}:{settings.network_boot_port}"


@contextlib.asynccontextmanager
async def serving(settings: GatewaySettings, files: Files) -> AsyncIterator[None]:
    address, idle = settings.network_boot_address, IdleConnections()
    assert address
    app = web.Application()
    app.router.add_get("/{path:.*}", functools.partial(_send, files, idle))
    async with contextlib.AsyncExitStack() as ports:

        async def listen(protocol: asyncio.DatagramProtocol, host: object, port: int) -> None:
            try:
                transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(
                    lambda: protocol, (str(host), port), allow_broadcast=True
                )
            except OSError as error:
                raise UserError(f"Cannot listen on {host}:{port} (UDP): {error.strerror}. {_cure(error)}") from None
            ports.callback(transport.close)

        await listen(TftpServer(files.find), address, settings.tftp_port)
        if settings.network_boot == "proxy":
            await listen(Responder(address, files.offer, is_pxe_port=True), address, settings.pxe_port)
            responder = Responder(address, files.offer, is_pxe_port=False)
            # Linux gives a socket that has an address no broadcasts, and none come over loopback.
            for host in [address] if address.is_loopback else [address, BROADCAST]:
                await listen(responder, host, settings.dhcp_port)
        flags = "--network-boot-address or --network-boot-port"
        await ports.enter_async_context(listening(app, idle, str(address), settings.network_boot_port, None, flags))
        yield


def _cure(error: OSError) -> str:
    if isinstance(error, PermissionError):
        return "Give the gateway the capability NET_BIND_SERVICE."
    return "Correct --network-boot-address. If a DHCP server runs on this computer too, use --network-boot=files."


async def _send(files: Files, idle: IdleConnections, request: web.Request) -> web.StreamResponse:
    if (file := await files.find(request.match_info["path"], request.remote)) is None:
        raise web.HTTPNotFound
    with idle.serving(request.protocol.peername):
        return await ranges.send(request, file.size, file.read)
