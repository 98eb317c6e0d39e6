"""A machine's NICs, bonds, VLANs and bridges, in netplan's form. Each is made when something first needs it."""

import itertools

from temper.api.base import Json
from temper.api.host import Host
from temper.api.interfaces import Bond
from temper.api.machine_class import MachineClassSpec
from temper.api.problems import Polling, Reason, Waiting
from temper.rules.network.layouts import shared_uplink

BOOT = "boot"
USUAL_MTU = 1500
USUAL_MONITOR_INTERVAL = 100
MAX_NAME = 15  # the kernel's limit


class Devices:
    """Add the bonds first and then the bridges, since an address goes to whatever is on top."""

    def __init__(self, host: Host, class_snapshot: MachineClassSpec) -> None:
        self._host = host
        self._names = {*host.spec.nics, *(interface.name for interface in class_snapshot.interfaces)}
        self.ethernets: dict[str, Json] = {}
        self.bonds: dict[str, Json] = {}
        self.vlans: dict[str, Json] = {}
        self.bridges: dict[str, Json] = {}

    @property
    def all(self) -> dict[str, Json]:
        return self.ethernets | self.bonds | self.vlans | self.bridges

    def add_bond(self, name: str, bond: Bond) -> None:
        interfaces = [self._ethernet(member) for member in bond.members]
        bonded = [nic for other in self.bonds.values() for nic in other["interfaces"]] + interfaces
        if name in self._host.spec.nics or len(set(bonded)) < len(bonded):
            raise self._misfit(f"the bond {name} has the name of a NIC, or a NIC that is bonded twice")
        parameters = {
            "mode": bond.mode,
            "mii-monitor-interval": str(bond.monitor_interval_ms or USUAL_MONITOR_INTERVAL),
            "transmit-hash-policy": bond.hash_policy,
            "lacp-rate": bond.lacp_rate,
            "primary": bond.primary and self._ethernet(bond.primary),
        }
        self.bonds[name] = {"interfaces": interfaces, "parameters": {k: v for k, v in parameters.items() if v}}

    def add_bridge(self, name: str, interface: str | None, vlan: int | None) -> None:
        if name in self._host.spec.nics:
            raise self._misfit(f"the bridge {name} has the name of a NIC")
        port = self.carrier_of(interface, vlan)
        if port in self.bridges:
            cause, cure = shared_uplink(port, name)
            raise Polling(Reason.NETWORK_INVALID, f"{cause.removesuffix('.')} on Host {self._host.name}.", cure)
        # With one uplink there is no loop to find, and many switches shut a port that sends spanning tree's packets.
        self.bridges[name] = {"interfaces": [port], "parameters": {"stp": False}}

    def carrier_of(self, interface: str | None, vlan: int | None = None) -> str:
        """The device that takes an interface's addresses: its bond, if it is in one, or the VLAN or bridge on that."""
        if interface is not None and interface in self.bridges:
            return interface
        name = interface if interface is not None and interface in self.bonds else self._ethernet(interface)
        name = _master_of(name, self.bonds)
        if vlan:
            link, name = name, f"{name}.{vlan}"
            self.vlans.setdefault(name, {"id": vlan, "link": link})
        return _master_of(name, self.bridges)

    def limit_mtu(self, name: str, mtu: int | None) -> None:
        if mtu:
            self.all[name]["mtu"] = min(mtu, self.all[name].get("mtu", mtu))

    def propagate_mtus(self) -> None:
        """Lifts each device's MTU to that of what is on it. A VLAN or a bridge would inherit that, so gets its own."""
        for device in (*self.bridges.values(), *self.vlans.values(), *self.bonds.values()):
            for name in _beneath(device):
                carrier = self.all[name]
                if device.get("mtu", 0) > carrier.get("mtu", 0 if name in self.vlans else USUAL_MTU):
                    carrier["mtu"] = device["mtu"]
        for device in (*self.vlans.values(), *self.bridges.values()):
            if link_mtu := self.all[_beneath(device)[0]].get("mtu"):
                device.setdefault("mtu", min(link_mtu, USUAL_MTU))

    def name_links(self) -> None:
        """ifupdown and sysconfig find a VLAN's link by the name LINK.ID, so the link needs a name that leaves room."""
        spare = (name for number in itertools.count() if (name := f"link{number}") not in self._names)
        cramped = dict.fromkeys(vlan["link"] for name, vlan in self.vlans.items() if len(name) > MAX_NAME)
        renamed = dict(zip(cramped, spare, strict=False))
        for name, vlan in self.vlans.items():
            vlan["link"] = renamed.get(vlan["link"], vlan["link"])
            renamed[name] = f"{vlan['link']}.{vlan['id']}"
        self.ethernets, self.bonds, self.vlans = (
            {renamed.get(name, name): device for name, device in section.items()}
            for section in (self.ethernets, self.bonds, self.vlans)
        )
        for bridge in self.bridges.values():
            bridge["interfaces"] = [renamed.get(port, port) for port in bridge["interfaces"]]
        for device in (*self.vlans.values(), *self.bridges.values()):
            if (link := _beneath(device)[0]) in self.ethernets:
                self.ethernets[link]["set-name"] = link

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
        # The boot interface gets a key that is none of the user's. With nothing on it, it keeps the kernel's name.
        key = name or next(key for key in (BOOT, mac.lower().replace(":", "")) if key not in self._names)
        self.ethernets[key] = {"match": match} | ({"set-name": name} if name else {})
        return key

    def _misfit(self, cause: str) -> Waiting:
        remedy = "Correct the class's interfaces, or the Host's nics."
        return Waiting(Reason.INTERFACE_MISSING, f"On Host {self._host.name}, {cause}.", remedy)


def _master_of(name: str, masters: dict[str, Json]) -> str:
    return next((master for master, settings in masters.items() if name in settings["interfaces"]), name)


def _beneath(device: Json) -> list[str]:
    return [device["link"]] if "link" in device else device["interfaces"]
