"""The loaders of a network boot. They travel in the boot ISO, so that a gateway needs no other file."""

from temper.ramdisk import efi

PACKAGES = ("ipxe",)
LOADERS = {
    "undionly.kpxe": "usr/lib/ipxe/undionly.kpxe",
    "snponly.efi": "usr/lib/ipxe/snponly.efi",
    "shimx64.efi": efi.SHIM,
    "grubx64.efi": "usr/lib/grub/x86_64-efi-signed/grubnetx64.efi.signed",
}
"""By their names in the ISO's /netboot. Both iPXEs use the firmware's NIC driver, so work wherever PXE does."""
