"""Which Host a machine gets."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from temper.api.base import ZONE
from temper.api.fields import size_in_bytes
from temper.api.host import Host
from temper.api.host_profile import HostProfile
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClass, MachineClassSpec
from temper.api.problems import Reason, Waiting
from temper.rules.cluster_api.machines import failure_domain
from temper.rules.hosts import bootability, data_disks, expectations, profiles, raid, root_rule
from temper.rules.hosts.identity import namespace_flag
from temper.rules.hosts.registration import new_request, other_serial, take_over_of
from temper.rules.network import nic_choice
from temper.state.record import HostFacts

KEPT_FOR_ANOTHER = "kept for another owner's data"


@dataclass(frozen=True)
class Candidate:
    host: Host
    facts: HostFacts | None
    profiles: Sequence[HostProfile] = ()
    """All of its namespace."""

    @property
    def zone(self) -> str:
        return self.host.metadata.labels.get(ZONE, "")

    def is_still(self, latest: "Candidate") -> bool:
        """Whether a later reading differs in nothing but its status and its workflow's progress."""
        return self._substance() == latest._substance()

    def _substance(self) -> object:
        facts = self.facts and self.facts.model_dump(exclude={"note", "handled", "generation"})
        return self.host.metadata.model_dump(exclude={"resource_version"}), facts


@dataclass(frozen=True)
class Demand:
    machine: MetalMachine
    class_snapshot: MachineClassSpec
    sites: frozenset[str]
    """Where the image is cached."""
    reserved: frozenset[str] = frozenset()
    """Hosts that other machines ask for by name."""
    boots_on: Sequence[str] | None = None
    """Where the image boots. None only in a forecast, for an image that has not been fetched yet."""
    others: Mapping[str, MetalMachine] = field(default_factory=dict)
    """What `data_disks.unplaced` gives."""


def is_offered_to(machine: MetalMachine, facts: HostFacts | None) -> bool:
    """Whether a person asked for this server to be adopted as this machine."""
    if facts is None or facts.adoption is None:
        return False
    if facts.claim:
        return facts.claim.machine == machine.name
    if facts.adoption.machine:
        return facts.adoption.machine == machine.name and machine.spec.host in (None, facts.name)
    return machine.spec.host == facts.name


def obstacle(host: Host, facts: HostFacts | None) -> str | None:
    """Why no machine at all can have this Host now."""
    if facts and facts.claim:
        return "claimed by another machine"
    if facts and facts.operation:
        return f"in the middle of an operation ({facts.operation.type})"
    if facts and facts.retirement:
        return "retired"
    if host.deleting:
        return "being deleted"
    if host.paused:
        return "paused"
    if host.protected:
        return "protected"
    if host.in_maintenance:
        return "in maintenance"
    if (facts.hold or facts.adoption) if facts else host.id:
        return "Held"
    if facts is None or facts.hardware is None or facts.access is None:
        return "not registered"
    if other_serial(host, facts, facts.hardware):
        return "of another serial than is listed"
    if new_request(host, facts):
        return "about to have a person's command carried out"
    return None


def reported_platforms(machine_class: MachineClass) -> Sequence[str] | None:
    """Where a class's status says that its image boots. A claim goes by the class's Record instead."""
    status = machine_class.status
    return status.boots_on if status and status.observed_generation == machine_class.metadata.generation else None


