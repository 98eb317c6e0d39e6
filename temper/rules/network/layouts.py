"""What is wrong with a class's interfaces and networks on any Host. The API server has checked each entry alone."""

from collections import Counter
from collections.abc import Iterator

from temper.api.machine_class import MachineClassSpec
from temper.api.problems import Problem, Reason

Mistake = tuple[str, str]
"""Its cause, and its cure."""


def layout_faults(spec: MachineClassSpec) -> list[Problem]:
    mistakes = dict.fromkeys([*_of_bonds(spec), *_of_bridges(spec), *_of_dhcp(spec)])
    return [Problem(reason=Reason.NETWORK_INVALID, message=cause, remedy=cure) for cause, cure in mistakes]


def _of_bonds(spec: MachineClassSpec) -> Iterator[Mistake]:
    made = {each.name for each in spec.interfaces if each.bond or each.bridge}
    members = Counter(member for each in spec.interfaces if each.bond for member in each.bond.members)
    for member, uses in members.items():
        if member in made:
            yield f"{member} is a bond's member, and is no NIC.", "Bond only NICs. A bridge can name a bond."
        elif uses > 1:
            yield f"The NIC {member} is bonded twice.", "List it once, in one bond."
    for rule in spec.nics or ():
        if rule.name in made:
            yield f"{rule.name} names both a NIC and a bond or a bridge.", "Rename one of them."


def _of_bridges(spec: MachineClassSpec) -> Iterator[Mistake]:
    bridges = {each.name: each.bridge for each in spec.interfaces if each.bridge}
    owners: dict[tuple[str | None, int | None], str] = {}
    for name, bridge in bridges.items():
        if bridge.interface in bridges:
            yield f"The bridge {name} is on the bridge {bridge.interface}.", "Put it on a bond or a NIC."
        networks = [network for network in spec.networks if network.interface == name]
        vlans = sorted(filter(None, {bridge.vlan, *(network.vlan for network in networks)}))
        if len(vlans) > 1:
            yield f"The bridge {name} is given the VLANs {vlans[0]} and {vlans[1]}.", "Make a bridge for each."
        elif vlans or all(network.dhcp for network in networks):  # otherwise each Host's Subnets tell its VLAN
            first = owners.setdefault((bridge.interface, min(vlans, default=None)), name)
            if first != name:
                yield shared_uplink(first, name)


def shared_uplink(first: str, second: str) -> Mistake:
    return f"The bridges {first} and {second} have the same uplink.", "Give each a VLAN or an interface of its own."


def _of_dhcp(spec: MachineClassSpec) -> Iterator[Mistake]:
    asking = [network for network in spec.networks if network.dhcp]
    owners: dict[tuple[str | None, int | None], str] = {}
    for network in asking:
        first = owners.setdefault((network.interface, network.vlan), network.network)
        if first != network.network:
            cause = f"The networks {first} and {network.network} both ask DHCP on the same link."
            yield cause, "Give each a VLAN or an interface of its own."
    if len(routed := [network.network for network in asking if network.default_route]) > 1:
        cause = f"The networks {' and '.join(routed)} would both give the default route for IPv4."
        yield cause, "Take defaultRoute from one."
    for datum in spec.meta_data:
        if datum.address and datum.address.network in (network.network for network in asking):
            cause = f"The meta data {datum.key} needs an address on {datum.address.network}, which has dhcp."
            yield cause, "Only a Subnet's addresses are known before the system starts. Name another network."
