"""Which disks a change of RAID destroys, whether all that they hold is given up, and what the Record then knows.

Deleting a volume only hides its data. So each such disk is erased first, while the agent can still reach it.
"""

import math
from collections.abc import Sequence
from datetime import datetime

from temper.api.base import digest
from temper.api.host import Host
from temper.api.problems import Expecting, Failed, Problem, Reason
from temper.api.reports import AgentReport, Disk
from temper.rules.hosts import data_disks, raid_layout
from temper.rules.hosts.identity import namespace_flag
from temper.rules.hosts.install_ids import predates
from temper.rules.hosts.raid_layout import Controllers, is_same_name
from temper.rules.hosts.registration import take_over_of
from temper.rules.hosts.seen_disks import describe
from temper.state.claim import KeptData
from temper.state.operation import Operation
from temper.state.raid import ANSWER, RaidWork, VolumeChange
from temper.state.record import HostFacts


def _local(report: AgentReport) -> list[Disk]:
    return [disk for disk in report.disks if disk.attachment == "Local"]


def _holds_data(disk: Disk) -> bool:
    return disk.content.state != "Blank"


def _parts(changes: Sequence[VolumeChange], report: AgentReport) -> list[tuple[str, list[Disk]]]:
    """Each volume and each free drive that the changes take, with the disks that the agent sees it as."""
    in_volumes = {drive.id for change in changes if change.deletes for drive in change.drives}
    parts = []
    for change in changes:
        if change.deletes:
            found = [disk for disk in _local(report) if is_same_name(disk.wwn, change.deletes.wwn)]
            parts.append((f"the volume {raid_layout.tell_volume(change)}", found))
        for drive in (drive for drive in change.drives if drive.id not in in_volumes):
            found = [disk for disk in _local(report) if is_same_name(disk.serial, drive.serial)]
            parts.append((f"the drive {raid_layout.name_of(drive)}", found))
    return parts


def at_stake(changes: Sequence[VolumeChange], report: AgentReport) -> list[Disk]:
    return [disk for _, disks in _parts(changes, report) for disk in disks]


def require_able_agent(report: AgentReport) -> None:
    """One that names no abilities looks at only the ends of a disk, and erases only its signatures."""
    if not report.abilities:
        raise Expecting(
            Reason.AGENT_OUTDATED,
            "The gateway's boot ISO is of an earlier release, whose agent cannot erase the drives that RAID takes.",
            "Give the gateway the boot ISO of this release, and then power the server off: Temper starts it again.",
        )


def require_erasable(changes: Sequence[VolumeChange], controllers: Controllers, report: AgentReport) -> None:
    """A volume that cannot be told from other disks of its size is deleted only if all of those are blank."""
    for name, disks in _parts(changes, report):
        if len(disks) > 1:
            message = f"{len(disks)} disks bear the name of {name}: {', '.join(map(describe, disks))}."
            raise Failed(Reason.CHANGE_FAILED, f"{message} None was erased.", "Change the volumes at the BMC yourself.")
    wwns = [volume.wwn for volume in raid_layout.volumes_of(controllers)]
    serials = [drive.serial for controller in controllers for drive in controller.drives]
    unnamed = [
        disk
        for disk in _local(report)
        if not any(is_same_name(disk.wwn, wwn) for wwn in wwns)
        if not any(is_same_name(disk.serial, serial) for serial in serials)
    ]
    for change in changes:
        volume = raid_layout.outcome_of(change, controllers) if change.deletes else None
        if volume is None or at_stake([change], report):
            continue
        alike = [disk for disk in unnamed if math.isclose(disk.size, volume.size, rel_tol=0.01)]
        if full := list(filter(_holds_data, alike)):
            cause = f"nothing shows whether it is {' or '.join(map(describe, full))}"
            remedy = "Erase the free server with `temper host erase`, and then run `temper host configure`."
        elif not alike:
            cause, remedy = "the agent does not see it", "Mend the volume, or delete it at the BMC yourself."
        else:
            continue
        message = f"The volume {raid_layout.tell_volume(change)} must be erased before it is deleted, and {cause}."
        raise Failed(Reason.CHANGE_FAILED, message, remedy)


