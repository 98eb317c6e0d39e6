"""Bonds' options, DHCP networks and single addresses, from each source that has them."""

import pytest
import yaml

from temper.rules.network.layouts import layout_faults
from tests.unit.builders import class_spec
from tests.unit.importing import edited, imported

BOND = "bondMode: 802.3ad, bondLinks: [a, b], bondXmitHashPolicy: layer2"
METAL = "osImage: hardened.qcow2"


def bond_from(tmp_path, text):
    printed = imported(edited(tmp_path, "metal3.yaml", BOND, f"bondLinks: [a, b], {text}"))
    (interface,) = printed.spec("MachineClass", "workers")["interfaces"]
    assert interface["bond"].pop("members") == ["eno1", "eno2"]
    return interface["bond"], printed


def for_the_class(printed):
    (line,) = printed.said("note", "Give the class {")
    spec = yaml.safe_load(line[line.index("{") : line.rindex("}") + 1])
    assert layout_faults(class_spec(**spec)) == []
    return spec


@pytest.mark.parametrize(
    "parameters", ["{lacp_rate: 1, miimon: 250}", "[{name: lacp_rate, value: fast}, {name: miimon, value: '250'}]"]
)
def test_a_metal3_bond_keeps_its_options(tmp_path, parameters):
    bond, printed = bond_from(tmp_path, f"bondMode: 802.3ad, bondXmitHashPolicy: layer3+4, parameters: {parameters}")
    assert bond == {"mode": "802.3ad", "hashPolicy": "layer3+4", "lacpRate": "fast", "monitorIntervalMs": 250}
    assert not printed.said("dropped", "bonds")


def test_options_that_the_api_server_would_refuse_are_dropped_with_the_reason(tmp_path):
    options = "bondXmitHashPolicy: layer2, parameters: {primary: b, updelay: 200, miimon: 0}"
    bond, printed = bond_from(tmp_path, f"bondMode: active-backup, {options}")
    assert bond == {"mode": "active-backup", "primary": "eno2"}
    assert printed.said("dropped", "bondXmitHashPolicy", "nothing in the mode active-backup")
    assert printed.said("dropped", "updelay")
    assert printed.said("dropped", "miimon", "always watch")


def test_a_mistyped_option_is_an_error(tmp_path):
    printed = imported(edited(tmp_path, "metal3.yaml", "layer2", "layer4"))
    assert printed.said("error", "bondXmitHashPolicy", "must be layer2, layer3+4")


def test_metal3s_dhcp_networks_stand_beside_its_pools(tmp_path):
    more = "ipv4DHCP: [{id: Prov_Net, link: tagged}, {id: again, link: tagged}]\n        ipv6SLAAC: [{id: s, link: a}]"
    printed = imported(edited(tmp_path, "metal3.yaml", "        ipv4:\n", f"        {more}\n        ipv4:\n"))
    _, asking = printed.spec("MachineClass", "workers")["networks"]
    assert asking == {"network": "prov-net", "interface": "bond0", "dhcp": True, "vlan": 30, "mtu": 9000}
    assert printed.said("dropped", "ipv4DHCP[1]", "Another network asks DHCP")
    assert printed.said("dropped", "ipv6SLAAC", "only for IPv4")
    assert not printed.said("note", "prov-net")


POOL = """
apiVersion: ipam.metal3.io/v1alpha1
kind: IPPool
metadata: {name: public}
spec: {prefix: 32, gateway: 203.0.113.1, pools: [%s]}
"""


@pytest.mark.parametrize("entry", ["{start: 198.51.100.9, end: 198.51.100.11}", "{subnet: 198.51.100.8/30}"])
def test_a_pool_of_single_addresses_becomes_a_subnet_for_each(tmp_path, entry):
    (tmp_path / "pool.yaml").write_text(POOL % entry)
    subnets = [made["spec"] for made in imported(tmp_path / "pool.yaml").objects.values()]
    assert {subnet["cidr"] for subnet in subnets} == {f"198.51.100.{n}/32" for n in (9, 10, 11)}
    assert {(subnet["network"], subnet["gateway"]) for subnet in subnets} == {("public", "203.0.113.1")}


def test_a_huge_pool_of_single_addresses_is_refused(tmp_path):
    (tmp_path / "pool.yaml").write_text(POOL % "{subnet: 10.0.0.0/8}")
    assert imported(tmp_path / "pool.yaml").said("error", "more than 256")


def test_a_dataplane_sets_bond_is_printed_for_its_class_and_its_vlan_goes_to_the_subnet(tmp_path):
    bond = "{bondInterfaces: [eno1, eno2], bondMode: 802.3ad, bondOptions: {bond_xmit_hash_policy: layer3+4}}"
    more = f"ctlplaneInterface: bond0, ctlplaneVlan: 12, ctlplaneGateway: 198.19.0.1, ctlplaneBond: {bond}"
    printed = imported(edited(tmp_path, "fleets.yaml", METAL, more))
    assert for_the_class(printed) == {
        "interfaces": [
            {"name": "bond0", "bond": {"mode": "802.3ad", "members": ["eno1", "eno2"], "hashPolicy": "layer3+4"}}
        ],
        "networks": [{"network": "ctlplane", "interface": "bond0", "defaultRoute": True}],
    }
    assert printed.spec("Subnet", "ctlplane-subnet1")["vlan"] == 12
    assert not printed.said("dropped", "baremetalSetTemplate.ctlplane")


def test_a_dataplane_sets_gateway_must_be_that_of_its_subnet(tmp_path):
    printed = imported(edited(tmp_path, "fleets.yaml", METAL, "ctlplaneGateway: 198.19.0.2"))
    assert printed.said("error", "ctlplaneGateway", "It differs from")


def test_tinkerbells_bonding_mode_is_printed_for_the_class(tmp_path):
    printed = imported(edited(tmp_path, "tinkerbell.yaml", "  disks:", "  metadata: {bonding_mode: 4}\n  disks:"))
    assert for_the_class(printed) == {
        "interfaces": [{"name": "bond0", "bond": {"mode": "802.3ad", "members": ["nic0", "back"]}}],
        "networks": [{"network": "ctlplane", "interface": "bond0", "defaultRoute": True}],
    }


def test_tinkerbells_direct_route_to_the_gateway_of_a_single_address_is_left_to_temper(tmp_path):
    direct = "classless_static_routes: [{destination_descriptor: 198.18.4.1/32, router: 0.0.0.0}]"
    old = "netmask: 255.255.252.0, gateway: 198.18.4.1, family: 4}"
    new = f"netmask: 255.255.255.255, gateway: 198.18.4.1}}\n      {direct}"
    subnet = imported(edited(tmp_path, "tinkerbell.yaml", old, new)).spec("Subnet", "ctlplane-198-18-4-9-32")
    assert (subnet["gateway"], subnet.get("routes")) == ("198.18.4.1", None)
