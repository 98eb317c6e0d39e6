"""A machine's network, from netplan's form into systemd-networkd's files. No NIC is found by its name."""

from ipaddress import ip_address

from temper.api.base import Json
from temper.drivers.firstboot.ini import Section, ini

_KINDS = {"bonds": "bond", "vlans": "vlan", "bridges": "bridge"}


def files(network: Json) -> dict[str, str]:
    """By path. udev reads those that end in .link, also where NetworkManager runs the network."""
    made = {}
    for name, nic in network.get("ethernets", {}).items():
        match: Section = ("Match", {"PermanentMACAddress": nic["match"]["macaddress"]})  # a bond changes the other
        made[f"{name}.network"] = ini(match, *_settings(name, nic, network))
        if "set-name" in nic:
            made[f"{name}.link"] = ini(match, ("Link", {"Name": nic["set-name"]}))
    for section, kind in _KINDS.items():
        for name, device in network.get(section, {}).items():
            own: Section = ("NetDev", {"Name": name, "Kind": kind, "MTUBytes": device.get("mtu")})
            made[f"{name}.netdev"] = ini(own, _of_kind(kind, device))
            made[f"{name}.network"] = ini(("Match", {"Name": name}), *_settings(name, device, network))
    return {f"/etc/systemd/network/50-temper-{name}": text for name, text in made.items()}


def _of_kind(kind: str, device: Json) -> Section:
    if kind == "vlan":
        return "VLAN", {"Id": device["id"]}
    parameters = device["parameters"]
    if kind == "bridge":
        return "Bridge", {"STP": parameters["stp"]}
    return "Bond", {
        "Mode": parameters["mode"],
        "MIIMonitorSec": f"{parameters['mii-monitor-interval']}ms",
        "TransmitHashPolicy": parameters.get("transmit-hash-policy"),
        "LACPTransmitRate": parameters.get("lacp-rate"),
    }


def _settings(name: str, device: Json, network: Json) -> list[Section]:
    bond, bridge = (master_of(name, network, section) for section in ("bonds", "bridges"))
    addressed = "addresses" in device or device.get("dhcp4", False)
    servers, overrides = device.get("nameservers", {}), device.get("dhcp4-overrides", {})
    general = {
        "DHCP": "ipv4" if device.get("dhcp4") else None,
        "Address": device.get("addresses"),
        "DNS": servers.get("addresses"),
        "Domains": servers.get("search"),
        "LinkLocalAddressing": "no" if bond or bridge or device.get("link-local") == [] else None,
        "IPv6AcceptRA": device.get("accept-ra"),
        "Bond": bond,
        "PrimarySlave": True if bond and network["bonds"][bond]["parameters"].get("primary") == name else None,
        "Bridge": bridge,
        "VLAN": [vlan for vlan, settings in network.get("vlans", {}).items() if settings["link"] == name],
    }
    dhcp = {"RouteMetric": overrides.get("route-metric"), "UseMTU": overrides.get("use-mtu", True), "UseDomains": True}
    return [
        ("Link", {"MTUBytes": device.get("mtu"), "RequiredForOnline": addressed}),
        ("Network", general),
        ("DHCPv4", dhcp if device.get("dhcp4") else {}),
        *map(_route, device.get("routes", [])),
    ]


def _route(route: Json) -> Section:
    direct = ip_address(route["via"]).is_unspecified
    way = {"Scope": "link"} if direct else {"Gateway": route["via"], "GatewayOnLink": route.get("on-link")}
    return "Route", {"Destination": route["to"], **way, "Metric": route.get("metric")}


def master_of(name: str, network: Json, section: str) -> str | None:
    """The one of that section, `bonds` or `bridges`, which the device is in."""
    return next((master for master, its in network.get(section, {}).items() if name in its["interfaces"]), None)
