"""Finds the seed's file systems and their files, and changes those where they lie.

It is a FAT, or two, or the ISO 9660 file system that earlier releases wrote. In all, each file lies in one piece.
"""

import json
import struct
from collections.abc import Iterator

from temper.agent.disks import Refused
from temper.agent.platform import Device
from temper.agent.stamp import FIRST_BOOT_BYTES, MIB, STAMP_BYTES, first_boot_offset

VENDOR_DATA, AS_JSON = "vendor-data", "openstack/latest/vendor_data.json"
"""NoCloud's file, and ConfigDrive's with the same text."""

BLOCK = 2048
JOLIET_DESCRIPTOR = 17 * BLOCK
ROOT_RECORD = 156
LONG_NAME, FOLDER = 0x0F, 0x10
MAX_DEPTH = 3

Place = tuple[str, int, int]
"""A file's path, offset and size."""


def overwrite(device: Device, files: dict[str, str]) -> None:
    """Each file keeps its place and its size. So a power cut spoils only files that the repeat writes anew."""
    start = first_boot_offset(device.size)
    places = {name: (offset, size) for name, offset, size in _listing(device.read(start, FIRST_BOOT_BYTES))}
    if VENDOR_DATA in files and AS_JSON in places:
        files = files | {AS_JSON: json.dumps(files[VENDOR_DATA])}
    for name, text in files.items():
        offset, size = places.get(name, (0, 0))
        if len(text.encode()) > size or offset + size > FIRST_BOOT_BYTES - STAMP_BYTES:
            raise Refused(f"its first-boot partition has no room for a new {name}")
    for name, text in files.items():
        offset, size = places[name]
        device.write(start + offset, text.encode().ljust(size, b"\n"))
    device.sync()


def files_in(seed: bytes) -> dict[str, bytes]:
    return {name: seed[offset : offset + size] for name, offset, size in _listing(seed)}


def extents(seed: bytes) -> list[tuple[int, int]]:
    """The offset and the size of a partition for each file system. Together they fill the room for the seed."""
    if _is_fat(seed, 0) and _is_fat(seed, second := next_offset(seed)):
        return [(0, second), (second, FIRST_BOOT_BYTES - second)]
    return [(0, FIRST_BOOT_BYTES)]


def next_offset(fat: bytes) -> int:
    """Where a second file system begins: at the first whole MiB that this one leaves free."""
    sector, sectors = struct.unpack_from("<11xH6xH", fat)
    return int(sector * sectors + MIB - 1) // MIB * MIB


def _is_fat(seed: bytes, at: int) -> bool:
    return seed[at + 54 : at + 59] == b"FAT12"


def _listing(seed: bytes) -> Iterator[Place]:
    for start, _ in extents(seed):
        yield from _in_fat(seed, start) if _is_fat(seed, start) else _in_iso(seed)


def _in_fat(seed: bytes, begin: int) -> Iterator[Place]:
    """As Temper makes it: a cluster is one sector, and so is a folder."""
    sector, reserved, tables, table_sectors = struct.unpack_from("<11xHxHB5xH", seed, begin)
    root = begin + (reserved + tables * table_sectors) * sector

    def walk(at: int, path: str) -> Iterator[Place]:
        long_name = b""
        for entry in (seed[start : start + 32] for start in range(at, min(at + sector, len(seed) - 31), 32)):
            attributes, cluster, size = struct.unpack("<11xB14xHI", entry)
            offset = root + (cluster - 1) * sector  # the first cluster is number 2, and follows the root folder
            if attributes == LONG_NAME:  # its pieces come last first
                long_name = entry[1:11] + entry[14:26] + entry[28:] + long_name
            elif long_name:
                name, long_name = path + long_name.decode("utf-16-le", "replace").partition("\0")[0], b""
                if not attributes & FOLDER:
                    yield name, offset, size
                elif name.count("/") < MAX_DEPTH:
                    yield from walk(offset, f"{name}/")

    return walk(root, "")


def _in_iso(seed: bytes) -> Iterator[Place]:
    """A file's Joliet name and its Rock Ridge name lead to the same bytes."""
    descriptor = seed[JOLIET_DESCRIPTOR : JOLIET_DESCRIPTOR + BLOCK]
    if not descriptor.startswith(b"\x02CD001"):
        return
    _, offset, _ = _parse(descriptor[ROOT_RECORD:])
    records = seed[offset : offset + BLOCK]
    while len(records) > 33 and records[0]:
        yield _parse(records)
        records = records[records[0] :]


def _parse(record: bytes) -> Place:
    block, size, length = struct.unpack_from("<2xI4xI18xB", record)
    return record[33 : 33 + length].decode("utf-16-be", "replace"), block * BLOCK, size
