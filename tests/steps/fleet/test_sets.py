"""Which members a set has, what it says of its inputs, and how its budget's slots come back."""

import yaml

from tests.lab.fleet import Fleet, Lookout, config_map, hook, hooks_run, named, noting, record_kinds, says
from tests.lab.world import resource, secret
from tests.support import ROOT, assert_one_line_error, eventually

TIMES = ("before", "verify", "after")


def test_the_example_is_taken(world):
    for obj in yaml.safe_load_all((ROOT / "deploy/examples/set.yaml").read_text()):
        response = world.try_apply(obj, dryRun="All", fieldValidation="Strict")
        assert response.ok, response.text


def test_inputs_and_members_that_are_at_fault_are_named_until_they_are_mended(world):
    def add_set(name, members, **spec):
        world.apply(resource("NodeSet", name, members=members, **spec))

    sources = [{"configMapRef": {"name": "site"}}, {"secretRef": {"name": "absent", "optional": True}}]
    ansible = {"sshKeySecret": {"name": "key"}, "varsFrom": sources}
    legacy = {"preProvisioned": {"address": "192.0.2.20"}}
    add_set("a", {"db": legacy}, services=named("motd", "wait-for-ssh"), ansible=ansible)
    for fault in ("ConfigMap site does not", "NodeService motd does not", "Secret key does not"):
        world.until("NodeSet", "a", says=fault)
    world.apply(
        config_map("site", a="007"), secret("key", other="x"), noting("motd", files=[{"secretRef": {"name": "tls"}}])
    )
    world.until("NodeService", "motd", reason="SecretMissing")
    world.until("NodeSet", "a", says="Secret key has no private key")
    world.apply(world.manifest("Secret", "lab-ssh") | {"metadata": {"name": "key"}}, secret("tls", key="k"))
    world.until("NodeService", "motd", reason="Valid")
    world.until("NodeSet", "a", reason="NotDeployed", says=f"temper rollout start a -n {world.namespace}", running=1)
    assert [says(world, "NodeSet", "a", type_)[0] for type_ in ("InputReady", "AddressesReady", "Provisioned")] == [
        "True"
    ] * 3

    add_set("b", {"twin": legacy, "db": {"preProvisioned": {"address": "192.0.2.21"}}, "Bad_Name": legacy, "bare": {}})
    for fault in (
        "which is that of machine db",
        "is a machine of the set a",
        "can be a host name",
        "needs a machineClass",
    ):
        world.until("NodeSet", "b", reason="MemberInvalid", says=fault)
    assert_one_line_error(world.temper("machine", "reboot", "db", "-n", world.namespace), "pre-provisioned")

    world.patch("NodeSet", "a", {"spec": {"members": None}})
    world.until("NodeSet", "b", replicas=2, running=2)

    # What goes without being deleted may be in the middle of a restore.
    world.until_converged()
    world.annotate("MetalMachine", "twin", "paused", "true")
    world.patch("MetalMachine", "twin", {"metadata": {"finalizers": None}})
    world.delete("MetalMachine", "twin", wait=False)
    world.until("NodeSet", "b", reason="AwaitingApproval", says="without being deleted")
    assert world.temper("set", "approve", "b", "--yes", "-n", world.namespace).returncode == 0
    world.until("NodeSet", "b", replicas=2, running=2)


def hooked_fleet(world, replicas, log):
    fleet = Fleet(world, replicas, health={"unhealthyTimeout": "1h"})
    world.apply(*(hook(time, log) for time in TIMES))
    fleet.apply(replicas=replicas, disruption={"hooks": {time: named(time) for time in TIMES}})
    fleet.until(reason="Ready")
    return fleet


def test_a_deletion_waits_for_the_slot_of_a_maintenance_and_its_last_hooks_run_on_another_member(world, tmp_path):
    fleet = hooked_fleet(world, 2, log := tmp_path / "hooks")
    hosts, deleted, kept = fleet.hosts_by_machine(), fleet[0], fleet[1]
    with Lookout(world, hosts) as lookout:
        world.patch("Host", hosts[kept], {"spec": {"maintenance": True}})
        world.until("MetalMachine", kept, reason="Maintenance")
        world.delete("MetalMachine", deleted, wait=False)
        fleet.change(replicas=1)
        world.until("MetalMachine", deleted, reason="AwaitingBudget")
        world.patch("Host", hosts[kept], {"spec": {"maintenance": False}})
        fleet.until(reason="Ready", replicas=1)
        world.until_converged()
    assert max(map(len, lookout.seen)) == 1
    removal = [("before", deleted, deleted), ("verify", deleted, kept), ("after", deleted, kept)]
    assert hooks_run(log) == [(time, kept, kept) for time in TIMES] + removal
    assert world.account(hosts[kept]) == ("On", 3, 1, 0)


def test_a_slot_comes_back_after_an_operation_was_cancelled_in_its_first_hook(world, tmp_path):
    fleet = hooked_fleet(world, 1, log := tmp_path / "hooks")
    (host,) = fleet.hosts
    world.lab.fault(host, "ssh-down")
    world.command("reprovision", fleet[0])
    world.until("MetalMachine", fleet[0], reason="SSHUnreachable", says="before hook")
    world.command("cancel", fleet[0])
    world.lab.fault(host, "ssh-down", clear=True)
    eventually(lambda: log.exists() and [time for time, _, _ in hooks_run(log)] == ["verify", "after"])
    world.until_converged()
    assert "Budget" not in record_kinds(world)
    assert world.account(host) == ("On", 2, 1, 0)


def test_a_budget_whose_record_is_of_a_newer_release_says_so(world):
    fleet = Fleet(world, 1)
    fleet.apply(replicas=1)
    fleet.until(reason="Ready")
    facts = {"format": 99, "kind": "Budget", "name": f"set.{fleet.name}", "id": "b"}
    world.apply(resource("Record", f"budget.set.{fleet.name}") | {"spec": facts})
    world.command("reboot", fleet[0])
    world.until("MetalMachine", fleet[0], reason="RecordUnreadable", says="budget.set")
    assert world.account(fleet.hosts[0]) == ("On", 2, 1, 0)