def shortfall(class_spec: MachineClassSpec, boots_on: Sequence[str] | None, candidate: Candidate) -> list[str]:
    """All in which the server is known not to fit the class."""
    host, facts, minimums = candidate.host, candidate.facts, class_spec.hardware
    if facts is None or facts.hardware is None:
        return []
    hardware, faults = facts.hardware, []
    if minimums.architecture not in (None, bootability.architecture_of(host, facts)):
        faults.append(f"not {minimums.architecture}")
    elif boots_on is not None and (ground := bootability.objection(host, facts, boots_on)):
        faults.append(ground)
    if minimums.min_cpus and (hardware.cpus or 0) < minimums.min_cpus:
        faults.append(f"short of minCPUs ({minimums.min_cpus})")
    if minimums.min_memory and size_in_bytes(hardware.memory or "0") < size_in_bytes(minimums.min_memory):
        faults.append(f"short of minMemory ({minimums.min_memory})")
    if minimums.min_gpus and hardware.gpus is None:
        faults.append("not known to have GPUs (`temper host inspect` would tell)")
    elif minimums.min_gpus and len(hardware.gpus or ()) < minimums.min_gpus:
        faults.append(f"short of minGPUs ({minimums.min_gpus})")
    if profiles.unclear(host, candidate.profiles):
        return faults  # nor is it known, then, which rules choose its disk and its NICs
    # A BMC may list only some disks, and spells their models its own way.
    profile = profiles.profile_of(host, candidate.profiles)
    if hardware.inspected and hardware.disks is not None and not raid.may_differ(host, facts, profile):
        rule = root_rule.rule_for(host, class_spec, candidate.profiles, hardware)
        faults += filter(None, [root_rule.misfit(host, rule, hardware.disks, mirror=bool(class_spec.root_mirror))])
    if class_spec.root_mirror and root_rule.names_one_disk(host):
        faults.append("unfit for rootMirror (its rootDisk names one disk)")
    if class_spec.root_mirror and raid.has_root_volume(host, profile):
        faults.append("unfit for rootMirror (its profile makes a RAID volume the root)")
    rules = nic_choice.rules_for(host, class_spec, candidate.profiles)
    return faults + nic_choice.misfits(host, hardware, class_spec, rules)


def short_of_profile(candidate: Candidate) -> list[str]:
    host, hardware = candidate.host, candidate.facts.hardware if candidate.facts else None
    if problem := profiles.unclear(host, candidate.profiles):
        names = " and ".join(profile.name for profile in profiles.selecting(host, candidate.profiles))
        is_overlap = problem.reason == Reason.PROFILES_OVERLAP
        return [f"selected by the profiles {names}" if is_overlap else f"of the profile {names}, which cannot be read"]
    if hardware is None or (profile := profiles.profile_of(host, candidate.profiles)) is None:
        return []
    bars = [difference.text for difference in profiles.differences(host, hardware, profile) if difference.bars_claims]
    return [f"short of the profile {profile.name} ({'; '.join(bars)})"] if bars else []


def mismatch(
    machine: MetalMachine, class_snapshot: MachineClassSpec, boots_on: Sequence[str] | None, candidate: Candidate
) -> str | None:
    """Why this is not the kind of Host that the machine asks for, whatever its profile expects."""
    return _not_selected(machine, class_snapshot, candidate) or _all(shortfall(class_snapshot, boots_on, candidate))


def _all(faults: list[str]) -> str | None:
    return " and ".join(faults) or None


def _not_selected(machine: MetalMachine, class_snapshot: MachineClassSpec, candidate: Candidate) -> str | None:
    host, wanted = candidate.host, machine.spec
    if not class_snapshot.host_selector.matches(host.metadata.labels):
        return "not matched by the class's hostSelector"
    if not wanted.host_selector.matches(host.metadata.labels):
        return "not matched by the machine's hostSelector"
    if wanted.site not in (None, host.spec.site):
        return f"not at site {wanted.site}"
    if (zone := failure_domain(machine)) not in (None, candidate.zone):
        return f"not in the failure domain {zone}"
    return None


def objection(demand: Demand, candidate: Candidate) -> str | None:
    """Why the Host does not fit: all the faults of its hardware, or else the first ground that may pass."""
    host, wanted = candidate.host, demand.machine.spec
    lasting = _not_selected(demand.machine, demand.class_snapshot, candidate) or _all(
        shortfall(demand.class_snapshot, demand.boots_on, candidate) + short_of_profile(candidate)
    )
    if ground := lasting or obstacle(host, candidate.facts):
        return ground
    take_over = take_over_of(host, candidate.facts) if candidate.facts else None
    if not (take_over and take_over.data_disks):
        if data_disks.is_kept_from(demand.machine, candidate.facts):
            return KEPT_FOR_ANOTHER
        if other := data_disks.is_awaited_by(demand.machine, candidate.facts, demand.others):
            return f"kept for machine {other}"
    if wanted.host is None and host.name in demand.reserved:
        return "named by another machine"
    if host.spec.site not in demand.sites:
        return "at a site that has not cached the image yet"
    return None


