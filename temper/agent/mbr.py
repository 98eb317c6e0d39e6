"""The partition table of an image that has no GPT. `head` is its first bytes, which may hold anything.

An MBR has no room for the install's id, and its 32-bit signature must stay: `root=PARTUUID=` quotes it. So the id goes
into the last sector of the first MiB, which partitioning tools leave free.
"""

import struct
import uuid
from typing import NamedTuple

from temper.agent.disks import Refused
from temper.agent.gpt import SECTOR

MAX_DISK_BYTES = 2**32 * SECTOR
BOOT_CODE = slice(0, 440)
GRUB_CORE_SECTOR = slice(0x5C, 0x64)
"""Where GRUB's boot code says in which sector the rest of it begins."""
BOOT_MARK = b"\x55\xaa"
ACTIVE, PROTECTIVE, LINUX = 0x80, 0xEE, 0x83
_SIGNATURE = slice(440, 444)
_ENTRIES_AT = 446
_ENTRY = struct.Struct("<B3sB3sII")
_NO_CHS = b"\xfe\xff\xff"  # says that only the sector numbers count
_ID_SECTOR = 2047
_ID = slice(_ID_SECTOR * SECTOR, (_ID_SECTOR + 1) * SECTOR)


class Entry(NamedTuple):
    flag: int
    first_chs: bytes
    type: int
    last_chs: bytes
    first_sector: int
    sectors: int


def used_entries(head: bytes) -> dict[int, Entry]:
    """The primary partitions, by number. There are none if the first sector is no MBR."""
    if head[SECTOR - 2 : SECTOR] != BOOT_MARK:
        return {}
    entries = [Entry._make(fields) for fields in _ENTRY.iter_unpack(head[_ENTRIES_AT : SECTOR - 2])]
    if any(entry.flag not in (0, ACTIVE) for entry in entries):  # a file system's first sector has the mark too
        return {}
    return {number: entry for number, entry in enumerate(entries, 1) if entry.type or entry.sectors}


def is_protective(head: bytes) -> bool:
    """Whether it says that the disk has a GPT."""
    return head[SECTOR - 2 : SECTOR] == BOOT_MARK and PROTECTIVE in head[_ENTRIES_AT + 4 : SECTOR - 2 : _ENTRY.size]


def with_flags_of(original: bytes, sector: bytes) -> bytes:
    """`sector`, with each entry marked active that is so in `original`."""
    changed, flags = bytearray(sector), slice(_ENTRIES_AT, SECTOR - 2, _ENTRY.size)
    changed[flags] = original[flags]
    return bytes(changed)


def partition_ids(head: bytes) -> list[str]:
    """As Linux spells their PARTUUIDs."""
    signature = int.from_bytes(head[_SIGNATURE], "little")
    return [] if is_protective(head) else [f"{signature:08x}-{number:02x}" for number in used_entries(head)]


def obstacle(head: bytes) -> str | None:
    """Why the image cannot take the first-boot partition and the install's id. It completes "The image ..."."""
    entries = used_entries(head)
    if is_protective(head):
        return "has a protective MBR, and no GPT"
    if not entries:
        return "has no GPT or MBR"
    if len(entries) == 4:
        return "has no free entry in its MBR for the first-boot partition"
    if head[_ID] != bytes(SECTOR) or any(entry.first_sector <= _ID_SECTOR for entry in entries.values()):
        return (
            f"has an MBR and uses sector {_ID_SECTOR}, which must be free; its partitions must start at 1 MiB or later"
        )
    return None


def with_install(head: bytes, install: str, offset: int, size: int) -> bytes:
    """With the install's id, and an entry for the first-boot partition at `offset`. All else stays as it is."""
    if cause := obstacle(head):
        raise Refused(f"the image {cause}")
    if offset + size > MAX_DISK_BYTES:
        raise Refused("the image has an MBR, which cannot reach the end of a disk of over 2 TiB")
    changed = bytearray(head)
    _put(changed, _free_numbers(head)[0], offset, size)
    changed[_ID] = _id_sector(uuid.UUID(install))
    return bytes(changed)


def with_split(head: bytes, extents: list[tuple[int, int]]) -> bytes:
    """With the partition that begins at the first of these divided into all of them, if there are entries for that."""
    whole = [number for number, entry in used_entries(head).items() if entry.first_sector * SECTOR == extents[0][0]]
    changed, numbers = bytearray(head), whole + _free_numbers(head)
    if len(numbers) >= len(extents):
        for number, extent in zip(numbers, extents, strict=False):
            _put(changed, number, *extent)
    return bytes(changed)


def _free_numbers(head: bytes) -> list[int]:
    return sorted({1, 2, 3, 4} - set(used_entries(head)))


def _put(head: bytearray, number: int, offset: int, size: int) -> None:
    entry = Entry(0, _NO_CHS, LINUX, _NO_CHS, offset // SECTOR, size // SECTOR)
    _ENTRY.pack_into(head, _ENTRIES_AT + (number - 1) * _ENTRY.size, *entry)


def names_install(head: bytes, install: uuid.UUID, offset: int) -> bool:
    """An installer that only partitions anew leaves the id. It does not leave the first-boot partition at `offset`."""
    starts = [entry.first_sector * SECTOR for entry in used_entries(head).values()]
    return head[_ID] == _id_sector(install) and offset in starts


def _id_sector(install: uuid.UUID) -> bytes:
    return f"TEMPER INSTALL {install}\n".encode().ljust(SECTOR, b"\0")
