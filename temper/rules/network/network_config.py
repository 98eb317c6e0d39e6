"""A machine's network, in cloud-init's version 2 form. Interfaces are matched by MAC, never by the kernel's names."""

import itertools
from ipaddress import ip_address, ip_network

from temper.api.base import Json
from temper.api.host import Host
from temper.api.machine_class import MachineClassSpec, Network
from temper.api.problems import Reason, Waiting
from temper.api.subnet import SubnetSpec
from temper.rules.network.addresses import Assignment
from temper.rules.network.subnets import is_off_link, network_of

BOOT = "boot"
USUAL_MTU = 1500
MAX_NAME = 15  # the kernel's limit
DEFAULT_ROUTE = {4: "0.0.0.0/0", 6: "::/0"}
GLOBAL_IPV6 = "2000::/3"


def network_config(host: Host, class_snapshot: MachineClassSpec, assignments: list[Assignment]) -> Json | None:
    """None where nothing is asked for or known: cloud-init then runs DHCP on the first interface that has a link."""
    if not (class_snapshot.networks or class_snapshot.interfaces or host.spec.boot_mac):
        return None
    _require_one_default_route(class_snapshot, assignments)
    devices = _Devices(host, class_snapshot)
    for interface in class_snapshot.interfaces:
        if interface.bond:
            devices.add_bond(interface.name, interface.bond.mode, interface.bond.members)
        else:
            devices.carrier_of(interface.name)
    for network in class_snapshot.networks:
        for assignment in assignments:
            if assignment.subnet.spec.network == network.network:
                _add_assignment(devices, network, assignment)
    if not class_snapshot.networks:
        carrier = devices.carrier_of(None)
        devices.all[carrier]["dhcp4"] = True
    devices.propagate_mtus()
    devices.name_vlans()
    sections = {"ethernets": devices.ethernets, "bonds": devices.bonds, "vlans": devices.vlans}
    return {"version": 2} | {name: section for name, section in sections.items() if section}


def to_be_checked(config: Json) -> dict[str, str]:
    """What the installed system looks for at its first boot. A NIC's own MTU is left out: its name may be unknown."""
    named = config.get("bonds", {}) | config.get("vlans", {})
    routes = [route for device in (config.get("ethernets", {}) | named).values() for route in device.get("routes", [])]
    routers = {ip_address(route["via"]) for route in routes}
    return {
        "routers": " ".join(sorted(str(router) for router in routers if not router.is_unspecified)),
        "mtus": " ".join(f"{name}={device['mtu']}" for name, device in named.items() if "mtu" in device),
    }


def _require_one_default_route(class_snapshot: MachineClassSpec, assignments: list[Assignment]) -> None:
    routed = {network.network for network in class_snapshot.networks if network.default_route}
    for version in DEFAULT_ROUTE:
        subnets = [assignment.subnet for assignment in assignments if assignment.address.version == version]
        rivals = {subnet.spec.network: subnet.name for subnet in subnets if subnet.spec.gateway}
        if len(names := [name for network, name in rivals.items() if network in routed]) > 1:
            message = f"The Subnets {' and '.join(names)} would both give the default route for IPv{version}."
            remedy = "Take defaultRoute from one of the class's networks, or the gateway from one Subnet."
            raise Waiting(Reason.ADDRESS_UNUSABLE, message, remedy)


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


def _add_assignment(devices: "_Devices", network: Network, assignment: Assignment) -> None:
    """Adds the assignment's VLAN, MTU, address, routes and name servers to `devices`."""
    spec = assignment.subnet.spec
    name = devices.carrier_of(network.interface)
    if spec.vlan:
        name = devices.vlan_on(name, spec.vlan)
    if spec.mtu:
        devices.all[name]["mtu"] = min(spec.mtu, devices.all[name].get("mtu", spec.mtu))
    device = devices.all[name]
    _append_missing(device, "addresses", [f"{assignment.address}/{network_of(spec).prefixlen}"])
    _append_missing(device, "routes", _routes(spec, default=network.default_route))
    for key, values in (("addresses", spec.nameservers), ("search", [spec.domain] if spec.domain else [])):
        if values:
            _append_missing(device.setdefault("nameservers", {}), key, values)


