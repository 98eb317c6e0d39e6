"""Joins a person's WebSocket to a worker's. Both call the gateway, so no worker needs an open port."""

import contextlib
import hmac
from dataclasses import dataclass

from aiohttp import WSMsgType, web

from temper.api.console_request import ATTACHED, HEARTBEAT_SECONDS, KEY_HEADER, MAX_MESSAGE_BYTES, key_digest
from temper.clients.tokens import Grant


@dataclass
class _Offer:
    worker: web.WebSocketResponse
    person: web.WebSocketResponse | None = None


class ForConsoles:
    def __init__(self) -> None:
        self._offers: dict[str, _Offer] = {}

    async def take_offer(self, request: web.Request, grant: Grant) -> web.WebSocketResponse:
        subject, offer = request.query.get("subject", ""), _Offer(_socket())
        self._offers[subject] = offer
        try:
            await offer.worker.prepare(request)
            with contextlib.suppress(ConnectionError):
                async for message in offer.worker:
                    if offer.person and message.type == WSMsgType.BINARY:
                        await offer.person.send_bytes(message.data)
                    elif offer.person and message.type == WSMsgType.TEXT:
                        await offer.person.send_str(message.data)
        finally:
            self._offers.pop(subject, None)
            if offer.person:
                await offer.person.close()
        return offer.worker

    async def attach(self, request: web.Request, grant: Grant) -> web.WebSocketResponse:
        """The token can be read from Kubernetes, so only the key shows who this is."""
        if not hmac.compare_digest(key_digest(request.headers.get(KEY_HEADER, "")), grant.subject.partition("/")[0]):
            raise web.HTTPUnauthorized(text="the key is not that of the request")
        if (offer := self._offers.pop(grant.subject, None)) is None:
            raise web.HTTPGone(text="no worker waits here")
        person = _socket()
        try:
            await person.prepare(request)
            offer.person = person
            with contextlib.suppress(ConnectionError):
                await offer.worker.send_str(ATTACHED)
                async for message in person:
                    if message.type == WSMsgType.BINARY:
                        await offer.worker.send_bytes(message.data)
        finally:
            await offer.worker.close()
        return person


def _socket() -> web.WebSocketResponse:
    # Without compression, by which the length of a packet would tell of its content.
    return web.WebSocketResponse(heartbeat=HEARTBEAT_SECONDS, max_msg_size=MAX_MESSAGE_BYTES, compress=False)
