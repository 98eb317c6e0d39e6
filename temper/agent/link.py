"""The agent's line to the gateway. It outlasts any outage, and stops only when told to."""

import contextlib
import http.client
import json
import secrets
import threading
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from temper.agent.disks import Refused
from temper.agent.first_boot import trusting
from temper.agent.log import Log
from temper.agent.stream import Damaged

TIMEOUT = 60
RETRY_SECONDS = 2
_NETWORK = (OSError, http.client.HTTPException)


class Dismissed(Exception):
    """The operation that this boot was for is over."""


class OutOfStep(Exception):
    """The gateway does not know of this boot or this order, so the agent must report afresh."""


def as_sent(body: Any) -> bytes:
    """Firmware puts any bytes into a disk's name. As escapes in JSON, they would have the whole report refused."""
    return json.dumps(body, ensure_ascii=False).encode(errors="replace")


class Link:
    def __init__(self, settings: dict[str, str], log: Log | None = None) -> None:
        self.log = log or Log()
        self.has_met_damage = False
        self._sent: list[str] = []
        self._sending = threading.Lock()
        self._url = urlsplit(settings["url"])
        self._token = settings.get("token", "")
        self._ticket = settings.get("ticket")
        self._secret = secrets.token_hex()
        self._tls = trusting(settings["ca"])

    def sign_in(self) -> None:
        """What came over the network is only a ticket, which the gateway exchanges for a token once."""
        if self._ticket:
            self._token = self._ticket
            self._token = self.call("POST", "/v1/agent/ticket", {"secret": self._secret}).decode()
            self._ticket = None

    def call(self, method: str, path: str, body: Any = None) -> bytes:
        while True:
            with self.surviving_outage(), self.open(method, path, body) as response:
                return response.read()
            time.sleep(RETRY_SECONDS)

    def send_log(self) -> None:
        """Sends the log if it has changed. It tries only once, so that no work waits for the log."""
        with self._sending, contextlib.suppress(*_NETWORK, Refused, Dismissed):
            if (lines := self.log.tail()) != self._sent:
                with self.open("PUT", "/v1/agent/log", {"lines": lines}):
                    self._sent = lines

    @contextlib.contextmanager
    def surviving_outage(self) -> Iterator[None]:
        try:
            yield
        except _NETWORK as error:
            self.log.say(f"Waiting for the gateway at {self._url.netloc}: {error}")

    @contextlib.contextmanager
    def open(self, method: str, path: str, body: Any = None, start: int = 0) -> Iterator[http.client.HTTPResponse]:
        headers = {"Authorization": f"Bearer {self._token}"} | ({"Range": f"bytes={start}-"} if start else {})
        connection = http.client.HTTPSConnection(self._url.netloc, timeout=TIMEOUT, context=self._tls)
        with contextlib.closing(connection):
            connection.request(method, self._url.path + path, None if body is None else as_sent(body), headers)
            response = connection.getresponse()
            if response.status in (401, 410):
                raise Dismissed
            if response.status == 409:
                raise OutOfStep
            if response.status >= 500 or response.status == 429:
                raise http.client.HTTPException(f"HTTP {response.status}")
            if response.status >= 300 or (start and response.status != 206):
                raise Refused(f"the gateway answered {response.status}: {response.read(1000).decode(errors='replace')}")
            yield response


class Download:
    """The image's stream. After a break it goes on where it was."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._connection = contextlib.ExitStack()
        self._response: http.client.HTTPResponse | None = None
        self._offset = 0
        self.resumed = False

    def read(self, length: int) -> bytes:
        while True:
            with self._link.surviving_outage():
                if self._response is None:
                    opened = self._link.open("GET", "/v1/agent/image", start=self._offset)
                    self._response = self._connection.enter_context(opened)
                    self.resumed = self._offset > 0
                if len(data := self._response.read(length)) == length:
                    self._offset += length
                    return data
                if self._response.length == 0:  # the whole body has arrived, so the stream itself is short
                    raise Damaged
            self.close()
            time.sleep(RETRY_SECONDS)

    def close(self) -> None:
        self._response = None
        self._connection.close()
