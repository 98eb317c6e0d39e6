"""A server is taken out for work on it, and comes back, perhaps with another board."""

from tests.lab.workloads import budget, guarded_pod, is_cordoned
from tests.support import assert_one_line_error


def set_maintenance(world, host, wanted):
    world.patch("Host", host, {"spec": {"maintenance": wanted}})


def test_maintenance_drains_and_powers_off_with_no_repair_and_its_end_undoes_that(world):
    host, machine = world.running_machine(health={"unhealthyTimeout": "1s"})
    pod = guarded_pod(world, machine)
    set_maintenance(world, host, True)
    world.until("MetalMachine", machine, reason="DrainBlocked")
    set_maintenance(world, host, False)
    world.until_running(machine)
    world.until_converged()
    assert (world.account(host), is_cordoned(world, machine)) == (("On", 2, 1, 0), False)

    budget(world, "db", minAvailable=0)
    set_maintenance(world, host, True)
    world.until("Host", host, state="Maintenance", power="Off", machine=machine)
    world.until("MetalMachine", machine, phase="Unknown", reason="Maintenance")
    world.until_converged()
    assert (world.account(host), world.get("Pod", pod)) == (("Off", 2, 1, 0), None)
    assert_one_line_error(world.temper("machine", "reboot", machine, "-n", world.namespace), "maintenance")

    set_maintenance(world, host, False)
    world.until_done(machine, "Maintenance")
    assert (world.account(host), is_cordoned(world, machine)) == (("On", 3, 1, 0), False)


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

    world.decide("take-over", host)
    world.until_done(machine, "Reprovision")
    assert world.account(host) == ("On", 5, 2, 0)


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
    assert world.account(host) == ("On", 3, 1, 0)
