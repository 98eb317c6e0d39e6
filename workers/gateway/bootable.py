"""Refuses a disk image that no server could start from, or that the agent would give up on half-way."""

import os
import uuid
import zlib
from collections.abc import Callable
from pathlib import Path

from temper.agent import gpt
from temper.agent.disks import EFI_SYSTEM, Refused
from temper.agent.gpt import SECTOR
from temper.agent.linux.boot_entry import choose_loader
from temper.agent.stream import BLOCK
from workers.gateway.fat import Fat, is_fat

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
        for entry in partitions:
            if (end := (max(entry.first_sector, entry.last_sector) + 1) * SECTOR) > size:
                raise Unsupported(f"is cut short: it has {size} bytes, and a partition that ends at {end}")
        efi_type = uuid.UUID(EFI_SYSTEM).bytes_le
        efi = next((entry.first_sector * SECTOR for entry in partitions if entry.type_id == efi_type), None)
        if efi is None:
            raise Unsupported("has no EFI system partition, so a server cannot boot it under UEFI")
        _check_loader(lambda offset, length: read(efi + offset, length))


def _partitions(head: bytes) -> list[gpt.Entry]:
    if head[_ISO_MARK] == b"CD001":
        raise Unsupported("is an ISO, such as an installer's, and not the image of a disk")
    if (sector := gpt.sector_size_of(head)) is None:
        if head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<"):
            raise Unsupported("is an HTML or XML page, and has no GPT")
        raise Unsupported("has no GPT" + (", but at most an MBR" if head[510:512] == b"\x55\xaa" else ""))
    if sector != SECTOR:
        raise Unsupported(f"is for sectors of {sector} bytes, not {SECTOR}")
    if head[510:512] != b"\x55\xaa" or _PROTECTIVE not in head[_MBR_TYPES]:
        raise Unsupported("has a GPT with no protective MBR, so firmware does not see it")
    if not gpt.header_is_intact(head):
        raise Unsupported("has a damaged GPT")
    return _entries(head, gpt.header_of(head))


def _entries(head: bytes, header: gpt.Header) -> list[gpt.Entry]:
    start = header.entries_sector * SECTOR
    end = start + header.entry_count * header.entry_length
    if end > len(head):  # the agent reads the partitions' ids from the image's first block
        raise Unsupported("has a GPT whose entries do not lie in its first MiB")
    if zlib.crc32(head[start:end]) != header.entries_crc:
        raise Unsupported("has a damaged GPT")
    used = gpt.used_entries(head, header)
    if len(used) == header.entry_count:
        raise Unsupported("has no free entry in its GPT for the first-boot partition")
    return used


def _check_loader(read: Callable[[int, int], bytes]) -> None:
    """A file system other than FAT is not checked, since the firmware may be able to read it."""
    first_sector = read(0, SECTOR)
    if not any(first_sector):
        raise Unsupported("has an EFI system partition with no file system")
    if is_fat(first_sector):
        try:
            choose_loader(Fat(read).efi_files())
        except Refused:
            raise Unsupported("has no boot loader for x86-64, such as EFI/BOOT/BOOTX64.EFI") from None
