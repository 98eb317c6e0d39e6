"""Chosen layouts of a network, as cloud-init's own `net-convert` renders it for each kind of system."""

import re

import pytest
import yaml

from tests import cloud_init
from tests.networks import BOOT, CEPH, HYPERVISOR, NICS, stored
from tests.rendered import assert_whole, assert_whole_for_ignition

NEW = cloud_init.SUITES[-1]
V4 = {"cidr": "198.51.100.0/24", "gateway": "198.51.100.1", "nameservers": ["198.51.100.2"]}
V6 = {"cidr": "2001:db8::/64", "gateway": "2001:db8::1"}
OTHER = {"cidr": "192.0.2.0/24", "routes": [{"to": "198.18.0.0/15", "via": "192.0.2.1"}]}


def layout(*networks, bond="bond0", boot=BOOT, nics=NICS):
    """Each network is its interface and its Subnets."""
    bonded = any(interface == bond for interface, *_ in networks) or boot != BOOT
    wanted = {
        "interfaces": [{"name": bond, "bond": {"mode": "802.3ad", "members": ["left", "right"]}}] * bonded,
        "networks": [
            {"network": f"net-{n}", "interface": interface, "defaultRoute": "gateway" in subnets[0]}
            for n, (interface, *subnets) in enumerate(networks)
        ],
    }
    homes = [{"network": f"net-{n}", **spec} for n, (_, *subnets) in enumerate(networks) for spec in subnets]
    return stored(wanted, homes, bootMAC=boot, nics=nics)


LAYOUTS = {
    "dhcp": layout(),
    "plain": layout((None, V4)),
    "vlan-on-boot": layout((None, V4 | {"vlan": 30})),
    "vlans-beside-untagged": layout((None, V4 | {"vlan": 4094, "mtu": 9000}), (None, OTHER), (None, V6 | {"vlan": 2})),
    "vlan-on-boot-that-has-a-name": layout((None, V4 | {"vlan": 30}), ("own", OTHER), nics={"own": {"mac": BOOT}}),
    "vlan-beside-a-nic-named-boot": layout((None, V4 | {"vlan": 300}), ("boot", OTHER), nics={"boot": NICS["left"]}),
    "vlan-on-a-long-name": layout(("enp129s0f0np0", V4 | {"vlan": 30}), ("enp129s0f0np0", OTHER | {"vlan": 4})),
    "bond": layout(("bond0", V4 | {"mtu": 9000})),
    "vlan-on-bond": layout(("bond0", V4 | {"vlan": 30, "mtu": 9000}), ("bond0", OTHER)),
    "vlan-on-a-long-bond": layout(("bond-to-spines", V4 | {"vlan": 30}), bond="bond-to-spines"),
    "vlan-on-bonded-boot": layout((None, V4 | {"vlan": 30}), boot=NICS["left"]["mac"]),
    "dual-stack": layout((None, V4, V6)),
    "two-default-routes": layout(("left", V4), ("right", V6)),
    "on-link": layout((None, {"cidr": "198.51.100.10/32", "gateway": "203.0.113.1"})),
    "ceph": stored(*CEPH),
    "hypervisor": stored(*HYPERVISOR),
}


@pytest.fixture(scope="module")
def converters(tmp_path_factory):
    with cloud_init.converters(tmp_path_factory.mktemp("rendered")) as started:
        yield started


@pytest.fixture
def rendered(converters):
    """The text of each file, by its name."""
    return lambda suite, name, renderer: converters[suite](LAYOUTS[name])["files"][renderer]


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_is_rendered_whole(converters, name):
    for convert in converters.values():
        assert_whole(LAYOUTS[name], convert(LAYOUTS[name]))
    assert_whole_for_ignition(LAYOUTS[name])


def test_the_schema_and_netplan_can_refuse(converters):
    bond = {"interfaces": ["nowhere"], "parameters": {"mode": "802.3ad", "mii-monitor-interval": 100}}
    by_schema, by_netplan = converters[NEW](LAYOUTS["plain"] | {"bonds": {"bond0": bond}})["refusals"]
    assert "not valid under any of the given schemas" in by_schema
    assert "'nowhere' is not defined" in by_netplan


def test_a_bonds_options_are_rendered_as_the_manual_says(rendered):
    for suite in cloud_init.SUITES:
        assert (
            "xmit_hash_policy=layer3+4 miimon=100 lacp_rate=fast" in rendered(suite, "ceph", "sysconfig")["ifcfg-bond0"]
        )
        assert "primary=right" in rendered(suite, "hypervisor", "sysconfig")["ifcfg-bond0"]
        interfaces = "".join(rendered(suite, "ceph", "eni").values())
        assert ("bond-lacp-rate fast" in interfaces, "bond-xmit-hash-policy layer3+4" in interfaces) == (True, True)
        keyfile = rendered(suite, "ceph", "network-manager")["cloud-init-bond0.nmconnection"]
        kept = [option for option in ("xmit_hash_policy", "miimon", "lacp_rate") if option in keyfile]
        assert kept == (["miimon"] if suite == NEW else ["xmit_hash_policy"])


def test_under_network_manager_a_static_default_route_outranks_that_of_dhcp(rendered):
    assert "route-metric=50" in rendered(NEW, "ceph", "network-manager")["cloud-init-bond0.30.nmconnection"]


@pytest.mark.parametrize("name", ["bond", "vlan-on-bond"])
def test_a_bond_keeps_its_mtu_and_watches_its_links(rendered, name):
    for suite in cloud_init.SUITES:
        ifcfg = rendered(suite, name, "sysconfig")["ifcfg-bond0"]
        assert ("MTU=9000" in ifcfg, "miimon=100" in ifcfg) == (True, True)
        (interfaces,) = (text for text in rendered(suite, name, "eni").values() if "iface lo" in text)
        stanza = interfaces.partition("iface bond0 ")[2].partition("\n\n")[0]
        assert ("mtu 9000" in stanza, "bond-miimon 100" in stanza) == (True, True)


@pytest.mark.parametrize("suite", cloud_init.SUITES)
def test_each_ip_version_has_a_way_out(rendered, suite):
    files = rendered(suite, "two-default-routes", "networkd")
    assert re.search(r"Destination=0.0.0.0/0\n+Gateway=198.51.100.1", files["10-cloud-init-left.network"])
    assert re.search(r"Destination=(::/0|2000::/3)\n+Gateway=2001:db8::1", files["10-cloud-init-right.network"])


@pytest.mark.parametrize("suite", cloud_init.SUITES)
def test_a_gateway_outside_the_subnet_is_reached_directly(rendered, suite):
    netplan = yaml.safe_load(rendered(suite, "on-link", "netplan")["50-cloud-init.yaml"])["network"]
    assert {"to": "0.0.0.0/0", "via": "203.0.113.1", "on-link": True} in netplan["ethernets"]["boot"]["routes"]
    for renderer, direct in {
        "networkd": "Destination=203.0.113.1/32\n+Gateway=0.0.0.0",
        "network-manager": "route1=203.0.113.1/32,0.0.0.0",
        "sysconfig": "ADDRESS0=203.0.113.1\nGATEWAY0=0.0.0.0",
    }.items():
        assert re.search(direct, "".join(rendered(suite, "on-link", renderer).values()))