def choose_host(demand: Demand, pool: list[Candidate], earlier_choice: str | None = None) -> Candidate:
    """Of the Hosts that fit, one with its owner's data; then by name, in the zone with the fewest of its class."""
    wanted = demand.machine.spec
    considered = [candidate for candidate in pool if wanted.host in (None, candidate.host.name)]
    # Most of a large fleet is claimed, which is far quicker to see than whether the hardware fits.
    free = (candidate for candidate in considered if obstacle(candidate.host, candidate.facts) is None)
    fitting = [candidate for candidate in free if objection(demand, candidate) is None]
    if not fitting:
        grounds = {candidate.host.name: objection(demand, candidate) for candidate in considered}
        raise _nothing_fits(demand, considered, grounds)
    neighbours = Counter(
        candidate.zone
        for candidate in pool
        if candidate.facts and candidate.facts.claim and candidate.facts.claim.machine_class == wanted.machine_class
    )

    def rank(candidate: Candidate) -> tuple[bool, int, int, bool, str]:
        name, data = candidate.host.name, data_disks.precedence(demand.machine, candidate.facts)
        return name != earlier_choice, data, neighbours[candidate.zone], _may_fall_short(candidate), name

    return min(fitting, key=rank)


def _may_fall_short(candidate: Candidate) -> bool:
    profile, hardware = (
        profiles.profile_of(candidate.host, candidate.profiles),
        candidate.facts and candidate.facts.hardware,
    )
    return bool(profile and hardware and expectations.gaps(profile.spec.expect, hardware))


def _look_again(demand: Demand, considered: list[Candidate]) -> str:
    """What the agent saw stands until it looks again, and no machine boots it on a Host that does not fit."""
    for candidate in considered:
        host, facts = candidate.host, candidate.facts
        if not (facts and facts.hardware and facts.hardware.inspected) or facts.claim or facts.retirement:
            continue
        faults = shortfall(demand.class_snapshot, demand.boots_on, candidate) + short_of_profile(candidate)
        if faults and not _not_selected(demand.machine, demand.class_snapshot, candidate):
            return f"If a server has changed since the agent saw it, inspect it: {profiles.inspect_command(host)}."
    return ""


def _nothing_fits(demand: Demand, considered: list[Candidate], by_host: dict[str, str | None]) -> Waiting:
    machine, look_again = demand.machine, _look_again(demand, considered)
    named, grounds = machine.spec.host, Counter(filter(None, by_host.values()))
    kept = next((name for name, ground in by_host.items() if ground == KEPT_FOR_ANOTHER), None)
    for_data = kept and data_disks.ways_out(kept + namespace_flag(machine))
    if not considered:
        missing = f"There is no Host{f' {named}' if named else ''} in the namespace {machine.namespace}."
        return Waiting(Reason.NO_HOST_FITS, missing, "Create it." if named else "Create one.")
    if named:
        facts = considered[0].facts
        cause = facts and ((facts.hold and facts.hold.problem) or (facts.note and facts.note.problem))
        message = f"Host {named} does not fit: it is {next(iter(grounds))}. {cause.message if cause else ''}"
        remedy = cause.remedy if cause else for_data or f"It is claimed as soon as it fits. {look_again}"
        return Waiting(Reason.NO_HOST_FITS, message, remedy)
    tally = ", ".join(f"{count} {ground}" for ground, count in sorted(grounds.items()))
    return Waiting(
        Reason.NO_HOST_FITS,
        f"0 of {len(considered)} Hosts fit: {tally}.",
        f"Add or free a Host, or ask for less; the machine goes on as soon as one fits. {for_data or ''} {look_again}",
    )
