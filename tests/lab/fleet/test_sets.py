"""A set has the members that it names, and removes none unasked or out of order."""

import pytest
import yaml

from tests.lab.fleet import Fleet, Lookout, config_map, named, noting, says, service
from tests.lab.workloads import create, is_cordoned
from tests.lab.world import resource, secret
from tests.support import ROOT, assert_one_line_error, eventually


def test_the_example_is_taken(world):
    for obj in yaml.safe_load_all((ROOT / "deploy/examples/set.yaml").read_text()):
        response = world.try_apply(obj, dryRun="All", fieldValidation="Strict")
        assert response.ok, response.text


@pytest.mark.two_workers
def test_scaling_down_goes_by_priority_one_at_a_time_and_most_at_once_needs_approval(world):
    fleet = Fleet(world, 5)
    fleet.apply(replicas=5)
    fleet.until(reason="Ready", replicas=5, running=5, upToDate=5)
    hosts = {fleet[number]: fleet.host_of(fleet[number]) for number in range(5)}

    world.kubectl("scale", "nodeset", fleet.name, "--replicas=0")
    world.until_warned("NodeSet", fleet.name, "AwaitingApproval", "temper set approve")
    world.until_converged()
    assert [world.account(host) for host in fleet.hosts] == [("On", 2, 1, 0)] * 5

    world.annotate("MetalMachine", fleet[1], "priority", "1")
    world.annotate("MetalMachine", fleet[4], "priority", "9")
    fleet.change(replicas=2)
    fleet.until(says=f"erased: {fleet[1]}, {fleet[3]}, {fleet[2]}.")
    assert fleet[1] in fleet.cli("set", "approve", fleet.name)
    most = set()

    def shrunk():
        machines = world.all("MetalMachine")
        most.add(sum("deletionTimestamp" in machine["metadata"] for machine in machines))
        return len(machines) == 2

    eventually(shrunk, patience=300)
    assert (fleet.machines(), max(most)) == ([fleet[0], fleet[4]], 1)
    assert [world.account(hosts[fleet[number]]) for number in (0, 4)] == [("On", 2, 1, 0)] * 2
    assert_one_line_error(world.temper("set", "approve", fleet.name, "-n", world.namespace), "no approval")

    fleet.change(replicas=3)
    fleet.until(reason="Ready", replicas=3)
    assert fleet.machines() == [fleet[0], fleet[1], fleet[4]]

    world.delete("NodeSet", fleet.name)
    world.until_converged()
    assert [world.get("MetalMachine", name)["status"]["phase"] for name in fleet.machines()] == ["Running"] * 3
    fleet.apply(replicas=1, deletionPolicy="Delete")  # it takes up the one that it wants, and leaves the others
    fleet.until(reason="Ready", replicas=1)
    world.delete("NodeSet", fleet.name)
    world.until_converged()
    assert fleet.machines() == [fleet[1], fleet[4]]
    assert {record["spec"]["kind"] for record in world.all("Record")} == {"Host", "MachineClass", "MetalMachine"}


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
    world.lab.stop("watcher")
    world.patch("MetalMachine", "twin", {"metadata": {"finalizers": None}})
    world.delete("MetalMachine", "twin")
    world.lab.start("watcher")
    world.until("NodeSet", "b", reason="AwaitingApproval", says="without being deleted")
    assert world.temper("set", "approve", "b", "--yes", "-n", world.namespace).returncode == 0
    world.until("NodeSet", "b", replicas=2, running=2)


