"""Where on a disk each part of an image goes, when that is not simply where the image has it."""

import bisect
import itertools
import uuid
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from temper.agent import gpt
from temper.agent.disks import BIOS_BOOT, Refused
from temper.agent.gpt import SECTOR
from temper.agent.stamp import MIB
from temper.agent.stream import Block


class Place(NamedTuple):
    """Of one partition, in bytes."""

    number: int
    entry: gpt.Entry
    offset: int
    size: int

    @property
    def end(self) -> int:
        return self.offset + self.size

    def has_type(self, type_id: str) -> bool:
        return self.entry.type_id == uuid.UUID(type_id).bytes_le


class Placement(NamedTuple):
    heads: list[bytes]
    """The first block of each disk, with its partition table."""
    length: int
    """How much of the image is written."""
    gaps: tuple[int, ...] = ()
    """At each of these offsets of the image, a MiB is left free on the disk."""

    def on_disk(self, offset: int) -> int:
        return offset + MIB * bisect.bisect_right(self.gaps, offset)

    def moved(self, blocks: Iterable[Block]) -> Iterator[Block]:
        for offset, data in blocks:
            end = min(offset + len(data), self.length)
            edges = [offset, *(gap for gap in self.gaps if offset < gap < end), end]
            for low, high in itertools.pairwise(edges):
                if low < high:
                    yield self.on_disk(low), data[low - offset : high - offset]


def places_in(head: bytes) -> list[Place]:
    """The partitions of an image with a GPT, in the order in which they lie."""
    places = [
        Place(number, entry, entry.first_sector * SECTOR, (entry.last_sector + 1 - entry.first_sector) * SECTOR)
        for number, entry in gpt.numbered_entries(head, gpt.header_of(head)).items()
    ]
    return sorted(places, key=lambda place: place.offset)


def with_file_systems(places: list[Place]) -> list[Place]:
    return [place for place in places if not place.has_type(BIOS_BOOT)]


def obstacle(head: bytes, sector: int) -> str | None:
    """Why the image cannot get a new table, for a disk with such sectors. It completes "The image ..."."""
    if gpt.sector_size_of(head) != SECTOR:
        return "has no GPT"
    if not (places := with_file_systems(places_in(head))):
        return "has no partition"
    for free_from, place in zip([0, *(place.end for place in places)], places, strict=False):
        if place.size <= 0 or place.offset < free_from:
            return f"has a partition, number {place.number}, that is empty or overlaps another"
        if place.offset < MIB:
            return f"has a partition, number {place.number}, that starts in its first MiB"
        if place.offset % sector:
            return f"has a partition, number {place.number}, that does not start at a multiple of {sector} bytes"
    return None


def places_for(head: bytes, sector: int) -> list[Place]:
    """No BIOS starts a disk with large sectors. So its partition, which is seldom aligned for them, is left out."""
    if cause := obstacle(head, sector):
        raise Refused(f"the image {cause}")
    return places_in(head) if sector == SECTOR else with_file_systems(places_in(head))


def head_with(head: bytes, places: list[Place], sector: int, disk_size: int) -> bytes:
    """The image's first block with a GPT of these partitions, each rounded up to whole sectors."""
    entries = {
        place.number: place.entry._replace(first_sector=place.offset // sector, last_sector=(place.end - 1) // sector)
        for place in places
    }
    table = gpt.primary_table(head, entries, sector, disk_size // sector)
    kept_from = min(places[0].offset, len(head))  # a BIOS's boot loader may lie there
    return table.ljust(kept_from, b"\0") + head[kept_from:]
