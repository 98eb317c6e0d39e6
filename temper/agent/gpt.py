"""Reads the GUID partition table in `head`, the first bytes of a disk or an image. They may hold anything."""

import struct
import uuid
import zlib
from typing import NamedTuple

SECTOR = 512
SIGNATURE = b"EFI PART"
MAX_PARTITIONS = 128
_HEADER = struct.Struct("<12xII12xQ16x16sQIII")
_ENTRY = struct.Struct("<16s16sQQQ")
_ENTRY_IDS = 32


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


def sector_size_of(head: bytes) -> int | None:
    """The sector size that the GPT was made for. None if there is no GPT."""
    return next((size for size in (SECTOR, 4096) if head[size : size + len(SIGNATURE)] == SIGNATURE), None)


def header_of(head: bytes, sector: int = SECTOR) -> Header:
    """Checks nothing, not even that there is a GPT."""
    return Header._make(_HEADER.unpack(head[sector : sector + _HEADER.size].ljust(_HEADER.size, b"\0")))


def header_is_intact(head: bytes) -> bool:
    header = header_of(head)
    without_crc = head[SECTOR : SECTOR + 16] + bytes(4) + head[SECTOR + 20 : SECTOR + header.length]
    return zlib.crc32(without_crc) == header.crc and header.entry_length >= _ENTRY.size


def used_entries(head: bytes, header: Header, sector: int = SECTOR) -> list[Entry]:
    """Leaves out an entry whose ids lie beyond `head`."""
    starts = (header.entries_sector * sector + number * header.entry_length for number in range(header.entry_count))
    pieces = (head[start : start + _ENTRY.size] for start in starts if start + _ENTRY_IDS <= len(head))
    entries = (Entry._make(_ENTRY.unpack(piece.ljust(_ENTRY.size, b"\0"))) for piece in pieces)
    return [entry for entry in entries if any(entry.type_id)]


def partition_ids(head: bytes) -> list[str]:
    """Every copy of an image has the same ones."""
    sector = sector_size_of(head)
    if sector is None or len(head) < 2 * sector:
        return []
    header = header_of(head, sector)
    bounded = header._replace(entry_count=min(header.entry_count, MAX_PARTITIONS))
    return [str(uuid.UUID(bytes_le=entry.id)) for entry in used_entries(head, bounded, sector)]
