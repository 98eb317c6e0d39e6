"""One broken server is repaired. An outage is not."""

import pytest

from tests.lab.workloads import Uplink, guarded_pod, is_cordoned, set_condition
from tests.lab.world import condition, secret
from tests.support import eventually

ZONE = "topology.kubernetes.io/zone"


@pytest.fixture
def uplink(world):
    with Uplink(world.lab) as uplink:
        world.apply(secret("cluster", value=uplink.kubeconfig))
        yield uplink


def test_one_dead_machine_of_six_is_rebooted_once_and_an_outage_causes_no_power_command(world, uplink):
    def set_timeout(timeout):
        cluster = {"cluster": {"kubeconfigSecret": {"name": "cluster"}}}
        world.add_class(kubernetes=cluster, health={"unhealthyTimeout": timeout})

    set_timeout("5s")
    hosts = world.add_hosts(6)
    machines = [world.add_machine(f"m{number}", host=host) for number, host in enumerate(hosts)]
    for machine in machines:
        world.until_running(machine)

    def commands():
        return [world.server(host)["powerCommands"] for host in hosts]

    def set_ready(ready, *numbers):
        for number in numbers:
            world.lab.fault(hosts[number], "node-not-ready", clear=ready)

    before = commands()
    assert len({world.get("Host", hosts[number])["metadata"]["labels"][ZONE] for number in (0, 3)}) == 1
    set_ready(False, 0, 3)
    for number in (0, 3):
        world.until_warned("MetalMachine", machines[number], "Outage", "2 of the 2 machines in zone")
    world.until_converged()
    set_ready(True, 0, 3)
    for number in (0, 3):
        world.until_running(machines[number])

    # One is unhealthy as the cluster goes away, and stays so for longer than its timeout.
    set_timeout("1h")
    set_ready(False, 1)
    since = world.until("MetalMachine", machines[1], phase="Unknown", reason="NodeNotReady")["status"]["waiting"][
        "since"
    ]
    uplink.set(up=False)
    set_timeout("8s")
    world.until("MetalMachine", machines[1], phase="Unknown", reason="ClusterUnreachable")
    eventually(lambda: condition(world.get("MetalMachine", machines[2]), "NodeReady")["reason"] == "ClusterUnreachable")
    world.command("reprovision", machines[2])
    world.until("MetalMachine", machines[2], reason="ClusterUnreachable")
    world.until_older(since, seconds=20)
    assert commands() == before
    world.temporal_cli("workflow", "cancel", "-w", f"metalmachine/{world.namespace}/{machines[2]}/reprovision")
    world.until_running(machines[2])
    uplink.set(up=True)
    world.until("MetalMachine", machines[1], phase="Unknown", reason="NodeNotReady")  # its clock has started again
    assert commands() == before

    world.until("MetalMachine", machines[1], phase="Failed", reason="AwaitingNode")
    set_ready(True, 1)
    world.until_done(machines[1], "Repair")
    world.until_converged()
    assert [world.account(host) for host in hosts] == [("On", 2 + (host == hosts[1]), 1, 0) for host in hosts]
    assert not is_cordoned(world, machines[1])


def test_a_reimage_follows_only_a_reboot_that_did_not_help_and_repairs_then_cool_down(world):
    host, machine = world.running_machine()
    world.add_class(health={"unhealthyTimeout": "2s", "repair": "Reimage"})
    set_condition(world, machine, "ReadonlyFilesystem", "True")  # it outlives a boot, but not the Node
    world.until_done(machine, "Reprovision")
    assert world.account(host) == ("On", 5, 2, 0)

    set_condition(world, machine, "KernelDeadlock", "True")
    world.until_warned("MetalMachine", machine, "RepairCooldown", "KernelDeadlock=True")
    world.add_class(health={"unhealthyTimeout": "2s", "repairCooldown": "1s", "maxRepairs": 2})
    world.until("MetalMachine", machine, phase="Failed", reason="RepairsSpent", says="2 repairs within a day")
    world.command("retry", machine)
    world.until("MetalMachine", machine, phase="Failed", reason="RepairsSpent", says="A reboot did not help")
    world.until_converged()
    assert (world.account(host), is_cordoned(world, machine)) == (("On", 6, 2, 0), True)

    set_condition(world, machine, "KernelDeadlock", "False")
    assert condition(world.until_running(machine), "NodeKernelDeadlock")["status"] == "False"
    eventually(lambda: not is_cordoned(world, machine))


