"""A drain keeps every budget, and nothing is taken from a server that may be running."""

import re

import pytest

from temper.api.base import now
from tests.lab.nodes.scenes import RUNNING, is_untouched
from tests.lab.workloads import (
    attach,
    attachments,
    budget,
    guarded_pod,
    is_cordoned,
    until_pods_run,
    workload,
)
from tests.lab.world import condition
from tests.support import eventually


def refused_evictions(world):
    """How many evictions the API server has refused, by its own metrics."""
    metrics = world.api.get(f"https://{world.lab.folder.address('kubernetes')}/metrics").text
    return sum(map(int, re.findall(r'apiserver_request_total{code="429".*subresource="eviction".*} (\d+)', metrics)))


@pytest.mark.core
def test_a_budget_holds_a_deletion_with_the_server_on_until_it_is_relaxed(world):
    host, machine = world.running_machine()
    guarded = guarded_pod(world, machine)
    daemon = workload(world, machine, "logs", kind="DaemonSet")
    cache = workload(world, machine, "cache", volumes=[{"name": "scratch", "emptyDir": {}}])
    stubborn = workload(world, machine, "stubborn", tolerations=[{"operator": "Exists"}])

    forecast = world.command("drain", machine, "--dry-run")
    assert re.search(rf"{guarded} +blocked +PodDisruptionBudget db can never allow", forecast)
    assert re.search(rf"{cache} +evicted +loses the emptyDir scratch", forecast)
    assert re.search(rf"{daemon} +left +DaemonSet", forecast)
    assert not is_cordoned(world, machine)

    world.delete("MetalMachine", machine, wait=False)
    blocked = world.until_warned("MetalMachine", machine, "DrainBlocked", "PodDisruptionBudget db can never allow")
    assert (blocked["status"]["phase"], guarded in condition(blocked)["message"]) == ("Draining", True)
    world.until_gone("Pod", cache)
    world.until_gone("Pod", stubborn)
    until_pods_run(world, "stubborn", 1)
    assert is_cordoned(world, machine)
    assert is_untouched(world, daemon)
    assert world.account(host) == ("On", 2, 1, 0)
    asked = refused_evictions(world)
    world.until_older(now().isoformat(), seconds=5)
    assert 0 < asked <= refused_evictions(world) <= asked + 6  # a refusal is not asked again in a loop

    budget(world, "db", minAvailable=0)
    world.until_gone("MetalMachine", machine)
    assert (world.account(host), world.server(host)["shutdowns"]) == (("Off", 3, 1, 1), 1)
    world.assert_nothing_left(host, machine)


@pytest.mark.core
def test_a_forced_deletion_takes_nothing_until_the_bmc_reports_off(world):
    host, machine = world.running_machine()
    pod, volume = guarded_pod(world, machine), attach(world, machine, "data")
    world.lab.fault(host, "bmc-down")
    world.command("delete", machine)
    world.until("MetalMachine", machine, reason="DrainBlocked")
    world.command("delete", machine, "--force")
    world.until("MetalMachine", machine, phase="Deprovisioning", reason="BMCUnreachable")
    assert (is_untouched(world, pod), attachments(world)) == (True, [volume])

    world.lab.fault(host, "no-boot")
    world.lab.fault(host, "bmc-down", clear=True)
    world.until("MetalMachine", machine, reason="AwaitingAgent")
    assert (world.get("Pod", pod), attachments(world)) == (None, [])  # so workloads do not wait for the erase
    world.lab.fault(host, "no-boot", clear=True)
    world.until_gone("MetalMachine", machine)
    world.assert_nothing_left(host, machine)


def test_an_abandoned_server_keeps_its_node_until_a_person_says_it_is_off(world):
    host, machine = world.running_machine()
    world.lab.fault(host, "bmc-down")
    world.command("delete", machine, "--force")
    world.until("MetalMachine", machine, reason="BMCUnreachable")
    world.command("delete", machine, "--abandon")
    world.until_gone("MetalMachine", machine)
    world.until("Host", host, state="Held", machine=None)
    assert world.get("Node", machine)

    world.decide("confirm-off", host)
    world.until_gone("Node", machine)
    assert world.account(host) == RUNNING


def test_a_reboot_uncordons_only_what_temper_cordoned(world):
    host, machine = world.running_machine()
    pod = workload(world, machine, "web")
    world.command("reboot", machine)
    world.until_done(machine, "Reboot")
    assert (world.account(host), world.get("Pod", pod), is_cordoned(world, machine)) == (("On", 3, 1, 0), None, False)

    (pod,) = until_pods_run(world, "web", 1)
    world.command("drain", machine)
    world.until_done(machine, "Drain")
    assert (world.account(host), world.get("Pod", pod["metadata"]["name"])) == (("On", 3, 1, 0), None)
    world.command("reboot", machine)
    world.until_done(machine, "Reboot")
    world.until_converged()
    assert (world.account(host), is_cordoned(world, machine)) == (("On", 4, 1, 0), True)
    eventually(lambda: "temper.metal/request" not in world.get("MetalMachine", machine)["metadata"]["annotations"])
