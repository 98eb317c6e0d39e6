"""Whatever layout is accepted can be built: by each of cloud-init's renderers, by the agent, and on a new board."""

import itertools
import json

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from temper.agent.linux import netplan
from temper.api.host import FoundNic, Hardware
from temper.api.interfaces import MODES_WITH
from temper.rules.network import devices, layouts, network_config, new_board, nic_choice
from tests import cloud_init
from tests.networks import BOOT, CEPH, HYPERVISOR, KERNEL_NAMES, NICS, address_in, devices_of, stored
from tests.properties.strategies import decided, one
from tests.rendered import assert_whole, assert_whole_for_ignition
from tests.unit.builders import MACHINE, class_spec, facts, host

vlans, mtus = one(None, None, 7, 30, 4094), one(None, None, 1400, 1500, 9000)


@st.composite
def bonds(draw):
    mode = draw(one("802.3ad", "active-backup", "balance-xor", "balance-rr"))
    members = draw(st.lists(one(*NICS), min_size=1, max_size=2, unique=True))
    options = {"hashPolicy": one(None, "layer3+4"), "lacpRate": one(None, "fast"), "primary": one(None, *members)}
    chosen = {option: draw(values) for option, values in options.items() if mode in MODES_WITH[option]}
    return {"mode": mode, "members": members, "monitorIntervalMs": draw(one(None, 250)), **chosen}


@st.composite
def wishes(draw):
    """A class's spec and its Subnets, as the API server would take them. Some contradict themselves."""
    bonded = {name: draw(bonds()) for name in draw(one([], ["bond0"], ["bond-to-spines"], ["bond0", "up"]))}
    links = one(*bonded, *bonded, None, *NICS)
    bridged = {
        name: {"interface": draw(links), "mtu": draw(mtus)} for name in ("br0", "br-guests")[: draw(one(0, 1, 2))]
    }
    uplink_vlans = {name: draw(vlans) for name in bridged}
    networks, subnets = [], []
    for n in range(draw(one(0, 1, 2, 2, 3, 4))):
        interface = draw(one(*bridged) | links if bridged else links)
        network = {"network": f"net-{n}", "interface": interface, "defaultRoute": n < 2 and draw(st.booleans())}
        link = {"vlan": uplink_vlans[interface] if interface in bridged else draw(vlans), "mtu": draw(mtus)}
        homes = {
            "4": {"cidr": f"10.{n}.0.0/24", "gateway": f"10.{n}.0.1", "nameservers": [f"10.{n}.0.2"]},
            "6": {"cidr": f"2001:db8:{n + 1}::/64", "gateway": f"2001:db8:{n + 1}::1", "domain": "example.com"},
            "/32": {"cidr": f"10.{n}.0.7/32", "gateway": f"10.{n}.1.1"},
            "routes": {"cidr": f"10.{n}.0.0/24", "routes": [{"to": f"172.{16 + n}.0.0/16", "via": f"10.{n}.0.3"}]},
        }
        kinds = draw(one([], [], ["4"], ["6"], ["4", "6"], ["/32"], ["routes"], ["routes", "6"]))
        networks.append(network if kinds else network | link | {"dhcp": True})
        subnets += [homes[kind] | link | {"network": f"net-{n}"} for kind in kinds]
    for name, bridge in bridged.items():  # its VLAN may be left to its networks
        if draw(st.booleans()):
            bridge["vlan"] = uplink_vlans[name]
    interfaces = [{"name": name, "bridge": bridge} for name, bridge in bridged.items()]
    interfaces += [{"name": name, "bond": bond} for name, bond in bonded.items()]
    return {"interfaces": interfaces, "networks": networks}, subnets


boot_macs = one(BOOT, NICS["left"]["mac"])


def accepted(wish, **of_host):
    assume(not layouts.layout_faults(class_spec(**wish[0])))
    assume(config := decided(stored, *wish, **of_host))
    return config


