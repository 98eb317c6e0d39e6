"""What `temper import netbox` makes of devices and prefixes."""

from ipaddress import ip_address, ip_network

import pytest

from temper.api.base import ZONE
from temper.api.subnet import SubnetSpec
from temper.rules.network.subnets import free_spans
from tests.netbox import DEVICES, PAGE, PREFIXES, Inventory, StandIn, fill, run_import

MAC = "00:00:5e:00:53:0{}".format


@pytest.fixture(scope="module")
def filled():
    with StandIn().serving() as netbox:
        fill(netbox)
        yield netbox


@pytest.fixture(scope="module")
def everything(filled):
    return run_import(filled.url, "-n", "metal")


@pytest.fixture
def new():
    """A NetBox with one server."""
    with StandIn().serving() as netbox:
        netbox.page, new = 1000, Inventory(netbox)
        new.web = new.device("web", "192.0.2.1/24")
        new.imported = lambda *flags: run_import(netbox.url, *flags).printed
        yield new


def names(printed, kind):
    return [name for of_kind, name in printed.objects if of_kind == kind]


def subnets(printed):
    return {spec["cidr"]: spec for name in names(printed, "Subnet") if (spec := printed.spec("Subnet", name))}


def leasable(spec):
    spans = free_spans(SubnetSpec.model_validate(spec), [])
    return {ip_address(number) for start, end in spans for number in range(start, end + 1)}


def last_bytes(spec):
    return {address.packed[-1] for address in leasable(spec)}


def test_the_servers_of_every_page_become_hosts_and_other_devices_do_not(filled, everything):
    done, printed = everything, everything.printed
    assert names(printed, "Host") == ["db-1", "b-buro-b-31m-7", *(f"web-{number}" for number in range(PAGE + 5))]
    assert printed.objects["Host", "db-1"]["metadata"]["labels"] == {
        ZONE: "B-2",
        "netbox/id": "1",
        "netbox/site": "fra1",
        "netbox/location": "hall-1",
        "netbox/role": "server",
        "netbox/manufacturer": "dell",
        "netbox/model": "PowerEdge-R650",
        "tag.netbox/temper": "true",
    }
    assert printed.spec("Host", "db-1") == {
        "bmc": {"address": "https://192.0.2.5", "credentialsSecret": {"name": "db-1-bmc"}},
        "serial": "7XK2M93",
        "bootMAC": "00:00:5e:00:53:f2",
        "nics": {name: {"mac": f"00:00:5e:00:53:f{n}"} for n, name in enumerate(("eno1", "nic0", "Slot-1-2"), 1)},
    }
    assert printed.spec("Host", "b-buro-b-31m-7")["bmc"]["address"] == "https://192.0.2.6"
    assert {made["metadata"]["namespace"] for made in printed.objects.values()} == {"metal"}
    assert (printed.flags("Host", "db-1"), printed.flags("Host", "web-0")) == ({"protect"}, set())
    assert printed.said("note", "sw-1", "--role leaf-switch")
    assert printed.said("note", "no BMC logins", "--credentials-secret")
    assert printed.said("skipped", "dcim/devices, id 3", "spare", "out-of-band IP")
    assert (done.returncode, "\x1b" in done.stdout + done.stderr) == (3, False)
    assert run_import(filled.url, "--site", "ams1", "--strict").stdout == ""


def test_prefixes_become_subnets_that_lease_nothing_that_is_given_out(everything):
    found = subnets(everything.printed)
    assert {cidr: (spec["network"], spec.get("gateway"), spec.get("vlan")) for cidr, spec in found.items()} == {
        "198.51.100.0/24": ("provisioning", "198.51.100.1", None),
        "203.0.113.0/25": ("storage", "203.0.113.1", 30),
        "203.0.113.128/25": ("ctlplane", None, None),
        "2001:db8::/64": ("provisioning", None, None),
    }
    taken = {1, 5, *range(10, 120, 2), *range(200, 220), *range(224, 240)}
    assert last_bytes(found["198.51.100.0/24"]) == set(range(1, 255)) - taken
    assert last_bytes(found["203.0.113.0/25"]) == set(range(20, 30)) - {21}
    assert last_bytes(found["203.0.113.128/25"]) == set(range(130, 254))


