"""A machine's network, in cloud-init's version 2 form. Interfaces are matched by MAC, never by the kernel's names."""

from ipaddress import ip_network

from temper.api.base import Json
from temper.api.host import Host
from temper.api.machine_class import MachineClassSpec, Network
from temper.api.problems import Reason, Waiting
from temper.rules.addresses import Assignment
from temper.rules.subnets import network_of

BOOT = "boot"
MAX_NAME = 15  # the kernel's limit


def network_config(host: Host, recipe: MachineClassSpec, assignments: list[Assignment]) -> Json | None:
    """None where nothing is asked for or known: cloud-init then runs DHCP on the first interface that has a link."""
    if not (recipe.networks or recipe.interfaces or host.spec.boot_mac):
        return None
    devices = _Devices(host)
    for interface in recipe.interfaces:
        if interface.bond:
            devices.add_bond(interface.name, interface.bond.mode, interface.bond.members)
        else:
            devices.carrier_of(interface.name)
    for network in recipe.networks:
        for assignment in assignments:
            if assignment.subnet.spec.network == network.network:
                _configure(devices, network, assignment)
    if not recipe.networks:
        carrier = devices.carrier_of(None)
        devices.all[carrier]["dhcp4"] = True
    sections = {"ethernets": devices.ethernets, "bonds": devices.bonds, "vlans": devices.vlans}
    return {"version": 2} | {name: section for name, section in sections.items() if section}


def _configure(devices: "_Devices", network: Network, assignment: Assignment) -> None:
    spec = assignment.subnet.spec
    name = devices.carrier_of(network.interface)
    if spec.vlan:
        name = devices.vlan_on(name, spec.vlan)
    if spec.mtu:
        devices.raise_mtu(name, spec.mtu)
    device = devices.all[name]
    _extend(device, "addresses", [f"{assignment.address}/{network_of(spec).prefixlen}"])
    routes = [{"to": str(ip_network(route.to, strict=False)), "via": route.via} for route in spec.routes]
    if network.default_route and spec.gateway:
        routes.insert(0, {"to": "0.0.0.0/0" if assignment.address.version == 4 else "::/0", "via": spec.gateway})
    _extend(device, "routes", routes)
    for key, values in (("addresses", spec.nameservers), ("search", [spec.domain] if spec.domain else [])):
        if values:
            _extend(device.setdefault("nameservers", {}), key, values)


def _extend(section: Json, key: str, values: list[str] | list[dict[str, str]]) -> None:
    for value in values:
        if value not in section.setdefault(key, []):
            section[key].append(value)


class _Devices:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.ethernets: dict[str, Json] = {}
        self.bonds: dict[str, Json] = {}
        self.vlans: dict[str, Json] = {}

    @property
    def all(self) -> dict[str, Json]:
        return self.ethernets | self.bonds | self.vlans

    def add_bond(self, name: str, mode: str, members: list[str]) -> None:
        interfaces = [self._ethernet(member) for member in members]
        self.bonds[name] = {"interfaces": interfaces, "parameters": {"mode": mode, "mii-monitor-interval": 100}}

    def carrier_of(self, name: str | None) -> str:
        """The device that takes addresses for an interface, or for the boot interface: its bond, if it is in one."""
        if name is not None and name in self.bonds:
            return name
        ethernet = self._ethernet(name)
        return next((bond for bond, settings in self.bonds.items() if ethernet in settings["interfaces"]), ethernet)

    def vlan_on(self, link: str, number: int) -> str:
        wanted = {"id": number, "link": link}
        if known := next((name for name, vlan in self.vlans.items() if wanted.items() <= vlan.items()), None):
            return known
        name = f"{link}.{number}"
        name = name if len(name) <= MAX_NAME else f"vlan{len(self.vlans)}.{number}"
        self.vlans[name] = wanted
        return name

    def raise_mtu(self, name: str, mtu: int) -> None:
        """Of all that carries the device too, which a small MTU leaves as it is."""
        device = self.all[name]
        device["mtu"] = max(mtu, device.get("mtu", 0))
        for carrier in [device["link"]] if "link" in device else device.get("interfaces", []):
            if mtu > self.all[carrier].get("mtu", 1500):
                self.raise_mtu(carrier, mtu)

    def _ethernet(self, name: str | None) -> str:
        spec = self._host.spec
        mac = spec.boot_mac if name is None else spec.nics[name].mac if name in spec.nics else None
        if mac is None:
            field = "spec.bootMAC" if name is None else f"spec.nics.{name}"
            message = f"The class's network needs {field}, which Host {self._host.name} does not have."
            raise Waiting(Reason.INTERFACE_MISSING, message, "Add it to the Host.")
        match = {"macaddress": mac.lower()}
        if known := next((each for each, settings in self.ethernets.items() if settings["match"] == match), None):
            return known
        name = name or next((each for each, nic in spec.nics.items() if nic.mac.lower() == mac.lower()), None)
        self.ethernets[name or BOOT] = {"match": match} | ({"set-name": name} if name else {})
        return name or BOOT
