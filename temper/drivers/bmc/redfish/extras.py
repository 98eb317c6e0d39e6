"""Reads pages that no install depends on, and that BMCs often get wrong."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from temper.api.base import Json
from temper.api.problems import one_line
from temper.drivers.bmc.redfish.errors import NO_ANSWER, ODD_ANSWER, Misbehaved, Unsupported
from temper.drivers.bmc.redfish.line import MAX_MEMBERS, Line

SECONDS = 15
"""For all pages of one reading. A slow BMC with many drives must still be registered."""

T = TypeVar("T")


class Extras:
    def __init__(self, line: Line) -> None:
        self._line = line
        self._until = time.monotonic() + SECONDS

    def page(self, link: Json | None) -> Json:
        if time.monotonic() > self._until:
            raise TimeoutError
        return self._line.read_if_present((link or {}).get("@odata.id"))

    def pages(self, links: list[Json] | None) -> Iterator[Json]:
        """Of the parts that are there: an empty slot has a page too."""
        if len(links or []) > MAX_MEMBERS:
            raise ValueError("a part of the list would pass for all of it")
        for page in map(self.page, links or []):
            if page and (page.get("Status") or {}).get("State") != "Absent":
                yield page

    def members(self, collection: Json | None) -> Iterator[Json]:
        return self.pages(self.page(collection).get("Members"))


def if_told(read: Callable[[], T]) -> T | None:
    with contextlib.suppress(Misbehaved, Unsupported, *NO_ANSWER, *ODD_ANSWER):
        return read()
    return None


def text(value: object) -> str | None:
    return one_line(str(value or ""))[:256] or None
