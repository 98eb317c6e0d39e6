"""Layouts of a machine's network, for the tests of whatever reads one."""

import json
from ipaddress import ip_network

from temper.api.subnet import Subnet
from temper.rules.network.addresses import Assignment
from temper.rules.network.network_config import network_config
from tests.unit.builders import class_spec, host

BOOT = "00:00:5e:00:53:00"
NICS = {name: {"mac": f"00:00:5e:00:53:1{n}"} for n, name in enumerate(("left", "right", "enp129s0f0np0"))}
KERNEL_NAMES = {mac: f"ens{n}" for n, mac in enumerate((BOOT, *(nic["mac"] for nic in NICS.values())))}
LACP = {"mode": "802.3ad", "members": ["left", "right"], "hashPolicy": "layer3+4", "lacpRate": "fast"}


def address_in(cidr):
    network = ip_network(cidr)
    return network[min(9, network.num_addresses - 1)]


def stored(spec, subnets, **of_host):
    """The network of a class on some Subnets. It comes back from a Record with its keys sorted."""
    assignments = [
        Assignment(Subnet(metadata={"name": subnet["network"]}, spec=subnet), address_in(subnet["cidr"]))
        for subnet in subnets
    ]
    config = network_config(host(**{"bootMAC": BOOT, "nics": NICS} | of_host), class_spec(**spec), assignments)
    return json.loads(json.dumps(config, sort_keys=True))


def devices_of(config):
    return {
        name: device
        for kind in ("ethernets", "bonds", "vlans", "bridges")
        for name, device in config.get(kind, {}).items()
    }


CEPH = (
    {
        "interfaces": [{"name": "bond0", "bond": LACP}],
        "networks": [
            {"network": "provisioning", "dhcp": True},
            {"network": "public", "interface": "bond0", "defaultRoute": True},
            {"network": "cluster", "interface": "bond0"},
        ],
    },
    [
        {"network": "public", "cidr": "198.51.100.0/24", "gateway": "198.51.100.1", "vlan": 30, "mtu": 9000},
        {"network": "cluster", "cidr": "203.0.113.0/24", "vlan": 31, "mtu": 9000},
    ],
)
HYPERVISOR = (
    {
        "interfaces": [
            {"name": "bond0", "bond": {"mode": "active-backup", "members": ["left", "right"], "primary": "right"}},
            {"name": "br-mgmt", "bridge": {"interface": "bond0"}},
            {"name": "br-guests", "bridge": {"interface": "bond0", "vlan": 40, "mtu": 9000}},
        ],
        "networks": [{"network": "mgmt", "interface": "br-mgmt", "defaultRoute": True}],
    },
    [{"network": "mgmt", "cidr": "192.0.2.0/24", "gateway": "192.0.2.1", "vlan": 20}],
)
