"""Bonds' options, bridges, and DHCP beside static addresses."""

import pytest

from temper.api.problems import Polling, Reason, Waiting
from temper.rules.machines import talos_input
from temper.rules.network import nic_choice
from temper.rules.network.addresses import AddressBook, assign
from temper.rules.network.layouts import layout_faults
from temper.rules.network.network_config import without_bridges
from tests.networks import BOOT, CEPH, HYPERVISOR, LACP, NICS, stored
from tests.unit.builders import class_spec, facts, host, machine

BOND = {"name": "bond0", "bond": LACP}
V4 = {"network": "a", "cidr": "198.51.100.0/24", "gateway": "198.51.100.1"}
V6 = {"network": "a", "cidr": "2001:db8::/64", "gateway": "2001:db8::1"}


def bridge(name="br0", **settings):
    return {"name": name, "bridge": settings}


def dhcp(name="d", **settings):
    return {"network": name, "dhcp": True, **settings}


def test_a_ceph_node():
    config = stored(*CEPH)
    options = {
        "mode": "802.3ad",
        "transmit-hash-policy": "layer3+4",
        "lacp-rate": "fast",
        "mii-monitor-interval": "100",
    }
    assert config["bonds"] == {"bond0": {"interfaces": ["left", "right"], "parameters": options, "mtu": 9000}}
    assert config["ethernets"]["boot"] == {
        "match": {"macaddress": BOOT},
        "dhcp4": True,
        "dhcp4-overrides": {"route-metric": 2000},
    }
    assert config["vlans"]["bond0.30"]["routes"] == [{"to": "0.0.0.0/0", "via": "198.51.100.1", "metric": 50}]
    assert config["vlans"]["bond0.31"] == {"id": 31, "link": "bond0", "mtu": 9000, "addresses": ["203.0.113.9/24"]}


def test_a_hypervisor():
    config = stored(*HYPERVISOR)
    assert config["bonds"]["bond0"]["parameters"]["primary"] == "right"
    assert config["vlans"] == {
        "bond0.20": {"id": 20, "link": "bond0", "mtu": 1500},
        "bond0.40": {"id": 40, "link": "bond0", "mtu": 9000},
    }
    assert config["bridges"]["br-mgmt"] == {
        "interfaces": ["bond0.20"],
        "parameters": {"stp": False},
        "mtu": 1500,
        "addresses": ["192.0.2.9/24"],
        "routes": [{"to": "0.0.0.0/0", "via": "192.0.2.1"}],
    }
    guests = config["bridges"]["br-guests"]
    assert (guests["interfaces"], guests["link-local"], guests["accept-ra"]) == (["bond0.40"], [], False)


def test_the_agent_gets_a_bridges_addresses_on_its_uplink():
    config = without_bridges(stored(*HYPERVISOR))
    assert "bridges" not in config
    assert config["vlans"]["bond0.20"]["addresses"] == ["192.0.2.9/24"]
    assert config["vlans"]["bond0.20"]["routes"] == [{"to": "0.0.0.0/0", "via": "192.0.2.1"}]


def test_an_address_for_a_bridged_link_goes_to_the_bridge():
    networks = [{"network": "a", "interface": "left"}]
    config = stored({"interfaces": [bridge(interface="bond0", vlan=7), BOND], "networks": networks}, [V4 | {"vlan": 7}])
    assert (config["bridges"]["br0"]["addresses"], config["vlans"]["bond0.7"].get("addresses")) == (
        ["198.51.100.9/24"],
        None,
    )


def test_with_no_networks_a_bridge_on_the_boot_interface_asks_dhcp():
    config = stored({"interfaces": [bridge()]}, [])
    assert config["ethernets"] == {"boot": {"match": {"macaddress": BOOT}, "set-name": "boot"}}
    assert config["bridges"]["br0"]["dhcp4"]


def test_dhcp_cannot_shrink_a_link_that_carries_jumbo_frames():
    networks = [dhcp(interface="bond0"), {"network": "a", "interface": "bond0"}]
    config = stored({"interfaces": [BOND], "networks": networks}, [V4 | {"vlan": 7, "mtu": 9000}])
    assert config["bonds"]["bond0"]["dhcp4-overrides"]["use-mtu"] is False


