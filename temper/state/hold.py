"""Why Temper leaves a server alone, and a person's answers to that."""

from datetime import datetime

from pydantic import Field

from temper.api.base import Fact
from temper.api.host import DataDisks
from temper.api.problems import Problem


class Hold(Fact):
    problem: Problem
    since: datetime
    generation: int | None = None
    """Set where an edit of the Host is the cure: the generation that was at fault."""
    agent_log: list[str] | None = None
    """Taken from the deletion that left this hold behind."""
    named: dict[str, str] = Field(default_factory=dict)
    """The fingerprint of the root disk whose content it asks about, by the disk's key."""
    earlier: "Hold | None" = None
    """The hold that is back when this one is cured. A take-over or an erase lifts both."""


class TakeOver(Fact):
    """A person's word that what was on the server at the time may go."""

    uid: str
    running: bool
    """Whether it was running then. If not, whoever powers it on later has not agreed to anything."""
    twins: bool = False
    """Given in answer to a hold that named other disks with an install, which may then be erased too."""
    since: datetime | None = None
    """It covers no install that was made later."""
    contents: dict[str, str] = Field(default_factory=dict)
    """The fingerprint that each disk was known to have then."""
    named: dict[str, str] = Field(default_factory=dict)
    """The same, of the root disks that holds had asked about. Under a rule it gives up no other."""
    data_disks: DataDisks | None = None


class Adoption(Fact):
    machine: str | None = None
    """Left out: the machine whose `host` names this Host."""
