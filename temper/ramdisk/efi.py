"""EFI system partitions that start Debian's signed shim and GRUB."""

from pathlib import Path
from typing import NamedTuple

from temper.agent.linux.boot_entry import SUFFIXES
from temper.api.fields import Architecture
from temper.ramdisk import debian

PROGRAMS = {"mformat": "mtools", "mcopy": "mtools"}


class Signed(NamedTuple):
    """One architecture's loaders: their packages, and where those put them."""

    packages: tuple[str, ...]
    suffix: str
    shim: str
    grub_for_cd: str
    grub_for_disk: str
    grub_for_network: str


def _signed(architecture: Architecture, grub_target: str) -> Signed:
    suffix = SUFFIXES[architecture]
    grubs = (f"usr/lib/grub/{grub_target}-signed/{name}{suffix}.efi.signed" for name in ("gcd", "grub", "grubnet"))
    packages = ("shim-signed", f"grub-efi-{architecture}-signed")
    return Signed(packages, suffix, f"usr/lib/shim/shim{suffix}.efi.signed", *grubs)


AMD64, ARM64 = _signed("amd64", "x86_64-efi"), _signed("arm64", "arm64-efi")
SIGNED: dict[Architecture, Signed] = {"amd64": AMD64, "arm64": ARM64}


def make_partition(image: Path, mebibytes: int, files: dict[str, bytes]) -> None:
    """`files` by their path under /EFI."""
    tree = image.parent / f"{image.name}.d/EFI"
    for name, content in files.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_bytes(content)
    debian.run("mformat", "-C", "-i", image, "-T", str(mebibytes * 2048), "-h", "64", "-s", "32", "::")
    debian.run("mcopy", "-s", "-i", image, tree, "::")
