"""Which disks the root disk rule of a class or a profile points to. `root_choice.py` chooses among them."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from temper.api.fields import size_in_bytes
from temper.api.host import FoundDisk, Hardware, Host, RootDisk
from temper.api.host_profile import HostProfile
from temper.api.machine_class import MachineClassSpec
from temper.api.part_rules import RootDiskRule
from temper.api.problems import Reason, Waiting, one_line
from temper.api.raid import FoundVolume
from temper.api.reports import Disk
from temper.rules.hosts import raid
from temper.rules.hosts.profiles import profile_of
from temper.rules.hosts.raid_layout import is_same_name
from temper.rules.hosts.seen_disks import bare_wwn
from temper.state.record import HostFacts

AnyDisk = TypeVar("AnyDisk", Disk, FoundDisk)


class RootVolume(RootDiskRule):
    """The RAID volume that a profile marks as the root."""

    volumes: list[FoundVolume]
    """The first is meant. A machine that is installed on one of the others stays there."""


def rule_for(
    host: Host, class_spec: MachineClassSpec, profiles: Sequence[HostProfile], hardware: Hardware | None = None
) -> RootDiskRule | None:
    """None where the Host has hints of its own. Two sources are never mixed."""
    if host.spec.root_disk != RootDisk():
        return None
    profile = profile_of(host, profiles)
    if volumes := raid.root_volumes(hardware, profile):
        # A mirror must not take a data volume for its other half.
        return RootVolume(volumes=volumes[:1] if class_spec.root_mirror else volumes, pick="Smallest")
    return (profile.spec.root_disk if profile else None) or class_spec.root_disk


def suitable(rule: RootDiskRule, disks: Iterable[AnyDisk]) -> list[AnyDisk]:
    if isinstance(rule, RootVolume):
        return _shown_as(rule.volumes, list(disks))
    return [
        disk
        for disk in disks
        if _is_named(rule.model, disk.model) and _is_named(rule.vendor, disk.vendor)
        if rule.rotational in (None, disk.rotational) and disk.size >= size_in_bytes(rule.min_size or "0")
    ]


def _shown_as(volumes: list[FoundVolume], disks: list[AnyDisk]) -> list[AnyDisk]:
    """By the size where a BMC does not tell a volume's WWN, or tells another than the kernel."""
    named = [disk for disk in disks if any(is_same_name(disk.wwn, volume.wwn) for volume in volumes)]
    return named or [disk for disk in disks if disk.size in {volume.size for volume in volumes}]


def _is_named(wanted: str | None, found: str | None) -> bool:
    """Some models have two spaces in a row. The agent reports both, and a Host's hardware keeps one."""
    return wanted is None or (bool(found) and one_line(wanted) == one_line(found or ""))


def names_one_disk(host: Host) -> bool:
    hints = host.spec.root_disk
    return any((hints.serial, hints.wwn, hints.path, hints.hctl))


def candidates(host: Host, rule: RootDiskRule | None, disks: list[FoundDisk]) -> list[FoundDisk]:
    """Those of a Host's local disks that may be a root disk. Their paths and SCSI addresses are not known."""
    hints = host.spec.root_disk
    return [
        disk
        for disk in suitable(rule or RootDiskRule.model_construct(**hints.model_dump(by_alias=False)), disks)
        if hints.serial in (None, disk.serial) and (not hints.wwn or bare_wwn(hints.wwn) == bare_wwn(disk.wwn or ""))
    ]


def picked(rule: RootDiskRule, disks: list[AnyDisk]) -> list[AnyDisk]:
    """Several, if they are equal or the rule does not pick."""
    if isinstance(rule, RootVolume):
        return _shown_as(rule.volumes[:1], disks)
    if rule.pick is None or not disks:
        return disks
    size = (min if rule.pick == "Smallest" else max)(disk.size for disk in disks)
    return [disk for disk in disks if disk.size == size]


def misfit(host: Host, rule: RootDiskRule | None, disks: list[FoundDisk], *, mirror: bool = False) -> str | None:
    """Why these local disks have no root disk among them. One that the Host names need not be local."""
    found, needed = candidates(host, rule, disks), 2 if mirror else 1
    if names_one_disk(host) or len(found) == needed or (len(found) > needed and rule and rule.pick):
        return None
    what = "the two disks for rootMirror" if mirror else "its root disk"
    return f"unclear about {what} ({len(found)} of its {len(disks)} disks would do; see rootDisk)"


def require_some_disk(host: Host, facts: HostFacts, rule: RootDiskRule | None) -> None:
    """Before a running machine is drained for a reinstall that could not go on."""
    disks = facts.hardware.disks if facts.hardware and facts.hardware.inspected else None
    if rule and disks and not suitable(rule, disks):
        message = f"The rootDisk of the class or profile matches none of the {len(disks)} disks of Host {host.name}."
        raise Waiting(Reason.ROOT_DISK_UNCLEAR, message, "Correct it, or give the Host a rootDisk of its own.")


def ends_hold(host: Host, facts: HostFacts, class_spec: MachineClassSpec, profiles: Sequence[HostProfile]) -> bool:
    """The Host was Held for want of a root disk, and a rule has been given since; or for RAID that has changed."""
    if raid.ends_hold(host, facts, profile_of(host, profiles)):
        return True
    hold, install, operation = facts.hold, facts.install, facts.operation
    if not (hold and hold.problem.reason == Reason.ROOT_DISK_UNCLEAR and install and operation and operation.installs):
        return False
    has_rule = rule_for(host, class_spec, profiles, facts.hardware) is not None
    return not install.over_adopted and (has_rule or raid.is_due(host, facts, operation, profile_of(host, profiles)))
