"""A member that its set removes is off, with its disk whole, until the grace is over or a person approves."""

from datetime import datetime

import pytest

from tests.lab.fleet import Fleet
from tests.lab.network.test_addresses import NETWORKS, subnet
from tests.lab.workloads import is_cordoned
from tests.lab.world import condition

RUNNING, OFF, BACK = ("On", 2, 1, 0), ("Off", 2, 1, 0), ("On", 3, 1, 0)


def until_removed(world, name):
    """Until the member is off and its removal grace has begun."""
    return world.until("MetalMachine", name, phase="Removed", reason="Removed", says="is erased at")


def identity(world, name):
    machine = world.until_running(name)  # its set's status may say so first
    return machine["metadata"]["uid"], machine["status"]["host"], machine["status"]["addresses"]


@pytest.mark.core
def test_a_wrong_number_in_a_manifest_can_be_undone(world):
    world.apply(subnet())
    fleet = Fleet(world, 2, networks=NETWORKS)
    fleet.apply(replicas=1)
    world.kubectl("scale", "nodeset", fleet.name, "--replicas=2")
    fleet.until(reason="Ready", running=2)
    before, host = identity(world, fleet[1]), fleet.host_of(fleet[1])

    fleet.apply(replicas=1)
    machine = until_removed(world, fleet[1])
    erase_at, said = machine["status"]["eraseAt"], condition(machine)["message"]
    off_at = max(deed["at"] for deed in world.lab.rack_log() if (deed["server"], deed["what"]) == (host, "off"))
    assert 3599 <= datetime.fromisoformat(erase_at).timestamp() - off_at < 3700
    assert all(words in said for words in ("replicas", f"temper set approve {fleet.name}"))
    fleet.until(reason="Ready", replicas=1, running=1, removed=[{"name": fleet[1], "eraseAt": erase_at}], says=fleet[1])
    world.until("Host", host, state="Claimed")
    assert (world.account(host), is_cordoned(world, fleet[1])) == (OFF, True)
    assert fleet[1] not in fleet.cli("inventory")

    world.command("reboot", fleet[0])  # the budget has room for one, and the removed member takes none of it
    world.until_done(fleet[0], "Reboot")

    fleet.apply(replicas=2)
    fleet.until(reason="Ready", replicas=2, running=2, removed=None)
    assert (identity(world, fleet[1]), world.account(host), is_cordoned(world, fleet[1])) == (before, BACK, False)

    fleet.apply(replicas=1)
    until_removed(world, fleet[1])
    assert fleet[1] in fleet.cli("set", "approve", fleet.name)
    world.until_gone("MetalMachine", fleet[1])
    assert world.account(host) == ("Off", 4, 1, 1)
    world.assert_nothing_left(host, fleet[1])
