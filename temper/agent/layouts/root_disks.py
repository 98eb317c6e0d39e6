"""What every `RootLayout` does to each of its disks. Each has the image, a first-boot partition and a stamp."""

import abc
from collections.abc import Callable, Iterable
from typing import Any

from temper.agent import efi_partition, gpt, mbr, seed_files, stream
from temper.agent.disks import EFI_SYSTEM, FIRST_BOOT_NAME, LINUX_DATA, Refused
from temper.agent.erase import Depth, erase
from temper.agent.fat import Fat, is_fat
from temper.agent.gpt import LARGE_SECTOR, SECTOR
from temper.agent.layouts.placement import Placement, places_in
from temper.agent.partitions import partitions
from temper.agent.platform import Device, Platform
from temper.agent.stamp import (
    FIRST_BOOT_BYTES,
    MIB,
    STAMP_BYTES,
    disk_ids,
    first_boot_offset,
    stamp_offset,
    write_stamp,
)


class RootDisks(abc.ABC):
    def __init__(self, platform: Platform, devices: dict[str, Device], order: dict[str, Any]) -> None:
        """`devices` by their paths."""
        self._platform = platform
        self._devices = devices
        self._order = order

    @abc.abstractmethod
    def _place(self, head: bytes, sector: int) -> Placement:
        """Of the image that begins with `head`, on disks with such sectors. It writes nothing."""

    def write(self, seed: bytes, read: Callable[[int], bytes]) -> dict[str, str]:
        image, sector = self._order["image"], self._sector_size()
        self._require_room(image["size"])
        if len(seed) > FIRST_BOOT_BYTES - STAMP_BYTES:
            raise Refused("the first-boot data is too large")
        blocks = stream.blocks(read, image["size"], image["content"])
        _, head = next(blocks, (0, b""))
        placement = self._place(head, sector)
        self._require_room(end := placement.on_disk(placement.length))

        self._stamp("Writing")  # from here on, whatever the disks hold counts as this install's
        erased = self._erase_all()
        self._stamp("Writing")  # again, since a drive that erased itself has lost the stamp
        self._fill(len(head), end, placement.moved(blocks))
        if sector == LARGE_SECTOR:
            self._remake_efi_partitions(head, placement)
        disks = zip(self._devices.items(), placement.heads, disk_ids(self._order["install"]), strict=False)
        for (path, device), its_head, disk_id in disks:
            start, has_gpt = first_boot_offset(device.size), gpt.sector_size_of(its_head)
            for_seed = [(start + offset, size) for offset, size in seed_files.extents(seed)]
            # Its partition table comes last, so that half an image never boots.
            device.write(0, its_head if has_gpt else mbr.with_split(its_head, for_seed))
            device.write(start, seed)
            device.sync()
            if has_gpt:
                self._complete_gpt(path, its_head, str(disk_id), sector, end, for_seed)
        self._finish()
        self._stamp("Installed")
        return erased

    def _finish(self) -> None:
        """What is left to do once every disk has its table."""
        self.add_boot_entry()

    def _sector_size(self) -> int:
        disks = [disk for disk in self._platform.disks() if disk["path"] in self._devices]
        sizes: set[int] = {disk.get("sectorSize", SECTOR) for disk in disks} or {SECTOR}
        if sizes not in ({SECTOR}, {LARGE_SECTOR}):
            raise Refused(f"its sectors have {' and '.join(map(str, sorted(sizes)))} bytes")
        return sizes.pop()

    @property
    def _room(self) -> int:
        """For the image's partitions, on the smallest disk."""
        return min(first_boot_offset(device.size) for device in self._devices.values())

    def _require_room(self, needed: int) -> None:
        if needed > self._room:
            raise Refused(f"the image needs {needed // MIB} MiB, and the disk has room for {max(self._room, 0) // MIB}")

    def _stamp(self, state: str) -> None:
        for device in self._devices.values():
            write_stamp(device, self._order["install"], state)

    def _fill(self, reached: int, end: int, blocks: Iterable[stream.Block]) -> None:
        for offset, data in blocks:
            for device in self._devices.values():
                device.zero(reached, offset - reached)  # a hole is not sent, but old content must not show through it
                device.write(offset, data)
            reached = offset + len(data)
        for device in self._devices.values():
            device.zero(reached, end - reached)

    def _remake_efi_partitions(self, head: bytes, placement: Placement) -> None:
        path, device = next(iter(self._devices.items()))
        for place in places_in(head):
            at = placement.on_disk(place.offset)
            if place.has_type(EFI_SYSTEM) and is_fat(device.read(at, SECTOR)):
                old = Fat(device.read, at)
                if old.sector_size != LARGE_SECTOR:
                    device.sync()
                    self._fill(at, at + place.size, efi_partition.remade(self._platform, path, at, place.size, old))

    def _complete_gpt(
        self, path: str, head: bytes, disk_id: str, sector: int, end: int, for_seed: list[tuple[int, int]]
    ) -> None:
        """Stretches the GPT over the disk, and adds the install's id and the seed's partitions."""
        platform, device = self._platform, self._devices[path]
        platform.run("sfdisk", "--relocate", "gpt-bak-std", path)
        old_backup = gpt.header_of(head, sector).backup_sector * sector
        if 2 * sector < old_backup < end and device.read(old_backup, len(gpt.SIGNATURE)) == gpt.SIGNATURE:
            device.write(old_backup, bytes(sector))  # or recovery tools would find the old backup after an erase
        platform.run("sfdisk", "--disk-id", path, disk_id)
        entries = "".join(
            f"start={offset // sector},size={size // sector},type={LINUX_DATA},name={FIRST_BOOT_NAME}\n"
            for offset, size in for_seed
        )
        platform.run(
            "sfdisk", "--append", "--no-reread", "--no-tell-kernel", "--wipe-partitions", "never", path, stdin=entries
        )
        if platform.boot_mode == "Legacy":  # some BIOSes pass over a disk with no active entry, and sfdisk clears that
            device.write(0, mbr.with_flags_of(head, device.read(0, SECTOR)))

    def rewrite_seed(self, files: dict[str, str]) -> None:
        for device in self._devices.values():
            seed_files.overwrite(device, files)

    def add_boot_entry(self) -> None:
        if self._platform.boot_mode == "Legacy":
            return  # a BIOS has no entries; it starts the code in a disk's first sector
        numbers = {}
        for path in self._devices:
            efi = next((found for found in partitions(self._platform, path) if found.type == EFI_SYSTEM), None)
            if efi is None:
                raise Refused("the image has no EFI system partition")
            numbers[path] = efi.number
        self._platform.set_boot_entries(numbers)

    def erase(self) -> dict[str, str]:
        if self._room <= 0:
            raise Refused("the disk is too small to be a root disk")
        self._stamp("Erasing")
        erased = self._erase_all()
        for device in reversed(self._devices.values()):
            device.write(stamp_offset(device.size), bytes(STAMP_BYTES))
            device.sync()
        return erased

    def _erase_all(self) -> dict[str, str]:
        """The root disks come last, since only their stamps allow the order to be repeated after a power cut."""
        platform, order = self._platform, self._order
        erased = {}
        depth: Depth = "secure" if order.get("secure") else "whole" if order.get("whole") else "signatures"
        for path in [path for path in order.get("others", {}) if path not in self._devices]:
            try:
                with platform.open(path) as device:
                    erased[path] = erase(platform, device, path, depth)
            except OSError as error:
                raise Refused(f"{path} could not be erased: {error.strerror or error}") from None
        for path, device in reversed(self._devices.items()):
            erased[path] = erase(platform, device, path, depth, spare_stamp=True)
        return erased
