"""What a repair does, when it is dropped, and what Temper keeps on a Node."""

from activities.machines import health
from tests.lab.workloads import guarded_pod, is_cordoned, set_condition
from tests.lab.world import condition
from tests.support import eventually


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


def test_an_outage_that_the_watcher_never_saw_holds_up_no_repair(world, monkeypatch):
    world.add_class(health={"conditions": [{"type": "Smoke", "timeout": "1s"}]})
    world.add_hosts(2)
    sick, other = world.running_machines("sick", "other")
    host, look, seen = world.get("MetalMachine", sick)["status"]["host"], health._outage, []

    async def look_while_the_other_is_down(*arguments):
        monkeypatch.setattr(health, "_outage", look)
        set_condition(world, other, "Smoke", "True")
        seen.append(await look(*arguments))
        set_condition(world, other, "Smoke", "False")
        return seen[0]

    monkeypatch.setattr(health, "_outage", look_while_the_other_is_down)
    set_condition(world, sick, "Smoke", "True")
    eventually(lambda: world.server(host)["boots"] == 3)
    assert seen[0].reason == "Outage"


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

    world.patch("Node", machine, {"metadata": {"labels": {"pool": "edited", "theirs": "1"}}})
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
