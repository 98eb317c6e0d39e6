"""A NetBox device as a Host: its BMC, its NICs and its labels."""

import re
from collections import Counter
from dataclasses import dataclass

from temper.api.base import ZONE, Metadata
from temper.api.fields import SecretKeyRef, SecretRef
from temper.api.host import BmcSpec, Host, HostSpec, Nic
from temper.importers import values
from temper.importers.job import Job
from temper.importers.netbox_devices import Device
from temper.importers.netbox_values import LOCATION, SITE, address_in, host_name, label, plain, tags_of, words_in
from temper.importers.servers import add_host, login_name, unique
from temper.importers.source import Field
from temper.rules.network.subnets import IpAddress

MAX_NICS = 64
_NOT_IN_SERVICE = ("planned", "staged", "inventory", "offline")
_BMC_NAMES = words_in("bmc ipmi idrac drac ilo xcc imm cimc irmc ilom")
_NO_NIC = re.compile("virtual|lag|bridge|channel|ieee802.*|other-wireless")
_NO_SERIAL = re.compile(
    r"n/?a|none|unknown|tbd|not .*|to be .*|default string|system serial number|[-0?. ]*|0?123456789"
)


@dataclass(frozen=True)
class Access:
    """What NetBox does not know about reaching the BMCs."""

    site: str | None = None
    credentials_secret: str | None = None
    ca_secret: str | None = None


@dataclass(frozen=True)
class Server:
    device: Device
    host: Host
    bmc: IpAddress
    addresses: dict[IpAddress, Field]
    """Those of its own system, the primary ones first."""


def convert_all(job: Job, devices: list[Device], access: Access) -> list[Server]:
    serials = Counter(device.at["serial"].text.strip().casefold() for device in devices)
    named: dict[str, Field] = {}
    servers = []
    for device in devices:
        at, name = device.at, host_name(device.at)
        if not (bmc := _bmc_address(device)):
            continue
        if (first := named.setdefault(name, at)) is not at:
            cure = "Rename one, or import each --site into its own namespace."
            at["name"].error(f"It gives the same Host name as {first.place}. {cure}")
            continue
        if name != at["name"].text.lower():
            at["name"].note(f"Kubernetes cannot take it as a name, so the Host is {name}.")
        nics = _nics(job, device, bmc)
        spec = at.build(
            HostSpec,
            bmc=_bmc(job, at, name, bmc, access),
            serial=_serial(at["serial"], serials),
            boot_mac=_boot_mac(device, {key: mac for key, (_, mac) in nics.items()}, bmc),
            nics={nic: Nic(mac=mac) for nic, mac in nics.values()},
            site=access.site,
        )
        metadata = Metadata(name=name, namespace=job.options.namespace or "", labels=_labels(device))
        if host := add_host(job, at, metadata, spec, provisioned=at["status"]["value"].text not in _NOT_IN_SERVICE):
            servers.append(Server(device, host, bmc, _own_addresses(device, bmc)))
    return servers


def _is_management(interface: Field) -> bool:
    return bool(interface["mgmt_only"] or words_in(interface["name"].text) & _BMC_NAMES)


def _interface_of(device: Device, address: Field) -> Field:
    return device.interfaces[address["assigned_object_id"].text]


def _bmc_address(device: Device) -> IpAddress | None:
    if oob := device.at["oob_ip"]:
        return address_in(oob["address"])
    managing = [one for one in device.addresses if _is_management(_interface_of(device, one))]
    named = [one for one in managing if words_in(_interface_of(device, one)["name"].text) & _BMC_NAMES]
    found = {address for one in named or managing if (address := address_in(one["address"]))}
    found = {address for address in found if address.version == 4} or found
    if len(found) == 1:
        return found.pop()
    count = "several management addresses" if found else "no address on a management-only interface"
    oob.skip(f"It is empty, and the device has {count}. In NetBox, make the BMC's address its out-of-band IP.")
    return None


def _bmc(job: Job, at: Field, host: str, address: IpAddress, access: Access) -> BmcSpec | None:
    url = values.bmc_url(str(address), job.options.bmc_scheme)
    return at.build(
        BmcSpec,
        address=unique(job, at["oob_ip"], "BMC", url),
        credentials_secret=SecretRef(name=access.credentials_secret or login_name(host)),
        ca_secret=SecretKeyRef(name=access.ca_secret) if access.ca_secret else None,
    )


def _serial(at: Field, uses: Counter[str]) -> str | None:
    """A wrong one would keep the Host from being used."""
    serial = at.text.strip()
    if _NO_SERIAL.fullmatch(serial.casefold()) or uses[serial.casefold()] > 1 or not serial.isprintable():
        at.drop("It is a placeholder, or another device has it too.")
        return None
    return serial


