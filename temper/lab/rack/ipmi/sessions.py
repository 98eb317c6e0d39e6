"""RMCP+ sessions: the key exchange (RAKP), and the signed and encrypted packets that follow it."""

import hmac
import secrets
import struct
import time
from collections import Counter
from dataclasses import dataclass, field

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from temper.lab.rack.server import Server

RMCP_PLUS = b"\x06\x00\xff\x07\x06"
OPEN, RAKP_1, RAKP_3 = 0x10, 0x12, 0x14
SEALED, SEALED_SOL = 0xC0, 0xC1
USER, OPERATOR, ADMINISTRATOR = 2, 3, 4
SLOTS, FEW_SLOTS = 8, 2
MAX_UNFINISHED = 16
TIMEOUT_SECONDS = 60

_NO_SLOT, _BAD_SESSION, _BAD_ROLE, _BAD_NAME, _BAD_PROOF, _NO_SUITE = 0x01, 0x02, 0x0A, 0x0D, 0x0F, 0x11


@dataclass(frozen=True)
class Suite:
    number: int
    digest: str
    signature_bytes: int


SUITES = {(3, 4, 1): Suite(17, "sha256", 16), (1, 1, 1): Suite(3, "sha1", 12)}
"""By the numbers of their authentication, integrity and encryption."""


@dataclass
class Session:
    suite: Suite
    console_id: bytes
    id: bytes = field(default_factory=lambda: secrets.token_bytes(3) + b"\x01")
    nonce: bytes = field(default_factory=lambda: secrets.token_bytes(16))
    console_nonce: bytes = b""
    claim: bytes = b""
    """The role that was asked for, the name's length, and the name."""
    key: bytes = b""
    privilege: int = USER
    sent: int = 0
    received: int = 0
    last_used: float = field(default_factory=time.monotonic)

    def mac(self, key: bytes, *parts: bytes) -> bytes:
        return hmac.digest(key, b"".join(parts), self.suite.digest)

    def seal(self, message: bytes, kind: int = SEALED) -> bytes:
        padding = -(len(message) + 1) % 16
        vector = secrets.token_bytes(16)
        body = vector + self._cipher(vector).encryptor().update(message + bytes([*range(1, padding + 1), padding]))
        self.sent += 1
        packet = RMCP_PLUS + struct.pack("<B4sIH", kind, self.console_id, self.sent, len(body)) + body
        filler = -(len(packet) + 2) % 4
        packet += b"\xff" * filler + bytes([filler, 7])
        return packet + self._signature(packet)

    def unseal(self, packet: bytes) -> bytes | None:
        """None if it is forged or replayed."""
        signed, signature = packet[: -self.suite.signature_bytes], packet[-self.suite.signature_bytes :]
        sequence, length = struct.unpack_from("<IH", packet, 10)
        if not hmac.compare_digest(signature, self._signature(signed)) or sequence <= self.received:
            return None
        self.received, self.last_used = sequence, time.monotonic()
        padded = self._cipher(packet[16:32]).decryptor().update(packet[32 : 16 + length])
        return padded[: -padded[-1] - 1]

    def _signature(self, packet: bytes) -> bytes:
        return self.mac(self.mac(self.key, b"\x01" * 20), packet[4:])[: self.suite.signature_bytes]

    def _cipher(self, vector: bytes) -> Cipher[modes.CBC]:
        return Cipher(algorithms.AES(self.mac(self.key, b"\x02" * 20)[:16]), modes.CBC(vector))


