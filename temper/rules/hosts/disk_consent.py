"""Whether what a disk holds may go: it is blank, the machine's own, or given up by a person."""

from temper.api.host import Host
from temper.api.part_rules import RootDiskRule
from temper.api.problems import Held, HeldForRootDisk
from temper.api.reports import AgentReport, Disk
from temper.rules.hosts import data_disks
from temper.rules.hosts.identity import lifting_commands
from temper.rules.hosts.install_ids import made_at, predates
from temper.rules.hosts.seen_disks import bears, describe, stamped_by
from temper.state.hold import TakeOver
from temper.state.install import Install
from temper.state.record import HostFacts


def is_empty(facts: HostFacts, disk: Disk) -> bool:
    return disk.content.state == "Blank" or was_erased_in_part(facts, disk)


def may_be_data_disk(facts: HostFacts, install: Install, disk: Disk) -> bool:
    """It has no stamp, and a machine that had its root disk elsewhere may have filled it."""
    kept = data_disks.kept_on(facts)
    is_kept = kept is not None and (kept.disks is None or disk.key in kept.disks)
    return disk.content.install is None and (is_kept or install.on_disk)


def covers(take_over: TakeOver | None, disk: Disk) -> bool:
    """Whether the disk still holds what the take-over was given for, as far as anyone can tell."""
    if take_over is None:
        return False
    if disk.content.state != "Blank" and disk.key in take_over.contents:
        return disk.content.fingerprint == take_over.contents[disk.key]
    return disk.content.install is None or predates(disk.content.install, take_over.since)


def is_stranger(install: Install, disk: Disk) -> bool:
    """It bears the stamp of an install that is not the machine's. One from before an adoption is what was adopted."""
    stamp, own = disk.content.install, (install.id, *install.earlier)
    if stamp is None or stamp in own:
        return disk.content.newer_stamp
    return not ((install.adopted or install.over_adopted) and predates(stamp, made_at(own[-1])))


def was_erased_in_part(facts: HostFacts, disk: Disk) -> bool:
    """Temper has erased it, in a way that zeroed only its ends."""
    return disk.content.blank_ends and any(erasure.disk == disk.name for erasure in facts.erased)


def is_given_up(install: Install, report: AgentReport, disk: Disk) -> bool:
    """By a take-over that an earlier order has spent. Until the write begins, only as the disk was then."""
    if install.twin_contents and disk.key not in install.twin_contents:
        return False  # NVMe namespaces share a name, as may RAID volumes
    unchanged = install.twin_contents.get(disk.key, disk.content.fingerprint) == disk.content.fingerprint
    return disk.name in install.twins and (unchanged or bool(stamped_by(report, install.id)))


def is_as_it_was_left(install: Install, disk: Disk) -> bool:
    """The root disk has no stamp: the order that names it never began, or the drive has erased itself."""
    content = disk.content
    noise = install.sanitizing and not (content.partitions or content.install or content.newer_stamp)
    if disk.key in install.halves and (content.fingerprint == install.halves[disk.key] or noise):
        return True
    return disk.name == install.disk and (content.fingerprint == install.replaces or noise)


def may_be_written(facts: HostFacts, install: Install, disk: Disk, take_over: TakeOver | None) -> bool:
    content = disk.content
    return (
        is_empty(facts, disk)
        or bears(disk, install.id, *install.earlier)
        or (bears(disk, facts.leftover) and content.state in ("Installed", "Unknown"))
        or is_as_it_was_left(install, disk)
        or covers(take_over, disk)
    )


def may_be_what_was_adopted(install: Install, disk: Disk) -> bool:
    """An adopted system has no stamp. Once an order has named its disk, that disk's fingerprint counts instead."""
    return (install.adopted or install.over_adopted) and install.disk is None and not is_stranger(install, disk)


def as_given_for(take_over: TakeOver | None, disk: Disk, *, foreseen: bool) -> TakeOver | None:
    """Whoever took the server over could not know which disk a rule or a mirror would take, unless a hold said so."""
    is_named = take_over is not None and take_over.named.get(disk.key) == disk.content.fingerprint
    return take_over if foreseen or is_named else None


def may_become_half(
    facts: HostFacts, install: Install, disk: Disk, take_over: TakeOver | None, rule: RootDiskRule | None
) -> bool:
    """Hints that match two disks name neither, so they do not give up a data disk."""
    is_spared = may_be_data_disk(facts, install, disk) and not (take_over and take_over.data_disks == "Erase")
    return may_be_written(facts, install, disk, as_given_for(take_over, disk, foreseen=not (rule or is_spared)))


def unknown_content(host: Host, disk: Disk, *halves: Disk) -> Held:
    named = {each.key: each.content.fingerprint for each in (disk, *halves)}
    if disk.content.newer_stamp:
        message = f"The root disk {describe(disk)} was stamped by a newer release of Temper than that of the boot ISO."
        remedy = f"Go back to that release, with its boot ISO. {lifting_commands(host)}"
        return HeldForRootDisk(message, remedy, named)
    other = disk.content.install
    content = f"another Temper install ({other})" if other else "data that Temper did not put there"
    more = "".join(f" Nor is {describe(half)}, for the mirror's other half, blank." for half in halves)
    return HeldForRootDisk(f"The root disk {describe(disk)} holds {content}.{more}", lifting_commands(host), named)
