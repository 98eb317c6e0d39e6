"""Small RAID controllers, and what an agent sees of them."""

from temper.api.raid import FoundController, FoundDrive, FoundVolume, Raid
from tests.unit.builders import disk

GB = 10**9


def drive(name, size=480, rotational=False, **more):
    return FoundDrive(id=f"/d/{name}", serial=name, size=size * GB, rotational=rotational, **more)


def volume(level, *names, id_="0", **more):
    drives = [f"/d/{name}" for name in names]
    return FoundVolume(**{"id": f"/v/{id_}", "level": level, "size": 2**40, "wwn": f"6A{id_}"} | more, drives=drives)


def controller(*drives, volumes=(), levels=("RAID0", "RAID1", "RAID5", "RAID10"), id_="/v"):
    drives = [drive(one) if isinstance(one, str) else one for one in drives]
    return FoundController(id=id_, levels=levels, drives=drives, volumes=volumes)


def wanted(*entries):
    """Each is a level, a count and perhaps more."""
    return Raid(volumes=[{"level": level, "count": count} | dict(*more) for level, count, *more in entries])


def disk_of(found, state="Blank", stamp=None):
    return disk(state, stamp, serial=f"V{found.wwn}", wwn=f"0x{found.wwn.lower()}", size=found.size)
