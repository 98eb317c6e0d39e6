"""What a BMC's driver tells of BIOS settings and firmware updates. None of it is stored."""

from dataclasses import dataclass, field
from enum import Enum, auto


def as_text(value: object) -> str:
    """BIOS values are compared as text, since YAML and BMCs disagree on whether 1 is a number."""
    return str(value).lower() if isinstance(value, bool) else str(value)


@dataclass(frozen=True)
class BiosSettings:
    attributes: dict[str, str | None] = field(default_factory=dict)
    """None for a value that the BMC keeps secret."""
    secure_boot: bool | None = None
    """None if the BMC does not tell."""


@dataclass(frozen=True)
class Allowed:
    """One entry of the BMC's attribute registry."""

    type: str
    values: tuple[str, ...] = ()
    least: int | None = None
    most: int | None = None
    """These two bound a number, or the length of a text."""
    fixed: bool = False
    locked_by: tuple[str, ...] = ()
    """It is marked read-only, and these attributes may make it writable."""


class UpdateState(Enum):
    WORKING = auto()
    AWAITS_POST = auto()
    DONE = auto()
    FAILED = auto()
    UNKNOWN = auto()
    """The BMC has no such task, and none that is unfinished."""


@dataclass(frozen=True)
class Update:
    state: UpdateState
    said: str = ""
