"""One address has one holder, and a machine is told of exactly those that it holds."""

import itertools
from ipaddress import ip_address, ip_network

from hypothesis import given
from hypothesis import strategies as st

from temper.api.machine import MetalMachine
from temper.api.subnet import AddressLease, Subnet
from temper.rules.fleet import generated_variables
from temper.rules.machines import meta_data
from temper.rules.network import addresses, network_config, subnets
from temper.rules.network.addresses import AddressBook, Assignment
from temper.state.subnet_record import SubnetFacts
from tests.properties.strategies import at, decided, one
from tests.unit.builders import MACHINE, class_spec, host

CLASS_SPEC = class_spec(networks=[{"network": "ctlplane"}])


def subnet(name, cidr, network="ctlplane", **spec):
    return Subnet(metadata={"name": name}, spec={"network": network, "cidr": cidr, **spec})


def lease(assignment, machine):
    home, address = assignment.subnet, str(assignment.address)
    spec = {"subnet": home.name, "network": home.spec.network, "machine": machine, "machineId": machine}
    return AddressLease(metadata={"name": address}, spec={"address": address, "state": "Bound", **spec})


cidrs = one("192.0.2.0/29", "192.0.2.0/30", "192.0.2.4/30", "192.0.2.8/30", "192.0.2.0/28", "2001:db8::/126")


@st.composite
def checked_subnets(draw):
    drawn = draw(st.lists(st.tuples(cidrs, st.booleans(), st.integers(0, 2)), min_size=1, max_size=4))
    found, known = [], {}
    for number, (cidr, routed, age) in enumerate(drawn):
        found.append(subnet(name := f"s{number}", cidr, gateway=str(ip_network(cidr)[1]) if routed else None))
        known[name] = SubnetFacts(name=name, id=name, cidr=cidr, since=at(age))
    return found, known


@given(checked_subnets())
def test_subnets_that_can_be_used_never_overlap_and_a_newcomer_displaces_none(world):
    found, known = world
    usable = [candidate for candidate in found if not subnets.fault_of(candidate, found, known)]
    assert usable
    for first, second in itertools.combinations(usable, 2):
        assert not ip_network(first.spec.cidr).overlaps(ip_network(second.spec.cidr))
    later = [subnet("a-newcomer", "192.0.2.0/24"), *reversed(found)]
    assert usable == [candidate for candidate in found if not subnets.fault_of(candidate, later, known)]


fixed = st.none() | st.integers(0, 9).map("192.0.2.{}".format)


@given(checked_subnets(), st.lists(st.tuples(fixed, one("", "", "lease", "Record")), min_size=2, max_size=6))
def test_no_address_gets_a_second_holder_even_if_its_lease_or_its_record_is_lost(world, wishes):
    found, known = world
    machines = [
        MetalMachine(metadata={"name": f"m{n}"}, spec={"addresses": {"ctlplane": [wish]} if wish else {}})
        for n, (wish, _) in enumerate(wishes)
    ]
    leases, records, given_out = [], [], set()

    def assign(machine, order=list):
        book = AddressBook(order(found), known, order(leases), order(machines), order(records))
        return decided(addresses.assign, book, machine, machine.name, host(), CLASS_SPEC)

    for machine, (wish, lost) in zip(machines, wishes, strict=True):
        if not (got := assign(machine)):
            continue
        assert got == assign(machine, order=lambda items: items[::-1])
        for assignment in got:
            assert assignment.address not in given_out
            assert assignment.address in ip_network(assignment.subnet.spec.cidr).hosts()
            assert str(assignment.address) != assignment.subnet.spec.gateway
            assert str(assignment.address) == wish or str(assignment.address) not in dict(wishes), (
                "another machine asks for it"
            )
            given_out.add(assignment.address)
        leases += [lease(assignment, machine.name) for assignment in got if lost != "lease"]
        if lost != "Record":
            leased = {str(assignment.address): "ctlplane" for assignment in got}
            records.append(MACHINE.model_copy(update={"name": machine.name, "id": machine.name, "leased": leased}))
        assert assign(machine) == got, "a second attempt takes no second address"


