"""The loaders of a network boot. They travel in the boot ISO, so that a gateway needs no other file."""

from temper.api.fields import Architecture
from temper.ramdisk.efi import AMD64, ARM64

PACKAGES: dict[Architecture, tuple[str, ...]] = {"amd64": ("ipxe",), "arm64": ()}  # Debian 12 has no iPXE for Arm
LOADERS: dict[Architecture, dict[str, str]] = {
    "amd64": {
        "undionly.kpxe": "usr/lib/ipxe/undionly.kpxe",
        "snponly.efi": "usr/lib/ipxe/snponly.efi",
        "shimx64.efi": AMD64.shim,
        "grubx64.efi": AMD64.grub_for_network,
    },
    "arm64": {"shimaa64.efi": ARM64.shim, "grubaa64.efi": ARM64.grub_for_network},
}
"""By their names in the ISO's /netboot. Both iPXEs use the firmware's NIC driver, so work wherever PXE does."""
