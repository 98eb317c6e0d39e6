"""A server comes back from maintenance with another board."""

from activities.hosts.power import boot_from_disk
from tests.lab.hosts.scenes import set_maintenance
from tests.lab.network.test_addresses import leases, subnet
from tests.lab.pages import Page


def swap_board(world, host):
    set_maintenance(world, host, True)
    world.until("Host", host, state="Maintenance")
    world.lab.fault(host, "new-board")
    set_maintenance(world, host, False)
    world.until("Host", host, reason="WrongServer", says="temper host replace")


def test_after_a_board_swap_the_install_is_kept_if_its_stamp_is_there(world):
    host, machine = world.running_machine()
    old = world.get("Host", host)["status"]["hardware"]["uuid"]
    swap_board(world, host)
    assert world.account(host) == ("Off", 2, 1, 0)

    world.decide("replace", host)
    world.until_done(machine, "Maintenance")
    assert world.until("Host", host, state="Claimed")["status"]["hardware"]["uuid"] != old
    assert (world.account(host), world.server(host)["media"]) == (("On", 4, 1, 0), False)
    assert old not in world.kubectl("get", "records", "-n", "temper-system")


def test_a_replaced_server_with_other_content_is_held_until_it_is_taken_over(world):
    host, machine = world.running_machine()
    swap_board(world, host)
    world.scribble(host)
    before = world.disk_digest(host)
    world.decide("replace", host)
    world.until("MetalMachine", machine, reason="HostHeld", says="stamp")
    assert (world.disk_digest(host), world.account(host)) == (before, ("On", 3, 1, 0))

    world.stop_before(boot_from_disk)
    world.decide("take-over", host)
    assert world.until_step(boot_from_disk).type == "Reprovision"
    assert world.account(host) == ("On", 4, 2, 0)


def test_a_take_over_outlasts_a_pause_of_the_host(world):
    host, machine = world.running_machine()
    swap_board(world, host)
    world.scribble(host)
    world.decide("replace", host)
    world.until("MetalMachine", machine, reason="HostHeld")
    world.annotate("MetalMachine", machine, "paused", "true")  # so that it learns of both at once
    world.decide("take-over", host)
    world.until("Host", host, state="Claimed")
    world.annotate("Host", host, "paused", "true")
    world.annotate("MetalMachine", machine, "paused", None)
    world.until("MetalMachine", machine, reason="Paused", says=f"Host {host} is paused")

    world.annotate("Host", host, "paused", None)
    world.until_done(machine, "Reprovision")
    assert world.account(host) == ("On", 5, 2, 0)


def test_a_replaced_server_whose_agent_never_comes_is_booted_once_and_left_to_a_person(world):
    host, machine = world.running_machine()
    swap_board(world, host)
    world.add_class(health={"joinTimeout": "3s"})
    world.lab.fault(host, "no-boot")
    world.decide("replace", host)
    world.until("MetalMachine", machine, phase="Failed", says="temper machine retry")
    world.until_converged()
    assert world.runner.called.count("give_up") == 1  # though its Node still looks Ready
    assert world.account(host) == ("On", 3, 1, 0)


def test_a_machine_comes_back_on_a_board_with_other_macs(world):
    """The board swap of docs/maintenance.md, step by step."""
    host = world.add_host()
    old = world.get("Host", host)["spec"]["bootMAC"]
    old_second, new, new_second = (f"02:00:{middle}{old[11:]}" for middle in ("00:01", "01:00", "01:01"))
    world.patch("Host", host, {"spec": {"nics": {"back": {"mac": old_second}}}})
    world.apply(subnet(), subnet("back", network="back", cidr="192.0.2.0/24", ranges=[]))
    world.add_class(networks=[{"network": "net"}, {"network": "back", "interface": "back"}])
    machine = world.add_machine()
    world.until_running(machine)
    before = leases(world), world.get("Node", machine)["metadata"]["uid"]

    page = Page(world, "maintenance", {"r1-u07": host, "00:00:5e:00:53:a7": new}, "Replace a board")
    page.run("host maintenance")
    world.until("Host", host, state="Maintenance")
    for fault in ("new-board", "new-macs"):
        world.lab.fault(host, fault)
    page.run("host maintenance")
    world.until("Host", host, reason="WrongServer", says="temper host replace")
    world.patch("Subnet", "main", {"spec": {"mtu": 1234}})
    told = page.run("host replace")
    assert f"{old} (spec.bootMAC); its BMC lists {new}" in told
    world.until("MetalMachine", machine, reason="InterfaceMissing", says=f"{old} (spec.bootMAC); its BMC lists {new}")
    assert world.account(host) == ("Off", 2, 1, 0)

    world.decide("maintenance", host, "--reason", "reading the labels")
    page.run("kubectl patch")
    page.assert_finished()
    world.until("Host", host, state="Maintenance")
    world.until_converged()
    assert world.account(host) == ("Off", 2, 1, 0)
    world.decide("maintenance", host, "--end")
    world.until("Host", host, reason="InterfaceMissing", says=f"(spec.nics.back); it has {new}, {new_second}")
    world.patch("Host", host, {"spec": {"nics": {"back": {"mac": new_second}}}})
    world.until_done(machine, "Maintenance")
    world.until_running(machine)
    assert world.account(host) == ("On", 4, 1, 0)
    assert (leases(world), world.get("Node", machine)["metadata"]["uid"]) == before
    assert "mtu" not in str(world.get("Record", f"machine.{machine}")["spec"]["network"])
