"""What Temper has put on a server's disks, and how it erased them."""

from datetime import datetime
from enum import StrEnum

from pydantic import Field

from temper.api.base import Fact
from temper.api.reports import CachedImage, EraseMethod, FirstBoot, MirrorReport

Parts = dict[str, str]
"""The digest of each input, under a name that a person can read."""


class InstallState(StrEnum):
    WRITING = "Writing"
    INSTALLED = "Installed"
    RUNNING = "Running"
    ERASED = "Erased"


class System(StrEnum):
    """What reads an install's first-boot data. Its user data tells."""

    CLOUD_INIT = "CloudInit"
    IGNITION = "Ignition"
    TALOS = "Talos"


class Install(Fact):
    id: str
    state: InstallState
    since: datetime
    adopted: bool = False
    image: CachedImage | None = None
    class_digests: Parts = Field(default_factory=dict, alias="recipe")
    """Those of the class that went onto the disk."""
    disk: str | None = None
    """The root disk's serial, WWN or path. It is set before the first byte may be written."""
    replaces: str | None = None
    """The fingerprint of what the root disk held then."""
    mirrored: bool = False
    """It is to lie on two disks."""
    halves: dict[str, str] = Field(default_factory=dict)
    """The disks of the machine's mirror, by their keys, each with the fingerprint that it had at the latest order."""
    lost_half: str | None = None
    """The key of one that its erase could not find or read."""
    mirror_report: MirrorReport | None = None
    mirror_reported: datetime | None = None
    """The latest word of the installed system, and when it came."""
    signing_key: str | None = None
    """The id of the key that its join token is derived from."""
    system: System = System.CLOUD_INIT
    seeded: datetime | None = None
    """When the agent last fetched the first-boot data. For cloud-init it is not noted, which spares a write."""
    former_system: str | None = None
    """The machine id of the system that it replaces."""
    first_boot: FirstBoot | None = None
    earlier: list[str] = Field(default_factory=list)
    """The machine's installs before this one, one of which the root disk holds until the write begins."""
    over_adopted: bool = False
    """One of those was adopted, and so has no stamp."""
    twins: list[str] = Field(default_factory=list)
    """Other disks that a take-over gave up to this install."""
    twin_contents: dict[str, str] = Field(default_factory=dict)
    """The fingerprint that each of them had then."""
    sanitizing: bool = False
    """An erase of the whole root disk has been ordered. A drive that does that itself loses its stamp too."""
    unconfirmed: bool = False
    """The server has a new identity, and its stamp has not been read since."""
    former_macs: list[str] = Field(default_factory=list)
    """Those that the BMC listed for the server's earlier boards."""
    first_macs: dict[str, str] = Field(default_factory=dict)
    """The MAC that each interface was installed with. Empty until a new board changes one."""

    @property
    def proved_by_node(self) -> bool:
        """Its system can make no first-boot call."""
        return self.system == System.TALOS

    @property
    def disk_count(self) -> int:
        return 2 if self.mirrored else 1

    @property
    def on_disk(self) -> bool:
        """Whether a disk may hold something of the machine."""
        return self.disk is not None or self.adopted or self.over_adopted


class Erasure(Fact):
    disk: str
    method: EraseMethod
    time: datetime
