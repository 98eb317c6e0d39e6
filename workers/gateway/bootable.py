"""Refuses a disk image that no server could start from, or that the agent would give up on half-way."""

import os
import struct
import uuid
import zlib
from collections.abc import Callable
from pathlib import Path

from temper.agent.disks import EFI_SYSTEM, Refused
from temper.agent.linux.boot_entry import choose_loader
from temper.agent.partitions import SECTOR, sector_size_of
from temper.agent.stream import BLOCK
from workers.gateway.fat import Fat, is_fat

_HEADER = struct.Struct("<12xII52xQIII")  # its length and CRC; the entries' first sector, count, length and CRC
_ENTRY = struct.Struct("<16s16xQQ")  # type, first sector, last sector
_MBR_TYPES, _PROTECTIVE = slice(450, 510, 16), 0xEE
_ISO_MARK = slice(32769, 32774)


class Unsupported(Exception):
    """Its text completes "The image ..."."""


def check_bootable(file: Path, size: int) -> None:
    with file.open("rb", buffering=0) as raw:

        def read(offset: int, length: int) -> bytes:
            return os.pread(raw.fileno(), length, min(offset, size)).ljust(length, b"\0")

        partitions = _partitions(read(0, BLOCK))
        # A checksum does not show an image that was cut short before it was published. Its own table does.
        for _, first, last in partitions:
            if (end := (max(first, last) + 1) * SECTOR) > size:
                raise Unsupported(f"is cut short: it has {size} bytes, and a partition that ends at {end}")
        efi = next((first * SECTOR for kind, first, _ in partitions if kind == uuid.UUID(EFI_SYSTEM).bytes_le), None)
        if efi is None:
            raise Unsupported("has no EFI system partition, so a server cannot boot it under UEFI")
        _check_loader(lambda offset, length: read(efi + offset, length))


def _partitions(head: bytes) -> list[tuple[bytes, int, int]]:
    if head[_ISO_MARK] == b"CD001":
        raise Unsupported("is an ISO, such as an installer's, and not the image of a disk")
    if (sector := sector_size_of(head)) is None:
        if head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<"):
            raise Unsupported("is an HTML or XML page, and has no GPT")
        raise Unsupported("has no GPT" + (", but at most an MBR" if head[510:512] == b"\x55\xaa" else ""))
    if sector != SECTOR:
        raise Unsupported(f"is for sectors of {sector} bytes, not {SECTOR}")
    if head[510:512] != b"\x55\xaa" or _PROTECTIVE not in head[_MBR_TYPES]:
        raise Unsupported("has a GPT with no protective MBR, so firmware does not see it")
    length, crc, table_at, count, entry_length, table_crc = _HEADER.unpack_from(head, SECTOR)
    header = head[SECTOR : SECTOR + 16] + bytes(4) + head[SECTOR + 20 : SECTOR + length]
    if zlib.crc32(header) != crc or entry_length < _ENTRY.size:
        raise Unsupported("has a damaged GPT")
    return _entries(head, table_at * SECTOR, count, entry_length, table_crc)


def _entries(head: bytes, start: int, count: int, length: int, crc: int) -> list[tuple[bytes, int, int]]:
    if (end := start + count * length) > len(head):  # the agent reads the partitions' ids from its first block
        raise Unsupported("has a GPT whose entries do not lie in its first MiB")
    if zlib.crc32(head[start:end]) != crc:
        raise Unsupported("has a damaged GPT")
    used = [entry for at in range(start, end, length) if any((entry := _ENTRY.unpack_from(head, at))[0])]
    if len(used) == count:
        raise Unsupported("has no free entry in its GPT for the first-boot partition")
    return used


def _check_loader(read: Callable[[int, int], bytes]) -> None:
    """A file system other than FAT is left for the firmware to judge."""
    first_sector = read(0, SECTOR)
    if not any(first_sector):
        raise Unsupported("has an EFI system partition with no file system")
    if is_fat(first_sector):
        try:
            choose_loader(Fat(read).efi_files())
        except Refused:
            raise Unsupported("has no boot loader for x86-64, such as EFI/BOOT/BOOTX64.EFI") from None
