"""Which profile a Host has, and how its server differs from that."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from temper.api.host import Hardware, Host
from temper.api.host_profile import HostProfile
from temper.api.problems import Problem, Reason, Waiting
from temper.rules.hosts import expectations, raid, raid_layout, setup
from temper.rules.hosts.identity import namespace_flag
from temper.state.record import HostFacts


@dataclass(frozen=True)
class Difference:
    text: str
    """A clause, such as "memory is 256Gi, and not 512Gi"."""
    remedy: str
    """A sentence: what would end the difference, or else what would tell."""
    is_known: bool = True
    """False: it may or may not differ."""
    bars_claims: bool = False


def selecting(host: Host, profiles: Iterable[HostProfile]) -> list[HostProfile]:
    found = (profile for profile in profiles if profile.spec.host_selector.matches(host.metadata.labels))
    return sorted(found, key=lambda profile: profile.name)


def profile_of(host: Host, profiles: Iterable[HostProfile]) -> HostProfile | None:
    """None, too, where `unclear` has something to say."""
    found = selecting(host, profiles)
    return found[0] if len(found) == 1 and not found[0].fault else None


def unclear(host: Host, profiles: Iterable[HostProfile]) -> Problem | None:
    """Why a Host that is selected has no profile to go by."""
    found = selecting(host, profiles)
    if len(found) > 1:
        return Problem(
            reason=Reason.PROFILES_OVERLAP,
            message=f"The profiles {' and '.join(profile.name for profile in found)} select Host {host.name}.",
            remedy="Change a hostSelector or the Host's labels, so that one does. Until then no machine claims it.",
        )
    if found and found[0].fault:
        return Problem(reason=Reason.SPEC_UNREADABLE, message=f"Cannot read {found[0].fault}.", remedy="Correct it.")
    return None


def require_clear(host: Host, profiles: Iterable[HostProfile]) -> None:
    """An install waits if a profile may choose its disk or NICs, and it is not known which profile that is."""
    found = selecting(host, profiles)
    if (problem := unclear(host, found)) and any(one.fault or one.spec.root_disk or one.spec.nics for one in found):
        raise Waiting.of(problem)


def shortcomings(host: Host, hardware: Hardware | None, profiles: Iterable[HostProfile]) -> Problem | None:
    """The differences that keep new machines away."""
    if hardware is None or (profile := profile_of(host, profiles)) is None:
        return None
    if not (bars := [difference for difference in differences(host, hardware, profile) if difference.bars_claims]):
        return None
    message = f"Host {host.name} falls short of the profile {profile.name}: {'; '.join(bar.text for bar in bars)}."
    return Problem(reason=Reason.SHORT_OF_PROFILE, message=message, remedy=bars[0].remedy)


def require_expected(host: Host, hardware: Hardware | None, profiles: Iterable[HostProfile]) -> None:
    """For a machine's first install, whose agent may be the first to see the server."""
    if overlap := unclear(host, profiles):
        raise Waiting.of(overlap)
    if problem := shortcomings(host, hardware, profiles):
        remedy = "Correct the profile; or mend the server and restart it; or delete the machine, and make it anew."
        raise Waiting(problem.reason, f"{problem.message} Nothing was written.", remedy)


def differences(
    host: Host, hardware: Hardware, profile: HostProfile, facts: HostFacts | None = None
) -> list[Difference]:
    """All in which the server differs from its profile, or may. Only `facts` tell of its settings and firmware."""
    found = _from_expected(host, hardware, profile)
    if facts and setup.sets_anything(profile):
        found += _from_setup(host, facts, profile)
    if facts and facts.retirement:
        remedy = f"That matters only after `temper host retire {host.name}{namespace_flag(host)} --undo`."
        return [replace(difference, remedy=remedy) for difference in found]
    return found


def inspect_command(host: Host) -> str:
    return f"`temper host inspect {host.name}{namespace_flag(host)}`"


def _from_expected(host: Host, hardware: Hardware, profile: HostProfile) -> list[Difference]:
    mend = f"Mend the server and run {inspect_command(host)} while it is free, or correct the profile."
    look = f"Its next install will tell, as will {inspect_command(host)} while it is free."
    return [
        Difference(gap.text, mend if gap.is_known else look, gap.is_known, bars_claims=gap.is_known)
        for gap in expectations.gaps(profile.spec.expect, raid.with_drives(host, hardware, profile))
    ]


def _from_setup(host: Host, facts: HostFacts, profile: HostProfile) -> list[Difference]:
    if host.spec.bmc.is_ipmi:
        return [Difference(setup.ONLY_IPMI, setup.USE_REDFISH, is_known=False)]
    survey, unknown = setup.current_survey(host, facts, profile), "its BIOS settings, firmware and RAID are not known"
    if survey is None or survey.error:
        return [Difference(unknown, (survey and survey.error) or "They are being read.", is_known=False)]
    if survey.faults:
        return [Difference(fault, "Correct the profile, or its hostSelector.") for fault in survey.faults]
    remedy = f"`temper host configure {host.name}{namespace_flag(host)}` changes that, as does its next install."
    if facts.claim:
        remedy = f"`temper rollout start SET --hardware{namespace_flag(host)}` changes that for the machines of a set."
    found = [Difference(setup.tell(change), remedy) for change in setup.drift_in_values(host, facts, profile)]
    return found + _from_raid(host, facts, profile)


def _from_raid(host: Host, facts: HostFacts, profile: HostProfile) -> list[Difference]:
    flag, lacking = namespace_flag(host), raid.drift(host, facts, profile).missing
    remedy = f"`temper host configure {host.name}{flag}` shows which drives RAID would erase, and asks."
    if facts.claim:
        remedy = f"RAID takes a reinstall: see `temper rollout plan SET --hardware --disruption Reimage{flag}`."
    return [Difference(f"it lacks {raid_layout.tell_wanted(entry)}", remedy) for entry in lacking]
