"""Gives names to a server's NICs, by the rules of its class and its profile."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from temper.api.base import digest
from temper.api.fields import size_in_bytes
from temper.api.host import FoundNic, Hardware, Host, Nic
from temper.api.host_profile import HostProfile
from temper.api.machine_class import MachineClassSpec
from temper.api.part_rules import NicRule
from temper.api.problems import Expecting, Problem, Reason, Waiting
from temper.api.reports import AgentReport
from temper.rules.hosts.profiles import profile_of
from temper.state.record import NamedNics


def names_in_use(class_spec: MachineClassSpec) -> list[str]:
    """Of NICs, and not of bonds or bridges. The class's first interface comes first."""
    made = {each.name for each in class_spec.interfaces if each.bond or each.bridge}
    names = [name for each in class_spec.interfaces for name in (each.bond.members if each.bond else [each.name])]
    names = [name for name in (*names, *_attached_to(class_spec)) if name and name not in made]
    names += [datum.mac.nic for datum in class_spec.meta_data if datum.mac and datum.mac.nic]
    return list(dict.fromkeys(names))


def _attached_to(class_spec: MachineClassSpec) -> list[str | None]:
    """The interface of each bridge and network. None is the boot interface."""
    uplinks = [each.bridge.interface for each in class_spec.interfaces if each.bridge]
    return [*uplinks, *(each.interface for each in class_spec.networks)]


def rules_for(host: Host, class_spec: MachineClassSpec, profiles: Sequence[HostProfile]) -> list[NicRule]:
    """For each name the Host's own entry counts, then its profile's, then the class's. Empty if none is needed."""
    profile = profile_of(host, profiles)
    given = {rule.name: rule for rule in (*(class_spec.nics or ()), *((profile.spec.nics if profile else None) or ()))}
    rules = [given[name] for name in sorted(given) if name not in host.spec.nics]
    return rules if {rule.name for rule in rules} & set(names_in_use(class_spec)) else []


def fits(rule: NicRule, nic: FoundNic) -> bool:
    speed = size_in_bytes(nic.speed or "0")
    patterns = ((rule.switch, nic.switch), (rule.port, nic.port))
    return (
        speed >= size_in_bytes(rule.min_speed or "0")
        and (rule.max_speed is None or 0 < speed <= size_in_bytes(rule.max_speed))
        # A bracket is text here, since some switches have one in their ports' names.
        and all(want is None or (told and fnmatchcase(told, want.replace("[", "[[]"))) for want, told in patterns)
    )


def share_out(host: Host, rules: list[NicRule], nics: list[FoundNic]) -> tuple[dict[str, str], dict[str, str]]:
    """The MAC for each name; and for each of the other names, why it has none.

    Names with equal rules share the NICs that match, in the order of the MACs. There must be just as many: a guess
    could put a NIC of another network into a bond. What one rule has taken is left out for the others.
    """
    own = {nic.mac.lower() for nic in host.spec.nics.values()}
    free = {nic.mac.lower(): nic for nic in nics if nic.mac.lower() not in own}
    groups: dict[str, list[NicRule]] = {}
    for rule in rules:
        groups.setdefault(rule.model_dump_json(exclude={"name"}), []).append(rule)

    def matching(group: list[NicRule]) -> list[str]:
        return sorted(mac for mac, nic in free.items() if fits(group[0], nic))

    macs: dict[str, str] = {}
    left = list(groups.values())
    while group := next((group for group in left if len(matching(group)) == len(group)), None):
        left.remove(group)
        for rule, mac in zip(group, matching(group), strict=True):
            macs[rule.name] = mac
            del free[mac]
    faults: dict[str, str] = {}
    for group in left:
        names = [rule.name for rule in group]
        faults |= dict.fromkeys(names, f"{' and '.join(names)}: {len(matching(group))} match, and not {len(group)}")
    return macs, faults


