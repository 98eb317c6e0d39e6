"""The front of each server's IPMI BMC: its UDP port, the counts and the general faults."""

import asyncio
import contextlib
import functools
import random
import struct
from collections import Counter
from typing import Any

from temper.lab.folder import LOOPBACK
from temper.lab.rack.bmc import FLAKY_SHARE, SLOW_SECONDS
from temper.lab.rack.ipmi import users
from temper.lab.rack.ipmi.chassis import BAD_VALUE, CHASSIS_CONTROL, FORBIDDEN, OK, Chassis
from temper.lab.rack.ipmi.fru import with_checksum
from temper.lab.rack.ipmi.sessions import RMCP_PLUS, SEALED, SEALED_SOL, Session, Sessions
from temper.lab.rack.ipmi.sol import Send, SerialOverLan
from temper.lab.rack.server import Server

BACKLOG = 64
BUSY, ABOVE_THE_LIMIT = b"\xc0", b"\x81"
GET_CAPABILITIES, SET_PRIVILEGE, CLOSE_SESSION, GET_SUITES = (6, 0x38), (6, 0x3B), (6, 0x3C), (6, 0x54)
GET_SESSION_INFO = (6, 0x3D)

_PLAIN = b"\x06\x00\xff\x07\x00"
_ASF = b"\x06\x00\x00\x11\xbe"
"""The class of a presence ping, and ASF's enterprise number."""


