"""Which disk in an agent's report is the root disk, by the Host's hints or by a rule."""

from temper.api.fields import size_in_bytes
from temper.api.host import Host, RootDisk
from temper.api.part_rules import RootDiskRule
from temper.api.problems import Held, Reason, Waiting
from temper.api.reports import AgentReport, Disk
from temper.rules.hosts import root_rule
from temper.rules.hosts.disk_consent import is_empty, may_be_data_disk
from temper.rules.hosts.seen_disks import bare_wwn, describe, distinct
from temper.state.install import Install
from temper.state.record import HostFacts


def matches(hints: RootDisk, disk: Disk) -> bool:
    """A disk that is not local matches only hints that name it. A size or a vendor may fit it by chance."""
    exact = [
        (hints.serial, disk.serial),
        (hints.wwn and bare_wwn(hints.wwn), bare_wwn(disk.wwn)),
        (hints.path, hints.path if hints.path in disk.links else disk.path),
        (hints.hctl, disk.hctl),
        (hints.model, disk.model),
        (hints.vendor, disk.vendor),
        (hints.rotational, disk.rotational),
    ]
    return (
        (disk.attachment == "Local" or any((hints.serial, hints.wwn, hints.path, hints.hctl)))
        and all(hint in (None, found) for hint, found in exact)
        and disk.size >= size_in_bytes(hints.min_size or "0")
    )


def matching(host: Host, report: AgentReport) -> list[Disk]:
    return distinct([disk for disk in report.disks if matches(host.spec.root_disk, disk)])


def _first_halves(disks: list[Disk]) -> list[Disk]:
    """Of disks with the machine's stamps. Where those are a mirror that is given up, either half will do."""
    is_mirror = len(disks) == 2 and disks[0].content.install == disks[1].content.install
    return [min(disks, key=in_the_kernels_order)] if is_mirror and all(disk.content.arrays for disk in disks) else disks


def root_disk(host: Host, report: AgentReport, *earlier: str) -> Disk:
    """Of several that match, one that holds an `earlier` install of the machine stays its root disk."""
    found = matching(host, report)
    found = _first_halves([disk for disk in found if disk.content.install in earlier]) or found
    if len(found) == 1:
        return found[0]
    listing = ", ".join(map(describe, report.disks)) or "no disks"
    raise Held(
        Reason.ROOT_DISK_UNCLEAR,
        f"spec.rootDisk matches {len(found)} disks, not one. The server has {listing}.",
        "Edit spec.rootDisk so that it matches one disk; a serial is safest. "
        "For Hosts that have none, a class or a profile can give a rootDisk.",
    )


def root_disk_by_rule(host: Host, facts: HostFacts, install: Install, report: AgentReport, rule: RootDiskRule) -> Disk:
    """Nobody has looked at this server for the rule. So it keeps to the disk that has been the root, and spares data.

    It waits and does not hold, since the cure may be an edit of the class or the profile.
    """
    local = sorted((disk for disk in report.disks if disk.attachment == "Local"), key=in_the_kernels_order)
    suitable, own = root_rule.suitable(rule, local), {*install.earlier, facts.leftover} - {None}
    former = _first_halves([disk for disk in suitable if disk.content.install in own])
    if len(former := former or [disk for disk in suitable if disk.name == install.disk]) == 1:
        return former[0]
    found = root_rule.picked(rule, suitable)
    if len(found) == 1 or rule.pick:
        if empty := [disk for disk in found if is_empty(facts, disk)]:
            return empty[0]
        found = [disk for disk in found if disk.content.install] or found  # only a root disk gets a stamp
    if len(found) != 1:
        cause = f"matches {len(found)} disks" + (", which are equal and all hold data" if found and rule.pick else "")
    elif may_be_data_disk(facts, install, found[0]):
        cause = f"points to {describe(found[0])}, which is a data disk. The root disk may have failed"
    else:
        return found[0]
    raise unclear_by_rule(host, report, cause)


def unclear_by_rule(host: Host, report: AgentReport, cause: str) -> Waiting:
    return Waiting(
        Reason.ROOT_DISK_UNCLEAR,
        f"The rootDisk of the class or profile {cause}. "
        f"Host {host.name} has {', '.join(map(describe, report.disks)) or 'no disks'}. Nothing was written.",
        "Correct that rule, or give the Host a rootDisk of its own. After a change of disks, restart the server.",
    )


def in_the_kernels_order(disk: Disk) -> tuple[int, str]:
    """sdz comes before sdaa. A BIOS most likely starts the first."""
    return len(disk.path), disk.path
