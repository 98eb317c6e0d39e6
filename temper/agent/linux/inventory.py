"""Which block devices are disks, and how each is attached. Pure: `storage.py` reads the system."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

COLUMNS = "NAME,TYPE,SIZE,SERIAL,WWN,HCTL,MODEL,VENDOR,ROTA,LOG-SEC,TRAN"
"""Of lsblk, so that a hint can be copied from what lsblk prints on an installed system."""
MAX_DISKS, MAX_LINKS, MAX_TEXT = 256, 32, 256  # what the gateway accepts

_NOT_A_DISK = re.compile(r"(loop|zram|ram|sr|fd|md|dm-|nbd)\d+|mmcblk\d+(boot\d+|rpmb)")
_FABRIC = re.compile(r"/(rport-\d|session\d+/)")
_BMC = re.compile(
    r"virtual|idrac|\bilo\b|\b(ami|aten|avocent|openbmc|ipmi)\b|vkvm|cimc|file-stor|\b(vm|remote) ?(disk|media)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Seen:
    listing: dict[str, Any]
    """Its row of lsblk."""
    place: str
    """Its path under /sys/devices."""
    links: list[str] = field(default_factory=list)
    nvme_transports: list[str] = field(default_factory=list)
    """One for each controller that leads to it."""

    def text(self, column: str) -> str:
        return str(self.listing.get(column) or "").strip()[:MAX_TEXT]


def attachment(disk: Seen, paths: int) -> str:
    """`paths`: how many devices bear this one's WWN."""
    if disk.text("tran") == "usb" or "/usb" in disk.place:
        # The name counts only here: RAID controllers too call their volumes "Virtual Disk".
        return "Virtual" if _BMC.search(f"{disk.text('vendor')} {disk.text('model')}".replace("_", " ")) else "USB"
    over_fabric = disk.text("tran") in ("fc", "fcoe", "iscsi", "srp") or _FABRIC.search(disk.place)
    if over_fabric or set(disk.nvme_transports) - {"pcie"}:
        return "SAN"
    return "Multipath" if paths > 1 or len(disk.nvme_transports) > 1 else "Local"


def describe(devices: list[Seen]) -> list[dict[str, Any]]:
    """Local disks come first, so that a SAN with very many paths cannot crowd them out of the report."""
    disks = [device for device in devices if _is_disk(device)]
    paths = Counter(_identity(disk) for disk in disks)
    described = [_describe(disk, paths[_identity(disk)]) for disk in disks]
    return sorted(described, key=lambda report: (report["attachment"] != "Local", report["path"]))[:MAX_DISKS]


def _is_disk(device: Seen) -> bool:
    return (
        device.text("type") == "disk"
        and bool(device.listing["size"])
        and not _NOT_A_DISK.fullmatch(device.text("name"))
    )


def _identity(disk: Seen) -> str:
    """Cheap disks leave their WWN zero. The kernel itself joins the paths to an NVMe namespace."""
    wwn = disk.text("wwn")
    return wwn if wwn.removeprefix("0x").strip("0") and not disk.nvme_transports else disk.text("name")


def _describe(disk: Seen, paths: int) -> dict[str, Any]:
    return {
        "path": f"/dev/{disk.text('name')}",
        "size": disk.listing["size"],
        **{column: disk.text(column) for column in ("serial", "wwn", "hctl", "model", "vendor")},
        "rotational": bool(disk.listing["rota"]),
        "links": sorted(link for link in disk.links if len(link) <= MAX_TEXT)[:MAX_LINKS],
        "attachment": attachment(disk, paths),
        "sectorSize": disk.listing["log-sec"] or 512,
    }
