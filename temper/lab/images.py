"""The lab's disk image. It holds no kernel: a simulated server checks it, and acts the part."""

import contextlib
import hashlib
import random
import subprocess
from collections.abc import Callable
from pathlib import Path

from temper.agent.disks import EFI_SYSTEM, LINUX_DATA
from temper.agent.gpt import SECTOR
from temper.agent.partitions import Partition
from temper.agent.stamp import MIB
from temper.lab import boot_iso, mirrorable, tools
from temper.lab.folder import Folder

IMAGE = "lab.raw"
MIRRORABLE = "mirrorable.raw"
_USUAL = [Partition(1, MIB, 2 * MIB, EFI_SYSTEM, "efi"), Partition(2, 3 * MIB, 12 * MIB, LINUX_DATA, "root")]
_TINY = [Partition(1, MIB, MIB // 32, EFI_SYSTEM, "efi"), Partition(2, 3 * MIB // 2, MIB // 32, LINUX_DATA, "root")]
_DIGEST_BYTES = 32
_BOOT_CODE = b"Stands for code that starts the partition which is marked LegacyBIOSBootable."


def build(folder: Folder, *, tiny: bool = False) -> None:
    boot_iso.write(folder / "images/agent.iso")

    path = folder / f"images/{IMAGE}"
    contents = {IMAGE: write(path, tiny=tiny)}
    if not tiny:
        with contextlib.suppress(FileNotFoundError):  # without mkfs.ext4, the lab does without this image
            contents[MIRRORABLE] = _with_real_root(contents[IMAGE])
            path.with_name(MIRRORABLE).write_bytes(contents[MIRRORABLE])
    sums = (f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in contents.items())
    (folder / "images/SHA256SUMS").write_text("".join(sums))


def write(path: Path, *, tiny: bool) -> bytes:
    """Returns the image too."""
    partitions = _TINY if tiny else _USUAL
    with path.open("wb") as image:
        image.truncate((2 if tiny else 16) * MIB)
        for partition in partitions:
            filling = random.Random(partition.name).randbytes(partition.size - _DIGEST_BYTES)
            image.seek(partition.offset)
            image.write(hashlib.sha256(filling).digest() + filling)
    table = "label: gpt\n" + "".join(
        f"start={part.offset // SECTOR},size={part.size // SECTOR},type={part.type},name={part.name}"
        + (",attrs=LegacyBIOSBootable\n" if part.name == "root" else "\n")
        for part in partitions
    )
    subprocess.run(
        [tools.program("sfdisk"), "--quiet", "--no-reread", "--no-tell-kernel", path],
        input=table,
        text=True,
        check=True,
    )
    with path.open("r+b") as image:
        image.write(_BOOT_CODE)
    return path.read_bytes()


def _with_real_root(image: bytes) -> bytes:
    """ext4 leaves its first bytes free, so the digest has its place here too."""
    root = _USUAL[-1]
    filling = mirrorable.file_system(root.size)[_DIGEST_BYTES:]
    return image[: root.offset] + hashlib.sha256(filling).digest() + filling + image[root.offset + root.size :]


def is_intact(
    found: list[Partition], read: Callable[[int, int], bytes], *, by_bios: bool = False, mirrored: bool = False
) -> bool:
    """Whether a disk holds the image's partitions, right to the last byte, and for a BIOS its boot code."""
    if by_bios and read(0, len(_BOOT_CODE)) != _BOOT_CODE:
        return False
    contents = [read(partition.offset, partition.size) for partition in found if partition in (*_USUAL, *_TINY)]
    if mirrored:  # its partitions have grown and moved
        contents = [read(half.offset, part.size) for half in found for part in _USUAL if half.name == part.name]
    return len(contents) == len(_USUAL) and all(
        hashlib.sha256(content[_DIGEST_BYTES:]).digest() == content[:_DIGEST_BYTES] for content in contents
    )
