"""Serial-over-LAN. It never sends Deactivate Payload, which could end another's session: closing its own frees it."""

import asyncio
import contextlib
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from temper.api.host import Hardware
from temper.drivers.bmc.console import ConsoleForbidden, ConsoleInUse, ConsoleTaken, NoConsole
from temper.drivers.bmc.ipmi.commands import APPLICATION, FORBIDDEN, GET_SYSTEM_GUID, NOT_OFFERED, Command
from temper.drivers.bmc.ipmi.errors import Underprivileged
from temper.drivers.bmc.ipmi.line import Line
from temper.drivers.bmc.ipmi.packets import Packets
from temper.drivers.bmc.ipmi.wire import MAX_PACKET_BYTES
from temper.drivers.bmc.protocol import Access
from temper.rules.hosts.identity import may_be_server, uuid_of_guid
from temper.rules.network.destinations import Destinations

GET_SESSION_INFO = Command("Get Session Info", APPLICATION, 0x3D)
ACTIVATE_PAYLOAD = Command("Activate Payload", APPLICATION, 0x48)
GET_PAYLOAD_INSTANCE = Command("Get Payload Instance Info", APPLICATION, 0x4B)
KEEP_ALIVE_SECONDS = 10
LOST_SECONDS = 35
RESEND_SECONDS = 0.5
RESENDS = 20
BACKLOG = 2**18
SPARE_SESSIONS = 2
"""For an operation's visit, and a reading of the power."""

_SOL = (1, 1)
"""The payload's type, and its instance."""
_ENCRYPTED_AND_SIGNED = 0xC0
_ALREADY_ACTIVE, _DISABLED, _NONE_LEFT = 0x80, 0x81, 0x82
_NACK, _UNAVAILABLE, _DEACTIVATING = 0x40, 0x20, 0x10
_HEADER = 4
_LOGINS = ThreadPoolExecutor(32, "sol")
"""Apart from the threads of activities, which BMCs that are silent here must not use up."""


