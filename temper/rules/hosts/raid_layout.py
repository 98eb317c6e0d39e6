"""Which volumes a server has of those that its profile wants, and which drives make the others."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from temper.api.base import digest
from temper.api.fields import size_in_bytes
from temper.api.host import RootDisk
from temper.api.raid import FoundController, FoundDrive, FoundVolume, Raid, RaidVolume
from temper.rules.hosts.seen_disks import bare_wwn
from temper.state.raid import VolumeChange

MAX_TRIES = 2000
"""Choices of drives. Only a profile that nearly fits a large server needs more than a few."""

Controllers = Sequence[FoundController]


@dataclass(frozen=True)
class Layout:
    missing: list[RaidVolume] = field(default_factory=list)
    changes: list[VolumeChange] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """Clauses. With any there are no changes."""


def lay_out(raid: Raid, controllers: Controllers, hints: RootDisk | None = None) -> Layout:
    """`hints`: the Host's own rootDisk, which must not name a disk that the changes take away."""
    wanted, kept = _root_first(raid), matched(raid, controllers)
    missing = [entry for number, entry in enumerate(wanted) if number not in kept]
    if not missing:
        return Layout()
    spoken_for = frozenset(drive for volume in kept.values() for drive in volume.drives)
    if faults := list(dict.fromkeys(_faults(missing, controllers, spoken_for))):
        return Layout(missing, faults=faults)
    # Free drives are tried for all volumes before any volume is given up for one.
    in_use = frozenset(drive for volume in volumes_of(controllers) for drive in volume.drives)
    for barred in (in_use, spoken_for):
        if made := _choose(missing, controllers, barred, iter(range(MAX_TRIES))):
            changes = [*_deletions(made, controllers), *made]
            if named := _named_by(hints or RootDisk(), changes):
                return Layout(missing, faults=[f"the Host's rootDisk names {named}, which RAID would take away"])
            return Layout(missing, changes)
    return Layout(missing, faults=[f"it has too few disks for {' and '.join(map(tell_wanted, missing))} at once"])


def volumes_of(controllers: Controllers) -> list[FoundVolume]:
    return [volume for controller in controllers for volume in controller.volumes]


def matched(raid: Raid, controllers: Controllers) -> dict[int, FoundVolume]:
    """As many entries as can be get a volume that exists. They are numbered with the root's first."""
    fitting = [fitting_volumes(entry, controllers) for entry in _root_first(raid)]
    holder: dict[str, int] = {}

    def take(number: int, asked: set[int]) -> bool:
        asked.add(number)
        for volume in sorted(fitting[number], key=lambda volume: volume.id in holder):
            if volume.id not in holder or (holder[volume.id] not in asked and take(holder[volume.id], asked)):
                holder[volume.id] = number
                return True
        return False

    for number in range(len(fitting)):
        take(number, set())
    return {holder[volume.id]: volume for volume in volumes_of(controllers) if volume.id in holder}


def fitting_volumes(entry: RaidVolume, controllers: Controllers) -> list[FoundVolume]:
    """The smallest first. One that has lost a drive still counts: it needs a new drive, and not to be deleted."""
    drives = {drive.id: drive for controller in controllers for drive in controller.drives}

    def fits(volume: FoundVolume) -> bool:
        has_count = len(volume.drives) == entry.count or bool(volume.degraded and len(volume.drives) < entry.count)
        members = (drives[id_] for id_ in volume.drives if id_ in drives)
        return volume.level == entry.level and has_count and all(_suits(entry, drive) for drive in members)

    return sorted(filter(fits, volumes_of(controllers)), key=lambda volume: (volume.size, volume.id))


def _root_first(raid: Raid) -> list[RaidVolume]:
    return sorted(raid.volumes, key=lambda entry: not entry.root)


def _suits(entry: RaidVolume, drive: FoundDrive) -> bool:
    too_large = entry.max_size is not None and drive.size > size_in_bytes(entry.max_size)
    too_small = drive.size < size_in_bytes(entry.min_size or "0")
    return entry.rotational in (None, drive.rotational) and not (too_large or too_small)


