"""A server's processor, disks, NICs and GPUs, as far as its BMC knows them.

A server that is off may show none of a kind, so an empty list counts as not known.
"""

from temper.api.base import Json
from temper.api.host import FoundDisk, FoundGpu, FoundNic, Hardware
from temper.drivers.bmc.redfish.extras import Extras, if_told, text
from temper.rules.hosts.inventory import as_speed

ROTATIONAL = {"HDD": True, "SMR": True, "SSD": False}


def with_parts(extras: Extras, system: Json, hardware: Hardware) -> Hardware:
    chips = if_told(lambda: list(extras.members(system.get("Processors")))) or []
    # Not from the system's summary, where a Cray names its GPU.
    models = (text(chip.get("Model")) for chip in chips if chip.get("ProcessorType") in (None, "CPU"))
    gpus = [
        FoundGpu(vendor=text(chip.get("Manufacturer")), model=text(chip.get("Model")))
        for chip in chips
        if chip.get("ProcessorType") in ("GPU", "Accelerator")
    ]
    found = {
        "processor": next(filter(None, models), None),
        "gpus": gpus or None,
        "nics": if_told(lambda: _nics(extras, system)) or None,
        "disks": if_told(lambda: _disks(extras, system)) or None,
    }
    return hardware.model_copy(update=found)


def _nics(extras: Extras, system: Json) -> list[FoundNic]:
    found = {}
    for nic in extras.members(system.get("EthernetInterfaces")):
        if (mac := (text(nic.get("MACAddress")) or "").lower()).count(":") == 5:  # or it is "Not Available"
            has_link = nic.get("LinkStatus") not in ("LinkDown", "NoLink")
            found[mac] = FoundNic(mac=mac, speed=as_speed(nic.get("SpeedMbps")) if has_link else None)
    return [found[mac] for mac in sorted(found)]


def _disks(extras: Extras, system: Json) -> list[FoundDisk]:
    """As the server sees them: a RAID volume in place of its drives."""
    disks: dict[str, FoundDisk] = {}
    volumes = []
    for storage in extras.members(system.get("Storage")):
        disks |= {
            path_of(page): _drive(page) for page in extras.pages(storage.get("Drives")) if page.get("CapacityBytes")
        }
        volumes += [volume for volume in extras.members(storage.get("Volumes")) if is_raid(volume)]
    drives = dict(disks)
    for volume in volumes:
        members = [path_of(link) for link in (volume.get("Links") or {}).get("Drives") or []]
        rotational = next((drives[path].rotational for path in members if path in drives), None)
        disks = {path: disk for path, disk in disks.items() if path not in members}
        disks[path_of(volume)] = FoundDisk(size=volume["CapacityBytes"], rotational=rotational)
    if not all(0 < disk.size < 2**63 for disk in disks.values()):  # a Host's status could not hold a larger one
        raise ValueError("no disk has such a size")
    return list(disks.values())


def is_raid(volume: Json) -> bool:
    """A Dell also has a volume for each drive that it passes through."""
    kind = volume.get("RAIDType") or volume.get("VolumeType")
    return kind not in (None, "None", "RawDevice") and bool(volume.get("CapacityBytes"))


def _drive(drive: Json) -> FoundDisk:
    return FoundDisk(
        size=drive["CapacityBytes"],
        rotational=ROTATIONAL.get(drive.get("MediaType") or ""),
        serial=text(drive.get("SerialNumber")),
        vendor=text(drive.get("Manufacturer")),
        model=text(drive.get("Model")),
    )


def path_of(link: Json) -> str:
    return str(link["@odata.id"]).rstrip("/")
