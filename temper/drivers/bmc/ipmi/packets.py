"""One session's packets, which pyghmi builds, encrypts and checks. Nothing here sends or waits.

pyghmi's usual session is shared by the whole process. It logs in again and repeats commands by itself, tries a refused
name twice, falls back to IPMI 1.5, and resolves names anew. So Temper takes its simple session, which has no thread,
and goes through it step by step.
"""

import contextlib
import secrets
import struct
from collections.abc import Callable
from typing import Any

from pyghmi.ipmi.private import simplesession

from temper.drivers.bmc.ipmi.commands import CLOSE_SESSION, Answer, Command

ALGORITHMS = {17: (3, 4, 1), 3: (1, 1, 1)}
"""By cipher suite, the better first: the numbers of its authentication, its integrity and its encryption."""
NO_SLOT, BAD_SESSION, WRONG_KEY, NO_SUITE = 0x01, 0x02, 0x0F, 0x11

_RMCP = b"\x06\x00\xff\x07"
_PLAIN, _RMCP_PLUS = b"\x00", b"\x06"
_MESSAGE, _SOL = 0, 1
_OPENED, _RAKP_2, _RAKP_3, _RAKP_4 = 0x11, 0x13, 0x14, 0x15


class Packets(simplesession.Session):  # type: ignore[misc]
    """`outgoing` is the packet to send next. In a login, each answer that `take` accepts makes the next one."""

    def __init__(self, username: bytes, password: bytes, privilege: int) -> None:
        super().__init__("", username, password, privlevel=privilege, keepalive=False)
        self.localsid = secrets.randbelow(2**31) + 1
        self.outgoing = b""
        self.suite = 0
        self.sol_handler: Callable[[bytearray], None] | None = None
        self._answer: Answer | None = None

    @property
    def is_open(self) -> bool:
        return bool(self.sessioncontext == "ESTABLISHED")

    def ask(self, command: Command, data: bytes) -> None:
        # Each request has a number of its own, so a late answer is never taken for the next one's.
        self.seqlun: int = (self.seqlun + 1) % 64
        self.lastpayload, self.ipmicallback = None, self._note
        self.request_entry.clear()
        self._send_ipmi_net_payload(command.netfn, command.number, data)

    def ask_again(self) -> None:
        self.send_payload()

    def carry(self, characters: bytes) -> None:
        """A packet of serial-over-LAN. Those that come are given to `sol_handler`."""
        self.lastpayload = None
        self.send_payload(characters, _SOL, retry=False)

    def propose(self, suite: int) -> None:
        self.suite, self.ipmiversion, self.attemptedhash = suite, 2.0, 256 if suite == 17 else 1
        self._open_rmcpplus_request()

    def give_up(self) -> None:
        """Tells the BMC that its proof of the password was wrong, which frees the session's slot."""
        self.lastpayload = None
        self.send_payload(struct.pack("<BBxxI", self.rmcptag + 1, WRONG_KEY, self.pendingsessionid), _RAKP_3)

    def end(self) -> None:
        self.ask(CLOSE_SESSION, struct.pack("<I", self.sessionid))

    def take(self, packet: bytes) -> Answer | None:
        """None unless it is the answer to `outgoing`."""
        self._answer = None
        with contextlib.suppress(IndexError, ValueError, struct.error):  # as pyghmi meets a packet that is cut short
            if self.sessioncontext is None:
                if packet.startswith(_RMCP + _PLAIN):
                    self._parse_ipmi_payload(bytearray(packet[14 : 14 + packet[13]]))
            elif packet.startswith(_RMCP + _RMCP_PLUS):
                if not self.is_open:
                    self._take_step(packet[5] & 0x3F, bytearray(packet[16:]))
                elif packet[5] & 0x3F in (_MESSAGE, _SOL):
                    self._handle_ipmi2_packet(bytearray(packet))
        return self._answer

    def _take_step(self, kind: int, payload: bytearray) -> None:
        awaited = {"OPENSESSION": _OPENED, "EXPECTINGRAKP2": _RAKP_2, "EXPECTINGRAKP4": _RAKP_4}
        before = self.sessioncontext
        if kind != awaited.get(before) or payload[0] != self.rmcptag:
            return
        if payload[1]:
            self._answer = Answer(payload[1])
        elif kind == _OPENED and tuple(byte & 0x3F for byte in payload[16:33:8]) != ALGORITHMS[self.suite]:
            self._answer = Answer(NO_SUITE)  # pyghmi would go on, and then blame the password
        else:
            {_OPENED: self._got_rmcp_response, _RAKP_2: self._got_rakp2, _RAKP_4: self._got_rakp4}[kind](payload)
            if self._answer is None and self.sessioncontext != before:
                self._answer = Answer(0)

    def _note(self, response: dict[str, Any]) -> None:
        self._answer = Answer(response["code"], bytes(response["data"]))

    # What follows replaces the parts of pyghmi that would send, wait or decide.

    def _assignsocket(self) -> None:
        pass

    def login(self) -> None:
        self._initsession()
        self.logging = False

    def onlogon(self, _: object) -> None:
        """With the status zero, the only failure left is a proof that does not match."""
        self._answer = Answer(WRONG_KEY)

    def _req_priv_level(self) -> None:
        pass

    def _xmit_packet(self, *_: object, **__: object) -> None:
        self.outgoing = bytes(self.netpacket)
        self.sequencenumber: int = self.sequencenumber + 1 if self.sequencenumber else 0
