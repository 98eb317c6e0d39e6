"""Makes an EFI system partition's FAT again for a disk with 4096-byte sectors, from which Linux mounts no other."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from temper.agent.fat import Fat
from temper.agent.gpt import LARGE_SECTOR
from temper.agent.platform import Platform
from temper.agent.stamp import MIB, is_zero
from temper.agent.stream import Block

_FAT32_FROM = 66_000
"""Sectors. Firmware tells the kind of a FAT by its clusters alone, and with fewer than 65,525 it is no FAT32."""
_FAT16_UP_TO = 2**16
_STAND_IN = "TEMPERLABEL"


def cluster_bytes(size: int) -> int:
    return LARGE_SECTOR * (2 if _FAT16_UP_TO < size // LARGE_SECTOR < _FAT32_FROM else 1)


def room_in(size: int) -> int:
    """At least this many bytes are left for clusters."""
    return size - size // 500 - 40 * LARGE_SECTOR


def remade(platform: Platform, path: str, offset: int, size: int, old: Fat) -> Iterator[Block]:
    """The blocks of a FAT with the volume id, the labels and the files of `old`, which lies at `offset` of `path`."""
    sectors = size // LARGE_SECTOR
    with tempfile.TemporaryDirectory() as folder:
        files, image = Path(folder, "files"), Path(folder, "fat")
        files.mkdir()
        image.touch()
        os.truncate(image, sectors * LARGE_SECTOR)
        platform.run("mcopy", "-i", f"{path}@@{offset}", "-s", "-m", "-n", "-Q", "::", str(files))
        shape = ["-M", str(LARGE_SECTOR), "-T", str(sectors), "-h", "1", "-s", "1"]
        shape += ["-c", str(cluster_bytes(size) // LARGE_SECTOR), *(["-F"] if sectors >= _FAT32_FROM else [])]
        naming = ["-N", f"{old.volume_id:08x}", *(["-v", _STAND_IN] if old.label else [])]
        platform.run("mformat", "-i", str(image), *shape, *naming, "::")
        if old.label:
            _relabel(image, size, old.label)
        if names := sorted(map(str, files.iterdir())):
            platform.run("mcopy", "-i", str(image), "-s", "-m", "-Q", *names, "::")
        with image.open("rb") as made:
            while data := made.read(MIB):
                if not is_zero(data):
                    yield offset + made.tell() - len(data), data


def _relabel(image: Path, size: int, label: bytes) -> None:
    """mtools would make it upper case, and an fstab's LABEL= would no longer find it."""
    with image.open("r+b") as file:
        start = file.read(size - room_in(size) + MIB)
        file.seek(0)
        file.write(start.replace(_STAND_IN.encode(), label))
