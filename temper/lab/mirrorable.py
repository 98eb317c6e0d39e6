"""The root file system of the lab's second image, which has stand-ins for all that a mirror needs of a system."""

import gzip
import tempfile
from pathlib import Path

from temper.ramdisk import debian
from temper.ramdisk.build import cpio_header

IN_INITRD = ("scripts/local", "scripts/local-block/mdadm", "usr/sbin/mdadm", "usr/lib/modules/6.1.0/md/raid1.ko")


def cpio(names: tuple[str, ...]) -> bytes:
    """An archive of empty files."""
    return b"".join(cpio_header(name, 0) for name in (*names, "TRAILER!!!"))


FILES = {
    "etc/fstab": b"LABEL=root / ext4 defaults 0 1\n",
    "boot/grub/grub.cfg": b"linux /boot/vmlinuz-6.1.0 root=LABEL=root\ninitrd /boot/initrd.img-6.1.0\n",
    "boot/initrd.img-6.1.0": gzip.compress(cpio(IN_INITRD), mtime=0),
}


def file_system(size: int, files: dict[str, bytes] = FILES, options: tuple[str, ...] = ("-b", "4096")) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        tree, made = Path(folder, "tree"), Path(folder, "ext4")
        for name, content in files.items():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).write_bytes(content)
        debian.run("mkfs.ext4", "-q", "-L", "root", *options, "-d", tree, made, f"{size // 1024}k")
        return made.read_bytes()
