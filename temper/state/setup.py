"""What Temper remembers of a server's BIOS settings and firmware, and of bringing them to its profile."""

from datetime import datetime

from pydantic import Field

from temper.api.base import Fact
from temper.api.machine_class import Image


class Survey(Fact):
    """What the BMC last told of the settings that the Host's profile names."""

    subject: str
    """The digest of what the profile asked for, and of the server."""
    attributes: dict[str, str] = Field(default_factory=dict)
    secure_boot: bool | None = None
    faults: list[str] = Field(default_factory=list)
    """What the profile asks for that this server cannot be given."""
    locked_by: dict[str, str] = Field(default_factory=dict)
    """For each attribute to change that is marked read-only, those that may make it writable."""
    error: str | None = None
    """Why the BMC could not be read."""
    overtaken: bool = False
    """Changes have been sent since. If their operation does not read them back, the Host's workflow does."""


class FirmwareFile(Fact):
    component: str
    version: str
    source: Image
    """Once the gateway has verified the file, its checksum is a digest, and no longer a checksum file."""


class Changes(Fact):
    """What a server is to be given."""

    attributes: dict[str, str] = Field(default_factory=dict)
    secure_boot: bool | None = None
    firmware: list[FirmwareFile] = Field(default_factory=list)
    kept: "Changes | None" = None
    """The wanted settings that match already. They are not sent, but read back, since a new BIOS may reset them."""

    def __bool__(self) -> bool:
        return bool(self.attributes or self.firmware) or self.secure_boot is not None


class Setup(Fact):
    """An operation's changes, and how far it has come with them."""

    asked_for: str | None = None
    """The digest of the profile's settings and firmware, where a person has seen them and asked."""
    changes: Changes | None = None
    """Absent while they are still to be taken from the profile."""
    flashed: list[str] = Field(default_factory=list)
    """The components whose flash has ended. None is sent again."""
    unfetched: int = 0
    """How often the BMC did not fetch a file."""
    stalled: float = 0
    """For how many seconds in all errors have kept changes from the BMC."""
    stalled_at: datetime | None = None
    """When that was last counted."""
    handed_over: bool = False
    """The BMC has all that it will get, so the server may start."""
    failure: str | None = None
    started: datetime | None = None
    """When the server was first seen on, with no flash under way."""
    posted: datetime | None = None
    """When the POST was first seen to be over."""
    stale_post: bool = False
    """The BMC told of the last boot while the server was off, and has not been seen to tell of this one."""
    read_back: bool = False
    confirmed: bool = False
    """All is in effect."""


class Flash(Fact):
    """Written before the BMC is told, and kept until it is seen to be over, whatever becomes of its operation."""

    id: str
    operation: str
    file: FirmwareFile
    since: datetime
    sent: bool = False
    """Noted after the request, so a crash may leave it unset."""
    task: str | None = None
    """The path of the BMC's task."""
    error: str | None = None
    """What came in place of a clear answer, such as HTTP 500."""
    fetched: bool = False
    """The gateway notes this before it sends a byte. Until then nothing can have been written."""
    stale_post: bool = False
    """The BMC told of the last boot while the server was off, so its word that a POST is over does not count."""
    quiet_since: datetime | None = None
    """Since when the BMC shows no work on it, though the new version is not in effect."""
