"""RAID controllers with their drives and volumes, and the requests that make or delete a volume."""

from sushy.exceptions import HTTPError

from temper.api.base import Json
from temper.api.raid import FoundController, FoundDrive, FoundVolume
from temper.drivers.bmc.protocol import ChangeRefused
from temper.drivers.bmc.redfish.errors import Misbehaved, mentions
from temper.drivers.bmc.redfish.extras import text
from temper.drivers.bmc.redfish.firmware import task_of
from temper.drivers.bmc.redfish.line import Line
from temper.drivers.bmc.redfish.parts import ROTATIONAL, is_raid, path_of
from temper.drivers.bmc.redfish.system import System
from temper.rules.hosts.raid_layout import outcome_of
from temper.state.raid import VolumeChange

MAX_LISTED = 128
APPLY_TIME = "@Redfish.OperationApplyTime"
OLD_TYPES = {"NonRedundant": "RAID0", "Mirrored": "RAID1", "StripedWithParity": "RAID5", "SpannedMirrors": "RAID10"}
"""VolumeType, which RAIDType has replaced."""


def controllers(system: System) -> list[FoundController]:
    line = system.line
    found = (_controller(line, storage) for storage in _members(line, system.json.get("Storage")))
    return sorted(filter(None, found), key=lambda controller: controller.id)


def send(system: System, change: VolumeChange) -> str | None:
    """Sent again only after a clear refusal. Returns the path of its task."""
    line = system.line
    times = _apply_times(line.read(change.controller))
    # At once if it can be, which saves a boot. A BMC that names no times gets none: HPE refuses what it does not list.
    time = next((time for time in ("Immediate", "OnReset") if time in times), None)
    body: Json = {APPLY_TIME: time} if time else {}
    if change.deletes is None:
        drives = [{"@odata.id": drive.id} for drive in change.drives]
        answer = line.post(change.controller, body | {"RAIDType": change.level, "Links": {"Drives": drives}})
    else:
        if outcome_of(change, controllers(system)) is None:  # the path may be another volume's by now
            raise ChangeRefused("the volume is no longer the one that was to be deleted")
        try:
            answer = line.delete(change.deletes.id, body or None)
        except HTTPError as error:
            if not (body and mentions(error, "SYS029")):  # some iDRACs list apply times, and take none in a DELETE
                raise
            answer = line.delete(change.deletes.id, None)
    return task_of(answer) if answer.status_code == 202 else None


def _listed(links: list[Json] | None) -> list[str]:
    if len(links or []) > MAX_LISTED:
        raise Misbehaved(f"it lists more than {MAX_LISTED} controllers, drives or volumes")
    return [path_of(link) for link in links or []]


def _members(line: Line, collection: Json | None) -> list[Json]:
    listed = line.read_if_present((collection or {}).get("@odata.id")).get("Members")
    return [page for path in _listed(listed) if (page := line.read_if_present(path))]


def _apply_times(volumes: Json) -> list[str]:
    return list((volumes.get(f"{APPLY_TIME}Support") or {}).get("SupportedValues") or [])


def _controller(line: Line, storage: Json) -> FoundController | None:
    """None for one that only passes its drives through."""
    if not storage.get("Volumes"):
        return None
    path = path_of(storage["Volumes"])
    chips = [*(storage.get("StorageControllers") or []), *_members(line, storage.get("Controllers"))]
    levels = {str(level)[:32] for chip in chips for level in chip.get("SupportedRAIDTypes") or []} - {"None"}
    collection = line.read(path) if levels else line.read_if_present(path)
    # A volume that cannot be read is an error, since its drives would pass for free.
    volumes = [page for page in map(line.read, _listed(collection.get("Members"))) if is_raid(page)]
    if not (levels or volumes):
        return None
    drives = {id_: page for id_ in _listed(storage.get("Drives")) if _is_there(page := line.read_if_present(id_))}
    times = _apply_times(collection)
    return FoundController(
        id=path,
        levels=sorted(levels),
        at_post=("OnReset" in times and "Immediate" not in times) or None,
        drives=[_drive(id_, drives[id_]) for id_ in sorted(drives)],
        volumes=sorted((_volume(page, drives) for page in volumes), key=lambda volume: volume.id),
    )


def _is_there(drive: Json) -> bool:
    return bool(drive.get("CapacityBytes")) and (drive.get("Status") or {}).get("State") != "Absent"


def _size(page: Json) -> int:
    if not 0 < (size := int(page["CapacityBytes"])) < 2**63:  # a Host's status could not hold a larger one
        raise ValueError("no disk has such a size")
    return size


def _drive(id_: str, page: Json) -> FoundDrive:
    status, dell = page.get("Status") or {}, ((page.get("Oem") or {}).get("Dell") or {}).get("DellPhysicalDisk") or {}
    objections = {
        "is a hot spare": page.get("HotspareType") not in (None, "None") or status.get("State") == "StandbySpare",
        "belongs to a volume of another controller": dell.get("RaidStatus") == "Foreign",
        "is failing": status.get("Health") in ("Warning", "Critical") or page.get("FailurePredicted"),
        "is offline": status.get("State") in ("Disabled", "UnavailableOffline"),
    }
    return FoundDrive(
        id=id_,
        size=_size(page),
        rotational=ROTATIONAL.get(page.get("MediaType") or ""),
        protocol=text(page.get("Protocol")),
        serial=text(page.get("SerialNumber")),
        unusable=next((why for why, applies in objections.items() if applies), None),
    )


def _volume(page: Json, drives: dict[str, Json]) -> FoundVolume:
    id_ = path_of(page)
    members = _listed((page.get("Links") or {}).get("Drives")) or [
        path for path, drive in drives.items() if id_ in _listed((drive.get("Links") or {}).get("Volumes"))
    ]
    names = (text(identifier.get("DurableName")) for identifier in page.get("Identifiers") or [])
    return FoundVolume(
        id=id_,
        level=text(page.get("RAIDType") or OLD_TYPES.get(page["VolumeType"], page["VolumeType"])) or "",
        size=_size(page),
        drives=sorted(members),
        wwn=next(filter(None, names), None),
        degraded=(page.get("Status") or {}).get("Health") in ("Warning", "Critical") or None,
    )
