"""Whether an image can lie on a server's root disks, and whether its agent can put it there."""

from temper.api.host import Host
from temper.api.machine_class import MachineClassSpec
from temper.api.part_rules import RootDiskRule
from temper.api.problems import Expecting, Failed, Problem, Reason, Waiting
from temper.api.reports import AgentReport, CachedImage, Disk
from temper.rules.hosts import root_rule
from temper.rules.hosts.seen_disks import describe
from temper.state.install import Install
from temper.state.record import HostFacts

MIB = 2**20
SECTOR, LARGE_SECTOR = 512, 4096
MBR_REACH = 2**32 * SECTOR
ROOM_AT_END = 10 * MIB
"""For the first-boot partition, the backup GPT, and alignment."""
_UNEXAMINED = "was cached by a gateway of an earlier release, which does not examine it for that"


def unmirrorable(class_spec: MachineClassSpec, image: CachedImage) -> Problem | None:
    cause = image.obstacles.mirror if image.obstacles else _UNEXAMINED
    if not (class_spec.root_mirror and cause):
        return None
    cure = "Name an image that can be mirrored" if image.obstacles else "Upgrade the gateway"
    message = f"spec.rootMirror is set, and the image {cause}."
    return Problem(reason=Reason.IMAGE_UNSUPPORTED, message=message, remedy=f"{cure}, or leave that field out.")


def _sector_fault(image: CachedImage, sizes: set[int], *, by_bios: bool) -> str | None:
    """It completes "The root disk has ..."."""
    if sizes == {SECTOR}:
        return None
    has = f"sectors of {' and of '.join(map(str, sorted(sizes)))} bytes"
    if len(sizes) > 1:
        return f"{has}, and the halves of a mirror must have the same"
    if sizes != {LARGE_SECTOR}:
        return f"{has}, and Temper knows only {SECTOR} and {LARGE_SECTOR}"
    if by_bios:
        return f"{has}, from which no legacy BIOS starts"
    cause = image.obstacles.large_sectors if image.obstacles else _UNEXAMINED
    return f"{has}, and the image {cause}" if cause else None


def check_fit(install: Install, *roots: Disk, by_bios: bool = False) -> None:
    assert install.image
    image, disk = install.image, min(roots, key=lambda disk: disk.size)
    needed = image.size + ROOM_AT_END + (len(image.partitions) * MIB if install.mirrored else 0)  # for md's own data
    if needed > disk.size:
        fault = f"The image needs {needed / 2**30:.2f} GiB, more than {describe(disk)} has."
    elif cause := _sector_fault(image, {root.sector_size for root in roots}, by_bios=by_bios):
        fault = f"The root disk {' with '.join(map(describe, roots))} has {cause}."
    elif image.table == "MBR" and disk.size > MBR_REACH:
        fault = f"The image has an MBR, which reaches 2 TiB, and so not the end of {describe(disk)}."
    else:
        return
    raise Failed(Reason.WRITE_FAILED, f"{fault} Nothing was written.", "Choose another root disk or image.")


def require_known_fit(
    host: Host, facts: HostFacts, class_spec: MachineClassSpec, rule: RootDiskRule | None, image: CachedImage
) -> None:
    """By the disks that an agent last saw, so that a reinstall stops while the old system still runs."""
    disks = facts.hardware.disks if facts.hardware and facts.hardware.inspected else None
    found = root_rule.candidates(host, rule, disks or [])
    if class_spec.root_mirror and (root_rule.names_one_disk(host) or (disks and len(found) < 2)):
        raise Waiting(
            Reason.ROOT_DISK_UNCLEAR,
            f"The class has rootMirror, and fewer than two disks of Host {host.name} match the rootDisk.",
            "Correct the rootDisk of the Host, its profile or the class. Temper sees a disk that was added to a "
            "running server only once its machine is deleted and the Host inspected.",
        )
    if not class_spec.root_mirror:
        found = [disk for disk in found if facts.install and disk.serial == facts.install.disk] or found
    sizes = [disk.sector_size or SECTOR for disk in found]
    # Where there are more disks than it takes, only a fault that they all share is certain.
    is_certain = len(set(sizes)) == 1 or (class_spec.root_mirror and len(sizes) == 2)
    if is_certain and (cause := _sector_fault(image, set(sizes), by_bios=host.spec.boot.mode == "Legacy")):
        message = f"The root disk of Host {host.name} has {cause}."
        raise Waiting(Reason.IMAGE_CANNOT_BOOT, message, "Choose another root disk or image.")


def require_able_agent(install: Install, report: AgentReport, *roots: Disk) -> None:
    """An earlier release's agent would overlook a mirror, and reads no stamp on a disk with large sectors."""
    written = [disk for disk in report.disks if disk.name == install.disk and not install.adopted]
    needs = {
        ("Mirror", "mirrors"): install.mirrored or install.halves or len(roots) > 1,
        ("LargeSectors", "4096-byte sectors"): any(disk.sector_size == LARGE_SECTOR for disk in (*roots, *written)),
    }
    if lacks := [what for (ability, what), needed in needs.items() if needed and ability not in report.abilities]:
        raise Expecting(
            Reason.AGENT_OUTDATED,
            f"The gateway's boot ISO is of an earlier release, whose agent does not know {' or '.join(lacks)}. "
            "Nothing was written.",
            "Give the gateway the boot ISO of this release, and then power the server off: Temper starts it again.",
        )
