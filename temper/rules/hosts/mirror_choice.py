"""Which two disks a mirrored root is to lie on, and which disks one lies on."""

from temper.api.host import Host
from temper.api.part_rules import RootDiskRule
from temper.api.problems import Held, Reason
from temper.api.reports import AgentReport, Disk
from temper.rules.hosts import root_rule
from temper.rules.hosts.disk_consent import is_empty, may_be_data_disk
from temper.rules.hosts.root_choice import in_the_kernels_order, matching, unclear_by_rule
from temper.rules.hosts.seen_disks import bears, describe, distinct, stamped_by
from temper.state.install import Install
from temper.state.record import HostFacts


def are_one_mirror(one: Disk, other: Disk) -> bool:
    stamp = one.content.install
    return (stamp is not None and stamp == other.content.install) or bool(
        {*one.content.arrays} & {*other.content.arrays}
    )


def pair(host: Host, facts: HostFacts, install: Install, report: AgentReport, rule: RootDiskRule | None) -> list[Disk]:
    """The first is the one whose stamp tells most of the server's past."""
    # Once a disk has been written to, the install stays on it, whatever becomes of the hints.
    if len(found := stamped_by(report, install.id)) != 2:
        local = [disk for disk in report.disks if disk.attachment == "Local"]
        fitting = distinct([*found, *(root_rule.suitable(rule, local) if rule else matching(host, report))])
        former = [disk for disk in fitting if _was_root(facts, install, disk)]
        if len(former) == 2:
            found = former
        else:
            found = _by_rule(host, facts, install, report, rule, fitting) if rule else _by_hints(report, fitting)
    return sorted(
        found,
        key=lambda disk: (disk.content.install != install.id, not disk.content.install, in_the_kernels_order(disk)),
    )


def _was_root(facts: HostFacts, install: Install, disk: Disk) -> bool:
    return bears(disk, install.id, *install.earlier, facts.leftover) or disk.key in install.halves


def _by_hints(report: AgentReport, fitting: list[Disk]) -> list[Disk]:
    if len(fitting) == 2:
        return fitting
    raise Held(
        Reason.ROOT_DISK_UNCLEAR,
        f"The class has rootMirror, and spec.rootDisk matches {len(fitting)} disks, not two. "
        f"The server has {', '.join(map(describe, report.disks)) or 'no disks'}.",
        "Edit spec.rootDisk so that it matches two disks, such as by their model. After a change of disks, restart "
        "the server.",
    )


def _by_rule(
    host: Host, facts: HostFacts, install: Install, report: AgentReport, rule: RootDiskRule, fitting: list[Disk]
) -> list[Disk]:
    """As for one disk: it keeps to a disk that has been the root, takes a blank one among equals, and spares data."""

    def rank(disk: Disk) -> tuple[bool, int, bool, bool]:
        size = -disk.size if rule.pick == "Largest" else disk.size
        return not _was_root(facts, install, disk), size, not is_empty(facts, disk), not disk.content.install

    ranked = sorted(sorted(fitting, key=in_the_kernels_order), key=rank)
    new = [disk for disk in ranked[:2] if not (_was_root(facts, install, disk) or is_empty(facts, disk))]
    if len(ranked) < 2 or (len(ranked) > 2 and not rule.pick):
        cause = f"matches {len(ranked)} disks, and rootMirror needs two"
    elif len(ranked) > 2 and rank(ranked[1]) == rank(ranked[2]) and not is_empty(facts, ranked[1]):
        cause = "matches more disks than rootMirror needs, which are equal and all hold data"
    elif data := [disk for disk in new if may_be_data_disk(facts, install, disk)]:
        cause = f"points to {describe(data[0])} for rootMirror, which is a data disk"
    else:
        return ranked[:2]
    raise unclear_by_rule(host, report, cause)