def misfits(host: Host, hardware: Hardware, class_spec: MachineClassSpec, rules: list[NicRule]) -> list[str]:
    """What is known to keep the class's machines from having their network on this Host."""
    used = names_in_use(class_spec)
    found = [
        f"without spec.nics.{name}"
        for name in used
        if name not in host.spec.nics and name not in (rule.name for rule in rules)
    ]
    on_boot_nic = None in _attached_to(class_spec)
    on_boot_nic |= bool(class_spec.interfaces and not class_spec.networks)
    if on_boot_nic and not (host.spec.boot_mac or rules):
        found.append("without spec.bootMAC")
    if hardware.knows_links and hardware.nics is not None:
        _, faults = share_out(host, rules, hardware.nics)
        found += dict.fromkeys(f"unclear about its NICs ({faults[name]})" for name in used if name in faults)
    return found


def name_nics(
    host: Host,
    hardware: Hardware | None,
    class_spec: MachineClassSpec,
    rules: list[NicRule],
    before: NamedNics | None,
    *,
    reported: bool,
) -> NamedNics | None:
    """`reported`: the agent of this very install has told of the hardware. Waits if the NICs are known not to fit."""
    if not rules:
        return None
    used = [name for name in names_in_use(class_spec) if name not in host.spec.nics]
    nics = hardware.nics if hardware and hardware.inspected else None
    basis = digest(rules, used, host.spec.nics)
    # A machine keeps its NICs while they are there, so that a link which is down does not stop its reinstall.
    if before and before.basis == basis and set(before.macs.values()) <= {nic.mac.lower() for nic in nics or ()}:
        return before
    if nics is None and reported:
        message = f"The agent on Host {host.name} is of an earlier release, and does not describe the NICs."
        raise Waiting(Reason.INTERFACE_MISSING, message, "Upgrade the boot ISO, or give the Host its own nics.")
    macs, faults = share_out(host, rules, nics or [])
    wrong = dict.fromkeys(faults[name] for name in used if name in faults)
    settled = hardware is not None and hardware.knows_links
    if nics is None or (wrong and not settled):
        stand_ins = {rule.name: f"02:00:00:00:00:{number:02x}" for number, rule in enumerate(rules)}
        return NamedNics(macs=stand_ins, pending=True)
    if wrong:
        has = ", ".join(map(describe, nics)) or "none"
        raise Waiting(
            Reason.INTERFACE_MISSING,
            f"The rules for NICs do not fit Host {host.name}. {'. '.join(wrong)}. It has {has}.",
            "Correct `nics` of the class or the profile, or give the Host its own.",
        )
    return NamedNics(
        macs={name: macs[name] for name in used if name in macs}, basis=basis if reported and settled else None
    )


def require_settled(
    host: Host, class_spec: MachineClassSpec, profiles: Sequence[HostProfile], report: AgentReport
) -> None:
    """A link takes seconds to come up, and a switch half a minute to be heard. Until then a NIC may be misjudged."""
    profile = profile_of(host, profiles)
    matters = rules_for(host, class_spec, profiles) or (profile and profile.spec.expect.nics)
    if matters and report.inventory and not report.inventory.settled:
        message = "The agent waits for its links to come up, and listens for their switches."
        raise Expecting(Reason.AWAITING_AGENT, message, "That takes about a minute, unless a link comes and goes.")


def without_network(problem: Problem) -> Problem:
    hint = (
        "Its NICs are not known yet, so the agent needs DHCP on one of them. "
        "With none, give the Host its nics, and retry the machine once it has failed."
    )
    return problem.model_copy(update={"remedy": f"{problem.remedy} {hint}".strip()})


def describe(nic: FoundNic) -> str:
    place = f"{nic.switch} {nic.port or ''}".strip() if nic.switch else "no switch heard"
    return f"{nic.mac} ({nic.speed or 'no link'}, {place})"


def with_named(host: Host, class_spec: MachineClassSpec, named: NamedNics | None) -> Host:
    """The Host as if it listed those NICs itself. If it has no bootMAC, the class's first NIC stands in."""
    if named is None:
        return host
    nics = {name: Nic.model_construct(mac=mac) for name, mac in named.macs.items()} | host.spec.nics
    first = next((nics[name].mac for name in names_in_use(class_spec) if name in nics), None)
    spec = host.spec.model_copy(update={"nics": nics, "boot_mac": host.spec.boot_mac or first})
    return host.model_copy(update={"spec": spec})
