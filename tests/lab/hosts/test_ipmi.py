"""Servers that have only IPMI, in a lab of their own."""

import contextlib
import itertools
from uuid import UUID

import pytest

from temper.drivers.bmc import Access, BootDevice, Sessions, bmc_for
from tests.invariants import check_invariants
from tests.invariants.observer import Observer
from tests.lab.world import World, resource, secret
from tests.support import eventually
from tests.unit.rack import brisk, rack, shared_rack  # noqa: F401  (fixtures)


@pytest.fixture(scope="module")
def new_world(own_lab):
    with own_lab(4, bmc="ipmi") as lab:
        unused, numbers = [server["name"] for server in lab.servers()], itertools.count()
        yield lambda: World(lab, f"ipmi{next(numbers)}", unused)


@pytest.fixture
def world(new_world):
    world = new_world()
    observer = Observer(world)
    yield world
    assert check_invariants(observer.finish()) == []


def test_a_server_without_a_uuid_is_known_by_its_board_all_its_life(world):
    host = world.new_server()
    world.lab.fault(host, "no-uuid")
    world.apply(world.manifest("Host", host))
    pinned = world.until("Host", host, state="Available")["status"]["hardware"]
    assert "known by a serial number" in world.ask("doctor", "--host", host).stdout
    world.add_class()
    machine = world.add_machine()
    world.until_running(machine)
    assert world.account(host) == ("On", 2, 1, 0)

    world.decide("maintenance", host, "--reason", "a new board")
    world.until("Host", host, state="Maintenance")
    world.lab.fault(host, "new-board")
    world.decide("maintenance", host, "--end")
    world.until("Host", host, reason="WrongServer")
    world.decide("replace", host)
    world.until_done(machine, "Maintenance")
    world.until_running(machine)
    assert world.get("Host", host)["status"]["hardware"]["uuid"] != pinned["uuid"]

    world.delete("MetalMachine", machine)
    assert world.account(host) == ("Off", 5, 1, 1)
    assert world.server(host)["failedLogins"] == 0


def send_to_network(world, server):
    """It then keeps asking for a minute. With the fault `network-first` it would give the gateway half a second."""
    address, login = world.manifest("Host", server)["spec"]["bmc"]["address"], world.login(server)
    access = Access(address, login["username"].encode(), login["password"].encode(), ca=None, verify=True)
    with contextlib.closing(bmc_for(access, str, Sessions())) as bmc:
        bmc.boot_once_from(BootDevice.NETWORK)


def test_a_mistyped_mac_gets_no_other_server_written_even_if_neither_has_a_uuid(world):
    host, other = world.new_server(), world.new_server()
    for server in (host, other):
        world.lab.fault(server, "no-uuid")
    manifest = world.manifest("Host", host)
    manifest["spec"] |= {key: world.manifest("Host", other)["spec"][key] for key in ("bootMAC", "rootDisk")}
    world.apply(manifest)
    world.add_class()
    before = world.disk_digest(other)
    world.add_machine()
    eventually(lambda: world.account(host)[0] == "On")
    send_to_network(world, other)
    world.lab.power(other, "on")
    world.until("Host", host, state="Held", reason="WrongServer", says="Check spec.bootMAC")
    assert (world.account(other), world.disk_digest(other)) == (("On", 1, 0, 0), before)


def test_a_server_is_one_over_ipmi_and_redfish_in_any_byte_order(world, rack):  # noqa: F811
    host = world.add_host()
    pinned, over_ipmi = (
        world.get("Host", host)["status"]["hardware"]["uuid"],
        world.manifest("Host", host)["spec"]["bmc"],
    )
    front = rack.server(system_id=str(UUID(bytes=UUID(pinned).bytes[::-1])))
    over_redfish = {"address": front.bmc_url, "credentialsSecret": {"name": "front"}, "insecureSkipVerify": True}
    world.apply(secret("front", username=front.username, password=front.password))

    world.apply(resource("Host", "twin", bmc=over_redfish))
    world.until("Host", "twin", reason="DuplicateServer", says=f"Host {host}")
    world.delete("Host", "twin")

    for bmc, method in ((over_redfish, "VirtualMedia"), (over_ipmi, "Network")):
        world.patch("Host", host, {"spec": {"bmc": bmc}})
        moved = world.until("Host", host, state="Available", bootMethod=method)
        assert moved["status"]["hardware"]["uuid"] == pinned
    locks = world.kubectl("get", "records", "--all-namespaces", "-o", "name")
    assert (f"server.{pinned}" in locks, f"server.{front.uuid}" in locks) == (True, False)
