"""A machine's network, in cloud-init's version 2 form. Interfaces are matched by MAC, never by the kernel's names."""

from ipaddress import ip_address, ip_network

from temper.api.base import Json
from temper.api.host import Host
from temper.api.interfaces import Bridge, Network
from temper.api.machine_class import MachineClassSpec
from temper.api.problems import Polling, Reason
from temper.api.subnet import SubnetSpec
from temper.rules.network.addresses import Assignment
from temper.rules.network.devices import USUAL_MONITOR_INTERVAL, Devices
from temper.rules.network.subnets import is_off_link, network_of

DEFAULT_ROUTE = {4: "0.0.0.0/0", 6: "::/0"}
GLOBAL_IPV6 = "2000::/3"
PREFERRED, LAST_RESORT = 50, 2000
"""Metrics. Those that systems give to DHCP's routes by themselves lie between: from 100 to 1024."""
BOND_OPTIONS = {
    "mode": "mode",
    "mii-monitor-interval": "miimon",
    "transmit-hash-policy": "xmit_hash_policy",
    "lacp-rate": "lacp_rate",
    "primary": "primary",
}
"""The kernel's names, by netplan's."""

Attached = list[tuple[Network, Assignment]]


def network_config(host: Host, class_snapshot: MachineClassSpec, assignments: list[Assignment]) -> Json | None:
    """None where nothing is asked for or known: cloud-init then runs DHCP on the first interface that has a link.

    A fault that an edit of a Subnet can mend is polled for, since that edit wakes no machine that has its addresses.
    """
    if not (class_snapshot.networks or class_snapshot.interfaces or host.spec.boot_mac):
        return None
    asking = [network for network in class_snapshot.networks if network.dhcp]
    attached = [
        (network, assignment)
        for network in class_snapshot.networks
        for assignment in assignments
        if assignment.subnet.spec.network == network.network
    ]
    _require_one_default_route(asking, attached)
    devices = _devices(host, class_snapshot, attached)
    for network, assignment in attached:
        _add_assignment(devices, network, assignment, beside_dhcp=bool(asking))
    for network in sorted(asking, key=lambda network: network.default_route):  # of two on one device, the last counts
        _add_dhcp(devices, network)
    if not class_snapshot.networks:
        carrier = devices.carrier_of(None)
        devices.all[carrier]["dhcp4"] = True
    devices.propagate_mtus()
    devices.name_links()
    for device in devices.all.values():
        if device.get("dhcp4") and "mtu" in device:  # a smaller MTU from DHCP would shrink the VLANs on it too
            device.setdefault("dhcp4-overrides", {})["use-mtu"] = False
    for bridge in devices.bridges.values():
        if _is_for_guests(bridge):
            # They must neither reach the system there nor give it a route.
            bridge |= {"link-local": [], "accept-ra": False, "optional": True}
    kinds = {"ethernets": devices.ethernets, "bonds": devices.bonds, "vlans": devices.vlans, "bridges": devices.bridges}
    return {"version": 2} | {name: section for name, section in kinds.items() if section}


def to_be_checked(config: Json) -> dict[str, str]:
    """What the installed system looks for at its first boot. A NIC's own MTU is left out: its name may be unknown."""
    named = config.get("bonds", {}) | config.get("vlans", {}) | config.get("bridges", {})
    routes = [route for device in (config.get("ethernets", {}) | named).values() for route in device.get("routes", [])]
    routers = {ip_address(route["via"]) for route in routes}
    return {
        "routers": " ".join(sorted(str(router) for router in routers if not router.is_unspecified)),
        "mtus": " ".join(f"{name}={device['mtu']}" for name, device in named.items() if "mtu" in device),
        "bonding": " ".join(
            f"{name}:{BOND_OPTIONS[key]}={value}"
            for name, bond in config.get("bonds", {}).items()
            for key, value in bond["parameters"].items()
            # The kernel shows a primary only while that NIC is in the bond, which may take a link.
            if key not in ("mode", "primary") and str(value) != str(USUAL_MONITOR_INTERVAL)
        ),
        "bridges": " ".join(name for name, bridge in config.get("bridges", {}).items() if _is_for_guests(bridge)),
    }


def _is_for_guests(bridge: Json) -> bool:
    return not bridge.keys() & {"addresses", "dhcp4"}


def without_bridges(config: Json | None) -> Json | None:
    """For the agent, which has no guests: a bridge's addresses go to its uplink. So an older boot ISO will do too."""
    if not config or "bridges" not in config:
        return config
    kept = ("addresses", "routes", "nameservers", "dhcp4", "dhcp4-overrides", "mtu")
    moved = {
        bridge["interfaces"][0]: {key: bridge[key] for key in kept if key in bridge}
        for bridge in config["bridges"].values()
    }
    # The uplink's own MTU counts, since VLANs on it may need more than the bridge does.
    return {"version": config["version"]} | {
        kind: {name: moved.get(name, {}) | device for name, device in config[kind].items()}
        for kind in ("ethernets", "bonds", "vlans")
        if kind in config
    }


