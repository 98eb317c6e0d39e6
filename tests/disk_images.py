"""Disk images, partitioned by sfdisk and formatted by mtools."""

import subprocess
import tempfile
from pathlib import Path

from rich.console import Console

from temper.agent.disks import EFI_SYSTEM
from temper.lab import tools

MIB = 2**20
ON_A_FILE = "--no-tell-kernel"
"""Without it, sfdisk ends each change with a pause and a sync of all file systems."""
WITH_EFI = f"label: gpt\nstart=1MiB,size=1MiB,type={EFI_SYSTEM}\n"


def is_all_zero(content):
    return content == bytes(len(content))  # many times as fast as a search for another byte


def partitioned(content, table=WITH_EFI):
    """`content` with `table` in its first sectors. The backup GPT is left out, so that the image's end stays zeros.

    A line that begins like `disk14:` gives its partition's number.
    """
    tools.fetch(Console(stderr=True))
    with tempfile.NamedTemporaryFile() as disk:
        disk.truncate(len(content))
        sfdisk = [tools.program("sfdisk"), "--quiet", "--no-reread", ON_A_FILE, disk.name]
        subprocess.run(sfdisk, input=table.replace("\ndisk", f"\n{disk.name}p"), text=True, check=True)
        head = disk.read(34 * 512)
    return head + content[len(head) :]


def with_efi_files(folder, files, mib, *flags):
    """A disk whose EFI system partition is a FAT file system of that size."""
    tree, efi = Path(folder, "tree"), Path(folder, "efi")
    for name in files:
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_bytes(b"MZ")
    subprocess.run(["mformat", "-i", efi, "-C", "-T", str(mib * 2048), "-v", "EFI", *flags, "::"], check=True)
    subprocess.run(["mcopy", "-i", efi, "-s", *tree.iterdir(), "::"], check=True)
    content = bytes(MIB) + efi.read_bytes().ljust((mib + 1) * MIB, b"\0")
    return partitioned(content, WITH_EFI.replace("size=1MiB", f"size={mib}MiB"))


def with_boot_code(image, grub_at=None):
    """With stand-ins for GRUB's boot code, which names the sector that it loads, or for a partitioning tool's."""
    code = bytearray(b"\xfa\xb8\x00\x10".ljust(440, b"\0"))
    if grub_at is not None:
        code[0x5C:0x64], code[0x180:0x185] = grub_at.to_bytes(8, "little"), b"GRUB "
    return bytes(code) + image[440:]


def with_mbr(table="start=1MiB,size=1MiB,bootable\n"):
    """Its partitions are full of text, and its first MiB is empty but for the table and its boot code."""
    return with_boot_code(partitioned(bytes(MIB) + b"root" * MIB, f"label: dos\nlabel-id: 0x1234abcd\n{table}"))