def _labels(device: Device) -> dict[str, str]:
    at = device.at
    labels = {
        ZONE: device.zone,
        "netbox/id": at["id"].text,
        SITE: label(at["site"]),
        LOCATION: label(at["location"]),
        "netbox/role": label(at["role"]),
        "netbox/tenant": label(at["tenant"]),
        "netbox/manufacturer": label(at["device_type"]["manufacturer"]),
        "netbox/model": label(at["device_type"], "model"),
    }
    labels |= {f"tag.netbox/{label(tag)}": "true" for tag in at["tags"].items()}
    return {key: value for key, value in labels.items() if value}


def _own_addresses(device: Device, bmc: IpAddress) -> dict[IpAddress, Field]:
    """An address with a role, such as a VIP or a loopback, is not one that an interface is installed with."""
    primary = {device.at[key]["id"].text for key in ("primary_ip4", "primary_ip6")}
    return {
        address: one
        for one in sorted(device.addresses, key=lambda one: one["id"].text not in primary)
        if not one["role"] and not _is_management(_interface_of(device, one))
        if (address := address_in(one["address"])) and address != bmc
    }


def _nics(job: Job, device: Device, bmc: IpAddress) -> dict[str, tuple[str, str]]:
    """The name and the MAC of each, by its interface's id."""
    holders = {one["assigned_object_id"].text for one in device.addresses if address_in(one["address"]) == bmc}
    shared = {one["assigned_object_id"].text for one in _own_addresses(device, bmc).values()}
    macs = {
        key: mac
        for key, interface in device.interfaces.items()
        if interface["enabled"] and not _is_management(interface) and key not in holders - shared
        if not _NO_NIC.fullmatch(interface["type"]["value"].text) and (mac := _mac(interface))
    }
    uses, nics = Counter(macs.values()), dict[str, tuple[str, str]]()
    taken = {device.interfaces[key]["name"].text for key in macs}
    for key, mac in macs.items():
        interface = device.interfaces[key]
        if uses[mac] > 1:
            interface.drop("Another interface of its device has the same MAC. Give each NIC its own, not its bond's.")
        elif len(nics) == MAX_NICS:
            interface.drop(f"A Host has at most {MAX_NICS} nics.")
        else:
            unique(job, interface, "MAC", mac)
            nics[key] = _nic_name(interface["name"], taken), mac
    return nics


def _mac(interface: Field) -> str | None:
    """From NetBox 4.2 MACs are objects, and `mac_address` is empty until one of them is made the primary."""
    listed = interface["mac_addresses"].items()
    if interface["mac_address"] or len(listed) == 1:
        return (interface["mac_address"] or listed[0]["mac_address"]).take(values.mac)
    interface["mac_addresses"].drop("There are several. In NetBox, make one the interface's primary MAC.")
    return None


def _nic_name(at: Field, taken: set[str]) -> str:
    try:
        if values.interface_name(at.text) == at.text:
            return at.text
    except ValueError:
        pass
    name = plain(at.text, "_")
    if not re.fullmatch(r"[A-Za-z].{0,14}", name) or name in taken:
        name = next(free for number in range(len(taken) + 1) if (free := f"nic{number}") not in taken)
    taken.add(name)
    at.note(f"Linux cannot take it as a name, so the NIC is {name}.")
    return name


def _boot_mac(device: Device, macs: dict[str, str], bmc: IpAddress) -> str | None:
    interfaces = device.interfaces
    tagged = [key for key in macs if tags_of(interfaces[key]) & {"pxe", "boot"}]
    addresses = list(_own_addresses(device, bmc).values())
    addressed = _beneath(device, addresses[0]["assigned_object_id"].text) if addresses else set()
    cabled = [key for key in macs if interfaces[key]["cable"] or interfaces[key]["mark_connected"]]
    for keys in (tagged, [key for key in macs if key in addressed], cabled if len(cabled) == 1 else []):
        if keys:
            return macs[keys[0]]
    if len(macs) == 1:
        return next(iter(macs.values()))
    cure = "tag its boot interface `pxe`" if macs else "give its interfaces their MACs"
    device.at.note(f"Its Host has no bootMAC. In NetBox, {cure}.")
    return None


def _beneath(device: Device, top: str) -> set[str]:
    """That interface, and those that carry it: a VLAN's parent, and the members of a LAG or a bridge."""
    found, count = {top}, 0
    while len(found) > count:
        count = len(found)
        for key, interface in device.interfaces.items():
            if key in found and interface["parent"]:
                found.add(interface["parent"]["id"].text)
            if found & {interface["lag"]["id"].text, interface["bridge"]["id"].text}:
                found.add(key)
    return found