def test_dhcp_may_give_the_default_route_for_ipv4_and_a_subnet_that_for_ipv6():
    spec = {"networks": [dhcp(vlan=5, defaultRoute=True), {"network": "a", "defaultRoute": True}]}
    assert stored(spec, [V6])["vlans"]["boot.5"]["dhcp4-overrides"] == {"route-metric": 50}
    with pytest.raises(Polling, match="The Subnet a and DHCP on d would both give the default route for IPv4"):
        stored(spec, [V4])


def test_a_network_with_dhcp_needs_no_subnet_and_takes_no_fixed_address():
    book, spec = AddressBook([], {}, [], [], []), class_spec(networks=[dhcp()])
    assert assign(book, machine(), "id", host(), spec) == []
    with pytest.raises(Waiting, match="names the network d, which has dhcp"):
        assign(book, machine(addresses={"d": ["192.0.2.7"]}), "id", host(), spec)


@pytest.mark.parametrize(
    ("interfaces", "subnets", "message"),
    [
        ([bridge(vlan=7)], [V4 | {"vlan": 8}], "br0 is given VLAN 7 by the class and VLAN 8 by Subnet a"),
        ([bridge(vlan=7)], [V4], "VLAN 7 by the class and no VLAN by Subnet a"),
        ([bridge(), bridge("br1", vlan=8)], [V4 | {"vlan": 8}], "br0 and br1 have the same uplink on Host h"),
    ],
)
def test_a_subnet_that_does_not_fit_its_bridge_is_named(interfaces, subnets, message):
    with pytest.raises(Polling, match=message) as raised:
        stored({"interfaces": interfaces, "networks": [{"network": "a", "interface": "br0"}]}, subnets)
    assert raised.value.problem.reason == Reason.NETWORK_INVALID


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"interfaces": [BOND, BOND | {"name": "bond1"}]}, "The NIC left is bonded twice"),
        ({"interfaces": [BOND, bridge("left")]}, "left is a bond's member, and is no NIC"),
        ({"interfaces": [bridge()], "nics": [{"name": "br0"}]}, "br0 names both a NIC and"),
        ({"interfaces": [bridge(interface="br0")]}, "br0 is on the bridge br0"),
        ({"interfaces": [bridge(vlan=7), bridge("br1", vlan=7)]}, "br0 and br1 have the same uplink"),
        ({"interfaces": [bridge(vlan=7)], "networks": [dhcp(interface="br0", vlan=8)]}, "the VLANs 7 and 8"),
        ({"networks": [dhcp(), dhcp("e")]}, "d and e both ask DHCP on the same link"),
        ({"networks": [dhcp(defaultRoute=True), dhcp("e", vlan=7, defaultRoute=True)]}, "d and e would both give"),
        ({"networks": [dhcp()], "metaData": [{"key": "ip", "address": {"network": "d"}}]}, "ip needs an address on d"),
    ],
)
def test_a_layout_that_fits_no_host_makes_its_class_invalid(spec, message):
    first, *_ = layout_faults(class_spec(**spec))
    assert message in first.message
    assert first.remedy


def test_bridges_whose_subnets_tell_their_vlans_may_share_a_bond():
    networks = [{"network": "a", "interface": "br0"}, {"network": "b", "interface": "br1"}]
    interfaces = [BOND, bridge(interface="bond0"), bridge("br1", interface="bond0")]
    for spec in ({"interfaces": interfaces, "networks": networks}, CEPH[0], HYPERVISOR[0]):
        assert layout_faults(class_spec(**spec)) == []


def test_talos_is_not_given_a_primary_that_it_would_pass_over():
    def check(interfaces):
        talos_input.check_class(class_spec(interfaces=interfaces, kubernetes={"cluster": {"local": True}}))

    check([BOND])
    with pytest.raises(ValueError, match="takes no bond's primary"):
        check(HYPERVISOR[0]["interfaces"][:1])


def test_a_host_needs_the_nic_beneath_a_bridge_and_none_of_the_bridges_name():
    spec = class_spec(interfaces=[bridge(interface="up"), bridge("br1")], networks=[dhcp(interface="br0")])
    lacks = nic_choice.misfits(host(nics=NICS), facts().hardware, spec, [])
    assert lacks == ["without spec.nics.up", "without spec.bootMAC"]
