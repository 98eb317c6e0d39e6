"""No machine reads what an unrelated one left on the server, and no owner loses its data disks."""

from activities.hosts.power import boot_from_disk
from tests.lab.fleet import Fleet
from tests.lab.hosts.scenes import leave_marker, markers, take_over, used_server
from tests.support import eventually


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
    world.add_machine("heir", "other")
    world.until_step(boot_from_disk)
    assert markers(world, host) == (False, True)


def test_what_a_class_left_unerased_is_not_read_by_the_next_machine(world):
    host = used_server(world, erase={"onRelease": "None"})
    world.add_machine("stranger", "other")
    world.until("Host", host, state="Held", reason="DataDisksKept", says="D1")
    assert markers(world, host) == (True, True)
    world.stop_before(boot_from_disk)
    take_over(world, host)
    world.until_step(boot_from_disk)
    assert markers(world, host) == (False, False)


def test_all_disks_means_all_of_them(world):
    host = used_server(world, erase={"onRelease": "AllDisks"})
    assert markers(world, host) == (False, False)
    world.add_machine("stranger", "other")
    world.until_step(boot_from_disk)
    assert world.account(host) == ("On", 4, 2, 1)


def test_a_disk_with_data_in_the_middle_is_not_blank(world):
    host = world.add_host()
    leave_marker(world, host, 0)
    world.add_class()
    world.add_machine()
    world.until("Host", host, state="Held", reason="UnknownDiskContent")
    assert markers(world, host) == (True, False)
    world.stop_before(boot_from_disk)
    take_over(world, host)
    world.until_step(boot_from_disk)
    assert markers(world, host) == (False, False)