class IpmiBmc(asyncio.DatagramProtocol):
    def __init__(self, server: Server, *, beside_redfish: bool = False) -> None:
        """`beside_redfish`: it is there for the console, and the server's counts are those of Redfish."""
        self._server, self._beside_redfish = server, beside_redfish
        self._counts: Counter[str] = Counter() if beside_redfish else server.counts
        self._luck = random.Random(server.name)
        self._sessions = Sessions(server, self._counts)
        self._sol = SerialOverLan(server, self._sessions)
        self._chassis = Chassis(server)
        self._inbox: asyncio.Queue[tuple[bytes, Any]] = asyncio.Queue(BACKLOG)

    async def listen(self) -> asyncio.DatagramTransport:
        transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(lambda: self, (LOOPBACK, 0))
        self._port = self._server.ipmi_port = transport.get_extra_info("sockname")[1]
        if not self._beside_redfish:
            self._server.bmc_url = f"ipmi://{LOOPBACK}:{self._port}"
        self._work = asyncio.create_task(self._serve(transport))
        return transport

    def connection_lost(self, exc: Exception | None) -> None:
        self._work.cancel()
        self._sol.stop()

    def datagram_received(self, data: bytes, addr: Any) -> None:
        if "bmc-down" not in self._server.faults and not self._inbox.full():
            self._counts["requests"] += 1
            self._inbox.put_nowait((data, addr))

    async def _serve(self, transport: asyncio.DatagramTransport) -> None:
        def send_to(receiver: Any, packet: bytes) -> None:
            if not self._is_lost():
                transport.sendto(packet, receiver)

        while True:
            packet, sender = await self._inbox.get()
            await self._server.until_fault("bmc-silent", present=False)
            with contextlib.suppress(LookupError, ValueError, struct.error):  # a malformed packet gets no answer
                send = functools.partial(send_to, sender)
                if not self._is_lost() and (answer := await self._answer(packet, send)):
                    send(answer)

    def _is_lost(self) -> bool:
        return "ipmi-loses-packets" in self._server.faults and self._luck.random() < FLAKY_SHARE / 2

    async def _answer(self, packet: bytes, send: Send) -> bytes | None:
        if packet[3:9] == _ASF + b"\x80":
            pong = _ASF[1:] + bytes(4) + b"\x81" + bytes(7)  # the one set byte says that it has IPMI
            return packet[:3] + _ASF + bytes([0x40, packet[9], 0, len(pong)]) + pong
        if packet.startswith(_PLAIN):
            reply = self._before_login(packet[14 : 14 + packet[13]])
            return _PLAIN + bytes(8) + bytes([len(reply)]) + reply
        if not packet.startswith(RMCP_PLUS) or "ipmi-only-1.5" in self._server.faults:
            return None
        kind, session_id, _, length = struct.unpack_from("<B4sIH", packet, 5)
        if kind == 0:
            reply = self._before_login(packet[16 : 16 + length])
            return RMCP_PLUS + struct.pack("<9xH", len(reply)) + reply
        if kind not in (SEALED, SEALED_SOL):
            return self._sessions.step(kind, packet[16 : 16 + length])
        if (session := self._sessions.find(session_id)) and (message := session.unseal(packet)):
            if kind == SEALED_SOL:
                return self._sol.take(session, message)
            command, data = _parsed(message)
            answer = self._sol.serve(session, command, send, self._port)
            answer = answer or await self._in_session(session, command, data)
            return answer and session.seal(_reply(message, answer))
        return None

    def _before_login(self, message: bytes) -> bytes:
        (command, data), faults = _parsed(message), self._server.faults
        if command == GET_SUITES:
            lacks_17 = {"ipmi-no-suite-17", "ipmi-ignores-suite-17"} & faults
            records = b"\xc0\x03\x01\x41\x81" + (b"" if lacks_17 else b"\xc0\x11\x03\x44\x81")
            records = b"\xc0\x00\x00\x40\x80" if "ipmi-only-suite-0" in faults else records
            return _reply(message, OK + b"\x01" + (b"" if data[2] & 0x3F else records))
        if command != GET_CAPABILITIES:
            return _reply(message, FORBIDDEN)
        asks_for_2 = data[0] & 0x80
        if "ipmi-only-1.5" in faults:
            return _reply(message, BAD_VALUE if asks_for_2 else OK + b"\x01\x04\x04" + bytes(5))
        logins = 0x24 if "ipmi-bmc-key" in faults else 0x04
        return _reply(message, OK + bytes([1, asks_for_2, logins, 0x02 if asks_for_2 else 0]) + bytes(4))

    async def _in_session(self, session: Session, command: tuple[int, int], data: bytes) -> bytes | None:
        server = self._server
        if command == CLOSE_SESSION:
            self._sessions.close(session)
            return OK
        if command == GET_SESSION_INFO:
            return OK + self._sessions.usage()
        if command == SET_PRIVILEGE:
            if data[0] > session.claim[0] & 0x0F:
                return ABOVE_THE_LIMIT
            session.privilege = data[0] or session.privilege
            return OK + bytes([session.privilege])
        if "bmc-slow" in server.faults:
            await asyncio.sleep(SLOW_SECONDS)
        if about_users := users.serve(server, command, data, session.privilege):
            has_changed = command == users.SET_USER_PASSWORD and about_users == OK
            if has_changed and "password-ends-sessions" in server.faults:
                self._sessions.close(session)
            return None if has_changed and "password-answer-lost" in server.faults else about_users
        server.counts["powerCommands"] += command == CHASSIS_CONTROL
        # A flaky BMC fails half of its failing requests after it has carried them out.
        luck = self._luck.random() if "bmc-flaky" in server.faults else 1
        answer = await self._chassis.serve(command, data, session.privilege) if luck >= FLAKY_SHARE / 2 else BUSY
        if command == CHASSIS_CONTROL and answer == OK and "loses-answers" in server.faults:
            return None
        if luck >= FLAKY_SHARE:
            return answer
        self._counts["flakyBefore" if luck < FLAKY_SHARE / 2 else "flakyAfter"] += 1
        return BUSY


def _parsed(message: bytes) -> tuple[tuple[int, int], bytes]:
    if sum(message[:3]) % 256 or sum(message[3:]) % 256:
        raise ValueError("a checksum is wrong")
    return (message[1] >> 2, message[5]), message[6:-1]


def _reply(request: bytes, answer: bytes) -> bytes:
    head = bytes([request[3], (request[1] | 0x04) & 0xFC | request[4] & 0x03])
    return with_checksum(head) + with_checksum(bytes([request[0], request[4] & 0xFC, request[5]]) + answer)
