"""Linux's RAID 1 on the disk, as `mdadm --create --metadata=1.0 --bitmap=internal --assume-clean` leaves it.

The superblock lies at a member's end, so firmware and boot loaders read either half as a plain partition. The agent
writes it itself: mdadm needs the kernel's driver for that, which could also assemble whatever else is on the disks.
"""

import struct
import time
import uuid

from temper.agent.gpt import SECTOR
from temper.agent.platform import Device

MAGIC = struct.pack("<II", 0xA92B4EFC, 1)
_PAGE = 4096
_BITMAP_BYTES, _BITMAP_HEADER_BYTES, _LEAST_CHUNK = 2**17, 256, 2**26
_ARRAY = struct.Struct("<8sI4x16s32sQI4xQ4xIi28x")  # features, id, name, time, level, size, members, bitmap's place
_MEMBER = struct.Struct("<8xQQ8xI4x16s8x")  # room for data, this superblock's place, number, id
_STATE = struct.Struct("<QQqII32x")  # time, events, how far it is in sync, checksum, number of roles
_BITMAP = struct.Struct("<4sI16sQQQ4xII")  # version, id, events, events when cleared, size, chunk, seconds to clear
_ID, _CHECKSUM_AT = slice(16, 32), 216
_HAS_BITMAP, _ALL_IN_SYNC, _EVENTS = 1, -1, 1


def array_id(install: str, partition: int) -> uuid.UUID:
    """The install's id but for its last byte. So a disk that has been added to the mirror later tells whose it is."""
    return uuid.UUID(bytes=uuid.UUID(install).bytes[:-1] + bytes([partition % 256]))


def make_member(device: Device, offset: int, size: int, array: uuid.UUID, name: str, role: int) -> None:
    """Of a partition whose other half holds the same files. What no file uses may differ, which does no harm."""
    at = _superblock_at(size)
    sectors = (at - _BITMAP_BYTES) // _BITMAP_BYTES * _BITMAP_BYTES // SECTOR
    chunk = _LEAST_CHUNK
    while sectors * SECTOR > chunk * 8 * (_BITMAP_BYTES - _BITMAP_HEADER_BYTES):
        chunk *= 2
    # With a bitmap, a cut of the power costs no copy of the whole disk.
    bitmap = _BITMAP.pack(b"bitm", 4, array.bytes, _EVENTS, _EVENTS, sectors, chunk, 5).ljust(_BITMAP_BYTES, b"\0")
    # To mdadm, an array of the host "any" is the system's own, whatever that is called.
    label, now = f"any:{name}".encode(), int(time.time())
    block = bytearray(
        _ARRAY.pack(MAGIC, _HAS_BITMAP, array.bytes, label, now, 1, sectors, 2, -_BITMAP_BYTES // SECTOR)
        + _MEMBER.pack(sectors, at // SECTOR, role, uuid.uuid5(array, str(role)).bytes)
        + _STATE.pack(now, _EVENTS, _ALL_IN_SYNC, 0, 2)
        + struct.pack("<HH", 0, 1)
    )
    total = sum(word for (word,) in struct.iter_unpack("<I", block))
    struct.pack_into("<I", block, _CHECKSUM_AT, (total + (total >> 32)) & 0xFFFFFFFF)
    device.write(offset + at - _BITMAP_BYTES, bitmap + block.ljust(_PAGE, b"\0"))


def array_on(device: Device, offset: int, size: int) -> str | None:
    """The id of the array that the partition is a member of. mdadm's own default has the superblock near the start."""
    if size < 4 * _PAGE or offset + size > device.size:
        return None
    blocks = (device.read(offset + at, _ID.stop) for at in (_superblock_at(size), _PAGE))
    return next((str(uuid.UUID(bytes=block[_ID])) for block in blocks if block.startswith(MAGIC)), None)


def _superblock_at(size: int) -> int:
    return (size - 2 * _PAGE) // _PAGE * _PAGE
