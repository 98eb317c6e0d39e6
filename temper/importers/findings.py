"""The notes and errors of an import, with their places. No finding quotes a value: any of them may be a password."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from temper.api.problems import one_line


class Level(StrEnum):
    NOTE = "note"
    DROPPED = "dropped"  # a field
    SKIPPED = "skipped"  # a whole object
    ERROR = "error"


@dataclass(frozen=True, slots=True)
class Place:
    file: str
    line: int = 0
    unit: str = "line"
    kind: str = ""
    name: str = ""
    path: str = ""

    def __str__(self) -> str:
        if not self.line:
            return self.file
        return f"{self.file}:{self.line}" if self.unit == "line" else f"{self.file}, {self.unit} {self.line}"


@dataclass(frozen=True, slots=True)
class Finding:
    level: Level
    place: Place
    message: str


class Unreadable(Exception):
    """The rest of the file cannot be read."""

    def __init__(self, place: Place, message: str) -> None:
        self.finding = Finding(Level.ERROR, place, message)


class Findings:
    def __init__(self) -> None:
        self._all: dict[Finding, None] = {}

    def __iter__(self) -> Iterator[Finding]:
        return iter(self._all)

    def add(self, finding: Finding) -> None:
        self._all[finding] = None

    def count(self, level: Level) -> int:
        return sum(finding.level == level for finding in self)

    def lines(self) -> Iterator[str]:
        """Errors come last, so that they do not scroll away. The same finding on many objects makes one line."""
        alike: dict[tuple[object, ...], list[Finding]] = {}
        for finding in sorted(self, key=_by_level_and_place):
            place = finding.place
            field = re.sub(r"\[\d+]", "", place.path)
            alike.setdefault((finding.level, place.file, place.kind, field, finding.message), []).append(finding)
        for first, *others in alike.values():
            place = first.place
            subject = ", ".join(filter(None, [f"{place.kind} {place.name}".strip(), place.path]))
            parts = (str(place), first.level, subject, first.message)
            line = ": ".join(one_line(part) for part in parts if part)
            numbers = sorted({other.place.line for other in others})
            yield f"{line} Likewise {place.unit}{'s' * (len(numbers) > 1)} {_runs(numbers)}." if numbers else line


def _by_level_and_place(finding: Finding) -> tuple[int, str, int]:
    return list(Level).index(finding.level), finding.place.file, finding.place.line


def _runs(numbers: list[int]) -> str:
    runs = ([number for _, number in run] for _, run in itertools.groupby(enumerate(numbers), lambda x: x[1] - x[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
