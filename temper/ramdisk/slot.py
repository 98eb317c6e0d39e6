"""One ISO serves every server: it has a blank file, which is filled in as the ISO streams out."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pycdlib
from pycdlib.pycdlibexception import PyCdlibException

from temper.api.base import Json
from temper.api.problems import UserError

SLOT_NAME = "TEMPER.JSN"
SLOT_PATH = f"/{SLOT_NAME};1"
SLOT_BYTES = 32 * 2**10


class Overflow(Exception):
    pass


def fill(settings: Json) -> bytes:
    """The same settings give the same bytes, since a BMC may read the slot in several requests."""
    content = json.dumps(settings, sort_keys=True, separators=(",", ":")).encode()
    if len(content) > SLOT_BYTES:
        raise Overflow(
            f"The gateway's CA and the machine's network take {len(content)} bytes, and the boot ISO has room for "
            f"{SLOT_BYTES}. Give the machine's Subnets fewer routes, or the gateway only its own CA."
        )
    return content.ljust(SLOT_BYTES)


@dataclass(frozen=True)
class BootFile:
    size: int
    read: Callable[[int, int], bytes]
    """Takes an offset and a length."""

    @classmethod
    def of(cls, content: bytes) -> "BootFile":
        return cls(len(content), lambda offset, length: content[offset : offset + length])


@dataclass(frozen=True)
class NetworkAgent:
    """The parts of a boot ISO that a network boot takes."""

    loaders: dict[str, BootFile]
    kernel: BootFile
    arguments: str
    slot_header: bytes
    root: BootFile

    def initrd(self, slot: bytes) -> BootFile:
        """As the ISO's GRUB puts it together."""
        head = self.slot_header + slot

        def read(offset: int, length: int) -> bytes:
            first = head[offset : offset + length]
            return first + self.root.read(max(offset - len(head), 0), length - len(first))

        return BootFile(len(head) + self.root.size, read)


class BootIso:
    ROOM_FOR_CA = SLOT_BYTES // 2

    def __init__(self, path: Path) -> None:
        """The file stays open, so that one which is renamed over it cannot be served with this one's offsets."""
        self._file = path.open("rb")
        self.size = path.stat().st_size
        self._iso = iso = pycdlib.PyCdlib()
        try:
            iso.open_fp(self._file)
            slot = iso.get_record(iso_path=SLOT_PATH)
            self._offset: int = slot.extent_location() * iso.logical_block_size
            fits = slot.get_data_length() == SLOT_BYTES
        except (PyCdlibException, OSError):
            fits = False
        if not fits:
            self.close()
            raise UserError(
                f"{path} is not a Temper boot ISO: it has no slot for settings. "
                "Correct --boot-iso; `temper ramdisk build` makes one."
            )

    def read(self, slot: bytes, offset: int, length: int) -> bytes:
        """A part of the ISO as it is with `slot` in it."""
        data = bytearray(os.pread(self._file.fileno(), length, offset))
        low, high = max(offset, self._offset), min(offset + len(data), self._offset + SLOT_BYTES)
        if low < high:
            data[low - offset : high - offset] = slot[low - self._offset : high - self._offset]
        return bytes(data)

    def network_agent(self) -> NetworkAgent:
        try:
            children = self._iso.list_children(rr_path="/netboot")
            names = [child.rock_ridge.name().decode() for child in children if child.is_file()]
            header, config = self._file_at("/boot/slot.cpio"), self._file_at("/boot/grub/grub.cfg")
            return NetworkAgent(
                loaders={name: self._file_at(f"/netboot/{name}") for name in names},
                kernel=self._file_at("/boot/vmlinuz"),
                arguments=re.findall(r"linux /boot/vmlinuz (.*)", config.read(0, config.size).decode())[0],
                slot_header=header.read(0, header.size),
                root=self._file_at("/boot/root.cpio.zst"),
            )
        except PyCdlibException:
            message = f"{self._file.name} has no loaders for a network boot. Make it anew with `temper ramdisk build`."
            raise UserError(message) from None

    def _file_at(self, path: str) -> BootFile:
        entry = self._iso.get_record(rr_path=path)
        start, size = entry.extent_location() * self._iso.logical_block_size, entry.get_data_length()

        def read(offset: int, length: int) -> bytes:
            return os.pread(self._file.fileno(), max(min(length, size - offset), 0), start + offset)

        return BootFile(size, read)

    def close(self) -> None:
        self._file.close()