def test_a_subnet_is_for_the_hosts_in_its_scope(everything):
    printed = everything.printed
    labels = {name: printed.objects["Host", name]["metadata"]["labels"] for name in ("db-1", "web-0", "b-buro-b-31m-7")}
    selectors = {cidr: SubnetSpec.model_validate(spec).host_selector for cidr, spec in subnets(printed).items()}
    assert {cidr: [name for name in labels if one.matches(labels[name])] for cidr, one in selectors.items()} == {
        "198.51.100.0/24": ["db-1", "web-0"],
        "203.0.113.0/25": ["db-1"],
        "203.0.113.128/25": ["b-buro-b-31m-7"],
        "2001:db8::/64": ["db-1", "web-0"],
    }


@pytest.mark.parametrize(
    ("flags", "hosts", "cidrs"),
    [
        ("--site ams1", ["b-buro-b-31m-7"], ["203.0.113.128/25"]),
        ("--role pdu --role leaf-switch --no-subnets", ["sw-1", "pdu-1"], []),
        ("--rack a1 --status staged", ["b-buro-b-31m-7"], ["203.0.113.128/25"]),
        ("--tag temper --prefix 203.0.113.0/24 --prefix 192.0.2.0/24", ["db-1"], ["192.0.2.0/24", "203.0.113.0/25"]),
    ],
)
def test_filters(filled, flags, hosts, cidrs):
    printed = run_import(filled.url, *flags.split()).printed
    assert (names(printed, "Host"), sorted(subnets(printed))) == (hosts, cidrs)


def test_a_class_gives_machines_with_their_addresses_that_install_nothing(filled):
    printed = run_import(filled.url, "--class", "web").printed
    assert printed.spec("MetalMachine", "db-1")["addresses"] == {
        "provisioning": ["198.51.100.5", "2001:db8::5"],
        "storage": ["203.0.113.5"],
    }
    assert (printed.flags("MetalMachine", "db-1"), printed.flags("MetalMachine", "web-0")) == ({"protect"}, {"paused"})
    assert printed.said("dropped") == []


def test_flags_give_what_netbox_lacks(new):
    new.change(DEVICES, new.web, status="planned")
    printed = new.imported("--credentials-secret", "a", "--bmc-ca-secret", "b", "--temper-site", "c", "--provisioned")
    bmc = {"address": "https://192.0.2.1", "credentialsSecret": {"name": "a"}, "caSecret": {"name": "b"}}
    assert (printed.spec("Host", "web"), printed.flags("Host", "web")) == ({"bmc": bmc, "site": "c"}, {"protect"})
    assert printed.said("note", "BMC") == []
    assert new.imported("--bmc", "ipmi").spec("Host", "web")["bmc"]["address"] == "ipmi://192.0.2.1"


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ({"name": "Web-1.Example.com"}, "web-1.example.com"),
        ({"name": "web_1 (old)"}, "web-1-old"),
        ({"name": "服务器1"}, "1-1"),
        ({"name": "!!!"}, "device-1"),
        ({"name": "a" * 64}, "a" * 50 + "-1"),
        ({"name": "a\n---\nkind: Secret"}, "a-kind-secret"),
        ({"name": None, "serial": "7XK2M93"}, "7xk2m93"),
        ({"name": None}, "device-1"),
    ],
)
def test_any_name_gives_one_that_kubernetes_takes(new, body, name):
    new.change(DEVICES, new.web, **body)
    assert list(new.imported().objects) == [("Host", name)]


def test_two_devices_of_one_name_bmc_or_mac_are_errors(new):
    new.device("WEB", "192.0.2.2/24", site=new.ams)
    new.interface(new.device("db", "192.0.2.1/24"), "eno1", MAC(1))
    new.interface(new.web, "eno1", MAC(1))
    printed = new.imported()
    assert printed.text == ""
    for words in (("id 2", "same Host name as dcim/devices, id 1", "--site"), ("same BMC",), ("same MAC",)):
        assert printed.said("error", *words)


