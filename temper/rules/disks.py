"""Which disk may be written or erased."""

from temper.api.fields import size_in_bytes
from temper.api.host import Host, RootDisk
from temper.api.problems import Held, Reason
from temper.api.record import HostFacts, Install
from temper.api.reports import AgentReport, Disk
from temper.rules.identity import lifting_commands, same_server
from temper.rules.registration import take_over_of

# Holds that an edit of the Host cures. For the others a person must vouch for the server's content.
CURED_BY_EDIT = frozenset({Reason.ROOT_DISK_UNCLEAR, Reason.BOOT_MAC_MISSING, Reason.WRONG_SERVER})


def disk_name(disk: Disk) -> str:
    """The steadiest name that the disk has: paths change from boot to boot."""
    return disk.serial or disk.wwn or disk.path


def describe(disk: Disk) -> str:
    return f"{disk.path} ({disk.size / 2**30:.1f} GiB, serial {disk.serial or 'unknown'})"


def matches(hints: RootDisk, disk: Disk) -> bool:
    exact = [
        (hints.serial, disk.serial),
        (hints.wwn and hints.wwn.lower(), disk.wwn.lower()),
        (hints.path, disk.path),
        (hints.hctl, disk.hctl),
        (hints.model, disk.model),
        (hints.vendor, disk.vendor),
        (hints.rotational, disk.rotational),
    ]
    return all(hint in (None, found) for hint, found in exact) and disk.size >= size_in_bytes(hints.min_size or "0")


def root_disk(host: Host, report: AgentReport) -> Disk:
    found = [disk for disk in report.disks if matches(host.spec.root_disk, disk)]
    if len(found) == 1:
        return found[0]
    listing = ", ".join(map(describe, report.disks)) or "no disks"
    raise Held(
        Reason.ROOT_DISK_UNCLEAR,
        f"spec.rootDisk matches {len(found)} disks, not one. The server has {listing}.",
        "Edit spec.rootDisk so that it matches one disk; a serial is safest.",
    )


def check_identity(host: Host, facts: HostFacts, report: AgentReport) -> None:
    if facts.hardware is None or not same_server(facts.hardware.uuid, report.system_uuid):
        raise Held(
            Reason.WRONG_SERVER,
            f"The agent runs on the server {report.system_uuid}, which is not the one that the BMC shows.",
            f"Find out which server booted this Host's ISO. {lifting_commands(host)}",
        )


def disk_to_write(host: Host, facts: HostFacts, install: Install, report: AgentReport) -> Disk:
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
    begun = [disk for disk in report.disks if disk.content.install == install.id]
    disk = begun[0] if len(begun) == 1 else root_disk(host, report)
    content = disk.content
    if (
        content.state == "Blank"
        or content.install == install.id
        or (content.state == "Installed" and content.install == facts.leftover)
        or (disk_name(disk), content.fingerprint) == (install.disk, install.replaces)
        or take_over_of(host, facts)
    ):
        return disk
    raise _unknown_content(host, disk)


def disk_to_erase(host: Host, facts: HostFacts, install: Install, report: AgentReport) -> Disk | None:
    """The disk that holds this install, or None if nothing of it is left."""
    check_identity(host, facts, report)
    if install.adopted and install.disk is None:
        return root_disk(host, report)
    stamped = [disk for disk in report.disks if disk.content.install == install.id]
    if len(stamped) == 1:
        return stamped[0]
    recorded = [disk for disk in report.disks if disk_name(disk) == install.disk]
    if len(recorded) != 1:
        raise Held(
            Reason.NOT_ERASED,
            f"The root disk {install.disk} was not erased: the server has {len(recorded)} disks of that name.",
            f"Find the disk and erase it. {lifting_commands(host)}",
        )
    (disk,) = recorded
    if disk.content.state == "Blank":
        return None
    if disk in stamped or (install.adopted and disk.content.fingerprint == install.replaces):
        return disk
    raise _unknown_content(host, disk)


def _unknown_content(host: Host, disk: Disk) -> Held:
    other = disk.content.install
    content = f"another Temper install ({other})" if other else "data that Temper did not put there"
    return Held(Reason.UNKNOWN_DISK_CONTENT, f"The root disk {describe(disk)} holds {content}.", lifting_commands(host))
