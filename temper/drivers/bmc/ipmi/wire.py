"""One visit's UDP socket: to an address that the operator's lists allow, bounded in time, and dead once closed."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import urlsplit

from temper.api.problems import Superseded
from temper.drivers.bmc.ipmi.commands import Answer
from temper.drivers.bmc.ipmi.errors import Silence
from temper.drivers.bmc.ipmi.packets import Packets
from temper.rules.network.destinations import Denied, Destinations

PORT = 623
MAX_PACKET_BYTES = 1024
MAX_ADDRESSES = 4
WAKE_SECONDS = 0.5
"""Closing a UDP socket does not wake a thread that waits on it, so the thread looks up this often."""

Target = tuple[socket.AddressFamily, Any]


def allowed_targets(destinations: Destinations, host: str, found: Iterable[tuple[Any, ...]]) -> list[Target]:
    """Of those that `getaddrinfo` has found. Raises `Denied` if none is left."""
    allowed: list[Target] = []
    denials = []
    for family, *_, target in found:
        try:
            destinations.check(host, str(target[0]))
            allowed.append((family, target))
        except Denied as denied:
            denials.append(denied)
    if not allowed:
        raise denials[0]
    return allowed


class Wire:
    """One thread uses it, and any may close it."""

    def __init__(self, address: str, destinations: Destinations) -> None:
        self.address = address
        self._destinations = destinations
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._socket: socket.socket | None = None
        self._packets: Packets | None = None
        self._is_listening = False

    def targets(self) -> list[Target]:
        """The addresses that may be used. A packet goes to these very ones, so no second look-up can differ."""
        parts = urlsplit(self.address)
        host = parts.hostname or ""
        self._destinations.check_name(host)
        with self._reaching():
            found = socket.getaddrinfo(host, parts.port or PORT, type=socket.SOCK_DGRAM)
        return allowed_targets(self._destinations, host, found)[:MAX_ADDRESSES]

    def begin(self, target: Target, packets: Packets) -> None:
        """Ends any earlier session."""
        with self._still_wanted(), self._reaching():
            self._end()
            self._packets, self._socket = packets, socket.socket(target[0], socket.SOCK_DGRAM)
            self._socket.connect(target[1])

    def send(self, prepare: Callable[[], None] | None = None) -> None:
        with self._still_wanted(), self._reaching():
            assert self._socket
            assert self._packets
            if prepare:
                prepare()
            self._socket.send(self._packets.outgoing)

    def receive(self, seconds: float) -> Answer | None:
        deadline = time.monotonic() + seconds
        with self._listening() as listener, self._reaching():
            while (left := deadline - time.monotonic()) > 0:
                packet = b""
                with contextlib.suppress(TimeoutError):
                    listener.settimeout(min(left, WAKE_SECONDS))
                    packet = listener.recv(MAX_PACKET_BYTES)
                with self._still_wanted():
                    if self._packets and (answer := self._packets.take(packet)):
                        return answer
        return None

    def lend(self) -> tuple[socket.socket, Packets]:
        assert self._socket
        assert self._packets
        return self._socket, self._packets

    def pause(self, seconds: float) -> None:
        self._closed.wait(seconds)

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            self._end()

    def _end(self) -> None:
        """If the BMC misses this, or the process is killed first, the session lapses after about a minute."""
        if self._socket and self._packets:
            with contextlib.suppress(OSError):
                if self._packets.is_open:
                    self._packets.end()
                    self._socket.send(self._packets.outgoing)
            if not self._is_listening:  # else the thread that listens closes it
                self._socket.close()
        self._socket = self._packets = None

    @contextlib.contextmanager
    def _listening(self) -> Iterator[socket.socket]:
        with self._still_wanted():
            assert self._socket
            listener, self._is_listening = self._socket, True
        try:
            yield listener
        finally:
            with self._lock:
                self._is_listening = False
                if self._closed.is_set():
                    listener.close()

    @contextlib.contextmanager
    def _still_wanted(self) -> Iterator[None]:
        with self._lock:
            if self._closed.is_set():
                raise Superseded("The visit to the BMC has ended.")
            yield

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Silence(self.address, error.strerror or str(error)) from None
