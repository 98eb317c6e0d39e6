"""Builds the boot ISO: GRUB, Debian's generic kernel, and a root file system that lives in memory."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from temper import agent
from temper.api.problems import UserError
from temper.ramdisk import debian, drivers, efi, netboot
from temper.ramdisk.slot import SLOT_BYTES, SLOT_NAME

PROGRAMS = {
    "mmdebstrap": "mmdebstrap",
    "tar": "tar",
    "depmod": "kmod",
    "modinfo": "kmod",
    "cpio": "cpio",
    "zstd": "zstd",
    "xorriso": "xorriso",
} | efi.PROGRAMS
USERLAND = (
    "busybox",
    "ca-certificates",
    "efibootmgr",
    "fdisk",
    "hdparm",
    "iproute2",
    "kmod",
    "libpython3-stdlib",
    "mtools",
    "nvme-cli",
    "python3-minimal",
    "udev",
    "util-linux",
)
UNUSED = (
    "lib/udev/rules.d/85-hdparm.rules",  # it would change the disks' power settings
    "usr/bin/perl*",
    "usr/lib/*/libperl*",
    "usr/lib/*/perl*",
    "usr/share/doc",
    "usr/share/locale",
    "usr/share/man",
    "usr/share/perl*",
    "var",
)
SOURCES = (Path(__file__).parent, Path(agent.__file__).parent)
"""All of Temper that the ISO is made by, or of."""

# GRUB joins the files that follow `initrd`, and a cpio header before the slot makes a file of it. So the agent gets
# the settings of the very ISO that was booted, and never needs the virtual CD, which BMCs are apt to drop.
GRUB_CONFIG = f"""\
linux /boot/vmlinuz console=ttyS0,115200 console=tty0 loglevel=4 printk.devkmsg=on panic=0 net.ifnames=0
initrd /boot/slot.cpio /{SLOT_NAME} /boot/root.cpio.zst
boot
"""
EFI_MEBIBYTES = 8  # El Torito cannot state a size over 32 MiB, so the kernel stays outside


def build(output: Path, mirrors: list[str], say: Callable[[str], object]) -> None:
    if output.is_dir() or not output.parent.is_dir():
        raise UserError(f"Cannot write {output}. Give --output the name of a file in a folder that exists.")
    debian.require(PROGRAMS)
    # Built beside the output and then renamed, so that the output appears whole or not at all.
    with tempfile.TemporaryDirectory(prefix=".temper-", dir=output.absolute().parent) as folder:
        work = Path(folder)
        say(f"Fetching the agent's programs from Debian {debian.SUITE}")
        root = debian.unpack(work / "root", USERLAND, mirrors, leave_out=UNUSED)
        say("Fetching the kernel, firmware and boot loader")
        boot = debian.unpack(work / "boot", drivers.PACKAGES + efi.PACKAGES + netboot.PACKAGES, mirrors)
        say("Packing the ISO")
        _pack(work, root, boot).replace(output)


def _pack(work: Path, root: Path, boot: Path) -> Path:
    tree, iso = work / "iso", work / "temper.iso"
    for name, content in {
        ".disk/info": b"Temper agent\n",  # by this the signed GRUB finds its CD
        "boot/grub/grub.cfg": GRUB_CONFIG.encode(),
        "boot/vmlinuz": drivers.copy(boot, root).read_bytes(),
        "boot/slot.cpio": _cpio_header("settings.json", SLOT_BYTES),
        SLOT_NAME: b" " * SLOT_BYTES,
        **{f"netboot/{name}": (boot / at).read_bytes() for name, at in netboot.LOADERS.items()},
    }.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_bytes(content)

    _furnish(root)
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    debian.run("cpio", "--create", "--format=newc", "--owner=0:0", "-O", work / "root.cpio", cwd=root, stdin=names)
    debian.run("zstd", "-9", "--threads=0", work / "root.cpio", "-o", tree / "boot/root.cpio.zst")

    loaders = {"BOOT/BOOTX64.EFI": efi.SHIM, "BOOT/grubx64.efi": efi.GRUB_FOR_CD}
    efi.make_partition(
        work / "efi.img", EFI_MEBIBYTES, {name: (boot / at).read_bytes() for name, at in loaders.items()}
    )
    (work / "efi.img").rename(tree / "boot/efi.img")
    debian.run(
        "xorriso", "-as", "mkisofs", "-r", "-V", "TEMPER", "-e", "boot/efi.img", "-no-emul-boot", "-o", iso, tree
    )
    return iso


def _furnish(root: Path) -> None:
    """Adds the agent, and what the packages' own scripts would have."""
    shutil.copytree(Path(__file__).with_name("root"), root, dirs_exist_ok=True)
    for script in ("init", "etc/temper/dhcp"):
        (root / script).chmod(0o755)
    shutil.copytree(Path(agent.__file__).parent, root / "opt/temper/agent", ignore=shutil.ignore_patterns("*.pyc"))
    (root / "bin/sh").symlink_to("busybox")
    authorities = sorted(root.glob("usr/share/ca-certificates/mozilla/*.crt"))
    (root / "etc/ssl/certs/ca-certificates.crt").write_bytes(
        b"\n".join(authority.read_bytes() for authority in authorities)
    )
    for of_this_computer in ("etc/resolv.conf", "etc/hostname"):
        (root / of_this_computer).unlink(missing_ok=True)
    shutil.rmtree(root / "etc/apt")  # a mirror's address may hold a password


def _cpio_header(name: str, size: int) -> bytes:
    inode, mode, links = 1, 0o100400, 1
    fields = (inode, mode, 0, 0, links, 0, size, 0, 0, 0, 0, len(name) + 1, 0)
    header = f"070701{''.join(f'{field:08x}' for field in fields)}{name}\0".encode()
    return header + bytes(-len(header) % 4)
