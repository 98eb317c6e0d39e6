"""Builds the boot ISO: GRUB, Debian's generic kernel, and a root file system that lives in memory."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from temper import agent
from temper.api.fields import Architecture
from temper.api.problems import UserError
from temper.ramdisk import bios, debian, drivers, efi, netboot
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
    "smartmontools",
    "stress-ng",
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

KERNEL = "/boot/vmlinuz"
# An Arm server's serial port is a PL011 or a 16550. Where its ACPI names the port, Linux takes that one first.
SERIAL_CONSOLES = {"amd64": "console=ttyS0,115200", "arm64": "console=ttyAMA0,115200 console=ttyS0,115200"}
ARGUMENTS = "console=tty0 loglevel=4 printk.devkmsg=on panic=0 net.ifnames=0"
# A loader joins these files, and a cpio header before the slot makes a file of it. So the agent gets the settings of
# the very ISO that was booted, and never needs the virtual CD, which BMCs are apt to drop.
INITRDS = ("/boot/slot.cpio", f"/{SLOT_NAME}", "/boot/root.cpio.zst")
EFI_MEBIBYTES = 8  # El Torito cannot state a size over 32 MiB, so the kernel stays outside


def build(output: Path, architecture: Architecture, mirrors: list[str], say: Callable[[str], object]) -> None:
    if output.is_dir() or not output.parent.is_dir():
        raise UserError(f"Cannot write {output}. Give --output the name of a file in a folder that exists.")
    debian.require(PROGRAMS)
    # Built beside the output and then renamed, so that the output appears whole or not at all.
    with tempfile.TemporaryDirectory(prefix=".temper-", dir=output.absolute().parent) as folder:
        work = Path(folder)
        say(f"Fetching the agent's programs from Debian {debian.SUITE}")
        root = debian.unpack(work / "root", architecture, USERLAND, mirrors, leave_out=UNUSED)
        say("Fetching the kernel, firmware and boot loader")
        loaders = efi.SIGNED[architecture].packages + netboot.PACKAGES[architecture]
        loaders += bios.PACKAGES if architecture == "amd64" else ()
        packages = (f"linux-image-{architecture}", *drivers.FIRMWARE, *loaders)
        boot = debian.unpack(work / "boot", architecture, packages, mirrors)
        say("Packing the ISO")
        _pack(work, architecture, root, boot).replace(output)


def _pack(work: Path, architecture: Architecture, root: Path, boot: Path) -> Path:
    tree, iso = work / "iso", work / "temper.iso"
    arguments, has_bios = f"{SERIAL_CONSOLES[architecture]} {ARGUMENTS}", architecture == "amd64"
    for name, content in {
        ".disk/info": b"Temper agent\n",  # by this the signed GRUB finds its CD
        "boot/grub/grub.cfg": f"linux {KERNEL} {arguments}\ninitrd {' '.join(INITRDS)}\nboot\n".encode(),
        "boot/vmlinuz": drivers.copy(boot, root).read_bytes(),
        "boot/slot.cpio": cpio_header("settings.json", SLOT_BYTES),
        SLOT_NAME: b" " * SLOT_BYTES,
        **{f"netboot/{name}": (boot / at).read_bytes() for name, at in netboot.LOADERS[architecture].items()},
        **(bios.files(boot, KERNEL, arguments, INITRDS) if has_bios else {}),
    }.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_bytes(content)

    _furnish(root)
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    debian.run("cpio", "--create", "--format=newc", "--owner=0:0", "-O", work / "root.cpio", cwd=root, stdin=names)
    debian.run("zstd", "-9", "--threads=0", work / "root.cpio", "-o", tree / "boot/root.cpio.zst")

    signed = efi.SIGNED[architecture]
    loaders = {
        f"BOOT/BOOT{signed.suffix.upper()}.EFI": signed.shim,
        f"BOOT/grub{signed.suffix}.efi": signed.grub_for_cd,
    }
    efi.make_partition(
        work / "efi.img", EFI_MEBIBYTES, {name: (boot / at).read_bytes() for name, at in loaders.items()}
    )
    (work / "efi.img").rename(tree / "boot/efi.img")
    el_torito = (*(bios.XORRISO_OPTIONS if has_bios else ()), "-e", "boot/efi.img", "-no-emul-boot")
    debian.run("xorriso", "-as", "mkisofs", "-r", "-V", "TEMPER", *el_torito, "-o", iso, tree)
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


def cpio_header(name: str, size: int) -> bytes:
    inode, mode, links = 1, 0o100400, 1
    fields = (inode, mode, 0, 0, links, 0, size, 0, 0, 0, 0, len(name) + 1, 0)
    header = f"070701{''.join(f'{field:08x}' for field in fields)}{name}\0".encode()
    return header + bytes(-len(header) % 4)
