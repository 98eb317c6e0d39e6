"""Turns a machine's network, in netplan's version 2 form, into `ip` commands. Pure.

The gateway has taken its bridges out.
"""

from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Any

Settings = dict[str, Any]
Command = tuple[str, ...]

BOND_OPTIONS = {
    "mode": "mode",
    "mii-monitor-interval": "miimon",
    "transmit-hash-policy": "xmit_hash_policy",
    "lacp-rate": "lacp_rate",
}
"""netplan's word for each, and that of `ip`."""


@dataclass
class LinkSetup:
    commands: list[Command] = field(default_factory=list)
    dhcp: dict[str, int | None] = field(default_factory=dict)
    """The links to run DHCP on, each with the metric for its routes."""
    resolver: list[str] = field(default_factory=list)
    """Lines of resolv.conf."""
    missing: list[str] = field(default_factory=list)
    """MACs that no NIC has. What can do without them is still set up."""
    spare: list[str] = field(default_factory=list)
    """The NICs that the network does not use."""


def plan(network: Settings | None, nics: dict[str, str]) -> LinkSetup:
    """`nics` has the kernel's name for each MAC. With no network, every NIC asks DHCP."""
    if network is None:
        return LinkSetup(
            [("ip", "link", "set", "dev", name, "up") for name in nics.values()], dict.fromkeys(nics.values())
        )
    result = LinkSetup()
    # The user's names are not applied: they may clash with the kernel's, and nobody logs in to see them.
    links: dict[str, str] = {}
    for key, ethernet in network.get("ethernets", {}).items():
        if (mac := ethernet["match"]["macaddress"]) in nics:
            links[key] = nics[mac]
        else:
            result.missing.append(mac)
    result.spare = [name for name in nics.values() if name not in links.values()]
    for number, (key, bond) in enumerate(network.get("bonds", {}).items()):
        links[key] = f"bond{number}"
        result.commands += _bond(links[key], bond, links)
    for number, (key, vlan) in enumerate(network.get("vlans", {}).items()):
        if carrier := links.get(vlan["link"]):
            links[key] = name = f"vlan{number}"
            result.commands.append(
                ("ip", "link", "add", "link", carrier, "name", name, "type", "vlan", "id", str(vlan["id"]))
            )

    everything = network.get("ethernets", {}) | network.get("bonds", {}) | network.get("vlans", {})
    devices = {name: everything[key] for key, name in links.items()}  # each after what carries it
    for name, device in devices.items():
        mtu = ("mtu", str(device["mtu"])) if "mtu" in device else ()
        result.commands.append(("ip", "link", "set", "dev", name, *mtu, "up"))
        result.commands += [("ip", "address", "replace", cidr, "dev", name) for cidr in device.get("addresses", [])]
    for name, device in devices.items():
        for route in device.get("routes", []):
            via = () if ip_address(route["via"]).is_unspecified else ("via", route["via"])
            on_link = ("onlink",) if route.get("on-link") else ()
            metric = ("metric", str(route["metric"])) if "metric" in route else ()
            result.commands.append(("ip", "route", "append", route["to"], *via, "dev", name, *metric, *on_link))
        if device.get("dhcp4"):
            result.dhcp[name] = device.get("dhcp4-overrides", {}).get("route-metric")
    result.resolver = _resolver([device.get("nameservers", {}) for device in devices.values()])
    return result


def _bond(name: str, bond: Settings, links: dict[str, str]) -> list[Command]:
    parameters = bond["parameters"]
    options = [word for key, option in BOND_OPTIONS.items() if key in parameters for word in (option, parameters[key])]
    commands: list[Command] = [("ip", "link", "add", "name", name, "type", "bond", *map(str, options))]
    for member in (links[key] for key in bond["interfaces"] if key in links):  # a link can join only while it is down
        commands += [("ip", "link", "set", "dev", member, "down"), ("ip", "link", "set", "dev", member, "master", name)]
    if primary := links.get(parameters.get("primary")):  # on its own, since that NIC may be the last to appear
        commands.append(("ip", "link", "set", "dev", name, "type", "bond", "primary", primary))
    return commands


def _resolver(sections: list[Settings]) -> list[str]:
    servers = dict.fromkeys(server for section in sections for server in section.get("addresses", []))
    domains = dict.fromkeys(domain for section in sections for domain in section.get("search", []))
    return [f"nameserver {server}" for server in servers] + ([f"search {' '.join(domains)}"] if domains else [])
