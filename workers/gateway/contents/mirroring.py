"""Whether an image's system starts from a mirror: from both halves, from either alone, and never from a bare half.

Temper changes no file of an image. So the image must find its file systems by their own ids, which lead to the
arrays, and its initrd must assemble those unasked, and start one that lacks a half. initramfs-tools with mdadm does.
"""

import re

from temper.agent.disks import EFI_SYSTEM
from temper.agent.gpt import SECTOR
from temper.agent.layouts import mirror, placement
from temper.agent.stream import BLOCK
from workers.gateway.bootable import Read, Unsupported
from workers.gateway.contents.ext4 import Ext4
from workers.gateway.contents.initrd import files_in
from workers.gateway.contents.kinds import kind_at

MAX_INITRDS = 8
MAX_TEXT_BYTES = 2**20
_BY_OWN_ID = ("UUID=", "LABEL=", "/dev/disk/by-uuid/", "/dev/disk/by-label/")
_BUILT_IN = "/modules.builtin"


def check(read: Read) -> None:
    systems = _file_systems(read)
    for system in systems:
        _check_fstab(_text(system, "/etc/fstab"))
    boot_folders = [(system, folder) for system in systems for folder in ("/boot", "")]  # it may be a partition
    _check_grub("\n".join(_text(system, f"{folder}/grub/grub.cfg") for system, folder in boot_folders))
    initrds = [
        (system, f"{folder}/{name}")
        for system, folder in boot_folders
        for name in system.names_in(folder)
        if re.fullmatch(r"initrd\.img-\d.*", name)
    ]
    if not 0 < len(initrds) <= MAX_INITRDS:
        raise Unsupported(f"has {len(initrds)} files named /boot/initrd.img-VERSION, and needs 1 to {MAX_INITRDS}")
    for system, path in initrds:
        _check_initrd(path, files_in(system.content(path) or b"", _BUILT_IN))


def _file_systems(read: Read) -> list[Ext4]:
    head = read(0, BLOCK)
    if cause := placement.obstacle(head, SECTOR) or mirror.obstacle(placement.places_in(head)):
        raise Unsupported(cause)
    places = [
        place for place in placement.with_file_systems(placement.places_in(head)) if not place.has_type(EFI_SYSTEM)
    ]
    kinds = {place: kind_at(read, place.offset) for place in places}
    for place, kind in kinds.items():
        if kind not in ("ext4", "FAT", "swap"):
            raise Unsupported(
                f"has {kind or 'no known file system'} in partition {place.number}, and only ext4, FAT and swap will do"
            )
    return [Ext4(read, place.offset) for place, kind in kinds.items() if kind == "ext4"]


def _text(system: Ext4, path: str) -> str:
    return (system.content(path, MAX_TEXT_BYTES) or b"").decode(errors="replace")


def _check_fstab(fstab: str) -> None:
    for source, *_ in filter(None, map(str.split, fstab.splitlines())):
        if re.match(r"PART(UUID|LABEL)=|/dev/(disk/by-part|[shv]da|xvda|nvme0n1)", source):
            raise Unsupported(f"has {source} in /etc/fstab, which is one disk's partition (use UUID= or LABEL=)")


def _check_grub(config: str) -> None:
    lines = [line.split() for line in config.replace('"', "").replace("'", "").splitlines()]
    started = [words for words in lines if words[1:] and words[0] in ("linux", "linux16", "linuxefi")]
    kernels = [words for words in started if "memtest" not in words[1]]
    if not kernels:
        raise Unsupported("starts no kernel from /boot/grub/grub.cfg, where Temper looks for how it finds its root")
    for words in kernels:
        root = next((word for word in reversed(words) if word.startswith("root=")), "no root=")
        if not root.removeprefix("root=").startswith(_BY_OWN_ID):
            raise Unsupported(f"has {root} in its grub.cfg, which leads to no array (use root=UUID= or root=LABEL=)")


def _check_initrd(path: str, files: dict[str, bytes]) -> None:
    if "scripts/local" not in files:
        raise Unsupported(f"has an initrd, {path}, that initramfs-tools did not make")
    if "scripts/local-block/mdadm" not in files or not any(name.endswith("bin/mdadm") for name in files):
        raise Unsupported(f"has no mdadm in {path} (install the package mdadm in the image)")
    if not any("/raid1.ko" in name or b"/raid1.ko" in content for name, content in files.items()):
        raise Unsupported(f"has no kernel module raid1 in {path}")