class SerialOverLan:
    """Only the login takes a thread. The rest runs on the event loop, since a site may boot hundreds at once."""

    @classmethod
    async def open(
        cls, access: Access, destinations: Destinations, server: Hardware | None, *, only_if_spare: bool
    ) -> Self:
        line = Line(access, destinations, contextlib.nullcontext)
        try:
            most = await asyncio.get_running_loop().run_in_executor(_LOGINS, _activate, line, server, only_if_spare)
            return cls(line, most)
        except BaseException:
            line.hang_up()
            raise

    def __init__(self, line: Line, most_keys: int) -> None:
        self._line, self._most_keys = line, most_keys
        self._socket: socket.socket
        self._packets: Packets
        self._socket, self._packets = line.lend()
        self._packets.sol_handler = self._take
        self._output = bytearray()
        self._news = asyncio.Event()
        self._end: NoConsole | None = None
        self._last_heard = time.monotonic()
        self._sent = 0
        self._received = (0, 0)
        """The number of the latest packet, and its length."""
        self._answer: asyncio.Future[tuple[int, int]] | None = None
        self._socket.setblocking(False)
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._socket, self._receive)
        self._keeper = asyncio.create_task(self._keep_alive())

    async def read(self) -> bytes:
        while not self._output:
            if self._end:
                raise self._end
            self._news.clear()
            await self._news.wait()
        output = bytes(self._output)
        self._output.clear()
        return output

    async def write(self, keys: bytes) -> None:
        refusals = 0
        while keys and refusals < RESENDS:
            taken, status = await self._offer(chunk := keys[: self._most_keys])
            if status & _NACK and status & _UNAVAILABLE:
                return  # the server is off
            keys = keys[taken if status & _NACK else taken or len(chunk) :]  # some BMCs count nothing
            if status & _NACK:
                refusals += not taken
                await asyncio.sleep(RESEND_SECONDS / 5)

    def close(self) -> None:
        if not self._keeper.cancelling():
            self._keeper.cancel()
            self._loop.remove_reader(self._socket)
            self._finish(NoConsole("The console has been closed."))
            self._line.hang_up()

    async def _offer(self, keys: bytes) -> tuple[int, int]:
        """A packet that comes again has its old number, so that the BMC types it only once."""
        self._sent, self._answer = self._sent % 15 + 1, self._loop.create_future()
        for _ in range(RESENDS):
            if self._end:
                raise self._end
            self._send(bytes([self._sent, 0, 0, 0]) + keys)
            if (await asyncio.wait([self._answer], timeout=RESEND_SECONDS))[0]:
                return self._answer.result()
        raise self._lost()

    def _send(self, payload: bytes) -> None:
        self._packets.carry(payload)
        with contextlib.suppress(OSError):  # as good as a lost packet
            self._socket.send(self._packets.outgoing)

    def _receive(self) -> None:
        try:
            answer = self._packets.take(self._socket.recv(MAX_PACKET_BYTES))
        except OSError:
            return
        if answer:  # to the keep-alive, which names the session that has the console
            self._last_heard = time.monotonic()
            if not answer.code and answer.data[:4] != struct.pack("<I", self._packets.sessionid):
                self._finish(ConsoleTaken())

    def _take(self, payload: bytearray) -> None:
        (number, answered, taken, status), text = payload[:_HEADER], payload[_HEADER:]
        number, self._last_heard = number & 0x0F, time.monotonic()
        if number:
            # A packet whose acknowledgement was lost comes again, and may have grown.
            self._output += text[self._received[1] if number == self._received[0] else 0 :]
            del self._output[:-BACKLOG]
            self._received = number, len(text)
            self._send(bytes([0, number, min(len(text), 255), 0]))
            self._news.set()
        if self._answer and not self._answer.done() and answered & 0x0F == self._sent:
            self._answer.set_result((taken, status))
        if status & _DEACTIVATING:
            self._finish(ConsoleTaken())

    async def _keep_alive(self) -> None:
        while time.monotonic() - self._last_heard < LOST_SECONDS:
            await asyncio.sleep(KEEP_ALIVE_SECONDS)
            self._packets.ask(GET_PAYLOAD_INSTANCE, bytes(_SOL))
            with contextlib.suppress(OSError):
                self._socket.send(self._packets.outgoing)
        self._finish(self._lost())

    def _lost(self) -> NoConsole:
        return NoConsole(f"The BMC at {self._line.address} has stopped answering.")

    def _finish(self, end: NoConsole) -> None:
        self._end = self._end or end
        self._news.set()


def _activate(line: Line, server: Hardware | None, only_if_spare: bool) -> int:
    """Returns how many keys a packet may hold."""
    try:
        # Redfish tells only a port. Behind forwarded ports, or in a chassis, another server's BMC may answer there.
        guid = line.ask(GET_SYSTEM_GUID)
        if server and not guid.code and not may_be_server(server, uuid_of_guid(guid.data)):
            raise NoConsole(f"The BMC at {line.address} is that of another server, so its console is left alone.")
        if only_if_spare and len(info := line.ask(GET_SESSION_INFO, 0).data) >= 3:
            possible, active = info[1] & 0x3F, info[2] & 0x3F
            if possible and possible - active < SPARE_SESSIONS:
                raise NoConsole("The BMC has too few sessions free.")
        answer = line.ask(ACTIVATE_PAYLOAD, *_SOL, _ENCRYPTED_AND_SIGNED, 0, 0, 0)
    except Underprivileged:
        raise ConsoleForbidden from None
    if answer.code in (_ALREADY_ACTIVE, _NONE_LEFT):
        raise ConsoleInUse
    if answer.code == FORBIDDEN:
        raise ConsoleForbidden
    if answer.code in (_DISABLED, *NOT_OFFERED):
        raise NoConsole(f"The BMC at {line.address} has no serial-over-LAN for this account. Turn it on there.")
    size = int.from_bytes(line.data_of(ACTIVATE_PAYLOAD, answer, at_least=6)[4:6], "little")
    return min(max(size - _HEADER, 1), 200)
