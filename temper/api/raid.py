"""The RAID volumes that a profile asks for, and the controllers that a BMC shows."""

from typing import Literal

from pydantic import Field

from temper.api.base import Model
from temper.api.fields import Quantity, checked_by, rule


class RaidVolume(Model):
    """A volume that fills its drives. They are of one kind, and on one controller."""

    model_config = checked_by(
        rule("self.level != 'RAID1' || self.count == 2", "RAID1 has 2 drives", "count"),
        rule("self.level != 'RAID5' || self.count >= 3", "RAID5 needs at least 3 drives", "count"),
        rule("self.level != 'RAID6' || self.count >= 4", "RAID6 needs at least 4 drives", "count"),
        rule(
            "self.level != 'RAID10' || self.count >= 4 && self.count % 2 == 0",
            "RAID10 needs an even number of drives, and at least 4",
            "count",
        ),
    )

    level: Literal["RAID0", "RAID1", "RAID5", "RAID6", "RAID10"]
    """The controller must offer it."""
    count: int = Field(ge=1, le=64)
    """How many drives it is made of."""
    rotational: bool | None = None
    """True for spinning drives, and false for solid-state ones."""
    min_size: Quantity | None = None
    """Each drive has at least this size."""
    max_size: Quantity | None = None
    """Each drive has at most this size."""
    root: bool = False
    """It is the root disk of each Host that has no rootDisk of its own."""


class Raid(Model):
    """Volumes of the server's RAID controllers. Changing them needs the consent of an erase."""

    model_config = checked_by(
        rule("self.volumes.filter(v, has(v.root) && v.root).size() <= 1", "only one can be the root", "volumes")
    )

    volumes: list[RaidVolume] = Field(min_length=1, max_length=8)
    """Any other volume is left as it is, unless these need its drives."""


class FoundDrive(Model):
    """A drive on a RAID controller."""

    id: str
    """Its path at the BMC."""
    size: int
    """In bytes."""
    rotational: bool | None = None
    """True for a spinning drive, and false for a solid-state one."""
    protocol: str | None = None
    """Such as SAS, SATA or NVMe."""
    serial: str | None = None
    """Its serial number."""
    unusable: str | None = None
    """Why no new volume is made of it."""


class FoundVolume(Model):
    """A RAID volume."""

    id: str
    """Its path at the BMC."""
    level: str
    """Such as RAID1."""
    size: int
    """In bytes."""
    drives: list[str]
    """The id of each."""
    wwn: str | None = None
    """By this the agent's disk is known to be this volume."""
    degraded: bool | None = None
    """True if the BMC says that it is not healthy."""


class FoundController(Model):
    """A RAID controller."""

    id: str
    """The path of its volumes at the BMC."""
    levels: list[str]
    """Those that it offers. Empty if the BMC does not tell."""
    at_post: bool | None = None
    """True if it makes a change only in the server's next POST."""
    drives: list[FoundDrive]
    """Also those that are in a volume."""
    volumes: list[FoundVolume]
    """Without those that only pass one drive through."""