def _offering(entry: RaidVolume, controllers: Controllers) -> list[FoundController]:
    able = (controller for controller in controllers if entry.level in (controller.levels or [entry.level]))
    return sorted(able, key=lambda controller: controller.id)


def _kinds(entry: RaidVolume, controller: FoundController, barred: frozenset[str]) -> list[list[FoundDrive]]:
    """The drives that would do, in groups that a controller lets share a volume."""
    groups: dict[tuple[bool | None, str | None], list[FoundDrive]] = {}
    for drive in sorted(controller.drives, key=lambda drive: (drive.size, len(drive.id), drive.id)):
        if _suits(entry, drive) and not drive.unusable and drive.id not in barred:
            groups.setdefault((drive.rotational, drive.protocol), []).append(drive)
    return list(groups.values())


def _faults(missing: list[RaidVolume], controllers: Controllers, barred: frozenset[str]) -> Iterator[str]:
    if not controllers:
        yield "its BMC shows no RAID controller (if it does so only with the server on, inspect the Host)"
        return
    if any(not volume.drives for volume in volumes_of(controllers)):
        yield "its BMC does not tell which drives its volumes are made of"
    for entry in missing:
        able = _offering(entry, controllers)
        most = max((len(kind) for controller in able for kind in _kinds(entry, controller, barred)), default=0)
        if not able:
            offered = sorted({level for controller in controllers for level in controller.levels})
            yield f"no controller of it offers {entry.level}, only {', '.join(offered)}"
        elif most < entry.count:
            unusable = (f"; {name_of(one)} {one.unusable}" for each in able for one in each.drives if one.unusable)
            aside = "".join(itertools.islice(unusable, 3))
            yield f"it has too few disks for {tell_wanted(entry)} ({most} would do{aside})"


def _choose(
    missing: list[RaidVolume], controllers: Controllers, barred: frozenset[str], tries: Iterator[int]
) -> list[VolumeChange] | None:
    if not missing:
        return []
    for change, _ in zip(_choices(missing[0], controllers, barred), tries, strict=False):
        rest = _choose(missing[1:], controllers, barred | {drive.id for drive in change.drives}, tries)
        if rest is not None:
            return [change, *rest]
    return None


def _choices(entry: RaidVolume, controllers: Controllers, barred: frozenset[str]) -> list[VolumeChange]:
    """The best first: those that cost the fewest volumes, then drives of one size, and then the smallest."""
    found: dict[tuple[object, ...], VolumeChange] = {}
    for controller in _offering(entry, controllers):
        in_use = {drive for volume in controller.volumes for drive in volume.drives}
        for kind in _kinds(entry, controller, barred):
            for row in (kind, sorted(kind, key=lambda drive: drive.id in in_use)):
                for start in range(len(row) - entry.count + 1):
                    drives = row[start : start + entry.count]
                    change = VolumeChange(controller=controller.id, level=entry.level, drives=drives)
                    lost = [gone.deletes.id for gone in _deletions([change], [controller]) if gone.deletes]
                    # Equal drives are alike for the other entries, so one such choice is enough.
                    sizes = sorted(drive.size for drive in drives)
                    found.setdefault((controller.id, kind[0].id, *sizes, *lost), change)

    def cost(change: VolumeChange) -> tuple[int, int, int]:
        sizes = [drive.size for drive in change.drives]
        return len(_deletions([change], controllers)), max(sizes) - min(sizes), sum(sizes)

    return sorted(found.values(), key=cost)


def _deletions(made: list[VolumeChange], controllers: Controllers) -> list[VolumeChange]:
    needed = {drive.id for change in made for drive in change.drives}
    return [
        VolumeChange(
            controller=controller.id,
            level=volume.level,
            drives=sorted((one for one in controller.drives if one.id in volume.drives), key=lambda one: one.id),
            deletes=volume,
        )
        for controller in sorted(controllers, key=lambda controller: controller.id)
        # Where volumes share drives, some controllers delete only the last.
        for volume in sorted(controller.volumes, key=lambda volume: (len(volume.id), volume.id), reverse=True)
        if needed.intersection(volume.drives)
    ]