def test_racks_of_one_name_are_different_zones(new):
    for number, site in enumerate((new.fra, new.fra, new.ams)):
        new.device(f"s{number}", f"192.0.2.1{number}/24", rack=new.add("dcim/racks", name="R 1", site=site))
    printed = new.imported()
    zones = [printed.objects["Host", f"s{number}"]["metadata"]["labels"][ZONE] for number in range(3)]
    assert zones == ["fra1-R-1-1", "fra1-R-1-2", "ams1-R-1"]


def test_a_device_with_outlets_is_no_server_whatever_its_role_is_called(new):
    new.device("strip", "192.0.2.2/24", role=new.named("dcim/device-roles", "Strom"), power_outlet_count=24)
    assert names(new.imported(), "Host") == ["web"]


@pytest.mark.parametrize(
    ("addresses", "bmc"),
    [
        ({"mgmt": ["2001:db8::9/64", "192.0.2.9/24"]}, "https://192.0.2.9"),
        ({"mgmt": ["2001:db8::9/64"]}, "https://[2001:db8::9]"),
        ({"mgmt": ["192.0.2.8/24"], "iLO 5": ["192.0.2.9/24"]}, "https://192.0.2.9"),
        ({"mgmt0": ["192.0.2.8/24"], "mgmt1": ["192.0.2.9/24"]}, None),
    ],
)
def test_without_an_oob_ip_the_bmc_is_the_one_management_address(new, addresses, bmc):
    device = new.device("db")
    for name, listed in addresses.items():
        interface = new.interface(device, name, mgmt_only=True)
        for address in listed:
            new.address(address, interface)
    printed = new.imported()
    if bmc:
        assert printed.spec("Host", "db")["bmc"]["address"] == bmc
    else:
        assert (names(printed, "Host"), len(printed.said("skipped", "several management"))) == (["web"], 1)


def test_only_a_physical_interface_with_one_mac_of_its_own_is_a_nic(new):
    new.interface(new.web, "old", mac_address=MAC(1).upper())  # as before NetBox 4.2
    new.interface(new.web, "ens1", MAC(2), tags=[new.tags["pxe"]])
    new.interface(new.web, "bond0", MAC(2), type="lag")
    new.interface(new.web, "off", MAC(3), enabled=False)
    new.interface(new.web, "two", MAC(4), MAC(5), primary=False)
    new.interface(new.web, "left", MAC(6))
    new.interface(new.web, "right", MAC(6))
    new.change(DEVICES, new.web, oob_ip=new.address("192.0.2.7/24", new.interface(new.web, "port0", MAC(7))))
    printed = new.imported()
    spec = printed.spec("Host", "web")
    assert (spec["nics"], spec["bootMAC"]) == ({"old": {"mac": MAC(1)}, "ens1": {"mac": MAC(2)}}, MAC(2))
    assert printed.said("dropped", "two", "primary MAC")
    assert printed.said("dropped", "left", "same MAC")


def test_the_boot_mac_is_not_guessed(new):
    new.interface(new.web, "eno1", MAC(1))
    new.interface(new.web, "eno2", MAC(2))
    assert "bootMAC" not in new.imported().spec("Host", "web")
    new.interface(new.web, "eno3", MAC(3), mark_connected=True)
    assert new.imported().spec("Host", "web")["bootMAC"] == MAC(3)


def test_a_serial_that_would_make_the_server_the_wrong_one_is_dropped(new):
    for number, serial in enumerate(("To Be Filled By O.E.M.", "same", "SAME")):
        new.device(f"s{number}", f"192.0.2.1{number}/24", serial=serial)
    printed = new.imported()
    assert ("serial" in printed.text, len(printed.said("dropped", "serial", "Likewise ids 3-4"))) == (False, 1)


@pytest.mark.parametrize(
    ("body", "free"),
    [
        ({}, {3, 4}),
        ({"status": "reserved"}, {2, 5, 6}),
        ({"mark_utilized": True}, {2, 5, 6}),
        ({"description": "DHCP pool"}, {2, 5, 6}),
        ({"vrf": 1}, {2, 5, 6}),
    ],
)
def test_a_range_is_leased_from_or_kept_out_of(new, body, free):
    new.add("ipam/vrfs", name="blue")
    new.prefix("198.51.100.0/29", custom_fields={"gateway": "198.51.100.1"})
    new.range("198.51.100.3/29", "198.51.100.4/29", **body)
    assert last_bytes(subnets(new.imported())["198.51.100.0/29"]) == free


