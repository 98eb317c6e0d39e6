"""The disks in an agent's report: how to name one, and which are the same."""

from temper.api.reports import AgentReport, Disk


def describe(disk: Disk) -> str:
    attachment = "" if disk.attachment == "Local" else f", {disk.attachment}"
    return f"{disk.path} ({disk.size / 2**30:.1f} GiB, serial {disk.serial or 'unknown'}{attachment})"


def same(one: Disk, other: Disk) -> bool:
    """A multipath disk is reported once for each way to it."""
    shared = one.attachment in ("Multipath", "SAN") and one.wwn != ""
    return one.path == other.path or (shared and (one.wwn, one.attachment) == (other.wwn, other.attachment))


def distinct(disks: list[Disk]) -> list[Disk]:
    return [disk for number, disk in enumerate(disks) if not any(same(disk, seen) for seen in disks[:number])]


def stamped_by(report: AgentReport, *installs: str) -> list[Disk]:
    return distinct([disk for disk in report.disks if disk.content.install in installs])


def bears(disk: Disk, *installs: str | None) -> bool:
    """It has the stamp of one of them, or someone has added it to the mirror of one, whose arrays' ids begin alike."""
    content = disk.content
    if content.install or content.newer_stamp:
        return content.install is not None and content.install in installs
    return any(array[:-2] == install[:-2] for array in content.arrays for install in installs if install)


def bare_wwn(wwn: str) -> str:
    """lsblk, the kernel and a BMC each spell it with a prefix of their own."""
    return wwn.lower().removeprefix("0x").removeprefix("naa.").removeprefix("eui.")
