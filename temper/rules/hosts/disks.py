"""Which disks an order may write or erase."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from temper.api.host import Host
from temper.api.part_rules import RootDiskRule
from temper.api.problems import Failed, Held, Reason
from temper.api.reports import AgentReport, Disk, Order
from temper.rules.hosts import data_disks
from temper.rules.hosts.disk_consent import (
    as_given_for,
    covers,
    is_as_it_was_left,
    is_empty,
    is_given_up,
    is_stranger,
    may_be_what_was_adopted,
    may_be_written,
    may_become_half,
    unknown_content,
    was_erased_in_part,
)
from temper.rules.hosts.identity import how_it_differs, is_server, lifting_commands, namespace_flag
from temper.rules.hosts.install_ids import predates
from temper.rules.hosts.mirror_choice import are_one_mirror, pair
from temper.rules.hosts.registration import take_over_of
from temper.rules.hosts.root_choice import matching, root_disk, root_disk_by_rule
from temper.rules.hosts.seen_disks import bears, describe, distinct, same, stamped_by
from temper.state.claim import KeptData
from temper.state.install import Install
from temper.state.operation import Operation
from temper.state.record import HostFacts

# Holds that an edit of the Host cures. For the others a person must vouch for the server's content.
CURED_BY_EDIT = frozenset(
    {Reason.ROOT_DISK_UNCLEAR, Reason.DUPLICATE_INSTALL, Reason.BOOT_MAC_MISSING, Reason.WRONG_SERVER}
) | {Reason.INTERFACE_MISSING, Reason.WRONG_BOOT_MODE, Reason.WRONG_ARCHITECTURE}
UNREADABLE = "unreadable"
"""The fingerprint of a disk that the agent cannot read."""
SLOWEST_OVERWRITE = 20 * 10**6
"""Bytes a second."""


@dataclass(frozen=True)
class Targets:
    """The disks of one order."""

    root: Disk
    others: list[Disk]
    secure: bool
    whole: bool = False
    halves: Sequence[Disk] = ()
    """The disks that are a mirror with `root`. They are not among `others`."""

    @property
    def roots(self) -> list[Disk]:
        return [self.root, *self.halves]


def is_written(install: Install, report: AgentReport) -> bool:
    return sum(disk.content.state == "Installed" for disk in stamped_by(report, install.id)) >= install.disk_count


def check_identity(host: Host, facts: HostFacts, report: AgentReport) -> None:
    if facts.hardware is None or not is_server(facts.hardware, report.system_uuid, report.serials):
        where = how_it_differs(facts.hardware, report.system_uuid, report.serials) if facts.hardware else "a server"
        cure = "Find out which server booted this Host's ISO."
        if facts.boot_method == "Network":
            cure = "Check spec.bootMAC. If it is another server's, that one stays in the agent until you restart it."
        raise Held(
            Reason.WRONG_SERVER,
            f"The agent runs on {where}, which is not the one that the BMC shows.",
            f"{cure} {lifting_commands(host)}",
        )


def _check_server(host: Host, facts: HostFacts, report: AgentReport) -> None:
    check_identity(host, facts, report)
    boot_mac = host.spec.boot_mac
    if boot_mac and boot_mac.lower() not in map(str.lower, report.macs):
        raise Held(
            Reason.BOOT_MAC_MISSING,
            f"The server has no interface {boot_mac}; it has {', '.join(report.macs) or 'none'}.",
            "Correct spec.bootMAC.",
        )


def disk_to_write(
    host: Host, facts: HostFacts, install: Install, report: AgentReport, rule: RootDiskRule | None = None
) -> Disk:
    """The root disk, if all that it holds may go."""
    _check_server(host, facts, report)
    rule = None if install.over_adopted else rule  # an adopted system has no stamp to tell its disk from the others
    # Once a disk has been written to, the install stays on it, whatever becomes of the hints.
    if len(begun := stamped_by(report, install.id)) == 1:
        return begun[0]
    disk = root_disk_by_rule(host, facts, install, report, rule) if rule else root_disk(host, report, *install.earlier)
    take_over = as_given_for(take_over_of(host, facts), disk, foreseen=rule is None)
    if may_be_written(facts, install, disk, take_over) or may_be_what_was_adopted(install, disk):
        return disk
    raise unknown_content(host, disk)


def disks_to_write(
    host: Host, facts: HostFacts, install: Install, report: AgentReport, rule: RootDiskRule | None = None
) -> list[Disk]:
    """The root disk, or both halves of a mirror."""
    if not install.mirrored:
        return [disk_to_write(host, facts, install, report, rule)]
    _check_server(host, facts, report)
    rule, take_over = None if install.over_adopted else rule, take_over_of(host, facts)
    halves = pair(host, facts, install, report, rule)
    # Of two disks with unrelated content, one may be the adopted system's data disk.
    hold_one_system = are_one_mirror(*halves) or any(is_empty(facts, disk) for disk in halves)
    # An order for one disk noted only its name, which says nothing where two disks share it.
    known = install.model_copy(update={"disk": ""}) if install.disk == halves[0].name == halves[1].name else install
    if unknown := [
        disk
        for disk in halves
        if not may_become_half(facts, known, disk, take_over, rule)
        and not (hold_one_system and may_be_what_was_adopted(install, disk))
    ]:
        raise unknown_content(host, *unknown)
    return halves


def twins_to_erase(
    host: Host, facts: HostFacts, install: Install, report: AgentReport, spoken_for: Targets
) -> list[Disk]:
    """Other disks with the same file system ids, or with first-boot data. The system might take them for its own."""
    assert install.image
    ids, take_over = set(install.image.partitions), take_over_of(host, facts)
    twins = [
        disk
        for disk in distinct(report.disks)
        if (disk.content.state == "Installed" or ids & set(disk.content.partitions) or _is_half(facts, install, disk))
        and not any(same(disk, chosen) for chosen in (*spoken_for.roots, *spoken_for.others))
    ]

    def may_go(disk: Disk) -> bool:
        ours = bears(disk, *install.earlier, facts.leftover)
        taken_over = take_over is not None and take_over.twins and covers(take_over, disk)
        return disk.attachment == "Local" and (ours or taken_over or is_given_up(install, report, disk))

    if in_the_way := [disk for disk in twins if not may_go(disk)]:
        command = f"temper host take-over {host.name}{namespace_flag(host)}"
        raise Held(
            Reason.DUPLICATE_INSTALL,
            f"The system might start from an earlier install on {', '.join(map(describe, in_the_way))}.",
            f"Remove that disk and edit the Host, or run `{command}` to have it erased if it is a local one.",
        )
    return twins


def _is_half(facts: HostFacts, install: Install, disk: Disk) -> bool:
    """Of a mirror that Temper made, whose arrays the new system might assemble. One that was cut short has none."""
    if disk.key in install.halves and bears(disk, *install.earlier):
        return True
    return bool(disk.content.arrays and (disk.content.install or bears(disk, *install.earlier, facts.leftover)))


def data_to_erase(host: Host, facts: HostFacts, install: Install, report: AgentReport, root: Disk) -> list[Disk]:
    """Other disks with data of another owner, which this machine must not be able to read."""
    found = [disk for disk in data_disks.with_data(report) if not (same(disk, root) or _is_half(facts, install, disk))]
    kept, take_over = data_disks.kept_beside(facts, install, root), take_over_of(host, facts)
    owner = facts.claim.owner if facts.claim else None
    if kept is None or data_disks.is_as_its_owner_left_it(kept, owner, found):
        return [disk for disk in found if is_given_up(install, report, disk)]
    if take_over and take_over.data_disks == "Keep":
        return []

    def may_go(disk: Disk) -> bool:
        if take_over and take_over.data_disks == "Erase" and covers(take_over, disk):
            return True
        return is_given_up(install, report, disk) or was_erased_in_part(facts, disk)

    if in_the_way := [disk for disk in found if not may_go(disk)]:
        whose = data_disks.whose(KeptData() if data_disks.may_inherit(owner, kept.owner) else kept, host.namespace)
        message = f"The machine could read the data of {whose} on {', '.join(map(describe, in_the_way))}."
        raise Held(Reason.DATA_DISKS_KEPT, message, data_disks.ways_out(host.name + namespace_flag(host)))
    return found


def write_targets(
    host: Host,
    facts: HostFacts,
    install: Install,
    report: AgentReport,
    root: Disk,
    policy: str,
    halves: Sequence[Disk] = (),
) -> Targets:
    """`policy` is for what the machine itself has put there. What others have is erased whole."""
    report = _without(report, halves)
    own = targets(report, root, policy if install.earlier else "RootDisk")
    not_given_up = [disk for disk in own.others if not covers(take_over_of(host, facts), disk)]
    _spare_strangers(host, install, report, replace(own, others=not_given_up))
    data = [disk for disk in data_to_erase(host, facts, install, report, root) if disk not in own.others]
    twins = twins_to_erase(host, facts, install, report, replace(own, others=[*own.others, *data]))
    roots = [root, *halves]
    is_own = all(disk.content.state == "Blank" or bears(disk, install.id, *install.earlier) for disk in roots)
    is_adopted = install.over_adopted and not any(is_stranger(install, disk) for disk in roots)
    # Samples may miss what an erase of the signatures has left.
    unerased = not install.on_disk and any(
        (done.disk, done.method) == (disk.name, "Signatures") for done in facts.erased for disk in roots
    )
    whole = bool(data or twins) or install.sanitizing or unerased or not (is_own or is_adopted)
    return Targets(root, [*own.others, *data, *twins], own.secure, whole, halves)


def erase_targets(
    host: Host, facts: HostFacts, install: Install, report: AgentReport, policy: str, *, mirror: bool = False
) -> Targets:
    """`mirror`: the machine's class has rootMirror."""
    root, *halves = disks_to_erase(host, facts, install, report, mirror=mirror)
    chosen = targets(_without(report, halves), root, policy)
    _spare_strangers(host, install, report, chosen)
    return replace(chosen, whole=True, halves=halves)


