"""How a server's RAID volumes stand to its profile, going by the Host's Record."""

from collections.abc import Sequence

from temper.api.base import digest
from temper.api.host import FoundDisk, Hardware, Host, RootDisk
from temper.api.host_profile import HostProfile
from temper.api.problems import Failed, Reason
from temper.api.raid import FoundVolume
from temper.rules.hosts import raid_layout, setup
from temper.rules.hosts.raid_layout import Layout, is_same_name
from temper.state.fleet_record import ValueChange
from temper.state.operation import Operation
from temper.state.raid import RaidWork, VolumeChange
from temper.state.record import HostFacts


def drift(host: Host, facts: HostFacts, profile: HostProfile | None) -> Layout:
    """As far as it is known."""
    survey, wanted = setup.current_survey(host, facts, profile), profile.spec.raid if profile else None
    if wanted is None or survey is None or survey.error or facts.hardware is None:
        return Layout()
    return raid_layout.lay_out(wanted, facts.hardware.raid or [], host.spec.root_disk)


def in_values(changes: Sequence[VolumeChange]) -> list[ValueChange]:
    return [
        ValueChange(input="RAID", old=f"volume {raid_layout.tell_volume(change)}", new="ERASED and deleted")
        if change.deletes
        else ValueChange(
            input="RAID",
            old=f"drives {', '.join(map(raid_layout.name_of, change.drives))}",
            new=f"ERASED, and made a {change.level} volume",
        )
        for change in changes
    ]


def subject_of(host: Host, profile: HostProfile | None) -> str | None:
    wanted = profile.spec.raid if profile and not host.spec.bmc.is_ipmi else None
    return digest(wanted, host.spec.root_disk) if wanted else None


def is_due(host: Host, facts: HostFacts, operation: Operation, profile: HostProfile | None) -> bool:
    """Whether the operation has yet to look at the controllers, or to finish with them."""
    work, subject = operation.raid, subject_of(host, profile)
    if work and work.is_under_way:
        return True
    if not operation.installs or subject is None or (work and work.done and work.subject == subject):
        return False
    if not operation.traits.follows_profile:
        return work is not None and not (work.done or operation.order)
    if facts.install and facts.install.on_disk:  # the write has begun, and an edit of the profile comes too late
        return False
    return may_differ(host, facts, profile)


def may_differ(host: Host, facts: HostFacts, profile: HostProfile | None) -> bool:
    """By the Record alone, so that an install asks the BMC nothing where all is known to match."""
    if subject_of(host, profile) is None:
        return False
    survey = setup.current_survey(host, facts, profile)
    return survey is None or bool(survey.error or survey.overtaken or drift(host, facts, profile).missing)


def may_turn_out_to_change(host: Host, facts: HostFacts, profile: HostProfile | None) -> bool:
    """For a profile that the BMC has yet to be read for, going by an earlier reading if there is one."""
    wanted = profile.spec.raid if profile and subject_of(host, profile) else None
    if wanted is None or facts.hardware is None or setup.current_survey(host, facts, profile):
        return False
    known = facts.hardware.raid
    return known is None or bool(raid_layout.lay_out(wanted, known, host.spec.root_disk).changes)


def require_agreed(work: RaidWork | None, changes: list[VolumeChange]) -> None:
    """The person was shown a reading that may have been an hour old."""
    if changes and (work is None or work.approved != raid_layout.consent(changes)):
        found = "; ".join(map(raid_layout.tell, changes))
        message = f"The profile or the drives have changed since this was asked. Nobody has agreed to {found}."
        raise Failed(Reason.REFUSED, message, "Ask again.")


def as_approved(host: Host, facts: HostFacts, profile: HostProfile | None, approved: str) -> RaidWork | None:
    """A rollout's plan has room only for a digest of the changes. None if they would now be others."""
    if not (profile and profile.spec.raid and facts.hardware):
        return None
    changes = raid_layout.lay_out(profile.spec.raid, facts.hardware.raid or [], host.spec.root_disk).changes
    return RaidWork(approved=approved, changes=changes) if raid_layout.consent(changes) == approved else None


def ends_hold(host: Host, facts: HostFacts, profile: HostProfile | None) -> bool:
    """The Host was Held for the changes that its profile wanted then."""
    work = facts.operation.raid if facts.operation else None
    is_held = facts.hold is not None and facts.hold.problem.reason == Reason.RAID_NEEDS_CONSENT
    return is_held and work is not None and work.subject != subject_of(host, profile)


def root_volumes(hardware: Hardware | None, profile: HostProfile | None) -> list[FoundVolume]:
    """Those that could be the root volume, with the one that is meant to be first."""
    wanted, controllers = profile.spec.raid if profile else None, (hardware.raid if hardware else None) or []
    entry = next((entry for entry in wanted.volumes if entry.root), None) if wanted else None
    if wanted is None or entry is None:
        return []
    meant = raid_layout.matched(wanted, controllers).get(0)
    return sorted(raid_layout.fitting_volumes(entry, controllers), key=lambda volume: volume != meant)


def has_root_volume(host: Host, profile: HostProfile | None) -> bool:
    """Or is to have one. That is one disk, so no class with rootMirror fits."""
    volumes = profile.spec.raid.volumes if profile and profile.spec.raid and subject_of(host, profile) else []
    return host.spec.root_disk == RootDisk() and any(entry.root for entry in volumes)


def with_drives(host: Host, hardware: Hardware, profile: HostProfile) -> Hardware:
    """For `expect`, which counts the drives that a server contains, and not the volumes that are made of them."""
    if subject_of(host, profile) is None:
        return hardware
    if hardware.raid is None or hardware.disks is None:
        return hardware.model_copy(update={"disks": None})
    drives = [drive for controller in hardware.raid for drive in controller.drives]
    others = [one for one in hardware.disks if not any(is_same_name(one.serial, drive.serial) for drive in drives)]
    for volume in raid_layout.volumes_of(hardware.raid):
        named = [disk for disk in others if is_same_name(disk.wwn, volume.wwn)]
        for disk in (named or [disk for disk in others if disk.size == volume.size])[:1]:
            others.remove(disk)
    behind = [FoundDisk(size=drive.size, rotational=drive.rotational) for drive in drives]
    return hardware.model_copy(update={"disks": others + behind})


def why_not_in_rollout(facts: HostFacts, changes: Sequence[VolumeChange]) -> str | None:
    """What would stop the changes only after the machine had been drained."""
    if changes and facts.install and facts.install.adopted:
        return "it was adopted, and its RAID can be changed only once Temper has installed it"
    disks = (facts.hardware.disks if facts.hardware else None) or []
    for change in changes:
        if change.deletes and not any(is_same_name(disk.wwn, change.deletes.wwn) for disk in disks):
            return f"no disk is known to be its volume {raid_layout.tell_volume(change)}, which must be erased first"
    return None