def test_names_addresses_and_mirrors_reach_the_status_and_the_inventory(world):
    lan = {"network": "ctlplane", "cidr": "192.0.2.0/24", "gateway": "192.0.2.1", "nameservers": ["192.0.2.2"]}
    world.apply(resource("Subnet", "lan", domain="ctl.example.com", **lan), secret("site", password="hunter2"))
    fleet = Fleet(world, 1, networks=[{"network": "ctlplane"}])
    members = {fleet[0]: {"addresses": {"ctlplane": ["192.0.2.77"]}}}
    ansible = {"varsFrom": [{"secretRef": {"name": "site"}, "prefix": "db_"}]}
    fleet.apply(replicas=1, members=members, ansible=ansible, registries={"openShift": True})
    status = fleet.until(reason="Ready", nameservers=["192.0.2.2"], searchDomains=["ctl.example.com"])["status"]
    name = f"{fleet[0]}.ctl.example.com"
    assert status["members"][0]["hostNames"] == [{"network": "ctlplane", "address": "192.0.2.77", "name": name}]
    world.delete("ConfigMap", status["hostsConfigMap"], wait=False)
    eventually(lambda: world.get("ConfigMap", status["hostsConfigMap"])["data"] == {"hosts": f"192.0.2.77 {name}\n"})

    def variables(*flags):
        return yaml.load(fleet.cli("inventory", *flags), yaml.BaseLoader)["all"]["hosts"][fleet[0]]

    wanted = {"ansible_host": "192.0.2.77", "ctlplane_cidr": "24", "canonical_hostname": name, "db_password": "***"}
    assert variables().items() >= wanted.items()
    assert variables("--show-secrets")["db_password"] == "hunter2"

    def shared_inputs():
        return world.get("Record", f"set.{fleet.name}")["spec"]["wanted"]["shared"]

    assert "registry mirrors" not in shared_inputs()
    group, anything = (
        "machineconfiguration.openshift.io",
        {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
    )
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": anything}}
    names = {"kind": "MachineConfig", "plural": "machineconfigs"}
    definition = {"group": group, "scope": "Cluster", "names": names, "versions": [version]}
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    create(world, head | {"metadata": {"name": f"machineconfigs.{group}"}, "spec": definition})
    world.kubectl("wait", "--for=condition=Established", f"crd/machineconfigs.{group}")
    text = '[[registry]]\nlocation = "a.example.com"\n[[registry.mirror]]\nlocation = "b.example.com"\n'
    files = [{"path": "/etc/containers/registries.conf", "contents": {"source": f"data:,{text}"}}]
    head = {
        "apiVersion": f"{group}/v1",
        "kind": "MachineConfig",
        "metadata": {"name": "99-master-generated-registries"},
    }
    create(world, head | {"spec": {"config": {"storage": {"files": files}}}})
    eventually(lambda: "registry mirrors" in shared_inputs())
    assert variables()["temper_registries_conf"] == text


def test_a_slot_is_kept_until_its_machine_is_verified_and_comes_back_however_the_operation_ends(world, tmp_path):
    log, gate = tmp_path / "hooks", tmp_path / "gate"

    def hook(name, test="true"):
        return service(name, f"{test} && echo {name} {{{{ temper_disrupted }}}} {{{{ inventory_hostname }}}} >> {log}")

    def hooks_run():
        return [tuple(line.replace(f"{fleet.name}-", "").split()) for line in log.read_text().splitlines()]

    fleet = Fleet(world, 2, health={"unhealthyTimeout": "1h"})
    world.apply(hook("before"), hook("verify", f"test -e {gate}"), hook("after"))
    fleet.apply(replicas=2, disruption={"hooks": {time: named(time) for time in ("before", "verify", "after")}})
    fleet.until(reason="Ready")
    hosts = {name: fleet.host_of(name) for name in fleet.machines()}

    with Lookout(world, hosts) as lookout:
        world.command("reboot", fleet[0])
        world.until_warned("MetalMachine", fleet[0], "HookFailed", f'{fleet[0]}, service verify, task "Do verify"')
        assert "=== verify ===" in world.command("logs", fleet[0])
        world.patch("Host", hosts[fleet[1]], {"spec": {"maintenance": True}})
        world.until("MetalMachine", fleet[1], reason="AwaitingBudget", says=f"{fleet[0]} (Reboot)")
        assert not is_cordoned(world, fleet[1])
        gate.touch()
        world.until("MetalMachine", fleet[1], reason="Maintenance")

        world.delete("MetalMachine", fleet[0], wait=False)
        fleet.change(replicas=1)
        world.until("MetalMachine", fleet[0], reason="AwaitingBudget")
        world.patch("Host", hosts[fleet[1]], {"spec": {"maintenance": False}})
        fleet.until(reason="Ready", replicas=1)
        world.until_converged()
    assert max(map(len, lookout.seen)) == 1
    times = ("before", "verify", "after")
    removal = [("before", "0", "0"), ("verify", "0", "1"), ("after", "0", "1")]
    assert hooks_run() == [(time, number, number) for number in "01" for time in times] + removal

    world.lab.fault(hosts[fleet[1]], "ssh-down")
    world.command("reprovision", fleet[1])
    world.until("MetalMachine", fleet[1], reason="SSHUnreachable", says="before hook")
    world.command("cancel", fleet[1])
    world.lab.fault(hosts[fleet[1]], "ssh-down", clear=True)
    eventually(lambda: len(hooks_run()) == 11)
    world.until_converged()
    assert "Budget" not in {record["spec"]["kind"] for record in world.all("Record")}
    assert world.account(hosts[fleet[1]]) == ("On", 3, 1, 0)


def test_a_budget_whose_record_is_of_a_newer_release_says_so(world):
    fleet = Fleet(world, 1)
    fleet.apply(replicas=1)
    fleet.until(reason="Ready")
    facts = {"format": 99, "kind": "Budget", "name": f"set.{fleet.name}", "id": "b"}
    world.apply(resource("Record", f"budget.set.{fleet.name}") | {"spec": facts})
    world.command("reboot", fleet[0])
    world.until("MetalMachine", fleet[0], reason="RecordUnreadable", says="budget.set")
    assert world.account(fleet.hosts[0]) == ("On", 2, 1, 0)