def _devices(host: Host, class_snapshot: MachineClassSpec, attached: Attached) -> Devices:
    devices = Devices(host, class_snapshot)
    for interface in class_snapshot.interfaces:
        if interface.bond:
            devices.add_bond(interface.name, interface.bond)
        elif not interface.bridge:
            devices.carrier_of(interface.name)
    for interface in class_snapshot.interfaces:
        if bridge := interface.bridge:
            vlan = _vlan_under(interface.name, bridge, class_snapshot.networks, attached)
            devices.add_bridge(interface.name, bridge.interface, vlan)
            devices.limit_mtu(interface.name, bridge.mtu)
    return devices


def _vlan_under(name: str, bridge: Bridge, networks: list[Network], attached: Attached) -> int | None:
    """A bridge is one segment, so all that name its VLAN must agree."""
    wishes: dict[int | None, str] = {bridge.vlan: "the class"} if bridge.vlan else {}
    wishes |= {each.vlan: f"the network {each.network}" for each in networks if each.interface == name and each.vlan}
    wishes |= {each.subnet.spec.vlan: f"Subnet {each.subnet.name}" for on, each in attached if on.interface == name}
    if len(wishes) > 1:
        told = " and ".join(f"{f'VLAN {vlan}' if vlan else 'no VLAN'} by {who}" for vlan, who in wishes.items())
        remedy = "Make them agree, or put each network on a bridge of its own."
        raise Polling(Reason.NETWORK_INVALID, f"The bridge {name} is given {told}.", remedy)
    return next(iter(wishes), None)


def _require_one_default_route(asking: list[Network], attached: Attached) -> None:
    for version in DEFAULT_ROUTE:
        rivals = {
            network.network: assignment.subnet.name
            for network, assignment in attached
            if network.default_route and assignment.subnet.spec.gateway and assignment.address.version == version
        }
        by_dhcp = [f"DHCP on {network.network}" for network in asking if network.default_route and version == 4]
        if len(rivals) + len(by_dhcp) > 1:
            subnets = [f"The Subnet{'s' * (len(rivals) > 1)} {' and '.join(rivals.values())}"] if rivals else []
            message = f"{' and '.join(subnets + by_dhcp)} would both give the default route for IPv{version}."
            remedy = "Take defaultRoute from one of the class's networks, or the gateway from one Subnet."
            raise Polling(Reason.ADDRESS_UNUSABLE, message, remedy)


def _routes(spec: SubnetSpec, *, default: bool) -> list[Json]:
    version = network_of(spec).version
    wanted = [(DEFAULT_ROUTE[version], spec.gateway)] if default and spec.gateway else []
    wanted += [(str(ip_network(route.to, strict=False)), route.via) for route in spec.routes]
    # Unless it renders for netplan, the cloud-init of Debian 12 and its contemporaries makes ::/64 of ::/0.
    wanted += [(GLOBAL_IPV6, via) for to, via in wanted if to == DEFAULT_ROUTE[6]]
    routes: list[Json] = []
    for to, via in wanted:
        if is_off_link(spec, ip_address(via)):
            # Only netplan is told of on-link. The other renderers need a direct route to the router.
            routes.append({"to": str(ip_network(via)), "via": "0.0.0.0" if version == 4 else "::"})
            routes.append({"to": to, "via": via, "on-link": True})
        else:
            routes.append({"to": to, "via": via})
    return routes


def _add_dhcp(devices: Devices, network: Network) -> None:
    """DHCP's router is outranked and not refused, since only netplan and networkd can be told to refuse it."""
    name = devices.carrier_of(network.interface, network.vlan)
    devices.limit_mtu(name, network.mtu)
    metric = PREFERRED if network.default_route else LAST_RESORT
    devices.all[name].update({"dhcp4": True, "dhcp4-overrides": {"route-metric": metric}})


def _add_assignment(devices: Devices, network: Network, assignment: Assignment, *, beside_dhcp: bool) -> None:
    """Adds the assignment's VLAN, MTU, address, routes and name servers to `devices`."""
    spec = assignment.subnet.spec
    name = devices.carrier_of(network.interface, spec.vlan)
    devices.limit_mtu(name, spec.mtu)
    device, routes = devices.all[name], _routes(spec, default=network.default_route)
    for route in routes:
        # NetworkManager is not told DHCP's metric, and by itself prefers any NIC's route to a VLAN's.
        if beside_dhcp and route["to"] == DEFAULT_ROUTE[4]:
            route["metric"] = PREFERRED
    _append_missing(device, "addresses", [f"{assignment.address}/{network_of(spec).prefixlen}"])
    _append_missing(device, "routes", routes)
    for key, values in (("addresses", spec.nameservers), ("search", [spec.domain] if spec.domain else [])):
        if values:
            _append_missing(device.setdefault("nameservers", {}), key, values)


def _append_missing(section: Json, key: str, values: list[str] | list[Json]) -> None:
    """Appends to `section[key]` the values that it lacks."""
    for value in values:
        if value not in section.setdefault(key, []):
            section[key].append(value)
