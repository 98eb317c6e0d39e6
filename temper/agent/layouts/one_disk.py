"""The `RootLayout` in which one disk holds the image, the first-boot partition and the stamp."""

from collections.abc import Callable
from typing import Any

from temper.agent import gpt, mbr, seed_files, stream
from temper.agent.disks import EFI_SYSTEM, FIRST_BOOT_NAME, LINUX_DATA, Refused
from temper.agent.erase import Depth, erase
from temper.agent.gpt import SECTOR
from temper.agent.partitions import partitions
from temper.agent.platform import Device, Platform
from temper.agent.stamp import FIRST_BOOT_BYTES, MIB, STAMP_BYTES, first_boot_offset, stamp_offset, write_stamp


class OneDisk:
    def __init__(self, platform: Platform, device: Device, order: dict[str, Any]) -> None:
        self._platform = platform
        self._device = device
        self._order = order

    def write(self, seed: bytes, read: Callable[[int], bytes]) -> dict[str, str]:
        platform, device, order = self._platform, self._device, self._order
        install, expected = order["install"], order["image"]
        seed_at = first_boot_offset(device.size)
        if expected["size"] > seed_at:
            raise Refused(
                f"the image needs {expected['size'] // MIB} MiB, and the disk has room for {max(seed_at, 0) // MIB}"
            )
        if len(seed) > FIRST_BOOT_BYTES - STAMP_BYTES:
            raise Refused("the first-boot data is too large")
        blocks = stream.blocks(read, expected["size"], expected["content"])
        _, head = next(blocks, (0, b""))
        sector = gpt.sector_size_of(head)
        if sector is None and platform.boot_mode == "Legacy":
            head = mbr.with_install(head, install, seed_at, FIRST_BOOT_BYTES)
        elif sector != SECTOR:
            raise Refused(
                f"the image is for sectors of {sector} bytes, not {SECTOR}" if sector else "the image has no GPT"
            )

        write_stamp(device, install, "Writing")  # from here on, whatever the disk holds counts as this install's
        erased = self._erase_all()
        write_stamp(device, install, "Writing")  # again, since a drive that erased itself has lost the stamp
        reached = len(head)
        for offset, data in blocks:
            device.zero(reached, offset - reached)  # a hole is not sent, but the old content must not show through it
            device.write(offset, data)
            reached = offset + len(data)
        device.zero(reached, expected["size"] - reached)
        device.write(0, head)  # its partition table comes last, so that half an image never boots
        device.write(seed_at, seed)
        device.sync()

        if sector:
            self._complete_gpt(head, reached)
        self.add_boot_entry()
        write_stamp(device, install, "Installed")
        return erased

    def _complete_gpt(self, head: bytes, reached: int) -> None:
        """Stretches the image's GPT over the disk, and adds the install's id and the first-boot partition."""
        platform, device, path = self._platform, self._device, self._order["disk"]
        seed_at = first_boot_offset(device.size)
        platform.run("sfdisk", "--relocate", "gpt-bak-std", path)
        old_backup = gpt.header_of(head).backup_sector * SECTOR
        if 2 * SECTOR < old_backup < reached and device.read(old_backup, len(gpt.SIGNATURE)) == gpt.SIGNATURE:
            device.write(old_backup, bytes(SECTOR))  # or recovery tools would find the old backup after an erase
        platform.run("sfdisk", "--disk-id", path, self._order["install"])
        entry = (
            f"start={seed_at // SECTOR},size={FIRST_BOOT_BYTES // SECTOR},type={LINUX_DATA},name={FIRST_BOOT_NAME}\n"
        )
        platform.run(
            "sfdisk", "--append", "--no-reread", "--no-tell-kernel", "--wipe-partitions", "never", path, stdin=entry
        )
        if platform.boot_mode == "Legacy":  # some BIOSes pass over a disk with no active entry, and sfdisk clears that
            device.write(0, mbr.with_flags_of(head, device.read(0, SECTOR)))

    def rewrite_seed(self, files: dict[str, str]) -> None:
        seed_files.overwrite(self._device, files)

    def add_boot_entry(self) -> None:
        if self._platform.boot_mode == "Legacy":
            return  # a BIOS has no entries; it starts the code in a disk's first sector
        path = self._order["disk"]
        efi = next((found for found in partitions(self._platform, path) if found.type == EFI_SYSTEM), None)
        if efi is None:
            raise Refused("the image has no EFI system partition")
        self._platform.add_boot_entry(path, efi.number)

    def erase(self) -> dict[str, str]:
        device, order = self._device, self._order
        if first_boot_offset(device.size) <= 0:
            raise Refused("the disk is too small to be a root disk")
        write_stamp(device, order["install"], "Erasing")
        erased = self._erase_all()
        device.write(stamp_offset(device.size), bytes(STAMP_BYTES))
        device.sync()
        return erased

    def _erase_all(self) -> dict[str, str]:
        """The root disk comes last, since only its stamp allows the order to be repeated after a power cut."""
        platform, order = self._platform, self._order
        erased = {}
        depth: Depth = "secure" if order.get("secure") else "whole" if order.get("whole") else "signatures"
        for path in order.get("others", {}):
            try:
                with platform.open(path) as device:
                    erased[path] = erase(platform, device, path, depth)
            except OSError as error:
                raise Refused(f"{path} could not be erased: {error.strerror or error}") from None
        return erased | {order["disk"]: erase(platform, self._device, order["disk"], depth, spare_stamp=True)}
