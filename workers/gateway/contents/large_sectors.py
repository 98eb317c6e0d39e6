"""Whether an image can lie on a disk with 4096-byte sectors. Linux mounts nothing there that has smaller ones."""

from temper.agent import efi_partition
from temper.agent.disks import EFI_SYSTEM
from temper.agent.fat import Fat
from temper.agent.gpt import LARGE_SECTOR
from temper.agent.layouts import placement
from temper.agent.layouts.placement import Place
from temper.agent.stream import BLOCK
from workers.gateway.bootable import Read, Unsupported
from workers.gateway.contents.ext4 import Ext4
from workers.gateway.contents.kinds import kind_at

_XFS_SECTOR_AT = 102


def check(read: Read) -> None:
    if cause := placement.obstacle(head := read(0, BLOCK), LARGE_SECTOR):
        raise Unsupported(cause)
    for place in placement.places_for(head, LARGE_SECTOR):
        if fault := _fault(read, place):
            raise Unsupported(f"has in partition {place.number} {fault}")


def _fault(read: Read, place: Place) -> str | None:
    match kind := kind_at(read, place.offset):
        case "ext4" if (block := Ext4(read, place.offset).block_size) < LARGE_SECTOR:
            return f"an ext4 with blocks of {block} bytes (make it with `mkfs.ext4 -b 4096`)"
        case "XFS" if (sector := int.from_bytes(read(place.offset + _XFS_SECTOR_AT, 2))) < LARGE_SECTOR:
            return f"an XFS with sectors of {sector} bytes (make it with `mkfs.xfs -s size=4096`)"
        case "FAT" if (fat := Fat(read, place.offset)).sector_size < LARGE_SECTOR:
            if not place.has_type(EFI_SYSTEM):
                return f"a FAT with sectors of {fat.sector_size} bytes (make it with `mkfs.fat -S 4096`)"
            cluster = efi_partition.cluster_bytes(place.size)
            if sum(size + -size % cluster for size in fat.sizes()) > efi_partition.room_in(place.size):
                return "more files than a FAT with such sectors has room for (make the partition larger)"
        case "LVM" | "LUKS" | "NTFS":
            return f"{kind}, which Temper cannot check for smaller sectors"
    return None
