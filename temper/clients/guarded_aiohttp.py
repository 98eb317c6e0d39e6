"""An aiohttp session that connects only where the operator's lists let it."""

import socket
import ssl
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import aiohttp

from temper.clients.tls import lenient
from temper.rules.network.destinations import Denied, Destinations


@dataclass
class _Hop:
    """One request, or one redirect of it."""

    host: str
    by_proxy: bool
    denied: Denied | None = None


_HOP: ContextVar[_Hop] = ContextVar("hop")


def guarded_session(destinations: Destinations, tls: ssl.SSLContext, **options: Any) -> aiohttp.ClientSession:
    """Its requests raise `Denied`. Addresses are checked as each socket is made, which defeats DNS rebinding."""

    async def check_hop(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        hop = _Hop(request.url.raw_host or "", by_proxy=request.proxy is not None)
        if hop.by_proxy:
            destinations.check_unresolved(hop.host)
        else:
            destinations.check_name(hop.host)
        _HOP.set(hop)
        try:
            return await send(request)
        except aiohttp.ClientConnectorError:
            if hop.denied:
                raise hop.denied from None
            raise

    def make_socket(target: aiohttp.AddrInfoType) -> socket.socket:
        family, kind, protocol, _, address = target
        if not (hop := _HOP.get()).by_proxy:  # the proxy is the operator's own choice
            try:
                destinations.check(hop.host, str(address[0]))
            except Denied as denied:
                hop.denied = denied
                raise PermissionError from None  # aiohttp then tries the name's other addresses
        return socket.socket(family, kind, protocol)

    # No limit on connections: slow servers must not use up everyone's.
    connector = aiohttp.TCPConnector(ssl=lenient(tls), limit=0, socket_factory=make_socket)
    return aiohttp.ClientSession(connector=connector, middlewares=[check_hop], **options)
