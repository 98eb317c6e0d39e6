"""One broken server is repaired. An outage is not."""

from datetime import datetime

import pytest

from temper.api.base import now
from temper.lab.parts import parts_of
from tests.lab.workloads import Uplink, is_cordoned, set_condition
from tests.lab.world import condition, secret
from tests.support import eventually, suspended

ZONE = "topology.kubernetes.io/zone"


@pytest.fixture
def uplink(world):
    with Uplink(world.lab) as uplink:
        world.apply(secret("cluster", value=uplink.kubeconfig))
        yield uplink


def power_commands(world, hosts):
    return [world.server(host)["powerCommands"] for host in hosts]


def set_ready_at_once(world, machines, *, ready):
    """`machines`: by their Hosts. The workers are frozen meanwhile, so that none is ever seen unhealthy alone."""
    with suspended(*parts_of(world.lab.folder)["worker"].processes):
        for host in machines:
            world.lab.fault(host, "node-not-ready", clear=ready)
        eventually(lambda: {condition(world.get("Node", name))["status"] for name in machines.values()} == {str(ready)})


def test_a_zone_s_outage_causes_no_power_command_and_one_dead_machine_of_six_is_rebooted_once(world):
    world.add_class(health={"unhealthyTimeout": "5s"})
    hosts = world.add_hosts(6)
    machines = world.running_machines(*"abcdef")
    machine_on = {world.get("MetalMachine", name)["status"]["host"]: name for name in machines}
    zone = {host: machine_on[host] for host in (hosts[0], hosts[3])}
    dead, before = hosts[1], power_commands(world, hosts)
    assert len({world.get("Host", host)["metadata"]["labels"][ZONE] for host in zone}) == 1

    set_ready_at_once(world, zone, ready=False)
    for host in zone:
        world.until_warned("MetalMachine", machine_on[host], "Outage", "2 of the 2 machines in zone")
    world.until_converged()
    set_ready_at_once(world, zone, ready=True)
    for host in zone:
        world.until_running(machine_on[host])
    assert power_commands(world, hosts) == before

    world.lab.fault(dead, "node-not-ready")
    world.until("MetalMachine", machine_on[dead], phase="Failed", reason="AwaitingNode")
    world.lab.fault(dead, "node-not-ready", clear=True)
    world.until_done(machine_on[dead], "Repair")
    world.until_converged()
    assert [world.account(host) for host in hosts] == [("On", 2 + (host == dead), 1, 0) for host in hosts]
    assert not is_cordoned(world, machine_on[dead])


def test_a_cluster_that_is_out_of_reach_causes_no_power_command_and_stops_the_clock(world, uplink):
    def set_timeout(timeout):
        cluster = {"cluster": {"kubeconfigSecret": {"name": "cluster"}}}
        world.add_class(kubernetes=cluster, health={"unhealthyTimeout": timeout})

    def facts(record):
        return world.get("Record", record)["spec"]

    set_timeout("1h")
    hosts = world.add_hosts(2)
    sick, well = machines = [world.add_machine(host, host=host) for host in hosts]
    for machine in machines:
        world.until_running(machine)
    before = power_commands(world, hosts)

    # One is unhealthy as the cluster goes away, and stays so for longer than its timeout.
    world.lab.fault(hosts[0], "node-not-ready")
    since = world.until("MetalMachine", sick, phase="Unknown", reason="NodeNotReady")["status"]["waiting"]["since"]
    uplink.set(up=False)
    set_timeout("8s")
    world.until("MetalMachine", sick, phase="Unknown", reason="ClusterUnreachable")
    eventually(lambda: condition(world.get("MetalMachine", well), "NodeReady")["reason"] == "ClusterUnreachable")
    world.command("reprovision", well)
    world.until("MetalMachine", well, reason="ClusterUnreachable")
    world.until_older(since, seconds=20)
    assert power_commands(world, hosts) == before

    world.temporal_cli("workflow", "cancel", "-w", f"metalmachine/{world.namespace}/{well}/reprovision")
    world.until_running(well)
    set_timeout("1h")  # which holds it in the state that it comes back to
    eventually(lambda: facts(f"machine.{sick}")["recipe"]["health"]["unhealthyTimeout"] == "1h")
    back = now()
    uplink.set(up=True)
    world.until("MetalMachine", sick, phase="Unknown", reason="NodeNotReady")
    eventually(
        lambda: datetime.fromisoformat(facts(f"host.{hosts[0]}")["claim"]["sickness"]["clocks"]["Ready"]) >= back
    )
    assert power_commands(world, hosts) == before
    set_timeout("8s")
    world.until("MetalMachine", sick, phase="Failed", reason="AwaitingNode")
    world.lab.fault(hosts[0], "node-not-ready", clear=True)
    world.until_done(sick, "Repair")
    world.until_converged()
    assert [world.account(host) for host in hosts] == [("On", 3, 1, 0), ("On", 2, 1, 0)]
    assert not is_cordoned(world, sick)

    # An outage is judged by that cluster's Nodes too.
    before = power_commands(world, hosts)
    set_timeout("1h")
    for host in hosts:
        world.lab.fault(host, "node-not-ready")
    for machine in machines:
        world.until("MetalMachine", machine, reason="NodeNotReady")
    set_timeout("1s")
    for machine in machines:
        world.until("MetalMachine", machine, reason="Outage", says="2 of the 2 machines in the cluster")
    world.until_converged()
    assert power_commands(world, hosts) == before


@pytest.mark.core
def test_a_server_that_someone_powered_off_is_reported_and_left_unless_its_class_powers_on(world):
    health = {"powerPollInterval": "1s", "unhealthyTimeout": "2s"}
    host, machine = world.running_machine(kubernetes=None, health=health | {"repair": "None"})
    world.lab.power(host, "off")
    failed = world.until("MetalMachine", machine, phase="Failed", reason="PoweredOff", says="does not repair")
    assert [failed["status"]["lastOperation"][key] for key in ("type", "state")] == ["HealthCheck", "Failed"]
    world.until_converged()
    assert world.account(host) == ("Off", 2, 1, 0)
    world.lab.power(host, "on")
    world.until_running(machine)

    # The class now has `kubernetes`, but a machine that was installed without it is not expected to have a Node.
    world.add_class(health=health | {"powerOn": True})
    world.lab.power(host, "off")
    world.until_done(machine, "Repair")
    world.until_converged()
    assert world.account(host) == ("On", 4, 1, 0)


def test_an_edit_of_the_template_or_of_the_node_wakes_a_machine_that_is_at_rest(world):
    def until_labelled():
        eventually(lambda: world.get("Node", machine)["metadata"]["labels"]["pool"] == "a")
        world.until_converged()

    _, machine = world.running_machine()
    world.add_class(kubernetes={"cluster": {"local": True}, "nodeTemplate": {"labels": {"pool": "a"}}})
    until_labelled()
    world.patch("Node", machine, {"metadata": {"labels": {"pool": "edited"}}})
    until_labelled()


def test_a_repair_that_dies_with_the_server_off_still_powers_it_on(world):
    host, machine = world.running_machine(health={"conditions": [{"type": "Smoke", "timeout": "1s"}]})
    world.lab.fault(host, "ignores-shutdown")
    set_condition(world, machine, "Smoke", "True")
    world.until("MetalMachine", machine, reason="AwaitingShutdown")
    world.lab.stop("worker", kill=True)
    world.lab.power(host, "off")
    set_condition(world, machine, "Smoke", "False")
    world.lab.start("worker")
    world.until_done(machine, "Repair")
    assert world.account(host) == ("On", 3, 1, 0)