def question(changes: Sequence[VolumeChange], report: AgentReport) -> dict[str, str]:
    contents = {disk.key: disk.content.fingerprint for disk in at_stake(changes, report)}
    return {ANSWER: digest(raid_layout.consent(changes), contents)}


def objection(
    host: Host, facts: HostFacts, operation: Operation, changes: list[VolumeChange], report: AgentReport
) -> Problem | None:
    """Why the changes need a word from a person that they do not have."""
    work, take_over = operation.raid or RaidWork(), take_over_of(host, facts)
    if take_over and take_over.data_disks != "Keep" and question(changes, report).items() <= take_over.named.items():
        return None
    if work.approved == raid_layout.consent(changes):
        grounds = _beyond_approval(facts, operation, changes, report)
    else:
        grounds = _beyond_an_install(host, facts, changes, report)
        grounds += ["the Record was restored, or the board replaced, during this install"] * work.doubted
    if not grounds:
        return None
    target = host.name + namespace_flag(host)
    remedy = f"`temper host take-over {target}` agrees to these changes. Or correct the profile."
    return Problem(
        reason=Reason.RAID_NEEDS_CONSENT,
        message=f"Its profile would {'; '.join(map(raid_layout.tell, changes))}. That ERASES those drives, "
        f"and {'; '.join(grounds)}. Nothing was changed.",
        remedy=remedy if operation.installs else "Look at the server, and ask again.",
    )


def _beyond_approval(
    facts: HostFacts, operation: Operation, changes: list[VolumeChange], report: AgentReport
) -> list[str]:
    """What the person who agreed cannot have meant."""
    stamped = [(disk, stamp) for disk in at_stake(changes, report) if (stamp := disk.content.install)]
    if facts.install is None:
        newer = [disk for disk, stamp in stamped if not predates(stamp, operation.since)]
        return [f"{describe(disk)} holds an install that is newer than the request" for disk in newer]
    if not any(disk.content.install in facts.install.earlier for disk in report.disks):
        return ["no disk bears the machine's stamp, so the data may be another's"]
    strangers = [disk for disk, stamp in stamped if stamp not in facts.install.earlier]
    return [f"{describe(disk)} holds another Temper install" for disk in strangers]


def _beyond_an_install(host: Host, facts: HostFacts, changes: list[VolumeChange], report: AgentReport) -> list[str]:
    """An install may use blank disks, and erase the root disk that a released machine has left."""
    parts, kept = _parts(changes, report), facts.kept
    unseen = [name for name, disks in parts if not disks]
    grounds = [f"the agent cannot see what is on {', '.join(unseen)}"] * bool(unseen)
    for disk in (disk for _, disks in parts for disk in disks if _holds_data(disk)):
        if disk.content.state != "Installed" or disk.content.install != facts.leftover:
            is_kept = kept is not None and (kept.disks is None or disk.key in kept.disks)
            whose = f" of {data_disks.whose(kept, host.namespace)}" if kept and is_kept else ""
            grounds.append(f"{describe(disk)} holds data{whose}")
    return grounds


def clear(facts: HostFacts, work: RaidWork, changes: list[VolumeChange], report: AgentReport, now: datetime) -> None:
    """Changes both. From here on the Record lets no machine have what the work leaves if it is cut short."""
    doomed = at_stake(changes, report)
    # Samples may miss what an erase of the signatures has left.
    in_part = {erasure.disk for erasure in facts.erased if erasure.method == "Signatures"}
    work.changes, work.cleared, work.known = changes, now, [disk.key for disk in report.disks]
    work.given_up = {disk.key: disk.content.fingerprint for disk in doomed if _holds_data(disk) or disk.name in in_part}
    spared = {disk.key: disk.content.fingerprint for disk in data_disks.with_data(report) if disk not in doomed}
    kept = data_disks.kept_on(facts)
    if kept is None and facts.claim and facts.install and facts.install.on_disk:
        kept = KeptData(owner=facts.claim.owner, machine=facts.claim.machine)
    work.guards_data, facts.kept = kept is None, (kept or KeptData()).model_copy()
    if facts.kept.disks is not None:
        facts.kept.disks = {key: content for key, content in facts.kept.disks.items() if key in spared}
    elif facts.kept.owner:
        facts.kept.disks = spared


