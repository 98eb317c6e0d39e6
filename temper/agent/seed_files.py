"""Changes files of the first-boot partition, an ISO 9660 file system, where they lie."""

import struct
from collections.abc import Iterator

from temper.agent.disks import Refused
from temper.agent.platform import Device
from temper.agent.stamp import FIRST_BOOT_BYTES, STAMP_BYTES, first_boot_offset

BLOCK = 2048
JOLIET_DESCRIPTOR = 17 * BLOCK
ROOT_RECORD = 156


def overwrite(device: Device, files: dict[str, str]) -> None:
    """Each file keeps its place and its size. So a power cut spoils only files that the repeat writes anew."""
    start = first_boot_offset(device.size)
    places = {name: (offset, size) for name, offset, size in _listing(device, start)}
    for name, text in files.items():
        offset, size = places.get(name, (0, 0))
        if len(text.encode()) > size or offset + size > FIRST_BOOT_BYTES - STAMP_BYTES:
            raise Refused(f"its first-boot partition has no room for a new {name}")
    for name, text in files.items():
        offset, size = places[name]
        device.write(start + offset, text.encode().ljust(size, b"\n"))
    device.sync()


def _listing(device: Device, start: int) -> Iterator[tuple[str, int, int]]:
    """The name, offset and size of each file. Its Joliet name and its Rock Ridge name lead to the same bytes."""
    descriptor = device.read(start + JOLIET_DESCRIPTOR, BLOCK)
    if not descriptor.startswith(b"\x02CD001"):
        return
    _, offset, _ = _parse(descriptor[ROOT_RECORD:])
    records = device.read(start + offset, BLOCK) if offset < FIRST_BOOT_BYTES else b""
    while len(records) > 33 and records[0]:
        yield _parse(records)
        records = records[records[0] :]


def _parse(record: bytes) -> tuple[str, int, int]:
    block, size, length = struct.unpack_from("<2xI4xI18xB", record)
    return record[33 : 33 + length].decode("utf-16-be", "replace"), block * BLOCK, size