def test_a_repair_keeps_budgets_on_a_live_node_and_is_dropped_when_it_recovers(world):
    host, machine = world.running_machine(health={"conditions": [{"type": "Smoke", "timeout": "1s"}]})
    guarded_pod(world, machine)
    set_condition(world, machine, "Smoke", "True")
    world.until("MetalMachine", machine, phase="Draining", reason="DrainBlocked")
    set_condition(world, machine, "Smoke", "False")
    assert "dropped" in world.until_running(machine)["status"]["lastOperation"]["description"]
    world.until_converged()
    assert (world.account(host), is_cordoned(world, machine)) == (("On", 2, 1, 0), False)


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


def test_the_node_follows_the_template_and_keeps_what_others_set(world):
    def set_template(**template):
        world.add_class(kubernetes={"cluster": {"local": True}, "nodeTemplate": template})

    def marks():
        node = world.get("Node", machine)
        found = [node["metadata"]["labels"], node["metadata"]["annotations"]]
        found.append({taint["key"]: taint.get("value") for taint in node["spec"].get("taints", [])})
        return [{key: value for key, value in mapping.items() if "/" not in key} for mapping in found]

    taint = {"key": "dedicated", "value": "a", "effect": "NoSchedule"}
    set_template(labels={"pool": "a", "old": "x"}, annotations={"note": "n"}, taints=[taint])
    host, machine = world.add_host(), world.add_machine()
    world.until_running(machine)
    assert marks() == [{"pool": "a", "old": "x"}, {"note": "n"}, {"dedicated": "a"}]

    world.kubectl("label", "node", machine, "--overwrite", "pool=edited", "theirs=1")
    world.kubectl("taint", "node", machine, "theirs=1:NoSchedule")
    eventually(lambda: marks()[0] == {"pool": "a", "old": "x", "theirs": "1"})
    set_template(labels={"pool": "not a label value"})
    eventually(lambda: condition(world.get("MetalMachine", machine), "Tended")["reason"] == "NodeTemplateInvalid")
    set_template(labels={"pool": "b"})
    eventually(lambda: marks() == [{"pool": "b", "theirs": "1"}, {}, {"theirs": "1"}])
    world.until_converged()
    assert world.account(host) == ("On", 2, 1, 0)


def test_a_repair_and_an_erase_follow_the_class_as_it_is_when_they_can_begin(world):
    host, machine = world.running_machine(health={"unhealthyTimeout": "1s"}, erase={"onRelease": "AllDisks"})
    world.lab.fault(host, "bmc-down")
    world.lab.fault(host, "node-not-ready")
    world.until("MetalMachine", machine, reason="BMCUnreachable")
    world.add_class(health={"repair": "None"}, erase={"onRelease": "AllDisks"})
    world.lab.fault(host, "bmc-down", clear=True)
    world.until("MetalMachine", machine, says="does not repair")
    assert world.account(host) == ("On", 2, 1, 0)

    world.scribble(host, 1)
    world.lab.fault(host, "no-boot")
    world.command("delete", machine, "--force")
    world.until("MetalMachine", machine, reason="AwaitingAgent")
    world.add_class(erase={"onRelease": "RootDisk"})
    world.lab.fault(host, "no-boot", clear=True)
    world.until_gone("MetalMachine", machine)
    assert b"somebody" in world.disk(host, 1).read_bytes()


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
