"""What a rollout with `hardware: true` gives each machine's server, and why it cannot."""

from collections import defaultdict
from collections.abc import Sequence

from temper.api.base import digest
from temper.api.host import Host
from temper.api.host_profile import HostProfile
from temper.api.node_rollout import NodeRolloutSpec
from temper.api.problems import Problem, Reason
from temper.rules.fleet.members import Member
from temper.rules.hosts import raid, setup
from temper.rules.hosts.profiles import profile_of, unclear
from temper.rules.nodes.drain import listing
from temper.state.fleet_record import RolloutFacts, RolloutTarget, ValueChange
from temper.state.raid import VolumeChange
from temper.state.record import HostFacts
from temper.state.setup import Changes, FirmwareFile

Profiles = Sequence[HostProfile]


def changes_for(member: Member, profiles: Profiles) -> Changes:
    host, facts = member.host, member.server
    return setup.drift(host, facts, profile_of(host, profiles)) if host and facts else Changes()


def raid_for(member: Member, profiles: Profiles) -> list[VolumeChange]:
    host, facts = member.host, member.server
    return raid.drift(host, facts, profile_of(host, profiles)).changes if host and facts else []


def checked_against(host: Host | None, facts: HostFacts | None) -> str | None:
    """All of a server on which it depends whether changes fit."""
    if host is None or facts is None or facts.hardware is None:
        return None
    spec = host.spec
    return digest(facts.hardware.uuid, facts.hardware.model, spec.bmc.is_ipmi, spec.boot.mode, facts.boot_method)


def why_outdated(target: RolloutTarget, host: Host | None, facts: HostFacts | None) -> str | None:
    if target.disturbed or target.checked_against in (None, checked_against(host, facts)):
        return None
    return "its board, its BMC's protocol or the way it boots has changed since the plan"


def values_for(member: Member, profiles: Profiles, *, reinstalls: bool = False) -> list[ValueChange]:
    host, facts = member.host, member.server
    values = setup.drift_in_values(host, facts, profile_of(host, profiles)) if host and facts else []
    return values + (raid.in_values(raid_for(member, profiles)) if reinstalls else [])


def why_left_out(member: Member, profiles: Profiles, spec: NodeRolloutSpec | None = None) -> str | None:
    host, facts = member.host, member.server
    if host is None or facts is None or not setup.sets_anything(profile := profile_of(host, profiles)):
        return None
    if host.spec.bmc.is_ipmi:
        return setup.ONLY_IPMI
    if spec and (volumes := raid_for(member, profiles)):
        if spec.disruption == "Reimage":
            return raid.why_not_in_rollout(facts, volumes)
        if not (spec.force or changes_for(member, profiles)):
            return "only its RAID differs, and that takes the disruption Reimage"
    survey = setup.current_survey(host, facts, profile)
    is_stuck = survey.error if survey else host.paused or (facts.note and facts.note.problem)
    return "its BIOS settings, firmware or RAID cannot be read" if is_stuck else None


def unread(members: list[Member], profiles: Profiles) -> Problem | None:
    """A Host's own workflow reads its BMC just after its profile has changed."""
    names = [
        host.name
        for member in members
        if (host := member.host)
        and member.server
        and setup.subject_of(host, member.server, profile := profile_of(host, profiles))
        and not setup.current_survey(host, member.server, profile)
        and not why_left_out(member, profiles)
    ]
    message = f"The BIOS settings and firmware of {listing(names)} are being read."
    return Problem(reason=Reason.AWAITING_READING, message=message) if names else None


def fault(members: list[Member], profiles: Profiles) -> Problem | None:
    unfit: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    models: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for member in members:
        host, facts = member.host, member.server
        if host and (problem := unclear(host, profiles)):
            return problem
        if not (host and facts and facts.hardware and (profile := profile_of(host, profiles))):
            continue
        if (survey := setup.current_survey(host, facts, profile)) and survey.faults:
            unfit[profile.name, *survey.faults].append(host.name)
        for entry in profile.spec.firmware:
            if entry.component in ("BIOS", "BMC") and facts.hardware.model and not entry.model:
                models[profile.name, entry.component].add(facts.hardware.model)
    for (name, *faults), hosts in unfit.items():
        return setup.unfit(listing(hosts), name, faults)
    for (name, component), found in models.items():
        if len(found) > 1:
            message = f"The profile {name} has one {component} firmware for the models {listing(sorted(found))}."
            return Problem(reason=Reason.PROFILE_UNFIT, message=message, remedy="Give each model a profile of its own.")
    return None


def file_key(site: str, file: FirmwareFile) -> str:
    """With the version, since a URL and its checksum file may have a new one while the rollout awaits approval."""
    return digest(site, file)


def unverified(facts: RolloutFacts) -> dict[str, list[FirmwareFile]]:
    """By site, the plan's files that its gateway has yet to verify."""
    found: defaultdict[str, dict[str, FirmwareFile]] = defaultdict(dict)
    for batch in facts.plan.batches if facts.plan else ():
        for name in batch.machines:
            for file in _planned(facts, name).firmware:
                if (key := file_key(batch.site, file)) not in facts.verified:
                    found[batch.site][key] = file
    return {site: list(files.values()) for site, files in found.items()}


def frozen(facts: RolloutFacts, machine: str, site: str) -> Changes:
    """As they were approved, and with each file pinned to the digest that was verified then."""
    changes = _planned(facts, machine).model_copy(deep=True)
    for file in changes.firmware:
        file.source.checksum = facts.verified.get(file_key(site, file), file.source.checksum)
    return changes


def _planned(facts: RolloutFacts, machine: str) -> Changes:
    assert facts.plan
    return facts.plan.hardware.get(facts.plan.targets[machine].hardware or "", Changes())
