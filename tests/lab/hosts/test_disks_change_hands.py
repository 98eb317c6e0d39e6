"""No machine reads what an unrelated one left on the server, and no owner loses its data disks."""

import pytest

from tests.lab.fleet import Fleet
from tests.lab.world import condition
from tests.support import eventually

MARKER = b"a tenant's secret"
MIDDLE = 100 * 2**20 + 12345


def leave_marker(world, host, index):
    with world.disk(host, index).open("r+b") as disk:
        disk.seek(MIDDLE)
        disk.write(MARKER)


def markers(world, host):
    """Whether the root disk and the data disk hold the marker."""
    return tuple(MARKER in world.disk(host, index).read_bytes() for index in (0, 1))


def used_server(world, **class_changes):
    host, machine = world.running_machine(**class_changes)
    for index in (0, 1):
        leave_marker(world, host, index)
    world.delete("MetalMachine", machine)
    world.add_class("other")
    return host


def take_over(world, host, *flags):
    done = world.ask("host", "take-over", host, "--yes", *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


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


def test_a_set_gets_its_own_server_back_first(world):
    fleet = Fleet(world, 2)
    first, second = sorted(fleet.hosts)
    world.annotate("Host", first, "paused", "true")
    fleet.apply(replicas=1)
    fleet.until(running=1)
    world.annotate("Host", first, "paused", None)
    leave_marker(world, second, 1)
    before = world.get("MetalMachine", fleet[0])["metadata"]["uid"]
    world.delete("MetalMachine", fleet[0], wait=False)

    def is_back():
        machine = world.until_running(fleet[0])
        return machine["metadata"]["uid"] != before and machine

    assert eventually(is_back)["status"]["host"] == second
    assert markers(world, second) == (False, True)


def test_data_disks_can_be_handed_over_as_they_are(world):
    host = used_server(world)
    take_over(world, host, "--keep-data-disks")
    world.until_running(world.add_machine("heir", "other"))
    assert markers(world, host) == (False, True)


def test_what_a_class_left_unerased_is_not_read_by_the_next_machine(world):
    host = used_server(world, erase={"onRelease": "None"})
    stranger = world.add_machine("stranger", "other")
    world.until("Host", host, state="Held", reason="DataDisksKept", says="D1")
    assert markers(world, host) == (True, True)
    take_over(world, host)
    world.until_running(stranger)
    assert markers(world, host) == (False, False)


def test_all_disks_means_all_of_them(world):
    host = used_server(world, erase={"onRelease": "AllDisks"})
    assert markers(world, host) == (False, False)
    world.until_running(world.add_machine("stranger", "other"))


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


def test_a_disk_with_data_in_the_middle_is_not_blank(world):
    host = world.add_host()
    leave_marker(world, host, 0)
    world.add_class()
    machine = world.add_machine()
    world.until("Host", host, state="Held", reason="UnknownDiskContent")
    assert markers(world, host) == (True, False)
    take_over(world, host)
    world.until_running(machine)
    assert markers(world, host) == (False, False)
