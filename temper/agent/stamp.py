"""The stamp that names a disk's install, and what else can be told by looking at a disk.

The stamp is the last block of the first-boot partition, which ends 1 MiB before the disk does. So it can be
found with no partition table, and a root partition that grows stops short of it.
"""

import functools
import hashlib
import json
import uuid
from collections.abc import Iterator
from typing import Any

from temper.agent import gpt, mbr, md
from temper.agent.platform import Device

MIB = 2**20
EDGE = 4 * MIB
"""Partition tables and the signatures of file systems, RAID and volume managers lie this close to an end."""
SAMPLES, SAMPLE_BYTES = 1024, 256 * 1024
"""Reading all of a disk would take hours. This many samples take a spinning disk some seconds."""
FIRST_BOOT_BYTES = 8 * MIB
STAMP_BYTES = 4096
MAGIC = b"TEMPER STAMP\n"
FORMAT = 1


def first_boot_offset(size: int) -> int:
    return (size // MIB - 1) * MIB - FIRST_BOOT_BYTES


def stamp_offset(size: int) -> int:
    return first_boot_offset(size) + FIRST_BOOT_BYTES - STAMP_BYTES


def disk_ids(install: str) -> tuple[uuid.UUID, uuid.UUID]:
    """By which the GPT of a root disk names its install, and that of a mirror's second disk."""
    return uuid.UUID(install), uuid.uuid5(uuid.UUID(install), "second half")


def write_stamp(device: Device, install: str, state: str) -> None:
    """All before it is on the disk first, and so is the stamp before anything after it."""
    stamp = MAGIC + json.dumps({"format": FORMAT, "install": install, "state": state}).encode()
    device.sync()
    device.write(stamp_offset(device.size), stamp.ljust(STAMP_BYTES, b"\0"))
    device.sync()


def samples(device: Device) -> Iterator[tuple[int, bytes]]:
    """Pieces from all over the disk, each with its offset. Of a small disk that is all of it."""
    stride = max(device.size // SAMPLES // SAMPLE_BYTES, 1) * SAMPLE_BYTES
    for offset in range(0, device.size, stride):
        yield offset, device.read(offset, min(SAMPLE_BYTES, device.size - offset))


@functools.lru_cache(4)
def zeros(length: int) -> bytes:
    """Kept, since making them anew for each sample would cost more than comparing them does."""
    return bytes(length)


def is_zero(data: bytes) -> bool:
    return data == zeros(len(data))


def partition_ids(head: bytes) -> list[str]:
    return gpt.partition_ids(head) or mbr.partition_ids(head)


def examine(device: Device) -> dict[str, Any]:
    edge = min(EDGE, device.size)
    head, tail = device.read(0, edge), device.read(device.size - edge, edge)
    content: dict[str, Any] = {"state": "Unknown", "fingerprint": hashlib.sha256(head + tail).hexdigest()}
    if is_zero(head) and is_zero(tail):
        blank = all(is_zero(data) for _, data in samples(device))
        return content | ({"state": "Blank"} if blank else {"blankEnds": True})
    return content | {"partitions": partition_ids(head)} | _read_arrays(device, head) | _read_stamp(device, head)


def _read_arrays(device: Device, head: bytes) -> dict[str, Any]:
    by_mbr = [
        (entry.first_sector * gpt.SECTOR, entry.sectors * gpt.SECTOR) for entry in mbr.used_entries(head).values()
    ]
    arrays = [array for extent in gpt.extents(head) or by_mbr if (array := md.array_on(device, *extent))]
    return {"arrays": arrays} if arrays else {}


def _read_stamp(device: Device, head: bytes) -> dict[str, Any]:
    if first_boot_offset(device.size) <= 0:
        return {}
    block = device.read(stamp_offset(device.size), STAMP_BYTES)
    try:
        stamp = json.loads(block.removeprefix(MAGIC).rstrip(b"\0"))
        if block.startswith(MAGIC) and stamp["format"] > FORMAT:
            return {"newerStamp": True}
        install, state = uuid.UUID(stamp["install"]), stamp["state"]
        known = block.startswith(MAGIC) and stamp["format"] == FORMAT and state in ("Writing", "Installed", "Erasing")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}
    # Another installer may leave the end of the disk alone. It will not leave a table that names the install.
    disk_id = gpt.header_of(head, gpt.sector_size_of(head) or gpt.SECTOR).disk_id
    in_gpt = uuid.UUID(bytes_le=disk_id) in disk_ids(str(install))
    is_named = in_gpt or mbr.names_install(head, install, first_boot_offset(device.size))
    if not known or (state == "Installed" and not is_named):
        return {}
    return {"install": str(install), "state": state}