def _without(report: AgentReport, halves: Sequence[Disk]) -> AgentReport:
    rest = [disk for disk in report.disks if not any(same(disk, half) for half in halves)]
    return report.model_copy(update={"disks": rest})


def _spare_strangers(host: Host, install: Install, report: AgentReport, chosen: Targets) -> None:
    """Only the machine's install on the root disk shows that the other disks are still its own."""
    others = [
        disk for disk in chosen.others if disk.content.state != "Blank" and not is_given_up(install, report, disk)
    ]
    if strangers := [disk for disk in others if is_stranger(install, disk)]:
        cause = f"{', '.join(map(describe, strangers))} holds another Temper install"
    elif others and chosen.root.content.state == "Blank":
        cause = f"the root disk is blank, so the data on {', '.join(map(describe, others))} may be a later machine's"
    else:
        return
    raise Held(Reason.UNKNOWN_DISK_CONTENT, f"Nothing was erased, since {cause}.", lifting_commands(host))


def targets(report: AgentReport, root: Disk, policy: str) -> Targets:
    wide = policy in ("AllDisks", "Secure")
    others = [disk for disk in report.disks if wide and disk.attachment == "Local" and not same(disk, root)]
    return Targets(root, others, secure=policy == "Secure")


def extra_seconds(report: AgentReport, order: Order) -> float:
    """What erasing whole disks may take beyond a boot's usual time."""
    paths = (order.disk, *order.others) if order.secure or order.whole else ()
    return sum(disk.size for disk in report.disks if disk.path in paths) / SLOWEST_OVERWRITE


