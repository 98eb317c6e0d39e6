from datetime import timedelta
from ipaddress import ip_address, ip_network

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from temper.api.base import ZONE, now
from temper.api.problems import Polling, Waiting
from temper.api.subnet import AddressLease, Subnet
from temper.rules.network.addresses import AddressBook, assign, is_stray, may_release, present_addresses
from temper.rules.network.network_config import network_config
from temper.rules.network.subnets import fault_of, first_free, free_spans
from temper.state.operation import Operation
from temper.state.subnet_record import SubnetFacts
from tests.unit.builders import MACHINE, class_spec, facts, host, install, machine

V4, V6 = "198.51.100.0/24", "2001:db8::/64"
NICS = {"left": {"mac": "00:00:5E:00:53:0A"}, "right": {"mac": "00:00:5e:00:53:0b"}}


def subnet(name="s", cidr=V4, network="net", **spec):
    return Subnet(metadata={"name": name}, spec={"network": network, "cidr": cidr, **spec})


def lease(address, holder="other", state="Bound"):
    spec = {"address": address, "subnet": "s", "network": "net", "machine": holder, "machineId": f"{holder}-id"}
    return AddressLease(metadata={"name": address}, spec=spec | {"state": state})


def book(*subnets, leases=(), machines=(), recorded=()):
    """The Subnets are in the order in which they arrived."""
    known = {
        given_subnet.name: SubnetFacts(
            name=given_subnet.name, id="", cidr=given_subnet.spec.cidr, since=now() + timedelta(hours=number)
        )
        for number, given_subnet in enumerate(subnets)
    }
    return AddressBook(list(subnets), known, list(leases), list(machines), list(recorded))


def addresses(known, **spec):
    assignments = assign(known, machine(**spec), "machine-id", host(), class_spec(networks=[{"network": "net"}]))
    return [str(assignment.address) for assignment in assignments]


numbers = st.integers(0, 31)