def to_erase_first(work: RaidWork, report: AgentReport) -> list[Disk]:
    """Asked before each change, so that nothing is lost that has come since the disks were given up."""
    coming = at_stake(work.remaining, report)
    disks = [disk for disk in at_stake(work.changes or [], report) if disk in coming]
    for disk in filter(_holds_data, disks):
        if disk.key not in work.erasing and work.given_up.get(disk.key) != disk.content.fingerprint:
            message = f"{describe(disk)} has been written to since it was given up, so it was left as it is."
            raise Failed(Reason.CHANGE_FAILED, message, "Find out who has used the server, and ask again.")
    return [disk for disk in disks if disk.key in work.given_up]


def to_erase_last(work: RaidWork, controllers: Controllers, report: AgentReport) -> list[Disk]:
    """A new volume may show what its drives held while no agent could see them, and so may a drive that is freed."""
    new = [disk for disk in _local(report) if disk.key not in work.known]
    disks: list[Disk] = []
    for change in work.changes or []:
        if change.deletes:
            disks += [disk for disk in new if any(is_same_name(disk.serial, drive.serial) for drive in change.drives)]
            continue
        volume = raid_layout.outcome_of(change, controllers)
        found = [disk for disk in _local(report) if volume and is_same_name(disk.wwn, volume.wwn)]
        found = found if len(found) == 1 else []  # a WWN that several bear names none of them
        found = found or [disk for disk in new if volume and disk.size == volume.size and disk.key != disk.path]
        if not found:
            message = f"The agent finds no disk for the new volume {raid_layout.tell_volume(change)}."
            raise Failed(Reason.CHANGE_FAILED, message, "Check the controller, and that the boot ISO has its driver.")
        disks += found
    for disk in disks:
        if (stamp := disk.content.install) and not predates(stamp, work.cleared) and disk.key not in work.erasing:
            message = f"{describe(disk)} holds an install that is newer than its volume, so it was not erased."
            raise Failed(Reason.CHANGE_FAILED, message, "Find out who has used the server.")
    return [disk for disk in _local(report) if disk in disks and (_holds_data(disk) or disk.key in work.erasing)]


def note_erased(facts: HostFacts, work: RaidWork, report: AgentReport) -> None:
    """Changes both. A later volume may get the serial of one that is gone, so nothing is remembered under that."""
    erased = [disk for disk in report.disks if disk.key in work.erasing]
    work.given_up = {key: content for key, content in work.given_up.items() if key not in work.erasing}
    work.erasing = []
    facts.erased = [erasure for erasure in facts.erased if erasure.disk not in {disk.name for disk in erased}]
    if any(disk.content.install == facts.leftover for disk in erased):
        facts.leftover = None


def finish(facts: HostFacts, work: RaidWork, report: AgentReport, *, erases_all: bool) -> None:
    """Changes both. `erases_all`: a reinstall is to erase the machine's data disks, too."""
    work.done, left, install = True, data_disks.with_data(report), facts.install
    if work.guards_data or not left:
        facts.kept = None
    if install is None or not install.on_disk:
        return
    if erases_all:  # the stamp that showed them to be the machine's may have gone with its disk
        own = [disk for disk in left if disk.content.install in (None, *install.earlier)]
        install.twins = [disk.name for disk in own]
        install.twin_contents = {disk.key: disk.content.fingerprint for disk in own}
    ours = {disk.key for disk in report.disks if disk.content.install in install.earlier}
    install.halves = {key: content for key, content in install.halves.items() if key in ours}
    if not ours:
        install.disk, install.replaces, install.sanitizing = None, None, False