def _named_by(hints: RootDisk, changes: list[VolumeChange]) -> str | None:
    for change in changes:
        if change.deletes and is_same_name(hints.wwn, change.deletes.wwn):
            return f"the volume {hints.wwn}"
        if any(is_same_name(hints.serial, drive.serial) for drive in change.drives):
            return f"the drive {hints.serial}"
    return None


def is_same_name(one: str | None, other: str | None) -> bool:
    """For a serial or a WWN. HPE writes the latter with dashes or colons, and Linux with a prefix."""

    def bare(name: str | None) -> str:
        return "".join(filter(str.isalnum, bare_wwn(name or "")))

    return bare(one) == bare(other) and bool(bare(one).strip("0"))


def consent(changes: Sequence[VolumeChange]) -> str:
    """Names just these changes, of just these drives and volumes."""
    return digest(
        [
            (
                change.level,
                [(one.id, one.serial) for one in change.drives],
                change.deletes and _identity(change.deletes),
            )
            for change in changes
        ]
    )


def _identity(volume: FoundVolume) -> tuple[object, ...]:
    return volume.id, volume.level, sorted(volume.drives), volume.wwn


def outcome_of(change: VolumeChange, controllers: Controllers) -> FoundVolume | None:
    """The volume that the change is about, if it is there. A controller gives a deleted volume's id to the next."""
    drives = sorted(drive.id for drive in change.drives)
    for volume in volumes_of(controllers):
        if change.deletes and _identity(volume) == _identity(change.deletes):
            return volume
        if not change.deletes and (volume.level, sorted(volume.drives)) == (change.level, drives):
            return volume
    return None


def is_in_effect(change: VolumeChange, controllers: Controllers) -> bool:
    return (outcome_of(change, controllers) is None) == (change.deletes is not None)


def obstacle(changes: list[VolumeChange], controllers: Controllers) -> str | None:
    """How the server is no longer as it was when these changes were chosen."""
    drives = {drive.id: drive for controller in controllers for drive in controller.drives}
    expected = [outcome_of(change, controllers) for change in changes]
    taken = {id_ for volume in volumes_of(controllers) if volume not in expected for id_ in volume.drives}
    for drive in (drive for change in changes for drive in change.drives):
        if drive.id not in drives or drives[drive.id].serial != drive.serial:
            return f"the drive {name_of(drive)} is gone"
        if drive.id in taken:
            return f"the drive {name_of(drive)} is in another volume"
    return None


def unusable_drive(changes: list[VolumeChange], controllers: Controllers) -> str | None:
    """One that a new volume is to get. Asked only before the first erase, after which there is no way back."""
    needed = {drive.id for change in changes if not change.deletes for drive in change.drives}
    found = (one for controller in controllers for one in controller.drives if one.id in needed and one.unusable)
    return next((f"the drive {name_of(drive)} {drive.unusable}" for drive in found), None)


def name_of(drive: FoundDrive) -> str:
    return drive.serial or drive.id.rpartition("/")[2]


def tell_wanted(entry: RaidVolume) -> str:
    kind = {None: "", True: "spinning ", False: "solid-state "}[entry.rotational]
    limits = [f"at {word} {size}" for word, size in (("least", entry.min_size), ("most", entry.max_size)) if size]
    sizes = f" of {' and '.join(limits)}" * bool(limits)
    return f"a {entry.level} volume of {entry.count} {kind}drive{'s' * (entry.count > 1)}{sizes}"


def tell_volume(change: VolumeChange) -> str:
    size = f"{change.deletes.size / 2**30:.1f} GiB, " if change.deletes else ""
    return f"{change.level} ({size}on {', '.join(map(name_of, change.drives))})"


def tell(change: VolumeChange) -> str:
    return f"{'delete the' if change.deletes else 'make a'} volume {tell_volume(change)}"
