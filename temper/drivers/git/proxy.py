"""An HTTP proxy on loopback, which holds git and ansible-galaxy to the operator's lists, whatever a redirect says."""

import asyncio
import base64
import contextlib
import socket
import urllib.request
from collections.abc import AsyncIterator

from yarl import URL

from temper.api.problems import Blocked, Polling, Reason
from temper.rules.network.destinations import Denied, Destinations

CONNECT_SECONDS = 10
_END = b"\r\n\r\n"
_OF_ONE_HOP = (b"connection:", b"keep-alive:", b"proxy-connection:", b"proxy-authorization:")

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


async def allowed_addresses(destinations: Destinations, host: str) -> list[str]:
    destinations.check_evident(host)
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise _unreachable(host, "its name is not found") from None
    allowed, refusals = [], []
    for address in dict.fromkeys(str(entry[4][0]) for entry in found):
        try:
            destinations.check(host, address)
            allowed.append(address)
        except Denied as denied:
            refusals.append(denied)
    if not allowed:
        raise min(refusals, key=str)  # the same one whatever the order of DNS's answer
    return allowed


async def connect(host: str, addresses: list[str], port: int) -> Streams:
    why = ""
    for address in addresses:
        try:
            return await asyncio.wait_for(asyncio.open_connection(address, port), CONNECT_SECONDS)
        except OSError as error:
            why = "refuses the connection" if isinstance(error, ConnectionRefusedError) else "does not answer"
    raise _unreachable(host, f"its port {port} {why}")


def _unreachable(host: str, why: str) -> Polling:
    remedy = "Check the URL, and that the workers can reach that server."
    return Polling(Reason.INPUT_MISSING, f"Cannot reach {host}: {why}.", remedy)


class Proxy:
    def __init__(self, destinations: Destinations) -> None:
        self._destinations = destinations
        self._serving: set[asyncio.Task[None]] = set()
        self.refusal: Blocked | None = None
        """Why it last made no connection. Its clients learn only a status code."""

    @contextlib.asynccontextmanager
    async def listening(self) -> AsyncIterator[str]:
        """Yields its URL."""
        server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        try:
            yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        finally:
            server.close()
            for task in self._serving:
                task.cancel()
            await asyncio.gather(*self._serving, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._serving.add(asyncio.create_task(self._serve(reader, writer)))

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
            head = await reader.readuntil(_END)
            method, target, _ = head.partition(b"\r\n")[0].decode("ascii").split(" ")
            is_tunnel = method == "CONNECT"
            url = URL(f"https://{target}" if is_tunnel else target, encoded=True)
            try:
                (answers, server), passed_on = await self._open(url, head, is_tunnel=is_tunnel)
            except Blocked as refusal:
                self.refusal = refusal
                writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close" + _END)
                return
            with contextlib.closing(server):
                server.write(passed_on)
                writer.write(b"" if passed_on else b"HTTP/1.1 200 OK" + _END)
                sending = asyncio.create_task(_copy(reader, server))
                self._serving.add(sending)
                if not is_tunnel:  # a client that kept the connection would send another host's request down it
                    writer.write(_closing(await answers.readuntil(_END)))
                await _copy(answers, writer)

    async def _open(self, url: URL, head: bytes, *, is_tunnel: bool) -> tuple[Streams, bytes]:
        """Also returns what to send first."""
        host, port = url.raw_host or "", url.port or 80
        outer = urllib.request.getproxies().get(url.scheme)
        if outer and not urllib.request.proxy_bypass(host):
            self._destinations.check_unresolved(host)
            via = URL(outer if "://" in outer else f"http://{outer}")
            pair = base64.b64encode(f"{via.user}:{via.password or ''}".encode())
            head = (head if is_tunnel else _closing(head))[:-2]
            head += b"Proxy-Authorization: Basic %b\r\n\r\n" % pair if via.user else b"\r\n"
            return await connect("the proxy", [via.raw_host or ""], via.port or 80), head
        streams = await connect(host, await allowed_addresses(self._destinations, host), port)
        method, _, rest = head.split(b" ", 2)
        return streams, b"" if is_tunnel else _closing(b" ".join([method, url.raw_path_qs.encode(), rest]))


def _closing(head: bytes) -> bytes:
    lines = [line for line in head.removesuffix(_END).split(b"\r\n") if not line.lower().startswith(_OF_ONE_HOP)]
    return b"\r\n".join([*lines, b"Connection: close"]) + _END


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError):
        while data := await source.read(2**16):
            sink.write(data)
            await sink.drain()
