"""Nothing starts a server that a person has powered off, even if no poll has noticed."""

import re

from tests.lab.fleet import Fleet
from tests.lab.hosts.scenes import OFF, set_maintenance, start_as_status_says
from tests.lab.workloads import set_condition


def test_status_announces_a_repair_which_is_dropped_if_a_last_reading_finds_the_server_off(world):
    host, machine = world.running_machine()
    set_condition(world, machine, "KernelDeadlock", "True")
    unhealthy = world.until("MetalMachine", machine, phase="Unknown", says="rebooted at")
    assert re.search(r"\d\d:\d\d:\d\d UTC", unhealthy["status"]["waiting"]["remedy"])

    world.lab.power(host, "off")
    world.add_class(health={"unhealthyTimeout": "1s"})
    world.until("MetalMachine", machine, phase="Failed", reason="PoweredOff", says="stays off")
    world.until_converged()
    assert world.account(host) == OFF


def test_neither_a_rollout_nor_the_end_of_maintenance_starts_what_a_person_powered_off(world):
    fleet = Fleet(world, 1, kubernetes=None)
    fleet.apply(replicas=1)
    fleet.until(running=1)
    (host,), machine = fleet.hosts, fleet[0]
    rollout = fleet.start(disruption="Reimage", force=True)
    world.until("NodeRollout", rollout, reason="AwaitingApproval")
    world.lab.power(host, "off")
    fleet.cli("rollout", "approve", rollout)
    assert (fleet.until_over(rollout)["skipped"], world.account(host)) == (1, OFF)

    set_maintenance(world, host, True)
    world.until("Host", host, state="Maintenance")
    set_maintenance(world, host, False)
    world.until("MetalMachine", machine, reason="PoweredOff", says="stays off")
    assert world.account(host) == OFF
    start_as_status_says(world, machine)
    assert world.account(host) == ("On", 3, 1, 0)
