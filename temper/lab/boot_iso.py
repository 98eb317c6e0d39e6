"""The lab's boot ISO. It has the real one's files, with filler in them: a simulated server checks that, and acts."""

import io
import random
from pathlib import Path

import pycdlib

from temper.ramdisk.slot import SLOT_BYTES, SLOT_NAME, SLOT_PATH

LOADERS = ("undionly.kpxe", "snponly.efi", "shimx64.efi", "grubx64.efi")
_FILLED = ("boot/vmlinuz", "boot/root.cpio.zst", *(f"netboot/{name}" for name in LOADERS))


def filler(name: str) -> bytes:
    return random.Random(name).randbytes(20_000)


def write(path: Path) -> None:
    files = {file: filler(Path(file).name) for file in _FILLED}
    files |= {"boot/slot.cpio": b"070701", "boot/grub/grub.cfg": b"linux /boot/vmlinuz console=tty0\n"}
    iso = pycdlib.PyCdlib()
    iso.new(vol_ident="TEMPER", rock_ridge="1.09", interchange_level=3)
    iso.add_fp(io.BytesIO(b" " * SLOT_BYTES), SLOT_BYTES, SLOT_PATH, rr_name=SLOT_NAME)
    for folder in ("boot", "boot/grub", "netboot"):
        iso.add_directory(f"/{folder.upper()}", rr_name=Path(folder).name)
    for number, (file, content) in enumerate(files.items()):
        place = f"/{str(Path(file).parent).upper()}/F{number}.;1"
        iso.add_fp(io.BytesIO(content), len(content), place, rr_name=Path(file).name)
    iso.write(str(path))
