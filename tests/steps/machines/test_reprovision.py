"""One request gives one install, wherever its workflows are lost."""

import time

from activities.hosts.orders import await_result, order_write
from activities.hosts.power import begin_install, boot_agent, boot_from_disk, check_reinstall
from activities.machines.outcomes import await_first_boot, mark_running
from activities.network.addresses import lease_addresses
from activities.nodes.drain import begin_drain, drain_node
from activities.nodes.fencing import power_off_machine, release_workloads
from activities.nodes.membership import await_node
from tests.invariants.observations import Started
from tests.lab.workloads import budget, guarded_pod, is_cordoned
from tests.lab.world import resource, secret
from tests.support import eventually


def start(world, machine, type_="Reprovision"):
    world.told.append(Started(time.time(), type_, world.namespace, machine))  # the checker looks only in Temporal
    return world.start(type_, {"namespace": world.namespace, "name": machine})


def test_it_gives_one_install_and_two_boots_with_the_workflows_lost_at_each_step(world):
    world.apply(resource("Subnet", "lan", network="lan", cidr="192.0.2.0/24"))
    host, machine = world.running_machine(networks=[{"network": "lan"}], erase={"onReimage": "RootDisk"})
    world.scribble(host, 1)
    data, before, node = world.disk_digest(host, 1), world.get("MetalMachine", machine), world.get("Node", machine)
    guarded_pod(world, machine)
    world.patch("Subnet", "lan", {"spec": {"ranges": [{"start": "192.0.2.200", "end": "192.0.2.250"}]}})
    world.apply(secret("new", value="#!/bin/sh\n# of the class as it is now\n"))
    world.add_class(networks=[{"network": "lan"}], userDataSecret={"name": "new"})
    world.lab.fault(host, "ignores-shutdown")

    def lose_before(*steps):
        for step in steps:
            world.until_step(step)
            world.lose_workflows()

    def lose_during(wait):
        world.stop_before()
        world.until("MetalMachine", machine, reason=wait)
        world.lose_workflows()

    world.stop_before(check_reinstall)
    start(world, machine)
    lose_before(check_reinstall, begin_drain, drain_node)
    lose_during("DrainBlocked")
    world.stop_before(power_off_machine)
    budget(world, "db", minAvailable=0)
    lose_before(power_off_machine)
    lose_during("AwaitingShutdown")
    world.lab.power(host, "off")
    lose_before(release_workloads, lease_addresses, begin_install, boot_agent, order_write, await_result)
    lose_before(boot_from_disk, await_first_boot, await_node, mark_running)
    world.stop_before()

    after = world.until_done(machine, "Reprovision")
    assert (world.account(host), world.disk_digest(host, 1)) == (("On", 4, 2, 0), data)
    assert [after["status"][key] for key in ("host", "addresses", "providerID")] == [
        before["status"][key] for key in ("host", "addresses", "providerID")
    ]
    assert world.get("Node", machine)["metadata"]["uid"] != node["metadata"]["uid"]
    assert not is_cordoned(world, machine)
    assert b"of the class as it is now" in world.disk(host).read_bytes()
    world.until_converged()


def test_nothing_is_disturbed_while_the_class_is_invalid_or_the_machine_protected(world):
    host, machine = world.running_machine()
    world.annotate("MetalMachine", machine, "protect", "true")
    assert "protected" in str(start(world, machine).failure)
    world.annotate("MetalMachine", machine, "protect", None)

    world.add_class(userDataSecret={"name": "missing"})
    world.command("reprovision", machine)
    world.until("MetalMachine", machine, reason="ClassInvalid")
    assert (is_cordoned(world, machine), world.account(host)) == (False, ("On", 2, 1, 0))
    world.apply(secret("missing", value="#!/bin/sh\n"))
    world.until_done(machine, "Reprovision")


def test_a_machine_whose_install_failed_can_be_installed_afresh(world):
    host, machine = world.machine_awaiting_agent(health={"joinTimeout": "30s"})
    world.skip(300)
    world.until("MetalMachine", machine, phase="Failed")
    world.add_class()
    assert start(world, machine, type_="Reboot").failure.type == "Refused"
    run = start(world, machine)
    eventually(lambda: world.account(host) == ("On", 2, 0, 0))
    world.lab.fault(host, "no-boot", clear=True)
    eventually(run.done)
    assert run.result() == "The machine is running."
    assert world.account(host) == ("On", 3, 1, 0)
