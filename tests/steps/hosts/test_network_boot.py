"""Network boots that go wrong. The BMCs speak Redfish here."""

import pytest

from tests.lab.hosts.scenes import Stranger, add_host, switch_network_boot
from tests.lab.world import secret
from tests.support import eventually

USER_DATA = "#cloud-config\npassword: only-for-the-real-server\n"


@pytest.fixture(scope="module", autouse=True)
def off_again(lab):
    yield
    switch_network_boot(lab, on=False)


@pytest.fixture(autouse=True)
def network_boot(lab):
    switch_network_boot(lab, on=True)


def test_a_second_caller_gets_no_user_data_and_the_host_is_held_until_a_person_has_it_started_again(world):
    world.apply(secret("data", value=USER_DATA))
    world.add_class(userDataSecret={"name": "data"})
    hosts = late, early = [add_host(world, "no-boot", "disk-hangs", boot={"method": "Network"}) for _ in range(2)]
    machines = [world.add_machine(host, host=host) for host in hosts]
    for machine in machines:
        world.until("MetalMachine", machine, reason="AwaitingAgent")

    # One takes a ticket while it is on offer, and hands it in while the server is being written.
    stranger = Stranger(world, late)
    ticket = stranger.ticket()
    world.lab.fault(late, "no-boot", clear=True)
    world.until_writing(late)
    assert stranger.call("seed", ticket) == 401
    assert stranger.call("ticket", ticket, {"secret": "s" * 32}) == 410

    # Another is first, so that it is the server which comes second.
    stranger = Stranger(world, early)
    ticket = stranger.ticket()
    token = stranger.call("ticket", ticket, {"secret": "s" * 32}).decode()
    assert stranger.call("ticket", ticket, {"secret": "s" * 32}).decode() == token  # as after a lost answer
    assert stranger.call("seed", token) == 409
    world.lab.fault(early, "no-boot", clear=True)

    for host in hosts:
        world.until("Host", host, state="Held", reason="SecondCaller", says="first 127.0.0.1 and then 127.0.0.1")
        assert Stranger(world, host).fetch("initrd") == 404
        world.lab.fault(host, "disk-hangs", clear=True)
        assert world.server(host)["boots"] == 1
        world.decide("take-over", host)
    assert stranger.call("seed", token) == 410
    for host, machine in zip(hosts, machines, strict=True):
        world.until_running(machine)
        assert world.server(host)["boots"] == 3


def test_why_says_how_far_a_boot_got_and_one_that_was_missed_is_made_again(world):
    world.add_class()
    network = {"method": "Network"}
    silent = add_host(world, "no-boot", boot=network | {"window": "5s"})
    unleased = add_host(world, "no-dhcp", boot=network)
    mistyped = add_host(world, boot=network, bootMAC="00:00:5e:00:53:01")
    mac = world.manifest("Host", mistyped)["spec"]["bootMAC"]
    machines = {host: world.add_machine(host, host=host) for host in (silent, unleased, mistyped)}

    def why(host, *words):
        world.until("MetalMachine", machines[host], reason="AwaitingAgent", says=words[0])
        said = " ".join(world.ask("why", machines[host]).stdout.split())
        assert [word for word in words if word not in said] == [], said

    why(silent, "has seen no request", "spec.bootMAC")
    eventually(lambda: world.server(silent)["boots"] > 1)  # it is started again at the end of each window
    world.patch("Host", silent, {"spec": {"boot": {"window": "10m"}}})
    world.lab.fault(silent, "no-boot", clear=True)
    why(unleased, "has offered the server a network boot", "the site's DHCP server")
    world.lab.fault(unleased, "no-dhcp", clear=True)
    why(mistyped, f"asks to boot from the network as {mac}", "Correct spec.bootMAC")
    world.patch("Host", mistyped, {"spec": {"bootMAC": mac}})
    for machine in machines.values():
        world.until_running(machine)
    assert (world.account(unleased), world.account(mistyped)) == (("On", 2, 1, 0), ("On", 3, 1, 0))


def test_a_reinstall_leaves_the_system_running_while_its_site_cannot_boot_the_agent(world):
    host, machine = world.running_machine()
    world.patch("Host", host, {"spec": {"boot": {"method": "Network"}}})
    world.until("Host", host, state="Claimed", bootMethod="Network", observedGeneration=2)
    world.until_converged()
    switch_network_boot(world.lab, on=False)
    world.command("reprovision", machine)
    world.until("MetalMachine", machine, reason="AgentUnavailable")
    assert world.account(host) == ("On", 2, 1, 0)