def disk_to_erase(host: Host, facts: HostFacts, install: Install, report: AgentReport) -> Disk:
    """The disk that holds the machine's install, or did until it went blank."""
    check_identity(host, facts, report)
    if (install.adopted or install.over_adopted) and install.disk is None:
        if is_stranger(install, disk := root_disk(host, report)):
            raise unknown_content(host, disk)
        return disk
    stamped = stamped_by(report, install.id) or stamped_by(report, *install.earlier)
    if len(stamped) == 1:
        return stamped[0]
    recorded = distinct([disk for disk in report.disks if disk.name == install.disk])
    if len(recorded) != 1:
        raise Held(
            Reason.NOT_ERASED,
            f"The root disk {install.disk} was not erased: the server has {len(recorded)} disks of that name.",
            f"Find the disk and erase it. {lifting_commands(host)}",
        )
    (disk,) = recorded
    unstamped = install.adopted or install.over_adopted or install.sanitizing
    if disk.content.state == "Blank" or disk in stamped or (unstamped and is_as_it_was_left(install, disk)):
        return disk
    raise unknown_content(host, disk)


def disks_to_erase(
    host: Host, facts: HostFacts, install: Install, report: AgentReport, *, mirror: bool = False
) -> list[Disk]:
    """The same, with every disk that is or has been a half of the machine's mirror. One that is not blank is first."""
    check_identity(host, facts, report)
    if not install.halves:
        return _adopted_mirror(host, install, report, mirror=mirror) or [disk_to_erase(host, facts, install, report)]
    own, found = (install.id, *install.earlier), []
    unstamped = install.adopted or install.over_adopted or install.sanitizing
    both_found = sum(bears(disk, *own) for disk in distinct(report.disks)) > 1
    for disk in distinct(report.disks):
        if bears(disk, *own):
            found.append(disk)
        elif both_found and disk.key == disk.path:
            continue  # at an earlier boot that path may have been a half's
        elif disk.key in install.halves and disk.content.fingerprint != UNREADABLE:
            as_left = (unstamped and is_as_it_was_left(install, disk)) or is_given_up(install, report, disk)
            if not (is_empty(facts, disk) or as_left):
                raise unknown_content(host, disk)
            found.append(disk)
    found.sort(key=lambda disk: (disk.content.install not in own, disk.content.state == "Blank"))
    return found or [disk_to_erase(host, facts, install, report)]


