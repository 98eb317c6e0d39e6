"""The GUID partition table in `head`, the first bytes of a disk or an image. They may hold anything."""

import struct
import uuid
import zlib
from typing import NamedTuple

SECTOR, LARGE_SECTOR = 512, 4096
SIGNATURE = b"EFI PART"
MAX_PARTITIONS = 128
_HEADER = struct.Struct("<12xII12xQ16x16sQIII")
_ENTRY = struct.Struct("<16s16sQQQ72s")
_ENTRY_IDS = 32
_UP_TO_ACTIVE_FLAG = 447  # of the MBR's first entry


class Header(NamedTuple):
    length: int
    crc: int
    backup_sector: int
    disk_id: bytes
    """In the byte order of `UUID.bytes_le`, as are an entry's ids."""
    entries_sector: int
    entry_count: int
    entry_length: int
    entries_crc: int


class Entry(NamedTuple):
    type_id: bytes
    id: bytes
    first_sector: int
    last_sector: int
    attributes: int
    name: bytes


def sector_size_of(head: bytes) -> int | None:
    """The sector size that the GPT was made for. None if there is no GPT."""
    return next((size for size in (SECTOR, LARGE_SECTOR) if head[size : size + len(SIGNATURE)] == SIGNATURE), None)


def header_of(head: bytes, sector: int = SECTOR) -> Header:
    """Checks nothing, not even that there is a GPT."""
    return Header._make(_HEADER.unpack(head[sector : sector + _HEADER.size].ljust(_HEADER.size, b"\0")))


def header_is_intact(head: bytes) -> bool:
    header = header_of(head)
    without_crc = head[SECTOR : SECTOR + 16] + bytes(4) + head[SECTOR + 20 : SECTOR + header.length]
    return zlib.crc32(without_crc) == header.crc and header.entry_length >= _ENTRY.size


def used_entries(head: bytes, header: Header, sector: int = SECTOR) -> list[Entry]:
    return list(numbered_entries(head, header, sector).values())


def numbered_entries(head: bytes, header: Header, sector: int = SECTOR) -> dict[int, Entry]:
    """The used ones, by their partition's number. Leaves out an entry whose ids lie beyond `head`."""
    starts = (header.entries_sector * sector + number * header.entry_length for number in range(header.entry_count))
    pieces = (head[start : start + _ENTRY.size] for start in starts if start + _ENTRY_IDS <= len(head))
    entries = (Entry._make(_ENTRY.unpack(piece.ljust(_ENTRY.size, b"\0"))) for piece in pieces)
    return {number: entry for number, entry in enumerate(entries, 1) if any(entry.type_id)}


def partition_ids(head: bytes) -> list[str]:
    """Every copy of an image has the same ones."""
    return [str(uuid.UUID(bytes_le=entry.id)) for entry in _first_entries(head)]


def extents(head: bytes) -> list[tuple[int, int]]:
    """The offset and the size of each partition, in bytes."""
    sector = sector_size_of(head) or SECTOR
    return [
        (entry.first_sector * sector, (entry.last_sector + 1 - entry.first_sector) * sector)
        for entry in _first_entries(head)
    ]


def _first_entries(head: bytes) -> list[Entry]:
    sector = sector_size_of(head)
    if sector is None or len(head) < 2 * sector:
        return []
    header = header_of(head, sector)
    return used_entries(head, header._replace(entry_count=min(header.entry_count, MAX_PARTITIONS)), sector)


def primary_table(head: bytes, entries: dict[int, Entry], sector: int, sectors: int) -> bytes:
    """The start of a disk of so many sectors: the boot code of `head`, a protective MBR, and a GPT of `entries`."""
    old, unused = header_of(head), bytes(_ENTRY.size)
    listing = b"".join(_ENTRY.pack(*entries[n]) if n in entries else unused for n in range(1, old.entry_count + 1))
    reserved = 2 + -(-len(listing) // sector)
    places = struct.pack("<QQQQ", 1, sectors - 1, reserved, sectors - reserved)  # itself, its backup, the usable range
    rest = bytes(4) + places + old.disk_id + struct.pack("<QIII", 2, old.entry_count, _ENTRY.size, zlib.crc32(listing))
    start = SIGNATURE + struct.pack("<II", 0x10000, _HEADER.size)  # version 1.0
    header = start + struct.pack("<I", zlib.crc32(start + bytes(4) + rest)) + rest
    protective = b"\0\2\0\xee\xff\xff\xff" + struct.pack("<II", 1, min(sectors - 1, 2**32 - 1))
    first = (head[:_UP_TO_ACTIVE_FLAG] + protective).ljust(SECTOR - 2, b"\0") + head[SECTOR - 2 : SECTOR]
    return first.ljust(sector, b"\0") + header.ljust(sector, b"\0") + listing
