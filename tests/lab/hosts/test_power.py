"""What a person does to a server's power is reported, and is not undone."""

import re

from tests.lab.hosts.scenes import OFF, set_maintenance, start_as_status_says
from tests.lab.workloads import is_cordoned
from tests.lab.world import condition
from tests.support import PATIENCE, eventually


def test_a_node_that_a_person_powered_off_stays_off_until_it_is_started(world):
    health = {"powerPollInterval": "1s", "unhealthyTimeout": "2s", "repair": "Reimage"}
    host, machine = world.running_machine(health=health)
    world.lab.power(host, "off")
    world.until("MetalMachine", machine, phase="Failed", reason="PoweredOff", says="stays off")
    world.until_converged()
    assert world.account(host) == OFF
    start_as_status_says(world, machine)
    assert (world.account(host), is_cordoned(world, machine)) == (("On", 3, 1, 0), False)


def test_every_bmc_is_read_within_about_a_minute(world):
    parked, machine = world.running_machine()
    set_maintenance(world, parked, True)
    world.until("Host", parked, state="Maintenance", says="drained and off")
    dead, refusing, started, quiet = world.add_hosts(4, real=True)
    world.until_converged()
    before = world.until("Host", quiet, observedGeneration=1), world.get("Record", f"host.{quiet}")
    world.lab.power(parked, "on")
    world.lab.power(started, "on")
    world.lab.fault(dead, "bmc-down")
    world.lab.fault(refusing, "bad-password")

    eventually(lambda: world.get("Host", parked)["status"]["power"] == "On", patience=60 + PATIENCE)
    for kind, name in (("Host", parked), ("MetalMachine", machine)):
        world.until(kind, name, reason="Maintenance", says="powered it on")
    world.until("Host", started, state="Held", reason="PoweredOn")
    for host, reason in ((dead, "BMCUnreachable"), (refusing, "LoginRefused")):
        unread = world.until("Host", host, state="Registering", reason=reason)
        assert condition(unread, "PowerCurrent")["status"] == "False"
    assert world.server(refusing)["failedLogins"] == 1
    assert (world.get("Host", quiet), world.get("Record", f"host.{quiet}")) == before
    assert "every 1m" in condition(before[0], "PowerCurrent")["message"]

    world.lab.fault(dead, "bmc-down", clear=True)
    world.until("Host", dead, state="Available")
    set_maintenance(world, parked, False)
    world.until_done(machine, "Maintenance")


def test_status_says_when_the_readings_stop_and_why(world):
    host, _ = world.running_machine(health={"powerPollInterval": "1s"})

    def until_readings(status, reason):
        def reached():
            found = condition(world.get("Host", host), "PowerCurrent")
            assert (found["status"], found["reason"]) == (status, reason)
            return found["message"]

        return eventually(reached)

    until_readings("True", "Polled")
    for part, reason in (("worker", "NoWorker"), ("temporal", "TemporalUnreachable")):
        world.lab.stop(part, kill=True)
        assert re.search(r"last known at .* UTC", until_readings("False", reason))
        world.lab.start(part)
        until_readings("True", "Polled")
