"""No machine reads what an unrelated one left on the server."""

import pytest

from tests.lab.hosts.scenes import markers, take_over, used_server
from tests.lab.world import condition


@pytest.mark.core
def test_the_root_disk_is_erased_whole_and_data_disks_wait_for_their_owner(world):
    host = used_server(world)
    assert markers(world, host) == (False, True)
    assert "MachineClass lab" in condition(world.until("Host", host, state="Available", says="D1"))["message"]
    stranger = world.add_machine("stranger", "other")
    world.until("MetalMachine", stranger, reason="NoHostFits", says="temper host take-over")

    own = world.add_machine("again")
    assert world.until_running(own)["status"]["host"] == host
    assert markers(world, host) == (False, True)
    world.delete("MetalMachine", own)

    assert "D1" in take_over(world, host)
    world.until_running(stranger)
    assert markers(world, host) == (False, False)


def test_a_server_that_moves_to_another_namespace_keeps_its_owner_s_data_from_it(world, new_world):
    host = used_server(world)
    world.delete("Host", host)
    world.apply(world.manifest("Host", host))  # under the same name, as Git would
    world.until("Host", host, state="Available", says="data of MachineClass lab")
    world.delete("Host", host)
    there = new_world()
    there.apply(*(there.manifest("Secret", name) for name in ("lab-bmc-ca", f"{host}-bmc")))
    there.apply(there.manifest("Host", host))
    there.add_class()  # of the same name, and yet another owner
    status = there.until("Host", host, state="Available", says="another namespace")["status"]
    assert world.namespace not in str(status)
    machine = there.add_machine()
    there.until("MetalMachine", machine, reason="NoHostFits", says="data")
    there.delete("MetalMachine", machine)
    there.delete("Host", host)

    world.apply(world.manifest("Host", host))
    world.until_running(world.add_machine("again"))
    assert markers(world, host) == (False, True)
