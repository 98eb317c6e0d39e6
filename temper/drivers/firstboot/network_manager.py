"""A machine's network, from netplan's form into NetworkManager's key files."""

import uuid
from ipaddress import ip_address, ip_interface

from temper.api.base import Json
from temper.drivers.firstboot.ini import Section, ini
from temper.drivers.firstboot.networkd import master_of
from temper.rules.network.network_config import BOND_OPTIONS

_TYPES = {"ethernets": "ethernet", "bonds": "bond", "vlans": "vlan", "bridges": "bridge"}


def files(network: Json) -> dict[str, str]:
    """By path. NetworkManager reads them only if they are root's alone."""
    return {
        f"/etc/NetworkManager/system-connections/temper-{name}.nmconnection": _profile(name, kind, device, network)
        for section, kind in _TYPES.items()
        for name, device in network.get(section, {}).items()
    }


def _uuid(name: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"temper:{name}"))


def _profile(name: str, kind: str, device: Json, network: Json) -> str:
    bond, bridge = (master_of(name, network, section) for section in ("bonds", "bridges"))
    connection = {
        "id": f"temper-{name}",
        "uuid": _uuid(name),
        "type": kind,
        "interface-name": None if kind == "ethernet" else name,
        "master": bond or bridge,
        "slave-type": "bond" if bond else "bridge" if bridge else None,
        "autoconnect-retries": 0,  # for ever
    }
    ethernet = {"mac-address": device.get("match", {}).get("macaddress"), "mtu": device.get("mtu")}
    addressing = [] if bond or bridge else [_ip(device, 4), _ip(device, 6)]
    return ini(("connection", connection), ("ethernet", ethernet), (kind, _of_kind(kind, device)), *addressing)


def _of_kind(kind: str, device: Json) -> Json:
    if kind == "vlan":
        return {"id": device["id"], "parent": _uuid(device["link"])}
    parameters = device.get("parameters", {})
    return {BOND_OPTIONS[key]: value for key, value in parameters.items()} if kind == "bond" else dict(parameters)


def _ip(device: Json, version: int) -> Section:
    def is_own(address: str) -> bool:
        return ip_interface(address).version == version

    addresses = list(filter(is_own, device.get("addresses", [])))
    by_dhcp = version == 4 and device.get("dhcp4")
    # As under networkd, a device that has IPv4 also takes what IPv6 routers offer.
    by_routers = version == 6 and not addresses and ("addresses" in device or device.get("dhcp4"))
    if not (addresses or by_dhcp or by_routers):
        return f"ipv{version}", {"method": "disabled"}
    servers = device.get("nameservers", {})
    settings: Json = {
        "method": "auto" if by_dhcp or by_routers else "manual",
        "may-fail": bool(by_routers),
        "route-metric": device.get("dhcp4-overrides", {}).get("route-metric") if by_dhcp else None,
        "dns": ";".join(filter(is_own, servers.get("addresses", []))) or None,
        "dns-search": ";".join(servers.get("search", [])) or None,
    }
    settings |= {f"address{number}": address for number, address in enumerate(addresses, 1)}
    for number, route in enumerate((route for route in device.get("routes", []) if is_own(route["to"])), 1):
        metric = [str(route["metric"])] if "metric" in route else []
        direct = ip_address(route["via"]).is_unspecified and not metric
        settings[f"route{number}"] = route["to"] if direct else ",".join([route["to"], route["via"], *metric])
        settings[f"route{number}_options"] = "onlink=true" if route.get("on-link") else None
    return f"ipv{version}", settings
