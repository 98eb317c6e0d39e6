"""Tells what a partition holds, by its first bytes."""

from temper.agent.fat import is_fat
from workers.gateway.bootable import Read

_MARKS = {
    "XFS": (0, b"XFSB"),
    "LUKS": (0, b"LUKS\xba\xbe"),
    "NTFS": (3, b"NTFS    "),
    "LVM": (512, b"LABELONE"),
    "ext4": (1080, b"\x53\xef"),
    "swap": (4086, b"SWAPSPACE2"),
    "btrfs": (2**16 + 64, b"_BHRfS_M"),
}


def kind_at(read: Read, offset: int) -> str | None:
    """ext2 and ext3 count as ext4."""
    marked = (kind for kind, (at, mark) in _MARKS.items() if read(offset + at, len(mark)) == mark)
    return next(marked, "FAT" if is_fat(read(offset, 512)) else None)
