"""ISOLINUX, by which a BIOS starts the boot ISO. Unlike GRUB for a BIOS, it needs no program to put it together."""

from pathlib import Path

PACKAGES = ("isolinux", "syslinux-common")
XORRISO_OPTIONS = (
    *("-b", "isolinux/isolinux.bin", "-no-emul-boot", "-boot-load-size", "4", "-boot-info-table"),
    "-eltorito-alt-boot",
)


def files(unpacked: Path, kernel: str, arguments: str, initrds: tuple[str, ...]) -> dict[str, bytes]:
    """By their paths in the ISO."""
    config = f"DEFAULT agent\nLABEL agent\nLINUX {kernel}\nINITRD {','.join(initrds)}\nAPPEND {arguments}\n"
    return {
        "isolinux/isolinux.bin": (unpacked / "usr/lib/ISOLINUX/isolinux.bin").read_bytes(),
        "isolinux/ldlinux.c32": (unpacked / "usr/lib/syslinux/modules/bios/ldlinux.c32").read_bytes(),
        "isolinux/isolinux.cfg": config.encode(),
    }
