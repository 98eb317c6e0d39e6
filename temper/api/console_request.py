"""ConsoleRequest: a person's wish to attach to a Host's serial console."""

import hashlib
from typing import Annotated

from pydantic import Field

from temper.api.base import Kind, Model, Object
from temper.api.fields import Name, Shaped
from temper.api.signatures import MAX_USER

KEY_HEADER = "X-Temper-Console-Key"
ATTACHED = "attached"
"""The text message with which the gateway tells the worker that the person has come, and the worker tells the person
that the console is open. Any other text says why the session ends. Keys and output are binary messages."""
HEARTBEAT_SECONDS = 20
MAX_MESSAGE_BYTES = 2**20


def key_digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


class ConsoleRequestSpec(Model):
    host: Name
    """The Host whose console it is."""
    user: str = Field(max_length=MAX_USER)
    """For the audit trail. An admission policy takes only the name of the user who creates it."""
    key_digest: Annotated[str, Shaped("[0-9a-f]{64}", "must be a SHA-256 in hexadecimal", 64)]
    """Of a key that the command has made up, and shows only to the gateway."""


class ConsoleRequestStatus(Model):
    gateway_url: str | None = None
    """Where the site's worker waits."""
    gateway_ca: str | None = None
    """The CA of that gateway's certificate. Absent: the system's CAs."""
    token: str | None = None
    """Good for one connection, and only together with the key."""
    refusal: str | None = None
    """Why there is to be no connection."""


class ConsoleRequest(Object):
    """Made by `temper host console`, and deleted within two minutes. The right to create one is the right to attach."""

    KIND = Kind("ConsoleRequest", "consolerequests")

    spec: ConsoleRequestSpec
    status: ConsoleRequestStatus | None = None