@settings(derandomize=True, database=None)
@given(st.lists(st.tuples(numbers, numbers).map(sorted), max_size=4), st.sets(numbers), st.sets(numbers, max_size=2))
def test_the_free_spans_are_what_counting_one_by_one_would_find(ranges, taken, blocks):
    network = ip_network("198.51.100.0/27")
    spec = subnet(
        cidr=str(network),
        ranges=[{"start": str(network[start]), "end": str(network[end])} for start, end in ranges],
        exclude=[f"{network[number]}/30" for number in blocks],
        gateway=str(network[1]),
    ).spec
    offered = [n for n in range(2, 31) if any(start <= n <= end for start, end in ranges or [(0, 31)])]
    expected = [int(network[n]) for n in offered if n not in taken and n // 4 not in {block // 4 for block in blocks}]
    spans = free_spans(spec, [network[number] for number in taken])
    assert [n for start, end in spans for n in range(start, end + 1)] == expected


def test_a_huge_subnet_is_not_walked():
    assert str(first_free(subnet(cidr=V6, exclude=["2001:db8::/65"]).spec, [])) == "2001:db8:0:0:8000::"


def test_a_machine_gets_one_address_of_each_version_from_its_own_rack():
    elsewhere = subnet("a", "203.0.113.0/24", hostSelector={"matchLabels": {ZONE: "b"}})
    known = book(elsewhere, subnet(gateway="198.51.100.1"), subnet("v6", V6, gateway="fe80::1"))
    assert addresses(known) == ["198.51.100.2", "2001:db8::1"]
    assert addresses(known, addresses={"net": ["2001:DB8::0:7"]}) == ["2001:db8::7", "198.51.100.2"]


def test_what_others_hold_have_recorded_or_ask_for_is_passed_over():
    lost_its_lease = MACHINE.model_copy(update={"id": "x", "leased": {"198.51.100.2": "net"}})
    asks = machine(addresses={"net": ["198.51.100.3"]})
    known = book(subnet(), leases=[lease("198.51.100.1", state="Retained")], machines=[asks], recorded=[lost_its_lease])
    assert addresses(known) == ["198.51.100.4"]


def test_a_retry_finds_its_own_lease_but_not_that_of_an_earlier_namesake():
    assert addresses(book(subnet(), leases=[lease("198.51.100.9", "machine")])) == ["198.51.100.9"]
    assert addresses(book(subnet(), leases=[lease("198.51.100.9", "web")])) == ["198.51.100.1"]


@pytest.mark.parametrize(
    ("known", "fixed", "reason"),
    [
        (book(), {}, "NoSubnet"),
        (book(subnet(exclude=[V4])), {}, "SubnetFull"),
        (book(subnet("first", network="another"), subnet()), {}, "SubnetOverlaps"),
        (book(subnet(gateway="203.0.113.1")), {}, "SubnetInvalid"),
        (book(subnet(), leases=[lease("198.51.100.7")]), {"net": ["198.51.100.7"]}, "AddressTaken"),
        (book(subnet()), {"net": ["198.51.100.255"]}, "AddressUnusable"),
        (book(subnet()), {"typo": ["198.51.100.7"]}, "AddressUnusable"),
    ],
)
def test_a_machine_says_why_it_has_no_address(known, fixed, reason):
    with pytest.raises(Waiting) as waiting:
        addresses(known, addresses=fixed)
    assert waiting.value.problem.reason == reason


def test_only_the_later_of_two_overlapping_subnets_is_at_fault_and_it_blocks_nobody():
    known = book(subnet("z"), subnet("a", "198.51.0.0/16"))
    assert [fault_of(candidate, known.subnets, known.subnet_facts) is None for candidate in known.subnets] == [
        True,
        False,
    ]
    assert addresses(known) == ["198.51.100.1"]


def test_only_a_lease_that_never_reached_a_server_is_stray():
    installing = MACHINE.model_copy(update={"bound": True, "leased": {"198.51.100.1": "net"}})
    assert is_stray(lease("198.51.100.2", "machine", "Reserved"), installing)
    assert is_stray(lease("198.51.100.2", "machine", "Reserved"), None)
    assert not is_stray(lease("198.51.100.2", "machine", "Reserved"), MACHINE)
    assert not is_stray(lease("198.51.100.2", "machine"), None)  # as in the middle of a restore


def test_every_spelling_of_an_address_has_one_lease():
    assert AddressLease.name_for("2001:DB8::0:1") == AddressLease.name_for(str(ip_address("2001:db8::1")))


def configured(server, subnets, **spec):
    wanted = class_spec(**spec)
    return network_config(server, wanted, assign(book(*subnets), machine(), "id", server, wanted))


def test_a_vlan_on_a_bond_beside_an_untagged_network():
    plain = subnet(gateway="198.51.100.1", nameservers=["192.0.2.53"], domain="example.com")
    routes = [{"to": "2001:db8:1::/48", "via": "2001:db8::1"}]
    tagged = subnet("v6", V6, "storage", vlan=30, mtu=9000, gateway="2001:db8::1", routes=routes)
    config = configured(
        host(nics=NICS, bootMAC="00:00:5e:00:53:0a"),
        [plain, tagged],
        interfaces=[{"name": "bond0", "bond": {"mode": "802.3ad", "members": ["left", "right"]}}],
        networks=[{"network": "net", "defaultRoute": True}, {"network": "storage", "interface": "bond0"}],
    )
    assert config["ethernets"] == {
        name: {"match": {"macaddress": nic["mac"].lower()}, "set-name": name, "mtu": 9000} for name, nic in NICS.items()
    }
    assert config["bonds"]["bond0"] == {
        "interfaces": ["left", "right"],
        "parameters": {"mode": "802.3ad", "mii-monitor-interval": "100"},
        "mtu": 9000,
        "addresses": ["198.51.100.2/24"],
        "routes": [{"to": "0.0.0.0/0", "via": "198.51.100.1"}],
        "nameservers": {"addresses": ["192.0.2.53"], "search": ["example.com"]},
    }
    vlan = {"id": 30, "link": "bond0", "mtu": 9000, "addresses": ["2001:db8::2/64"], "routes": routes}
    assert config["vlans"] == {"bond0.30": vlan}


def test_without_networks_the_boot_interface_runs_dhcp():
    assert configured(host(), []) is None
    config = configured(host(bootMAC="00:00:5e:00:53:0a"), [])
    assert config["ethernets"] == {"boot": {"match": {"macaddress": "00:00:5e:00:53:0a"}, "dhcp4": True}}


def test_an_interface_that_the_host_lacks_is_named():
    with pytest.raises(Waiting, match=r"spec\.nics\.third"):
        configured(host(nics=NICS), [subnet()], networks=[{"network": "net", "interface": "third"}])


@pytest.mark.parametrize(
    ("spec", "says"),
    [
        ({"cidr": "198.51.100.10/32", "gateway": "203.0.113.1"}, None),
        ({"cidr": "2001:db8::5/128", "gateway": "2001:db8:1::1"}, None),
        ({"gateway": "203.0.113.1", "onLink": True}, None),
        ({"gateway": "203.0.113.1"}, "set onLink"),
        ({"cidr": "198.51.100.10/32", "gateway": "198.51.100.10"}, "its only address"),
        ({"cidr": "198.51.100.10/32", "gateway": "fe80::1"}, "not IPv4"),
    ],
)
def test_a_gateway_may_lie_outside_a_single_address_or_where_that_is_said(spec, says):
    fault = fault_of(subnet(**spec), [], {})
    assert says in fault.message if says else fault is None


def test_two_default_routes_of_one_ip_version_are_refused():
    subnets = [subnet("a", gateway="198.51.100.1"), subnet("b", "192.0.2.0/24", "more", gateway="192.0.2.1")]
    networks = [{"network": name, "defaultRoute": True} for name in ("net", "more")]
    with pytest.raises(Polling, match="a and b would both give the default route for IPv4"):
        configured(host(bootMAC="00:00:5e:00:53:0a"), subnets, networks=networks)


def test_a_faulty_subnet_takes_no_other_with_it():
    known = book(subnet("a"), subnet("typo", "198.0.0.0/8"), subnet("c", "198.18.0.0/24"))
    assert [fault_of(candidate, known.subnets, known.subnet_facts) is None for candidate in known.subnets] == [
        True,
        False,
        True,
    ]


def test_an_address_that_was_excluded_before_the_install_is_not_kept():
    known = book(subnet(exclude=["198.51.100.9"]), leases=[lease("198.51.100.9", "machine")])
    assert addresses(known) == ["198.51.100.1"]


@pytest.mark.parametrize(
    ("plain", "one", "two", "expected"),
    [
        (None, 9000, None, [9000, 9000, 1500]),
        (1400, 1500, None, [1500, 1500, 1500]),
        (None, 1400, None, [None, 1400, None]),
    ],
)
def test_a_link_carries_its_largest_vlan_and_the_others_do_not_grow_with_it(plain, one, two, expected):
    subnets = [subnet("1", V6, "a", vlan=1, mtu=one), subnet("2", "203.0.113.0/24", "b", vlan=2, mtu=two)]
    networks = [{"network": name} for name in ("a", "b", "net")]
    config = configured(host(bootMAC="00:00:5e:00:53:0a"), [*subnets, subnet(mtu=plain)], networks=networks)
    assert [device.get("mtu") for device in (*config["ethernets"].values(), *config["vlans"].values())] == expected


def test_a_host_s_names_for_its_nics_cannot_spoil_the_configuration():
    server = host(nics={"NIC.Integrated.1-1-1": NICS["left"], "boot": NICS["right"]}, bootMAC=NICS["left"]["mac"])
    networks = [{"network": "net"}, {"network": "six", "interface": "boot"}]
    ethernets = configured(server, [subnet(), subnet("6", V6, "six")], networks=networks)["ethernets"]
    assert [(ethernet.get("set-name"), ethernet["addresses"]) for ethernet in ethernets.values()] == [
        (None, ["198.51.100.1/24"]),
        ("boot", ["2001:db8::1/64"]),
    ]


@pytest.mark.parametrize("bonds", [{"left": ["right"]}, {"a": ["left"], "b": ["left", "right"]}])
def test_bonds_that_clash_are_reported(bonds):
    interfaces = [{"name": name, "bond": {"mode": "802.3ad", "members": members}} for name, members in bonds.items()]
    with pytest.raises(Waiting, match="bond"):
        configured(host(nics=NICS, bootMAC=NICS["left"]["mac"]), [], interfaces=interfaces)


@pytest.mark.parametrize(
    ("fenced", "power", "installed", "expected"),
    [
        (True, "Off", install(disk="S1"), True),
        (False, "On", install(), True),
        (False, "Off", install(disk="S1"), False),
        (True, "On", install(disk="S1"), False),  # started again for the erase, and it may have booted its disk
        (False, "On", None, False),  # its Host's Record was lost, so anything may run there
    ],
)
def test_addresses_are_released_only_if_no_running_system_can_have_them(fenced, power, installed, expected):
    leaving = facts(power=power, install=installed, operation=Operation(type="Deprovision", id="o", fenced=fenced))
    assert may_release(leaving, bound=True) == expected


def test_an_adopted_server_leases_what_it_has_unless_another_machine_may_have_it():
    def present(*leases, seen):
        known, fixed = book(subnet(exclude=[V4]), leases=leases), machine(addresses={"net": ["198.51.100.5"]})
        return [str(assignment.address) for assignment in present_addresses(known, fixed, "machine-id", host(), seen)]

    seen = ["198.51.100.6", "192.0.2.1", "no address"]
    assert present(lease("198.51.100.6", state="Retained"), seen=seen) == ["198.51.100.5", "198.51.100.6"]
    for taken in (lease("198.51.100.6"), lease("198.51.100.5", state="Retained")):
        with pytest.raises(Polling, match="held by the machine other"):
            present(taken, seen=seen)
