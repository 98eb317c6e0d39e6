"""The site's gateway, as a worker sees it."""

import asyncio
import contextlib
import socket
import ssl
import time
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import aiohttp

from temper.api.base import Json
from temper.api.console_request import HEARTBEAT_SECONDS, MAX_MESSAGE_BYTES
from temper.api.machine_class import Image
from temper.api.problems import Problem, Reason, Transient
from temper.api.reports import GatewayOffer, ImageState
from temper.clients.clocks import offset_by_header
from temper.clients.tls import lenient
from temper.clients.tokens import Grant, Purpose, Signer
from temper.rules.images.pins import without_query


class _NoAnswer(Transient):
    pass


class Gateway:
    def __init__(self, url: str, ca_file: Path | None, signer: Signer, replicas: Sequence[str] = ()) -> None:
        """Each address of each HOST:PORT in `replicas` is one of the processes behind `url`."""
        self._replicas = replicas
        self._url = url
        self.signer = signer
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=lenient(ssl.create_default_context(cafile=ca_file)), limit=0),
            timeout=aiohttp.ClientTimeout(total=30, connect=5),
            headers={"Authorization": f"Bearer {signer.sign(Grant(Purpose.WORKER))}"},
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def agent_token(self, namespace: str, host: str, operation: str) -> str:
        return self.signer.sign(Grant(Purpose.AGENT, namespace, host, operation).shortened())

    @property
    def iso_origin(self) -> str:
        return f"{self._url}/v1/boot/"

    def iso_url(self, token: str) -> str:
        return f"{self.iso_origin}{token}/temper.iso"

    def firmware_token(self, namespace: str, host: str, flash: str) -> str:
        return self.signer.sign(Grant(Purpose.FIRMWARE, namespace, host, flash))

    def firmware_url(self, token: str, published_at: str) -> str:
        """It ends in the file's own name, by which some BMCs tell its format."""
        return f"{self._url}/v1/firmware/{token}/{urlsplit(published_at).path.rpartition('/')[2] or 'firmware.bin'}"

    async def check(self) -> GatewayOffer:
        """Raises unless the gateway runs and accepts this worker's signature."""
        offer, _ = await self._call("GET", "/v1/check")
        return GatewayOffer.model_validate_json(offer or "{}")

    async def clock_offset(self) -> float:
        """The seconds by which the gateway's clock is ahead of this one. Raises as `check` does."""
        sent = time.time()
        _, date = await self._call("GET", "/v1/check")
        return offset_by_header(date, sent, time.time())

    async def cache_image(self, image: Image) -> ImageState:
        """Asks every replica that answers: each has a cache of its own, and a server may reach any."""

        async def ask(replica: str | None) -> ImageState | None:
            try:
                state, _ = await self._call("POST", "/v1/images", image.to_json(), replica)
                return ImageState.model_validate_json(state)
            except _NoAnswer:
                if replica is None:
                    raise
                return None

        answers = await asyncio.gather(*map(ask, await self._find_replicas()))
        states = [answer for answer in answers if answer]
        if not states:
            raise self._unusable(Transient, f"nothing answers at {', '.join(self._replicas)} (--gateway-replicas)")
        if len({state.image.digest for state in states if state.image}) > 1:
            message = (
                f"The checksum of {without_query(image.url)} has changed while the gateway's replicas were reading it."
            )
            return ImageState(problem=Problem(reason=Reason.IMAGE_FETCHING, message=message))
        return next((state for state in states if state.problem), states[0])

    @contextlib.asynccontextmanager
    async def offering_console(self, subject: str) -> AsyncIterator[list[aiohttp.ClientWebSocketResponse]]:
        """A WebSocket to every replica that answers, since the person may reach any."""
        offers: list[aiohttp.ClientWebSocketResponse] = []
        causes: list[str] = []

        async def offer(replica: str | None) -> None:
            try:
                connecting = self._session.ws_connect(
                    f"{f'https://{replica}' if replica else self._url}/v1/console/offer",
                    params={"subject": subject},
                    server_hostname=urlsplit(self._url).hostname,
                    heartbeat=HEARTBEAT_SECONDS,
                    max_msg_size=MAX_MESSAGE_BYTES,
                )
                offers.append(await stack.enter_async_context(connecting))
            except aiohttp.WSServerHandshakeError as error:
                causes.append(f"HTTP {error.status}")
            except (aiohttp.ClientError, OSError) as error:
                causes.append(str(error) or "no answer")

        async with contextlib.AsyncExitStack() as stack:
            await asyncio.gather(*map(offer, await self._find_replicas()))
            if not offers:
                raise self._unusable(Transient, causes[0] if causes else "it has no replica")
            yield offers

    async def _find_replicas(self) -> Sequence[str | None]:
        """Afresh each time, since pods come and go. None stands for the gateway's own URL."""
        found = set()
        for replica in self._replicas:
            host, _, port = replica.rpartition(":")
            with contextlib.suppress(OSError):
                entries = await asyncio.get_running_loop().getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
                addresses = (str(entry[4][0]) for entry in entries)
                found |= {f"[{address}]:{port}" if ":" in address else f"{address}:{port}" for address in addresses}
        return sorted(found) if self._replicas else [None]

    async def _call(
        self, method: str, path: str, body: Json | None = None, replica: str | None = None
    ) -> tuple[bytes, str | None]:
        """The answer, and its Date."""
        url, name = f"https://{replica}" if replica else self._url, urlsplit(self._url).hostname
        try:
            async with self._session.request(method, url + path, json=body, server_hostname=name) as response:
                if response.status == 200:
                    return await response.read(), response.headers.get("Date")
                raise self._unusable(Transient, f"HTTP {response.status}")
        except (aiohttp.ClientError, OSError) as error:
            kind = Transient if isinstance(error, aiohttp.ClientSSLError) else _NoAnswer
            raise self._unusable(kind, str(error) or "no answer") from None

    def _unusable(self, kind: type[Transient], cause: str) -> Transient:
        return kind(
            Reason.GATEWAY_UNREACHABLE,
            f"The gateway at {self._url} cannot be used: {cause}.",
            "Check that temper-gateway runs there, with the same signing key as the worker.",
        )