NICS = {name: {"mac": f"00:00:5e:00:53:0{number}"} for number, name in enumerate(("a", "b", "a-very-long-nic"))}
uplinks = st.tuples(one(None, "bond0", *NICS), one(None, 7, 4094), one(None, 1400, 1500, 9000), st.booleans())


def assignments_for(links):
    return [
        Assignment(subnet(f"{n}-{cidr}", cidr, f"net-{n}", vlan=vlan, mtu=mtu, domain=f"n{n}.example"), address)
        for n, (_, vlan, mtu, dual) in enumerate(links)
        for cidr in (f"10.{n}.0.0/24", f"2001:db8:{n}::/64")[: 1 + dual]
        for address in [ip_network(cidr)[9]]
    ]


@given(st.lists(uplinks, min_size=1, max_size=4), one(["a"], ["a", "b"], ["b", "a-very-long-nic"]), one(*NICS))
def test_each_address_is_on_one_device_that_can_carry_it(links, bonded, boot):
    wanted = class_spec(
        interfaces=[{"name": "bond0", "bond": {"mode": "802.3ad", "members": bonded}}],
        networks=[{"network": f"net-{n}", "interface": link[0]} for n, link in enumerate(links)],
    )
    got = assignments_for(links)
    config = network_config.network_config(host(nics=NICS, bootMAC=NICS[boot]["mac"]), wanted, got)
    devices = config["ethernets"] | config["bonds"] | config.get("vlans", {})
    placed = [(text.partition("/")[0], device) for device in devices.values() for text in device.get("addresses", [])]
    assert sorted(address for address, _ in placed) == sorted(str(assignment.address) for assignment in got)
    assert all(dict(placed)[str(assignment.address)].get("id") == assignment.subnet.spec.vlan for assignment in got)
    assert len({nic["match"]["macaddress"] for nic in config["ethernets"].values()}) == len(config["ethernets"])
    assert not any("addresses" in devices[name] for name in devices["bond0"]["interfaces"])
    for name, device in devices.items():
        assert len(name) <= 15
        for carrier in [device["link"]] if "link" in device else device.get("interfaces", []):
            assert devices[carrier].get("mtu", 1500) >= device.get("mtu", 0)


@given(st.lists(uplinks, max_size=3), one("web", "web.example.com"), one("net-0", "net-1"))
def test_variables_and_names_tell_each_leased_address_once_in_whatever_order(links, name, management):
    got = assignments_for(links)
    leases, homes = [lease(assignment, name) for assignment in got], [assignment.subnet for assignment in got]
    variables = generated_variables.generated_variables(name, leases, homes, management)
    assert variables == generated_variables.generated_variables(name, leases[::-1], homes[::-1], management)
    told = [ip_address(variables[f"{prefix}_ip"]) for prefix in variables["temper_networks"]]
    assert sorted(map(str, told)) == sorted(str(assignment.address) for assignment in got)
    names = generated_variables.host_names(name, leases, homes, management)
    assert generated_variables.hosts_file(names) == generated_variables.hosts_file([*names[::-1], *names])
    assert {entry.address for entry in names} == set(map(str, told))


@given(
    st.none() | st.text("a :\n\x00é{}") | one("ci-b64:AAAA", "b64:AAAA", "{{ 6*7 }}", "x" * 4096),
    one("", "ci-", "rack-"),
)
def test_a_value_reaches_the_meta_data_exactly_or_the_machine_waits(value, prefix):
    wanted = class_spec(metaData=[{"key": "rack", "annotation": "rack", "prefix": prefix}])
    added = decided(
        meta_data.added_meta_data, wanted, MACHINE, host(annotations={} if value is None else {"rack": value})
    )
    intact = value is not None and len(prefix + value) <= 4096 and not (prefix + value).startswith("ci-b64:")
    assert added == ({"rack": prefix + value} if intact else None)


@given(st.sets(st.integers(0, 2000), min_size=2, max_size=5), st.integers(0, 99), st.integers(1, 9))
def test_numbered_members_never_get_the_same_number(numbers, offset, step):
    wanted = class_spec(metaData=[{"key": "n", "number": {"offset": offset, "step": step}}])
    members = [MACHINE.model_copy(update={"name": f"rack1-{number}"}) for number in numbers]
    assert len({meta_data.added_meta_data(wanted, member, host())["n"] for member in members}) == len(numbers)
