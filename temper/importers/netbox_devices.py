"""Which of NetBox's devices are asked for, with their racks, interfaces and addresses."""

from collections import Counter
from dataclasses import dataclass, field

from temper.api.problems import UserError
from temper.importers.netbox_api import NetBox
from temper.importers.netbox_values import label, words_in
from temper.importers.source import Field

_DEVICE = (
    "name serial status role device_type site location rack tenant tags oob_ip primary_ip4 primary_ip6"
    " power_outlet_count console_server_port_count front_port_count"
)
_INTERFACE = (
    "name device type enabled mgmt_only parent lag bridge cable mark_connected mac_address mac_addresses tags"
    " untagged_vlan tagged_vlans"
)
_OTHER_EQUIPMENT = words_in(
    "switch switches router routers firewall firewalls leaf spine tor wireless ap pdu pdus ups ats panel panels console"
    " chassis enclosure"
)


@dataclass(frozen=True)
class Filters:
    sites: list[str] = field(default_factory=list)
    racks: list[str] = field(default_factory=list)
    roles: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    statuses: list[str] = field(default_factory=list)


@dataclass
class Device:
    at: Field
    zone: str
    interfaces: dict[str, Field] = field(default_factory=dict)
    """By id."""
    addresses: list[Field] = field(default_factory=list)


def read(netbox: NetBox, filters: Filters) -> list[Device]:
    racks = netbox.all("dcim/racks", "name site")
    given = {"site": filters.sites, "role": filters.roles, "tag": filters.tags, "status": filters.statuses}
    given["rack_id"] = [rack for name in filters.racks for rack in _racks_named(racks, name)]
    query = [(key, value) for key, wanted in given.items() for value in wanted]
    # A NetBox that does not know `fields` would otherwise work out each device's context, which is slow.
    found = netbox.all("dcim/devices", _DEVICE, [*query, ("exclude", "config_context")])
    if not found:
        cure = "A device must match each flag, and have every --tag" if query else "Check the token's permissions"
        raise UserError(f"NetBox shows no device{' that matches' if query else ''}. {cure}.")
    zones = _zones(racks)
    devices = {
        one["id"].text: Device(one, zones.get(one["rack"]["id"].text) or label(one["rack"], "name"))
        for one in found
        if filters.roles or _may_be_a_server(one)
    }
    owners = {}
    for interface in netbox.all_with("dcim/interfaces", _INTERFACE, "device_id", devices):
        if device := devices.get(interface["device"]["id"].text):
            device.interfaces[interface["id"].text] = interface
            owners[interface["id"].text] = device
    for address in netbox.all_with("ipam/ip-addresses", "address vrf role assigned_object_id", "device_id", devices):
        if device := owners.get(address["assigned_object_id"].text):
            device.addresses.append(address)
    return list(devices.values())


def _racks_named(racks: list[Field], name: str) -> list[str]:
    """NetBox filters devices only by a rack's id."""
    if found := [rack["id"].text for rack in racks if rack["name"].text.casefold() == name.casefold()]:
        return found
    raise UserError(f"NetBox has no rack {name}. Give --rack a rack's name, as NetBox lists it under Racks.")


def _zones(racks: list[Field]) -> dict[str, str]:
    """By rack id. All of NetBox's racks count, so that a zone's name does not depend on the filters."""
    zones = {rack["id"].text: label(rack, "name") for rack in racks}
    for qualified in ("{site:.24}-{zone:.38}", "{zone:.50}-{id}"):
        uses = Counter(zones.values())
        for rack in racks:
            if uses[zone := zones[key := rack["id"].text]] > 1:
                zones[key] = qualified.format(site=label(rack["site"]), zone=zone, id=key).strip("-_.")
    return zones


def _may_be_a_server(device: Field) -> bool:
    """A switch or a PDU has a management address just as a server has, and would be sent the BMCs' login."""
    ports = (device[f"{kind}_count"].text for kind in ("power_outlet", "console_server_port", "front_port"))
    role = words_in(device["role"]["slug"].text, device["role"]["name"].text)
    if other := bool(role & _OTHER_EQUIPMENT) or any(count not in ("", "0") for count in ports):
        slug = label(device["role"])
        device.note(
            f"It is left out, since its role or its ports are not a server's. If it is one, give --role {slug}."
        )
    return not other
