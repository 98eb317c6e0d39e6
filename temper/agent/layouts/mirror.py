"""The `RootLayout` in which each of the image's partitions is a RAID 1 over two disks.

Each grows by a MiB, for md's superblock at its end, and the last to all the room that the smaller disk has. The EFI
partition is mirrored too, so that an update of the boot loader reaches both disks.
"""

import uuid

from temper.agent import md
from temper.agent.disks import BIOS_BOOT, FIRST_BOOT_NAME, Refused
from temper.agent.layouts.placement import Place, Placement, head_with, places_for, with_file_systems
from temper.agent.layouts.root_disks import RootDisks
from temper.agent.partitions import partitions
from temper.agent.stamp import MIB


def obstacle(places: list[Place]) -> str | None:
    """It completes "The image ..."."""
    if any(place.has_type(BIOS_BOOT) for place in places[1:]):
        return "has its BIOS boot partition after another, and GRUB would not find it once that one has grown"
    return None


class Mirror(RootDisks):
    def _place(self, head: bytes, sector: int) -> Placement:
        places = places_for(head, sector)
        if cause := obstacle(places):
            raise Refused(f"the image {cause}")
        mirrored = with_file_systems(places)
        placement = Placement([], places[-1].end, tuple(place.end for place in mirrored))
        self._require_room(placement.on_disk(placement.length))
        grown = [place._replace(offset=placement.on_disk(place.offset), size=place.size + MIB) for place in mirrored]
        grown[-1] = grown[-1]._replace(size=self._room - grown[-1].offset)
        first = [*places[: -len(mirrored)], *grown]
        halves = zip((first, [*map(self._with_own_id, first)]), self._devices.values(), strict=True)
        return placement._replace(heads=[head_with(head, half, sector, device.size) for half, device in halves])

    def _with_own_id(self, place: Place) -> Place:
        """A boot entry finds its disk by a partition's id, so the second disk needs others."""
        own = uuid.uuid5(uuid.UUID(self._order["install"]), place.entry.id.hex())
        return place._replace(entry=place.entry._replace(id=own.bytes_le))

    def _finish(self) -> None:
        """The superblocks come after the tables, by which an erase finds them. A stray one could hide a root."""
        for role, (path, device) in enumerate(self._devices.items()):
            for found in partitions(self._platform, path):
                if found.type != BIOS_BOOT and found.name != FIRST_BOOT_NAME:
                    array = md.array_id(self._order["install"], found.number)
                    md.make_member(device, found.offset, found.size, array, f"temper-{found.number}", role)
        super()._finish()