class Sessions:
    def __init__(self, server: Server, counts: Counter[str]) -> None:
        self._server, self._counts = server, counts
        self._guid = secrets.token_bytes(16)
        self._unfinished: dict[bytes, Session] = {}
        self._open: dict[bytes, Session] = {}

    def find(self, id_: bytes) -> Session | None:
        self._sweep()
        return self._open.get(id_)

    def close(self, session: Session) -> None:
        self._open.pop(session.id, None)
        self._sweep()

    def usage(self) -> bytes:
        """As Get Session Info gives it: a handle, how many there may be, and how many there are."""
        return bytes([1, self._slots, len(self._open)])

    @property
    def _slots(self) -> int:
        return FEW_SLOTS if "few-sessions" in self._server.faults else SLOTS

    def step(self, kind: int, payload: bytes) -> bytes | None:
        """Answers one message of a login."""
        self._sweep()
        handler = {OPEN: self._propose, RAKP_1: self._challenge, RAKP_3: self._admit}[kind]
        if (answer := handler(payload)) is None:
            return None
        return RMCP_PLUS + struct.pack("<B8xH", kind + 1, len(answer) + 1) + payload[:1] + answer

    def _sweep(self) -> None:
        long_ago = time.monotonic() - TIMEOUT_SECONDS
        self._open = {id_: session for id_, session in self._open.items() if session.last_used > long_ago}
        self._counts["sessions"] = len(self._open)

    def _propose(self, payload: bytes) -> bytes | None:
        faults, console_id = self._server.faults, payload[4:8]
        suite = SUITES.get((payload[12], payload[20], payload[28]))
        is_17 = suite is not None and suite.number == 17
        if is_17 and "ipmi-ignores-suite-17" in faults:
            return None
        if suite is None or "ipmi-only-suite-0" in faults or (is_17 and "ipmi-no-suite-17" in faults):
            return _status(_NO_SUITE, console_id)
        if len(self._open) >= self._slots:
            return _status(_NO_SLOT, console_id)
        session = Session(suite, console_id)
        self._unfinished = dict([*self._unfinished.items(), (session.id, session)][-MAX_UNFINISHED:])
        return bytes([0, payload[1] or ADMINISTRATOR, 0]) + console_id + session.id + payload[8:32]

    def _challenge(self, payload: bytes) -> bytes:
        server = self._server
        if (session := self._unfinished.get(payload[4:8])) is None:
            return _status(_BAD_SESSION, bytes(4))
        role, name = payload[24], payload[28 : 28 + payload[27]]
        if name != server.username.encode():
            server.counts["failedLogins"] += 1
            return _status(_BAD_NAME, session.console_id)
        limits = {"ipmi-user-account": USER, "ipmi-operator-account": OPERATOR}
        if any(fault in server.faults and role & 0x0F > limit for fault, limit in limits.items()):
            return _status(_BAD_ROLE, session.console_id)
        session.console_nonce, session.claim = payload[8:24], bytes([role, len(name)]) + name
        parts = (session.console_id, session.id, session.console_nonce, session.nonce, self._guid, session.claim)
        return _status(0, session.console_id) + session.nonce + self._guid + session.mac(self._password, *parts)

    def _admit(self, payload: bytes) -> bytes | None:
        server, session = self._server, self._unfinished.pop(payload[4:8], None)
        if session is None or not session.claim:
            return _status(_BAD_SESSION, bytes(4))
        # A console that finds the BMC's proof wrong says so here. Only now does the BMC learn of a wrong password.
        proof = session.mac(self._password, session.nonce, session.console_id, session.claim)
        if payload[1] or not hmac.compare_digest(payload[8:], proof):
            server.counts["failedLogins"] += 1
            return None if payload[1] else _status(_BAD_PROOF, session.console_id)
        key = b"the BMC's own key" if "ipmi-bmc-key" in server.faults else self._password
        session.key = session.mac(key, session.console_nonce, session.nonce, session.claim)
        self._open[session.id] = session
        self._counts["logins"] += 1
        self._sweep()
        check = session.mac(session.key, session.console_nonce, session.id, self._guid)
        return _status(0, session.console_id) + check[: session.suite.signature_bytes]

    @property
    def _password(self) -> bytes:
        return b"another password" if "bad-password" in self._server.faults else self._server.password.encode()


def _status(status: int, console_id: bytes) -> bytes:
    return bytes([status, 0, 0]) + console_id