@pytest.fixture(scope="module")
def converters(tmp_path_factory):
    with cloud_init.converters(tmp_path_factory.mktemp("rendered")) as started:
        yield started


@settings(max_examples=settings().max_examples // 2)
@given(wishes(), boot_macs, one(*cloud_init.SUITES))
def test_every_renderer_builds_the_layout_from_devices_that_exist(converters, wish, boot, suite):
    config = accepted(wish, bootMAC=boot)
    assert_whole(config, converters[suite](config))
    assert_whole_for_ignition(config)


@given(wishes(), boot_macs)
@example(CEPH, BOOT)
@example(HYPERVISOR, BOOT)
def test_each_address_is_on_its_vlan_and_on_top_of_devices_that_can_carry_it(wish, boot):
    everything = devices_of(accepted(wish, bootMAC=boot))
    members = [member for device in everything.values() for member in device.get("interfaces", [])]
    assert len(set(members)) == len(members)
    assert not any(everything[member].keys() & {"addresses", "dhcp4"} for member in members)
    for device in everything.values():
        for link in [device["link"]] if "link" in device else device.get("interfaces", []):
            assert everything[link].get("mtu", devices.USUAL_MTU) >= device.get("mtu", 0)
    for subnet in wish[1]:
        address = f"{address_in(subnet['cidr'])}/{subnet['cidr'].partition('/')[2]}"
        (device,) = (device for device in everything.values() if address in device.get("addresses", []))
        uplink = everything[device["interfaces"][0]] if "stp" in device.get("parameters", {}) else device
        assert uplink.get("id") == subnet.get("vlan")


@given(wishes(), boot_macs)
def test_the_agent_gets_every_address_and_names_only_links_that_it_has_made(wish, boot):
    config = accepted(wish, bootMAC=boot)
    plan = netplan.plan(network_config.without_bridges(config), KERNEL_NAMES)
    links = set(KERNEL_NAMES.values())
    for command in plan.commands:
        after = dict(itertools.pairwise(command[2:]))
        assert {after[word] for word in ("dev", "link", "master", "primary") if word in after} <= links
        links |= {after["name"]} if "name" in after else set()
    wanted = devices_of(config).values()
    given_addresses = [command[3] for command in plan.commands if command[1] == "address"]
    assert sorted(given_addresses) == sorted(address for each in wanted for address in each.get("addresses", []))
    assert sum(command[1] == "route" for command in plan.commands) == sum(
        len(each.get("routes", [])) for each in wanted
    )
    assert len(links & plan.dhcp.keys()) == sum("dhcp4" in each for each in wanted)


def on_a_new_board(value):
    return json.loads(json.dumps(value).replace("00:00:5e:00:53:", "02:00:00:00:00:"))


@given(wishes(), boot_macs)
def test_a_new_board_gets_the_network_that_a_new_install_would(wish, boot):
    old = {"bootMAC": boot, "nics": NICS}
    config = accepted(wish, **old)
    machine = MACHINE.model_copy(update={"network": config, "mac_fields": new_board.fields_of(host(**old), config)})
    new = on_a_new_board(old)
    assert new_board.remade(host(**new), facts(), machine) == stored(*wish, **new)


@given(wishes())
def test_nics_that_rules_choose_give_the_same_network_as_listed_ones(wish):
    config, bare = accepted(wish), host(bootMAC=BOOT)
    spec = class_spec(**wish[0], nics=[{"name": name, "port": name} for name in NICS])
    found = [FoundNic(mac=nic["mac"], speed="25G", switch="a", port=name) for name, nic in NICS.items()]
    hardware = Hardware(uuid="u", nics=found, inspected="2027-01-01T00:00:00Z")
    rules = nic_choice.rules_for(bare, spec, [])
    assert nic_choice.misfits(bare, hardware, spec, rules) == []
    named = nic_choice.name_nics(bare, hardware, spec, rules, None, reported=True)
    assert stored(*wish, nics=nic_choice.with_named(bare, spec, named).spec.nics) == config
