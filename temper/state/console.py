"""What Temper remembers of a serial console: how it is reached, and the last lines of a boot that did not come up."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from temper.api.base import Fact, Model
from temper.state.operation import BootSource


class ConsolePort(Fact):
    """A way to the console, at the BMC's own host."""

    protocol: Literal["IPMI", "SSH"]
    port: int | None = None
    """Absent: the usual one, or that of the Host's ipmi:// address."""
    command: str | None = None
    """Leads from the BMC's command line to the console. Absent if the port is the console's own."""
    hot_keys: list[str] = Field(default_factory=list)
    """Those that lead back to that command line."""


class ConsoleTurn(Fact):
    """Lets one worker try a login that it does not know to work."""

    worker: str
    since: datetime


class WatchedBoot(Model):
    """One power-on of a Host's server."""

    host: str
    machine: str | None = None
    claim: str | None = None
    """The id of that machine."""
    operation: str
    """Its type, such as Provision."""
    operation_id: str
    number: int
    """Counts the operation's boots, from 1. A retry makes it 0, with no new boot."""
    source: BootSource
    since: datetime | None = None

    def is_same(self, other: "WatchedBoot | None") -> bool:
        return other is not None and self == other.model_copy(update={"number": self.number})

    def __str__(self) -> str:
        which = f"boot {self.number}" if self.number else "the latest boot"
        return f"{which} of the {self.operation}, {_FROM[self.source]}"


_FROM = {BootSource.AGENT: "into Temper's agent", BootSource.DISK: "from the disk"}


class ConsoleLines(Model):
    boot: WatchedBoot
    taken: datetime
    """When the last of them came."""
    lines: list[str]
    """Redacted, and with no control characters."""
