"""What Temper remembers while it changes a server's RAID volumes."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from temper.api.base import Fact, Model
from temper.api.raid import FoundDrive, FoundVolume

ANSWER = "raid"
"""Under this name a hold says which changes it asks about, and a take-over which ones it agrees to."""


class VolumeChange(Fact):
    controller: str
    level: str
    drives: list[FoundDrive]
    deletes: FoundVolume | None = None
    """Absent: a volume is to be made of the drives."""


class Sent(Fact):
    """Written before the BMC is told of a change, and kept until that is seen to be in effect."""

    since: datetime
    boot_id: str
    """Of the agent that was running."""
    earlier_tasks: list[str] = Field(default_factory=list)
    """By these the change's own task is found, if a crash has lost the BMC's answer."""
    accepted: bool = False
    task: str | None = None
    error: str | None = None
    """What came in place of a clear answer, such as HTTP 500. The BMC may have acted all the same."""
    quiet_since: datetime | None = None
    """Since when the BMC shows neither the change nor any work on it."""


class RaidWork(Fact):
    """An operation's changes of volumes, and how far it has come with them."""

    approved: str | None = None
    """The digest of the changes that a person has seen, with what they destroy, and has agreed to."""
    doubted: bool = False
    """A restore or a new board has voided all that was agreed, so even a blank disk needs a person's word."""
    subject: str | None = None
    """The digest of the profile's volumes, as they were when the changes were chosen."""
    changes: list[VolumeChange] | None = None
    """Deletions first. Absent while they may still be chosen afresh."""
    cleared: datetime | None = None
    """When the agent had seen the disks, and all that they held was found to be given up."""
    known: list[str] = Field(default_factory=list)
    """The key of each disk that there was then."""
    given_up: dict[str, str] = Field(default_factory=dict)
    """The fingerprint of each that is still to be erased."""
    erasing: list[str] = Field(default_factory=list)
    """Those whose erase has been ordered, and has not ended."""
    guards_data: bool = False
    """The Record's `kept` is there only for the case that this work is cut short."""
    made: int = 0
    """How many of the changes are in effect."""
    sent: Sent | None = None
    resent: list[int] = Field(default_factory=list)
    """The index of each change that has had its one more try after an error."""
    stale_boot: str | None = None
    """The agent with this boot id is to be restarted, for a POST or to see the new disks."""
    done: bool = False

    @property
    def is_under_way(self) -> bool:
        return bool(self.approved or self.cleared) and not self.done

    @property
    def remaining(self) -> list[VolumeChange]:
        return (self.changes or [])[self.made :]


class Turn(Model):
    """What a workflow does next about RAID."""

    next: Literal["AwaitErase", "Restart", "GoOn", "Done"]
    seconds: float = 0
    """What an erase may take beyond the boot's own time."""
