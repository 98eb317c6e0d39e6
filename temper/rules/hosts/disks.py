"""Which disks may be written or erased."""

from dataclasses import dataclass, replace

from temper.api.fields import size_in_bytes
from temper.api.host import Host, RootDisk
from temper.api.part_rules import RootDiskRule
from temper.api.problems import Failed, Held, HeldForRootDisk, Reason, Waiting
from temper.api.reports import AgentReport, Disk, Order
from temper.rules.hosts import data_disks, root_rule
from temper.rules.hosts.identity import how_it_differs, is_server, lifting_commands, namespace_flag
from temper.rules.hosts.install_ids import made_at, predates
from temper.rules.hosts.registration import take_over_of
from temper.state.operation import Operation
from temper.state.record import HostFacts, Install, KeptData, TakeOver

# Holds that an edit of the Host cures. For the others a person must vouch for the server's content.
CURED_BY_EDIT = frozenset(
    {Reason.ROOT_DISK_UNCLEAR, Reason.DUPLICATE_INSTALL, Reason.BOOT_MAC_MISSING, Reason.WRONG_SERVER}
) | {Reason.INTERFACE_MISSING, Reason.WRONG_BOOT_MODE, Reason.WRONG_ARCHITECTURE}
SECTOR = 512
MBR_REACH = 2**32 * SECTOR
ROOM_AT_END = 10 * 2**20
"""For the first-boot partition, the backup GPT, and alignment."""
SLOWEST_OVERWRITE = 20 * 10**6
"""Bytes a second."""


@dataclass(frozen=True)
class Targets:
    """The disks of one order."""

    root: Disk
    others: list[Disk]
    secure: bool
    whole: bool = False


def describe(disk: Disk) -> str:
    attachment = "" if disk.attachment == "Local" else f", {disk.attachment}"
    return f"{disk.path} ({disk.size / 2**30:.1f} GiB, serial {disk.serial or 'unknown'}{attachment})"


