"""Serial-over-LAN, which one session at a time may have."""

import asyncio
import contextlib
import struct
from collections.abc import Callable

from temper.lab.rack.ipmi.chassis import OK
from temper.lab.rack.ipmi.sessions import SEALED_SOL, Session, Sessions
from temper.lab.rack.server import Server

ACTIVATE, DEACTIVATE, GET_INSTANCE = (6, 0x48), (6, 0x49), (6, 0x4B)
PACKET_BYTES = 200
RESEND_SECONDS = 0.3

_ALREADY, _DISABLED, _DEACTIVATING = b"\x80", b"\x81", 0x10

Send = Callable[[bytes], None]


class SerialOverLan:
    def __init__(self, server: Server, sessions: Sessions) -> None:
        self._server, self._sessions = server, sessions
        self._holder: tuple[Session, Send, asyncio.Task[None]] | None = None
        self._sent = self._received = 0
        self._acknowledged = asyncio.Event()

    def serve(self, session: Session, command: tuple[int, int], send: Send, port: int) -> bytes | None:
        """None for any other command."""
        if self._holder and not self._sessions.find(self._holder[0].id):
            self.stop()
        if command == GET_INSTANCE:
            return OK + (self._holder[0].id if self._holder else bytes(4)) + bytes(8)
        if command == DEACTIVATE:
            if self._holder is None:
                return _ALREADY
            self._holder[1](self._holder[0].seal(bytes([0, 0, 0, _DEACTIVATING]), SEALED_SOL))
            self.stop()
            return OK
        if command != ACTIVATE:
            return None
        if self._holder or "ipmi-no-sol" in self._server.faults:
            return _ALREADY if self._holder else _DISABLED
        self._holder, self._received = (session, send, asyncio.create_task(self._pass_on(session, send))), 0
        return OK + struct.pack("<4x4H", PACKET_BYTES, PACKET_BYTES, port, 0xFFFF)

    def take(self, session: Session, payload: bytes) -> bytes | None:
        """Returns the acknowledgement."""
        if self._holder is None or self._holder[0] is not session:
            return None
        (number, answered), keys = payload[:2], payload[4:]
        if answered == self._sent:
            self._acknowledged.set()
        if number and number != self._received:
            self._received = number
            self._server.serial_port.type(keys)
        return session.seal(bytes([0, number, len(keys), 0]), SEALED_SOL) if number else None

    def stop(self) -> None:
        if self._holder:
            self._holder[2].cancel()
        self._holder = None

    async def _pass_on(self, session: Session, send: Send) -> None:
        port = self._server.serial_port
        while self._sessions.find(session.id):
            if not (text := bytes(port.unread[: PACKET_BYTES - 4])):
                port.news.clear()
                await port.news.wait()
                continue
            del port.unread[: len(text)]
            self._sent = self._sent % 15 + 1
            self._acknowledged.clear()
            while not self._acknowledged.is_set() and self._sessions.find(session.id):
                send(session.seal(bytes([self._sent, 0, 0, 0]) + text, SEALED_SOL))
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(RESEND_SECONDS):
                        await self._acknowledged.wait()
