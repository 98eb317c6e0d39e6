"""An image like a distribution's: half of it is holes, and the rest compresses to under half."""

import os
import random
import subprocess
from collections.abc import Iterator
from pathlib import Path

from temper.agent.disks import EFI_SYSTEM
from temper.agent.stamp import MIB
from temper.agent.stream import Block
from temper.lab import tools

EXTENT_MIB = 16


def build(target: Path, mib: int, *, compressed: bool) -> None:
    raw = target.with_suffix(".raw")
    with raw.open("wb") as file:
        for offset, data in _content(mib):
            os.pwrite(file.fileno(), data, offset)
        file.truncate(mib * MIB)
    sfdisk = [str(tools.program("sfdisk")), "--quiet", "--no-reread", "--no-tell-kernel", str(raw)]
    subprocess.run(sfdisk, input=f"label: gpt\ntype={EFI_SYSTEM}\n", text=True, check=True)
    flags = ["-c", "-W"] if compressed else []
    subprocess.run(["qemu-img", "convert", *flags, "-f", "raw", "-O", "qcow2", raw, target], check=True)
    raw.unlink()


def is_on(disk: Path, mib: int) -> bool:
    """Whether the disk holds the image, apart from the partition tables, which an install changes."""
    with disk.open("rb") as file:
        return all(os.pread(file.fileno(), MIB, offset) == data for offset, data in _content(mib))


def _content(mib: int) -> Iterator[Block]:
    luck = random.Random(0)
    words = [luck.randbytes(luck.randint(2, 14)) for _ in range(1024)]
    text = b"".join(luck.choices(words, k=MIB // 2))
    for number in range(1, mib - 1):
        if number // EXTENT_MIB % 2 == 0:
            start = luck.randrange(len(text) - MIB)
            yield number * MIB, text[start : start + MIB]