def matches(hints: RootDisk, disk: Disk) -> bool:
    """A disk that is not local matches only hints that name it. A size or a vendor may fit it by chance."""
    exact = [
        (hints.serial, disk.serial),
        (hints.wwn and _bare_wwn(hints.wwn), _bare_wwn(disk.wwn)),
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


def _bare_wwn(wwn: str) -> str:
    """lsblk, the kernel and a BMC each spell it with a prefix of their own."""
    return wwn.lower().removeprefix("0x").removeprefix("naa.").removeprefix("eui.")


def _same(one: Disk, other: Disk) -> bool:
    """A multipath disk is reported once for each way to it."""
    shared = one.attachment in ("Multipath", "SAN") and one.wwn != ""
    return one.path == other.path or (shared and (one.wwn, one.attachment) == (other.wwn, other.attachment))


def _distinct(disks: list[Disk]) -> list[Disk]:
    return [disk for number, disk in enumerate(disks) if not any(_same(disk, seen) for seen in disks[:number])]


def _stamped(report: AgentReport, *installs: str) -> list[Disk]:
    return _distinct([disk for disk in report.disks if disk.content.install in installs])


def is_written(install: Install, report: AgentReport) -> bool:
    return any(disk.content.state == "Installed" for disk in _stamped(report, install.id))


def root_disk(host: Host, report: AgentReport, *earlier: str) -> Disk:
    """Of several that match, one that holds an `earlier` install of the machine stays its root disk."""
    found = _distinct([disk for disk in report.disks if matches(host.spec.root_disk, disk)])
    found = [disk for disk in found if disk.content.install in earlier] or found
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
    local = sorted((disk for disk in report.disks if disk.attachment == "Local"), key=_in_the_kernels_order)
    suitable, own = root_rule.suitable(rule, local), {*install.earlier, facts.leftover} - {None}
    former = [disk for disk in suitable if disk.content.install in own]
    if len(former := former or [disk for disk in suitable if disk.name == install.disk]) == 1:
        return former[0]
    found = root_rule.picked(rule, suitable)
    if len(found) == 1 or rule.pick:
        if empty := [disk for disk in found if _is_empty(facts, disk)]:
            return empty[0]
        found = [disk for disk in found if disk.content.install] or found  # only a root disk gets a stamp
    if len(found) != 1:
        cause = f"matches {len(found)} disks" + (", which are equal and all hold data" if found and rule.pick else "")
    elif _may_be_data_disk(facts, install, found[0]):
        cause = f"points to {describe(found[0])}, which is a data disk. The root disk may have failed"
    else:
        return found[0]
    raise Waiting(
        Reason.ROOT_DISK_UNCLEAR,
        f"The rootDisk of the class or profile {cause}. "
        f"Host {host.name} has {', '.join(map(describe, report.disks)) or 'no disks'}. Nothing was written.",
        "Correct that rule, or give the Host a rootDisk of its own. After a change of disks, restart the server.",
    )


def _in_the_kernels_order(disk: Disk) -> tuple[int, str]:
    """sdz comes before sdaa. A BIOS most likely starts the first."""
    return len(disk.path), disk.path


def _is_empty(facts: HostFacts, disk: Disk) -> bool:
    return disk.content.state == "Blank" or _was_erased_in_part(facts, disk)


def _may_be_data_disk(facts: HostFacts, install: Install, disk: Disk) -> bool:
    """It has no stamp, and a machine that had its root disk elsewhere may have filled it."""
    kept = data_disks.kept_on(facts)
    is_kept = kept is not None and (kept.disks is None or disk.key in kept.disks)
    return disk.content.install is None and (is_kept or install.on_disk)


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


def disk_to_write(
    host: Host, facts: HostFacts, install: Install, report: AgentReport, rule: RootDiskRule | None = None
) -> Disk:
    """The root disk, if all that it holds may go."""
    check_identity(host, facts, report)
    boot_mac = host.spec.boot_mac
    if boot_mac and boot_mac.lower() not in map(str.lower, report.macs):
        raise Held(
            Reason.BOOT_MAC_MISSING,
            f"The server has no interface {boot_mac}; it has {', '.join(report.macs) or 'none'}.",
            "Correct spec.bootMAC.",
        )
    # Once a disk has been written to, the install stays on it, whatever becomes of the hints.
    begun = _stamped(report, install.id)
    take_over = take_over_of(host, facts)
    if len(begun) == 1:
        disk = begun[0]
    elif rule is None or install.over_adopted:  # an adopted system has no stamp to tell its disk from the others
        disk = root_disk(host, report, *install.earlier)
    else:
        disk = root_disk_by_rule(host, facts, install, report, rule)
        # Whoever took the server over could not know which disk the rule would come to, unless a hold said so.
        take_over = take_over if take_over and take_over.named.get(disk.key) == disk.content.fingerprint else None
    content = disk.content
    if (
        content.state == "Blank"
        or content.install in (install.id, *install.earlier)
        or (content.state == "Installed" and content.install == facts.leftover)
        or (install.over_adopted and install.disk is None and not _is_stranger(install, disk))
        or _is_as_it_was_left(install, disk)
        or _was_erased_in_part(facts, disk)
        or _covers(take_over, disk)
    ):
        return disk
    raise _unknown_content(host, disk)


def _covers(take_over: TakeOver | None, disk: Disk) -> bool:
    """Whether the disk still holds what the take-over was given for, as far as anyone can tell."""
    if take_over is None:
        return False
    if disk.content.state != "Blank" and disk.key in take_over.contents:
        return disk.content.fingerprint == take_over.contents[disk.key]
    return disk.content.install is None or predates(disk.content.install, take_over.since)


def _is_stranger(install: Install, disk: Disk) -> bool:
    """It bears the stamp of an install that is not the machine's. One from before an adoption is what was adopted."""
    stamp, own = disk.content.install, (install.id, *install.earlier)
    if stamp is None or stamp in own:
        return disk.content.newer_stamp
    return not ((install.adopted or install.over_adopted) and predates(stamp, made_at(own[-1])))


def _was_erased_in_part(facts: HostFacts, disk: Disk) -> bool:
    """Temper has erased it, in a way that zeroed only its ends."""
    return disk.content.blank_ends and any(erasure.disk == disk.name for erasure in facts.erased)


def _is_given_up(install: Install, report: AgentReport, disk: Disk) -> bool:
    """By a take-over that an earlier order has spent. Until the write begins, only as the disk was then."""
    unchanged = install.twin_contents.get(disk.key, disk.content.fingerprint) == disk.content.fingerprint
    return disk.name in install.twins and (unchanged or bool(_stamped(report, install.id)))


def _is_as_it_was_left(install: Install, disk: Disk) -> bool:
    """The root disk has no stamp: the order that names it never began, or the drive has erased itself."""
    content = disk.content
    noise = install.sanitizing and not (content.partitions or content.install or content.newer_stamp)
    return disk.name == install.disk and (content.fingerprint == install.replaces or noise)


def check_fit(install: Install, disk: Disk) -> None:
    assert install.image
    if install.image.size > disk.size - ROOM_AT_END:
        fault = f"The image needs {(install.image.size + ROOM_AT_END) / 2**30:.2f} GiB, more than {describe(disk)} has."
    elif disk.sector_size != SECTOR:
        fault = f"{describe(disk)} has sectors of {disk.sector_size} bytes, and images must have {SECTOR}."
    elif install.image.table == "MBR" and disk.size > MBR_REACH:
        fault = f"The image has an MBR, which reaches 2 TiB, and so not the end of {describe(disk)}."
    else:
        return
    raise Failed(Reason.WRITE_FAILED, f"{fault} Nothing was written.", "Choose another root disk or image.")


def twins_to_erase(
    host: Host, facts: HostFacts, install: Install, report: AgentReport, spoken_for: Targets
) -> list[Disk]:
    """Other disks with the same file system ids, or with first-boot data. The system might take them for its own."""
    assert install.image
    ids, take_over = set(install.image.partitions), take_over_of(host, facts)
    twins = [
        disk
        for disk in _distinct(report.disks)
        if (disk.content.state == "Installed" or ids & set(disk.content.partitions))
        and not any(_same(disk, chosen) for chosen in (spoken_for.root, *spoken_for.others))
    ]

    def may_go(disk: Disk) -> bool:
        ours = disk.content.install is not None and disk.content.install in (*install.earlier, facts.leftover)
        taken_over = take_over is not None and take_over.twins and _covers(take_over, disk)
        return disk.attachment == "Local" and (ours or taken_over or _is_given_up(install, report, disk))

    if in_the_way := [disk for disk in twins if not may_go(disk)]:
        command = f"temper host take-over {host.name}{namespace_flag(host)}"
        raise Held(
            Reason.DUPLICATE_INSTALL,
            f"The system might start from an earlier install on {', '.join(map(describe, in_the_way))}.",
            f"Remove that disk and edit the Host, or run `{command}` to have it erased if it is a local one.",
        )
    return twins


def data_to_erase(host: Host, facts: HostFacts, install: Install, report: AgentReport, root: Disk) -> list[Disk]:
    """Other disks with data of another owner, which this machine must not be able to read."""
    found = [disk for disk in data_disks.with_data(report) if not _same(disk, root)]
    kept, take_over = data_disks.kept_beside(facts, install, root), take_over_of(host, facts)
    owner = facts.claim.owner if facts.claim else None
    if kept is None or data_disks.is_as_its_owner_left_it(kept, owner, found):
        return [disk for disk in found if _is_given_up(install, report, disk)]
    if take_over and take_over.data_disks == "Keep":
        return []

    def may_go(disk: Disk) -> bool:
        if take_over and take_over.data_disks == "Erase" and _covers(take_over, disk):
            return True
        return _is_given_up(install, report, disk) or _was_erased_in_part(facts, disk)

    if in_the_way := [disk for disk in found if not may_go(disk)]:
        whose = data_disks.whose(KeptData() if data_disks.may_inherit(owner, kept.owner) else kept, host.namespace)
        message = f"The machine could read the data of {whose} on {', '.join(map(describe, in_the_way))}."
        raise Held(Reason.DATA_DISKS_KEPT, message, data_disks.ways_out(host.name + namespace_flag(host)))
    return found


def write_targets(
    host: Host, facts: HostFacts, install: Install, report: AgentReport, root: Disk, policy: str
) -> Targets:
    """`policy` is for what the machine itself has put there. What others have is erased whole."""
    own = targets(report, root, policy if install.earlier else "RootDisk")
    not_given_up = [disk for disk in own.others if not _covers(take_over_of(host, facts), disk)]
    _spare_strangers(host, install, report, replace(own, others=not_given_up))
    data = [disk for disk in data_to_erase(host, facts, install, report, root) if disk not in own.others]
    twins = twins_to_erase(host, facts, install, report, replace(own, others=[*own.others, *data]))
    is_own = root.content.state == "Blank" or root.content.install in (install.id, *install.earlier)
    # Samples may miss what an erase of the signatures has left.
    unerased = not install.on_disk and any(
        (done.disk, done.method) == (root.name, "Signatures") for done in facts.erased
    )
    whole = bool(data or twins) or install.sanitizing or unerased or not (is_own or install.over_adopted)
    return Targets(root, [*own.others, *data, *twins], own.secure, whole)


def erase_targets(host: Host, facts: HostFacts, install: Install, report: AgentReport, policy: str) -> Targets:
    chosen = targets(report, disk_to_erase(host, facts, install, report), policy)
    _spare_strangers(host, install, report, chosen)
    return replace(chosen, whole=True)


def _spare_strangers(host: Host, install: Install, report: AgentReport, chosen: Targets) -> None:
    """Only the machine's install on the root disk shows that the other disks are still its own."""
    others = [
        disk for disk in chosen.others if disk.content.state != "Blank" and not _is_given_up(install, report, disk)
    ]
    if strangers := [disk for disk in others if _is_stranger(install, disk)]:
        cause = f"{', '.join(map(describe, strangers))} holds another Temper install"
    elif others and chosen.root.content.state == "Blank":
        cause = f"the root disk is blank, so the data on {', '.join(map(describe, others))} may be a later machine's"
    else:
        return
    raise Held(Reason.UNKNOWN_DISK_CONTENT, f"Nothing was erased, since {cause}.", lifting_commands(host))


def targets(report: AgentReport, root: Disk, policy: str) -> Targets:
    wide = policy in ("AllDisks", "Secure")
    others = [disk for disk in report.disks if wide and disk.attachment == "Local" and not _same(disk, root)]
    return Targets(root, others, secure=policy == "Secure")


def extra_seconds(report: AgentReport, order: Order) -> float:
    """What erasing whole disks may take beyond a boot's usual time."""
    paths = (order.disk, *order.others) if order.secure or order.whole else ()
    return sum(disk.size for disk in report.disks if disk.path in paths) / SLOWEST_OVERWRITE


def disk_to_erase(host: Host, facts: HostFacts, install: Install, report: AgentReport) -> Disk:
    """The disk that holds the machine's install, or did until it went blank."""
    check_identity(host, facts, report)
    if (install.adopted or install.over_adopted) and install.disk is None:
        if _is_stranger(install, disk := root_disk(host, report)):
            raise _unknown_content(host, disk)
        return disk
    stamped = _stamped(report, install.id) or _stamped(report, *install.earlier)
    if len(stamped) == 1:
        return stamped[0]
    recorded = _distinct([disk for disk in report.disks if disk.name == install.disk])
    if len(recorded) != 1:
        raise Held(
            Reason.NOT_ERASED,
            f"The root disk {install.disk} was not erased: the server has {len(recorded)} disks of that name.",
            f"Find the disk and erase it. {lifting_commands(host)}",
        )
    (disk,) = recorded
    unstamped = install.adopted or install.over_adopted or install.sanitizing
    if disk.content.state == "Blank" or disk in stamped or (unstamped and _is_as_it_was_left(install, disk)):
        return disk
    raise _unknown_content(host, disk)


def disk_to_keep(host: Host, facts: HostFacts, install: Install, report: AgentReport) -> Disk:
    """After a change of identity: the disk that shows the install to be still there."""
    check_identity(host, facts, report)
    stamped = [disk for disk in _stamped(report, install.id) if disk.content.state == "Installed"]
    if len(stamped) == 1:
        return stamped[0]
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


def _unknown_content(host: Host, disk: Disk) -> Held:
    named = {disk.key: disk.content.fingerprint}
    if disk.content.newer_stamp:
        message = f"The root disk {describe(disk)} was stamped by a newer release of Temper than that of the boot ISO."
        remedy = f"Go back to that release, with its boot ISO. {lifting_commands(host)}"
        return HeldForRootDisk(message, remedy, named)
    other = disk.content.install
    content = f"another Temper install ({other})" if other else "data that Temper did not put there"
    return HeldForRootDisk(f"The root disk {describe(disk)} holds {content}.", lifting_commands(host), named)
