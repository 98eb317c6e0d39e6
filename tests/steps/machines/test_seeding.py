"""A seeded machine takes every operation that a real one does."""

from tests.lab.fleet import Fleet, named, noting
from tests.support import eventually


def test_a_seeded_member_is_configured_rebooted_reinstalled_and_erased(world):
    fleet = Fleet(world, 1)
    (host,), machine = fleet.hosts, fleet[0]
    world.apply(noting("motd"))
    fleet.apply(replicas=1, services=named("motd"))
    fleet.roll_out()
    assert fleet.runs(machine) == ["motd"]
    assert [deed["what"] for deed in world.lab.rack_log() if deed["server"] == host] == ["system"]
    world.command("reboot", machine)
    world.until_done(machine, "Reboot")
    assert world.account(host) == ("On", 3, 1, 0)
    world.command("reprovision", machine)
    world.until_done(machine, "Reprovision")
    eventually(lambda: fleet.runs(machine) == ["motd"])
    assert world.account(host) == ("On", 5, 2, 0)
    fleet.change(replicas=0, removalGrace="0s")
    world.until_gone("MetalMachine", machine)
    world.until("Host", host, state="Available")
    assert world.account(host) == ("Off", 6, 2, 1)
