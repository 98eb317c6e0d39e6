"""A server is taken out for work on it, and comes back."""

from tests.lab.hosts.scenes import set_maintenance
from tests.lab.workloads import budget, guarded_pod, is_cordoned
from tests.support import assert_one_line_error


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
