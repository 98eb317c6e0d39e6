"""The condition MatchesProfile of a Host, and the status of a profile."""

from collections import Counter
from collections.abc import Sequence

from temper.api.host import Hardware, Host
from temper.api.host_profile import HostProfile, HostProfileStatus
from temper.api.problems import Reason, one_line
from temper.rules.hosts.choice import Candidate
from temper.rules.hosts.profiles import differences, profile_of, selecting, unclear
from temper.rules.nodes.drain import listing
from temper.rules.verdicts import Finding, Moment, NotReady, Ready, common_status
from temper.state.record import Facts, HostFacts

MATCHES_PROFILE = "MatchesProfile"


def matches_profile(
    host: Host, hardware: Hardware | None, profiles: Sequence[HostProfile], facts: HostFacts | None = None
) -> Finding | None:
    """None for a Host that no profile selects."""
    if problem := unclear(host, profiles):
        return Finding(MATCHES_PROFILE, "False", problem.reason, str(problem))
    if (profile := profile_of(host, profiles)) is None:
        return None
    if hardware is None:
        message = f"It is compared with the profile {profile.name} once its BMC has answered."
        return Finding(MATCHES_PROFILE, "Unknown", Reason.HARDWARE_UNKNOWN, message)
    if not (found := differences(host, hardware, profile, facts)):
        return Finding(MATCHES_PROFILE, "True", "Matches", f"It matches the profile {profile.name}.")
    found.sort(key=lambda difference: not difference.is_known)
    what = "; ".join(difference.text for difference in found)
    remedies = " ".join(dict.fromkeys(difference.remedy for difference in found))
    if not found[0].is_known:
        message = f"It may differ from the profile {profile.name}: {what}. {remedies}"
        return Finding(MATCHES_PROFILE, "Unknown", Reason.HARDWARE_UNKNOWN, one_line(message))
    is_short = any(difference.bars_claims for difference in found)
    effect = "No new machine claims it. " if is_short else ""
    message = f"It differs from the profile {profile.name}: {what}. {effect}{remedies}"
    reason = Reason.SHORT_OF_PROFILE if is_short else "Drifted"
    return Finding(MATCHES_PROFILE, "False", reason, one_line(message))


def _of(candidate: Candidate) -> Finding | None:
    facts = candidate.facts
    return matches_profile(candidate.host, facts.hardware if facts else None, candidate.profiles, facts)


def newly_differing(before: Sequence[Candidate], after: Sequence[Candidate]) -> list[str]:
    """For a preview: the Hosts whose condition an edit would turn False, or False for another reason."""
    reasons = {candidate.host.name: finding.reason for candidate in before if (finding := _of(candidate))}
    names: dict[str, list[str]] = {}
    for candidate in after:
        finding, name = _of(candidate), candidate.host.name
        if finding and finding.status == "False" and reasons.get(name) != finding.reason:
            names.setdefault(finding.reason, []).append(name)
    return [
        f"{MATCHES_PROFILE} would be False ({reason}) on {listing(hosts)}. That changes no server."
        for reason, hosts in names.items()
    ]


def profile_status(profile: HostProfile, pool: Sequence[Candidate], moment: Moment) -> HostProfileStatus:
    """A Host that differs says so itself, and leaves its profile Ready."""
    selected = [candidate for candidate in pool if selecting(candidate.host, [profile])]
    findings = {candidate.host.name: _of(candidate) for candidate in selected}
    counts = Counter(finding.status for finding in findings.values() if finding)
    differing = [name for name, finding in findings.items() if finding and finding.status == "False"]
    verdict: Ready | NotReady
    if problem := next(filter(None, (unclear(candidate.host, candidate.profiles) for candidate in selected)), None):
        verdict = NotReady(problem)
    elif not selected:
        verdict = Ready("Valid", "It selects no Host.")
    else:
        verdict = Ready(
            "Valid", f"These Hosts differ: {listing(differing)}." if differing else "No Host is known to differ."
        )
    seen = Facts(kind=profile.KIND.name, name=profile.name, id="", generation=profile.metadata.generation)
    common = common_status(profile, seen, verdict, moment)
    return HostProfileStatus(hosts=len(selected), matching=counts["True"], differing=counts["False"], **common)
