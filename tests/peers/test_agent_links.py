"""The agent's real `ip` commands and DHCP client, in network namespaces, against a site with a real dnsmasq."""

import json
import subprocess
import sys

import pytest

from temper.rules.network.network_config import without_bridges
from tests.networks import CEPH, HYPERVISOR, stored
from tests.support import ROOT

OUT, OUT6 = "ip route get 198.19.0.1", "ip route get 2001:db8:ff::1"
"""To two addresses that the site has, beyond any Subnet."""
SITE = [
    *("link set lo up", "address add 198.19.0.1/32 dev lo", "address add 2001:db8:ff::1/128 dev lo"),
    *(f"link set ens{n} mtu 9000" for n in range(4)),
    *("link set ens0 up", "address add 198.18.0.1/24 dev ens0"),
]
V4 = {"network": "a", "cidr": "198.51.100.0/24", "gateway": "198.51.100.1", "nameservers": ["198.51.100.2"]}
ON_LEFT = {"network": "a", "interface": "left", "defaultRoute": True}
LEFT_IS_ROUTED = ["link set ens1 up", "address add 198.51.100.1/24 dev ens1"]


def needs(*kinds):
    for kind in kinds:
        probe = subprocess.run(["unshare", "--net", "ip", "link", "add", "x", "type", kind], capture_output=True)
        if b"Unknown device type" in probe.stderr:
            pytest.skip(f"this kernel has no links of the type {kind}")


def brought_up(layout, site, asks, reaches=("198.19.0.1",), late=None):
    """The answer to each of `asks`, once it reaches all that it should. The NIC `late` appears after the others."""
    network = without_bridges(stored(*layout))
    case = {"network": network, "site": SITE + site, "asks": asks, "reaches": reaches, "late": late}
    alone = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    program = [sys.executable, "-m", "tests.peers.agent_links", json.dumps(case)]
    return list(json.loads(subprocess.check_output([*alone, *program], cwd=ROOT)).values())


def tagged(link, vlan, address):
    made = f"link add link {link} name v{vlan} type vlan id {vlan}"
    return [made, f"link set v{vlan} up", f"address add {address} dev v{vlan}"]


def test_dhcp_beside_a_static_network_takes_neither_its_default_route_nor_its_name_servers():
    layout = {"networks": [{"network": "d", "dhcp": True}, ON_LEFT]}, [V4]
    out, defaults, resolver = brought_up(layout, LEFT_IS_ROUTED, [OUT, "ip route show default", "cat /etc/resolv.conf"])
    assert "via 198.51.100.1 dev ens1" in out
    assert "via 198.18.0.1 dev ens0 metric 2000" in defaults
    assert resolver.splitlines() == ["nameserver 198.51.100.2", "nameserver 198.18.0.53"]


def test_dhcp_on_a_bridge_gives_the_way_out_for_ipv4_and_a_subnet_that_for_ipv6():
    asking = {"network": "d", "dhcp": True, "interface": "br0", "defaultRoute": True}
    spec = {"interfaces": [{"name": "br0", "bridge": {}}], "networks": [asking, ON_LEFT]}
    subnet = {"network": "a", "cidr": "2001:db8::/64", "gateway": "2001:db8::1"}
    site = ["link set ens1 up", "address add 2001:db8::1/64 dev ens1 nodad"]
    out, out6 = brought_up((spec, [subnet]), site, [OUT, OUT6], ["198.19.0.1", "2001:db8:ff::1"])
    assert "via 198.18.0.1 dev ens0" in out
    assert "via 2001:db8::1 dev ens1" in out6


def test_single_addresses_reach_their_gateways_on_the_link():
    subnets = [
        {"network": "a", "cidr": "203.0.113.7/32", "gateway": "198.51.100.1"},
        {"network": "a", "cidr": "2001:db8:7::7/128", "gateway": "2001:db8::1"},
    ]
    site = [*LEFT_IS_ROUTED, "address add 2001:db8::1/64 dev ens1 nodad"]
    site += [f"route add {subnet['cidr']} dev ens1" for subnet in subnets]
    out, out6 = brought_up(({"networks": [ON_LEFT]}, subnets), site, [OUT, OUT6], ["198.19.0.1", "2001:db8:ff::1"])
    assert "via 198.51.100.1 dev ens1 src 203.0.113.7" in out
    assert "via 2001:db8::1 dev ens1 src 2001:db8:7::7" in out6


def test_a_ceph_node():
    needs("bond", "vlan")
    site = ["link add lag type bond mode 802.3ad miimon 100 lacp_rate fast", "link set lag mtu 9000"]
    site += ["link set ens1 master lag", "link set ens2 master lag", "link set lag up"]
    site += tagged("lag", 30, "198.51.100.1/24") + tagged("lag", 31, "203.0.113.1/24")
    asks = [OUT, "ip -d link show bond0", "ip link show vlan1"]
    out, bond, cluster = brought_up(CEPH, site, asks, ["198.19.0.1", "198.18.0.1", "-s 8972 203.0.113.1"])
    assert "via 198.51.100.1 dev vlan0" in out
    for setting in ("mode 802.3ad", "xmit_hash_policy layer3+4", "lacp_rate fast", "miimon 100", "ad_num_ports 2"):
        assert setting in bond
    assert "mtu 9000" in cluster


def test_a_hypervisor_whose_primary_nic_is_the_last_to_appear():
    needs("bond", "vlan")
    site = ["link set ens1 up", "link set ens2 up", *tagged("ens2", 20, "192.0.2.1/24")]
    out, bond = brought_up(HYPERVISOR, site, [OUT, "ip -d link show bond0"], late="ens2")
    assert "via 192.0.2.1 dev vlan0" in out
    assert ("active_slave ens2" in bond, "primary ens2" in bond) == (True, True)
