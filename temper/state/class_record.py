"""The Record of a MachineClass: what its last check found."""

from typing import Literal

from pydantic import Field

from temper.api.base import Fact
from temper.api.problems import Problem
from temper.api.reports import CachedImage
from temper.state.record import Facts, Record


class Verdict(Fact):
    spec: str
    secrets: str
    """Digests of what was checked."""
    faults: list[Problem] = Field(default_factory=list)
    images: dict[str, CachedImage] = Field(default_factory=dict)
    """By site."""
    complete: bool = True
    """False while a site is still fetching."""
    source: str | None = None
    """A digest of what the pin holds for: the image's URL and checksum, and the annotation look-again."""
    pinned: str | None = None
    """The digest that new machines get, at every site."""
    published: str | None = None
    """The one that the checksum file last gave."""
    replaced: str | None = None
    """An earlier pin, which could no longer be had."""


class ClassFacts(Facts):
    kind: Literal["MachineClass"] = "MachineClass"
    verdict: Verdict | None = None


class ClassRecord(Record):
    PREFIX = "class"
    spec: ClassFacts
