"""Writes an install to a disk, and erases one. Either may be cut short at any byte and done again."""

import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from temper.agent import stream
from temper.agent.platform import Device, Platform
from temper.agent.stamp import (
    EDGE,
    FIRST_BOOT_BYTES,
    GPT,
    MIB,
    STAMP_BYTES,
    first_boot_offset,
    stamp_offset,
    write_stamp,
)

SECTOR = 512
EFI_SYSTEM = "C12A7328-F81F-11D2-BA4B-00A0C93EC93B"
LINUX_DATA = "0FC63DAF-8483-4772-8E79-3D69D8477DE4"
FIRST_BOOT_NAME = "temper-first-boot"


class Refused(Exception):
    """The order cannot be carried out, now or later."""


@dataclass(frozen=True)
class Partition:
    number: int
    offset: int
    size: int
    type: str
    name: str


def partitions(platform: Platform, path: str) -> list[Partition]:
    try:
        table = json.loads(platform.run("sfdisk", "--json", path))["partitiontable"]
    except subprocess.CalledProcessError:
        return []  # it has no table
    sector = table["sectorsize"]
    return [
        Partition(
            number=int(each["node"].removeprefix(path).lstrip("-part")),
            offset=each["start"] * sector,
            size=each["size"] * sector,
            type=each["type"],
            name=each.get("name", ""),
        )
        for each in table.get("partitions", [])
    ]


def write_install(
    platform: Platform, device: Device, order: dict[str, Any], seed: bytes, read: Callable[[int], bytes]
) -> None:
    path, install, expected = order["disk"], order["install"], order["image"]
    seed_at = first_boot_offset(device.size)
    if expected["size"] > seed_at:
        raise Refused(
            f"the image needs {expected['size'] // MIB} MiB, and the disk has room for {max(seed_at, 0) // MIB}"
        )
    if len(seed) > FIRST_BOOT_BYTES - STAMP_BYTES:
        raise Refused("the first-boot data is too large")
    blocks = stream.blocks(read, expected["size"], expected["content"])
    _, head = next(blocks, (0, b""))
    if head[SECTOR : SECTOR + len(GPT)] != GPT:
        raise Refused("the image has no GPT of 512-byte sectors")

    write_stamp(device, install, "Writing")  # from here on, whatever the disk holds is known to be this install's
    _clear_signatures(platform, device, path)
    reached = len(head)
    for offset, data in blocks:
        device.zero(reached, offset - reached)  # a hole is not sent, but the old content must not show through it
        device.write(offset, data)
        reached = offset + len(data)
    device.zero(reached, expected["size"] - reached)
    device.write(0, head)  # its partition table comes last, so that half an image never boots
    device.write(seed_at, seed)
    device.sync()

    platform.run("sfdisk", "--relocate", "gpt-bak-std", path)
    old_backup = int.from_bytes(head[SECTOR + 32 : SECTOR + 40], "little") * SECTOR
    if 2 * SECTOR < old_backup < reached and device.read(old_backup, len(GPT)) == GPT:
        device.write(old_backup, bytes(SECTOR))  # sfdisk leaves it, for recovery tools to find after an erase
    platform.run("sfdisk", "--disk-id", path, install)
    entry = f"start={seed_at // SECTOR},size={FIRST_BOOT_BYTES // SECTOR},type={LINUX_DATA},name={FIRST_BOOT_NAME}\n"
    platform.run(
        "sfdisk", "--append", "--no-reread", "--no-tell-kernel", "--wipe-partitions", "never", path, stdin=entry
    )
    efi = next((each for each in partitions(platform, path) if each.type == EFI_SYSTEM), None)
    if efi is None:
        raise Refused("the image has no EFI system partition")
    platform.add_boot_entry(path, efi.number)
    write_stamp(device, install, "Installed")


def erase_install(platform: Platform, device: Device, order: dict[str, Any]) -> None:
    if first_boot_offset(device.size) <= 0:
        raise Refused("the disk is too small to be a root disk")
    write_stamp(device, order["install"], "Erasing")
    _clear_signatures(platform, device, order["disk"])
    device.write(stamp_offset(device.size), bytes(STAMP_BYTES))
    device.sync()


def _clear_signatures(platform: Platform, device: Device, path: str) -> None:
    """Both ends of each partition and then of the disk, and all the first-boot data. The stamp stays."""
    for each in partitions(platform, path):
        edge = min(EDGE, each.size)
        _zero(device, each.offset, each.offset + edge)
        _zero(device, each.offset + each.size - edge, each.offset + each.size)
    device.sync()  # once the table is gone, nobody can find the partitions again
    _zero(device, first_boot_offset(device.size), device.size)
    _zero(device, 0, EDGE)
    device.sync()


def _zero(device: Device, start: int, end: int) -> None:
    stamp, end = stamp_offset(device.size), min(end, device.size)
    for low, high in ((start, min(end, stamp)), (max(start, stamp + STAMP_BYTES), end)):
        if low < high:
            device.zero(low, high - low)