def test_a_range_may_reach_beyond_the_prefix_and_a_prefix_may_be_full(new):
    new.prefix("198.51.100.8/29")
    new.range("198.51.100.2/24", "198.51.100.10/24")
    new.prefix("203.0.113.0/24", mark_utilized=True)
    assert [last_bytes(spec) for spec in subnets(new.imported()).values()] == [set(), {9, 10}]


def test_more_addresses_than_a_subnet_can_exclude_are_still_not_leased(new):
    cidr = ip_network("198.18.0.0/20")
    new.prefix(str(cidr))
    taken = set(list(cidr)[2:2200:2])
    for address in taken:
        new.address(f"{address}/20")
    free = leasable(subnets(new.imported())[str(cidr)])
    assert (free & taken, len(free) > 2000) == (set(), True)


@pytest.mark.parametrize(
    ("first", "second", "gateway"),
    [
        ({"description": "API gateway"}, {"description": "Default GW"}, "198.51.100.2"),
        ({"role": "vrrp"}, {"tags": [1]}, "198.51.100.2"),
        ({"assigned_object_type": "ipam.fhrpgroup"}, {"role": "vip"}, "198.51.100.1"),
        ({"role": "vrrp"}, {"role": "hsrp"}, None),
    ],
)
def test_the_gateway_is_the_one_address_that_is_marked_so(new, first, second, gateway):
    new.prefix("198.51.100.0/24")
    new.address("198.51.100.1/24", **first)
    new.address("198.51.100.2/24", **second)
    assert subnets(new.imported())["198.51.100.0/24"].get("gateway") == gateway


def test_a_gateway_that_is_no_address_is_an_error(new):
    new.prefix("198.51.100.0/24", custom_fields={"gateway": "the router"})
    assert new.imported().said("error", "custom_fields.gateway", "must be an IP address")


def test_containers_links_and_other_sites_prefixes_are_left_out(new):
    for cidr in ("198.51.0.0/16", "198.51.100.0/24", "198.51.101.0/31", "203.0.113.0/24", "203.0.113.64/28"):
        new.prefix(cidr)
    new.prefix("::ffff:0:0/96", status="reserved")
    new.prefix("198.18.0.0/24", new.ams)
    new.address("203.0.113.9/24")
    printed = new.imported()
    assert sorted(subnets(printed)) == ["198.51.100.0/24", "203.0.113.0/24"]
    assert printed.said("note", "203.0.113.0/24", "for the same Hosts")
    assert subnets(new.imported("--site", "fra1")) == {}


def test_before_netbox_4_2_a_prefix_has_a_site():
    with StandIn().serving() as netbox:
        Inventory(netbox).device("web", "192.0.2.1/24")
        old = {"id": 1, "prefix": "198.51.100.0/24", "status": {"value": "active"}, "site": {"id": 1, "slug": "fra1"}}
        netbox.meddle = lambda path, _: path == PREFIXES and (200, {"count": 1, "results": [old]}, {})
        (spec,) = subnets(run_import(netbox.url).printed).values()
    assert spec["hostSelector"] == {"matchLabels": {"netbox/site": "fra1"}}


def test_of_prefixes_that_overlap_the_one_that_the_servers_use_is_kept(new):
    blue = new.add("ipam/vrfs", name="Blue")
    new.prefix("198.51.100.0/24")
    new.prefix("198.51.100.0/24", vrf=blue, role=new.named("ipam/roles", "25G fabric"))
    new.address("198.51.100.9/24", new.interface(new.web, "eno1"), vrf=blue)
    printed = new.imported()
    assert names(printed, "Subnet") == ["net-25g-fabric-198-51-100-0-24"]
    assert printed.said("skipped", "ipam/prefixes, id 1", "--vrf")
    assert names(new.imported("--vrf", "global"), "Subnet") == ["ctlplane-198-51-100-0-24"]


def test_a_stray_address_does_not_make_a_container_the_servers_subnet(new):
    new.prefix("198.51.0.0/16")
    new.prefix("198.51.100.0/24")
    new.address("198.51.0.1/16")
    new.address("198.51.100.9/24", new.interface(new.web, "eno1"))
    assert list(subnets(new.imported())) == ["198.51.100.0/24"]
