"""Signed tokens, the only credentials of Temper's that a server is ever given."""

import base64
import binascii
import hashlib
import hmac
import string
from dataclasses import astuple, dataclass
from enum import StrEnum

from temper.api.base import digest

_MAC_BYTES = 18


class Purpose(StrEnum):
    AGENT = "a"
    CONSOLE = "c"
    FIRST_BOOT = "f"
    FIRMWARE = "u"
    MIRROR = "m"
    TICKET = "t"
    WORKER = "w"


@dataclass(frozen=True)
class Grant:
    """A token has no expiry. It is good while the Host's Record shows the operation or install `subject`."""

    purpose: Purpose
    namespace: str = ""
    host: str = ""
    subject: str = ""

    @property
    def is_short(self) -> bool:
        return bool(self.host and not self.namespace)

    def shortened(self) -> "Grant":
        """With digests for its names, which can have 300 characters: a boot token is in a URL, and BMCs cut those."""
        return Grant(self.purpose, "", hint_at(self.namespace, self.host), digest(*astuple(self)))


def hint_at(namespace: str, host: str) -> str:
    """Tells the gateway which Hosts' Records to try. It proves nothing, so two Hosts may share it."""
    return digest(namespace, host)[:6]


class Signer:
    def __init__(self, key: bytes, *others: bytes) -> None:
        """It signs with `key`, and also accepts what `others` have signed."""
        self.key_id = _id_of(key)
        self._keys = {_id_of(accepted): accepted for accepted in (key, *others)}

    def has_key(self, key_id: str) -> bool:
        return key_id in self._keys

    def sign(self, grant: Grant) -> str:
        return _token(self._keys[self.key_id], "/".join(astuple(grant)).encode())

    def verify(self, token: str, purpose: Purpose) -> Grant | None:
        try:
            given = token.encode()
            payload = base64.urlsafe_b64decode(given + b"==")[_MAC_BYTES:]
        except (binascii.Error, UnicodeError):
            return None
        # The whole token is compared: base64 has many spellings of one payload, and a log hides only ours.
        if not any(hmac.compare_digest(given, _token(key, payload).encode()) for key in self._keys.values()):
            return None
        signed_for, *rest = payload.decode().split("/", 3)
        return Grant(purpose, *rest) if signed_for == purpose else None

    def join_token(self, namespace: str, install: str, key_id: str | None = None) -> str:
        """A Kubernetes bootstrap token. A site's workers and its gateway arrive at the same, with nothing stored.

        `key_id` is the key that the install began under, since during a rotation they sign with different ones.
        """
        key = self._keys.get(key_id or "", self._keys[self.key_id])
        # No Grant's payload begins like this, so no other token gives it away.
        return f"{join_token_id(install)}.{_base36(_mac(key, f'join/{namespace}/{install}'.encode()), 16)}"


def _mac(key: bytes, payload: bytes) -> bytes:
    return hmac.digest(key, payload, "sha256")[:_MAC_BYTES]


def _token(key: bytes, payload: bytes) -> str:
    # Short, and with no "=": it goes into a URL, and BMCs are particular about those.
    return base64.urlsafe_b64encode(_mac(key, payload) + payload).decode().rstrip("=")


def _id_of(key: bytes) -> str:
    return _mac(key, b"id")[:8].hex()


def join_token_id(install: str) -> str:
    """The public half of a bootstrap token. It takes no key, so a worker of any site can revoke the token."""
    return _base36(hashlib.sha256(install.encode()).digest(), 6)


def _base36(random: bytes, length: int) -> str:
    number = int.from_bytes(random)
    return "".join((string.digits + string.ascii_lowercase)[number // 36**place % 36] for place in range(length))
