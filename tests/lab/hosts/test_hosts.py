"""Registering a Host, and deleting one. Neither ever boots a server."""

import pytest

from tests.lab.hosts.scenes import UNTOUCHED
from tests.lab.world import condition
from tests.support import eventually
from tests.vendors import VENDORS


@pytest.mark.core
def test_a_server_that_is_off_becomes_available_with_its_hardware(world):
    name = world.add_host(real=True)
    host = world.get("Host", name)
    hardware = host["status"]["hardware"]
    assert (hardware["cpus"], hardware["memory"], hardware["macs"]) == (32, "128Gi", [host["spec"]["bootMAC"]])
    assert host["spec"]["bmc"]["address"].endswith(hardware["uuid"])
    assert (host["status"]["power"], condition(host)["status"]) == ("Off", "True")
    assert world.account(name) == UNTOUCHED
    listed = world.kubectl("get", "temper")
    assert (listed.split()[:4], f"host.{name}" in listed) == (["NAME", "STATE", "MACHINE", "POWER"], False)

    world.delete("Host", name)
    assert world.all("Record") == []
    assert hardware["uuid"] not in world.kubectl("get", "records", "-A")
    assert world.account(name) == UNTOUCHED


@pytest.mark.core
def test_a_server_that_is_on_is_held_until_it_is_taken_over(world):
    name = world.new_server()
    world.lab.power(name, "on")
    world.apply(world.manifest("Host", name))
    host = world.until_warned("Host", name, "PoweredOn", f"`temper host take-over {name} -n {world.namespace}`")
    assert host["status"]["state"] == "Held"
    assert f"`temper host adopt {name} -n {world.namespace}`" in condition(host)["message"]
    world.until_converged()

    world.add_class()
    machine = world.add_machine()
    world.until("MetalMachine", machine, reason="NoHostFits", says="1 Held")
    assert world.account(name) == ("On", 1, 0, 0)
    world.decide("take-over", name)
    world.until_running(machine)
    assert world.account(name) == ("On", 3, 1, 0)


@pytest.mark.core
@pytest.mark.two_workers
def test_two_hosts_never_both_own_a_server(world, new_world):
    name, other = world.new_server(), new_world()
    other.apply(world.manifest("Secret", "lab-bmc-ca"), world.manifest("Secret", f"{name}-bmc"))
    twin = world.manifest("Host", name)
    twin["spec"]["bmc"]["address"] = twin["spec"]["bmc"]["address"].replace("127.0.0.1", "localhost")
    world.apply(world.manifest("Host", name))
    other.apply(twin)

    def decided():
        by_reason = {condition(place.get("Host", name))["reason"]: place for place in (world, other)}
        return by_reason["Available"], by_reason["DuplicateServer"]

    owner, loser = eventually(decided)
    status = loser.until("Host", name, says="a Host of another namespace")["status"]
    assert status["state"] != "Available"
    assert owner.namespace not in str(status)
    owner.delete("Host", name)
    loser.until("Host", name, state="Available")


@pytest.mark.two_workers
def test_a_password_that_stops_working_costs_one_failed_login(world):
    """Neither Temporal's retries, nor a cache that lags, nor another worker may try it again."""
    name = world.add_host(real=True)
    world.add_class()
    machine = world.add_machine_with_fault(name, "bad-password")
    world.until_warned("Host", name, "LoginRefused")
    world.until_warned("MetalMachine", machine, "LoginRefused", f"Secret {name}-bmc")

    world.lab.fault(name, "bad-password", clear=True)
    world.patch("Secret", f"{name}-bmc", {"metadata": {"labels": {"checked": "yes"}}})
    world.until_running(machine)
    assert world.server(name)["failedLogins"] == 1


def test_a_worker_that_stops_logs_out_of_its_bmcs(world):
    host = world.new_server()
    for fault in VENDORS["HPE"].split():
        world.lab.fault(host, fault)
    world.apply(world.manifest("Host", host))
    world.until("Host", host, state="Available")
    assert world.server(host)["sessions"] > 0
    world.lab.stop("worker")
    eventually(lambda: world.server(host)["sessions"] == 0)
