"""Connections that have shown no token yet, or are idle. Anyone can open those, so only so many are kept."""

import contextlib
import socket
from collections import Counter
from collections.abc import Iterator
from typing import Any

MAX_WAITING = 2000

Peer = Any
"""An address and a port, as the socket gives them."""


class IdleConnections:
    """No address has a limit of its own: a whole site may be behind one. When full, the busiest loses one."""

    def __init__(self, room: int = MAX_WAITING) -> None:
        self._room = room
        self._waiting: dict[Peer, socket.socket] = {}
        """The connection that has waited longest comes first."""

    def enter(self, peer: Peer, connection: socket.socket) -> None:
        self._waiting.pop(peer, None)
        self._waiting[peer] = connection
        if len(self._waiting) > self._room:
            self._waiting = {key: waiting for key, waiting in self._waiting.items() if waiting.fileno() >= 0}
        if len(self._waiting) > self._room:
            ((busiest, _),) = Counter(key[0] for key in self._waiting).most_common(1)
            oldest = next(key for key in self._waiting if key[0] == busiest)
            with contextlib.suppress(OSError):
                self._waiting.pop(oldest).shutdown(socket.SHUT_RDWR)  # its transport then closes it

    @contextlib.contextmanager
    def serving(self, peer: Peer) -> Iterator[None]:
        connection = self._waiting.pop(peer, None)
        try:
            yield
        finally:
            if connection and connection.fileno() >= 0:
                self.enter(peer, connection)


class AdmissionLimiter(socket.socket):
    """A listening socket. asyncio itself shows a connection only after its TLS handshake, which may never come."""

    def __init__(self, idle_connections: IdleConnections, family: int, address: Peer) -> None:
        super().__init__(fileno=socket.create_server(address, family=family).detach())
        self._idle_connections = idle_connections

    def accept(self) -> tuple[socket.socket, Any]:
        connection, peer = super().accept()
        self._idle_connections.enter(peer, connection)
        return connection, peer
