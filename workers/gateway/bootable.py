"""Finds out where a disk image can boot. It refuses one that boots nowhere, or that the agent would give up on."""

import contextlib
import os
import uuid
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

from temper.agent import gpt, mbr
from temper.agent.disks import BIOS_BOOT, EFI_SYSTEM, Refused
from temper.agent.fat import Fat, is_fat
from temper.agent.gpt import SECTOR
from temper.agent.linux.boot_entry import choose_loader
from temper.agent.stream import BLOCK, reader
from temper.api.machine_class import BootPlatform

Read = Callable[[int, int], bytes]

_ISO_MARK = slice(32769, 32774)
_UNDER_UEFI: dict[str, BootPlatform] = {"amd64": "amd64/UEFI", "arm64": "arm64/UEFI"}
_LEGACY_BIOS_BOOTABLE = 1 << 2


class Unsupported(Exception):
    """Its text completes "The image ..."."""


def check_bootable(file: Path, size: int) -> list[BootPlatform]:
    """Returns where it boots."""
    with file.open("rb", buffering=0) as raw:

        def read(offset: int, length: int) -> bytes:
            return os.pread(raw.fileno(), length, min(offset, size)).ljust(length, b"\0")

        return _platforms(read, size)


def check_cached(file: Path, size: int) -> list[BootPlatform]:
    """The same for an image that is a stream already."""
    with file.open("rb") as stored:
        return _platforms(reader(stored), size)


def _platforms(read: Read, size: int) -> list[BootPlatform]:
    head = read(0, BLOCK)
    if head[_ISO_MARK] == b"CD001":
        raise Unsupported("is an ISO, such as an installer's, and not the image of a disk")
    return _with_gpt(head, read, size) if gpt.sector_size_of(head) else _with_mbr(head, read, size)


def _with_gpt(head: bytes, read: Read, size: int) -> list[BootPlatform]:
    partitions = _partitions(head)
    _check_whole((max(entry.first_sector, entry.last_sector) + 1 for entry in partitions), size)
    for_bios = [
        entry.first_sector
        for entry in partitions
        if entry.type_id == uuid.UUID(BIOS_BOOT).bytes_le or entry.attributes & _LEGACY_BIOS_BOOTABLE
    ]
    by_bios: list[BootPlatform] = ["amd64/Legacy"] if _boots_by_bios(head, read, for_bios) else []
    try:
        return [*_under_uefi(partitions, read), *by_bios]
    except Unsupported as lack:
        if not by_bios:
            raise Unsupported(f"{lack}, and has no boot loader for a BIOS either") from None
        return by_bios


def _with_mbr(head: bytes, read: Read, size: int) -> list[BootPlatform]:
    if head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<"):
        raise Unsupported("is an HTML or XML page, and has no GPT or MBR")
    if cause := mbr.obstacle(head):
        raise Unsupported(cause)
    partitions = mbr.used_entries(head).values()
    _check_whole((entry.first_sector + entry.sectors for entry in partitions), size)
    active = [entry.first_sector for entry in partitions if entry.flag == mbr.ACTIVE]
    if not _boots_by_bios(head, read, active):
        raise Unsupported("has no boot loader for a BIOS, and has an MBR where UEFI needs a GPT")
    return ["amd64/Legacy"]


def _check_whole(end_sectors: Iterable[int], size: int) -> None:
    """A checksum does not show an image that was cut short before it was published. Its own table does."""
    if (end := max(end_sectors, default=0) * SECTOR) > size:
        raise Unsupported(f"is cut short: it has {size} bytes, and a partition that ends at {end}")


def _boots_by_bios(head: bytes, read: Read, marked: list[int]) -> bool:
    """Partitioning tools leave boot code on disks that do not boot, so what it would load must be there too.

    GRUB's code names that sector. Other code looks for a partition that is `marked` for it.
    """
    code = head[mbr.BOOT_CODE]
    onward = [int.from_bytes(code[mbr.GRUB_CORE_SECTOR], "little")] if b"GRUB " in code else marked
    loaded = (read(sector * SECTOR, SECTOR) for sector in onward if sector)
    return any(code) and any(any(sector) and not sector.startswith(gpt.SIGNATURE) for sector in loaded)


def _partitions(head: bytes) -> list[gpt.Entry]:
    if (sector := gpt.sector_size_of(head)) != SECTOR:
        raise Unsupported(f"is for sectors of {sector} bytes, not {SECTOR}")
    if not mbr.is_protective(head):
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


def _under_uefi(partitions: list[gpt.Entry], read: Read) -> list[BootPlatform]:
    efi_type = uuid.UUID(EFI_SYSTEM).bytes_le
    efi = next((entry.first_sector * SECTOR for entry in partitions if entry.type_id == efi_type), None)
    if efi is None:
        raise Unsupported("has no EFI system partition")
    if not any(first_sector := read(efi, SECTOR)):
        raise Unsupported("has an EFI system partition with no file system")
    if not is_fat(first_sector):
        return ["amd64/UEFI"]  # it cannot be checked, and the firmware may be able to read it
    files, found = Fat(read, efi).efi_files(), []
    for architecture, platform in _UNDER_UEFI.items():
        with contextlib.suppress(Refused):
            choose_loader(files, architecture)
            found.append(platform)
    if not found:
        raise Unsupported("has no boot loader for UEFI, such as EFI/BOOT/BOOTX64.EFI or BOOTAA64.EFI")
    return found
