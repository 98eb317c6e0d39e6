"""The board swap of docs/maintenance.md, step by step."""

from tests.lab.network.test_addresses import leases, subnet
from tests.lab.pages import Page


def test_a_machine_comes_back_on_a_board_with_other_macs(world):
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