def _append_missing(section: Json, key: str, values: list[str] | list[Json]) -> None:
    """Appends to `section[key]` the values that it lacks."""
    for value in values:
        if value not in section.setdefault(key, []):
            section[key].append(value)


class _Devices:
    def __init__(self, host: Host, class_snapshot: MachineClassSpec) -> None:
        self._host = host
        self._names = {*host.spec.nics, *(interface.name for interface in class_snapshot.interfaces)}
        self.ethernets: dict[str, Json] = {}
        self.bonds: dict[str, Json] = {}
        self.vlans: dict[str, Json] = {}

    @property
    def all(self) -> dict[str, Json]:
        return self.ethernets | self.bonds | self.vlans

    def add_bond(self, name: str, mode: str, members: list[str]) -> None:
        interfaces = [self._ethernet(member) for member in members]
        bonded = [nic for bond in self.bonds.values() for nic in bond["interfaces"]] + interfaces
        if name in self._host.spec.nics or len(set(bonded)) < len(bonded):
            message = (
                f"On Host {self._host.name}, the bond {name} has the name of a NIC, or a NIC that is bonded twice."
            )
            raise Waiting(Reason.INTERFACE_MISSING, message, "Correct the class's interfaces, or the Host's nics.")
        self.bonds[name] = {"interfaces": interfaces, "parameters": {"mode": mode, "mii-monitor-interval": "100"}}

    def carrier_of(self, name: str | None) -> str:
        """The device that takes addresses for an interface, or for the boot interface: its bond, if it is in one."""
        if name is not None and name in self.bonds:
            return name
        ethernet = self._ethernet(name)
        return next((bond for bond, settings in self.bonds.items() if ethernet in settings["interfaces"]), ethernet)

    def vlan_on(self, link: str, number: int) -> str:
        name = f"{link}.{number}"
        self.vlans.setdefault(name, {"id": number, "link": link})
        return name

    def name_vlans(self) -> None:
        """ifupdown and sysconfig find a VLAN's link by the name LINK.ID, so the link needs a name that leaves room."""
        spare = (name for number in itertools.count() if (name := f"link{number}") not in self._names)
        for link in dict.fromkeys(vlan["link"] for name, vlan in self.vlans.items() if len(name) > MAX_NAME):
            short = next(spare)
            section = self.bonds if link in self.bonds else self.ethernets
            section[short] = section.pop(link)
            for vlan in self.vlans.values():
                vlan["link"] = short if vlan["link"] == link else vlan["link"]
        self.vlans = {f"{vlan['link']}.{vlan['id']}": vlan for vlan in self.vlans.values()}
        for vlan in self.vlans.values():
            if vlan["link"] in self.ethernets:
                self.ethernets[vlan["link"]]["set-name"] = vlan["link"]

    def propagate_mtus(self) -> None:
        """Lifts each device's MTU to that of the VLANs or bond on it. A VLAN would inherit that, so it gets its own."""
        for device in (*self.vlans.values(), *self.bonds.values()):
            for name in [device["link"]] if "link" in device else device["interfaces"]:
                carrier = self.all[name]
                if device.get("mtu", 0) > carrier.get("mtu", USUAL_MTU):
                    carrier["mtu"] = device["mtu"]
        for vlan in self.vlans.values():
            if link_mtu := self.all[vlan["link"]].get("mtu"):
                vlan.setdefault("mtu", min(link_mtu, USUAL_MTU))

    def _ethernet(self, name: str | None) -> str:
        spec = self._host.spec
        mac = spec.boot_mac if name is None else spec.nics[name].mac if name in spec.nics else None
        if mac is None:
            field = "spec.bootMAC" if name is None else f"spec.nics.{name}"
            message = f"The class's network needs {field}, which Host {self._host.name} does not have."
            raise Waiting(Reason.INTERFACE_MISSING, message, "Add it to the Host.")
        match = {"macaddress": mac.lower()}
        if known := next((key for key, settings in self.ethernets.items() if settings["match"] == match), None):
            return known
        # The boot interface gets a key that is none of the user's. Unless it has a VLAN, it keeps the kernel's name.
        key = name or next(key for key in (BOOT, mac.lower().replace(":", "")) if key not in self._names)
        self.ethernets[key] = {"match": match} | ({"set-name": name} if name else {})
        return key