def _adopted_mirror(host: Host, install: Install, report: AgentReport, *, mirror: bool) -> list[Disk] | None:
    """Two disks that the Host's hints match and that are one mirror; or one, and another with the same stamp."""
    found = matching(host, report)
    if len(found) == 1 and (stamp := found[0].content.install):
        found = [disk for disk in stamped_by(report, stamp) if disk.content.arrays]
    # An array with no stamp may as well hold data, unless the class says that the root is a mirror.
    is_mirror = len(found) == 2 and are_one_mirror(*found) and (mirror or any(disk.content.install for disk in found))
    return found if is_mirror and all(may_be_what_was_adopted(install, disk) for disk in found) else None


def lost_half(install: Install, chosen: Targets) -> str | None:
    """The key of a half that an erase does not reach, and that no other disk has taken the place of."""
    return min(install.halves.keys() - {chosen.root.key}, default=None) if not chosen.halves else None


def disks_to_keep(host: Host, facts: HostFacts, install: Install, report: AgentReport) -> list[Disk]:
    """After a change of identity: the disk that shows the install to be still there, or a mirror's two."""
    check_identity(host, facts, report)
    stamped = [disk for disk in stamped_by(report, install.id) if disk.content.state == "Installed"]
    if 0 < len(stamped) <= install.disk_count:
        return stamped
    message = "No one disk of the replaced server bears the stamp of the machine's install."
    raise Held(Reason.UNKNOWN_DISK_CONTENT, message, lifting_commands(host))


def all_local_disks(host: Host, facts: HostFacts, operation: Operation, report: AgentReport) -> Targets:
    """For an erase of a free server. The largest stands in for the root disk, and bears the stamp meanwhile."""
    check_identity(host, facts, report)
    local = sorted((disk for disk in report.disks if disk.attachment == "Local"), key=lambda disk: -disk.size)
    if not local:
        raise Failed(Reason.WRITE_FAILED, "The agent finds no local disk.", "Check the disks and their controller.")
    for disk in local:
        if (stamp := disk.content.install) and not predates(stamp, operation.since):
            message = f"Nothing was erased, since {describe(disk)} holds an install that is newer than the request."
            raise Held(Reason.UNKNOWN_DISK_CONTENT, message, lifting_commands(host))
    return Targets(local[0], local[1:], secure=operation.secure, whole=True)
