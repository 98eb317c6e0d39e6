"""A set has the members that it names, and removes none unasked or out of order."""

import pytest
import yaml

from tests.lab.fleet import Fleet, Lookout, hook, hooks_run, named, record_kinds
from tests.lab.workloads import create, is_cordoned
from tests.lab.world import resource, secret
from tests.support import assert_one_line_error, eventually


@pytest.mark.two_workers
def test_scaling_down_goes_by_priority_one_at_a_time_and_most_at_once_needs_approval(world):
    fleet = Fleet(world, 4)
    fleet.apply(replicas=4)
    fleet.until(reason="Ready", replicas=4, running=4, upToDate=4)

    world.kubectl("scale", "nodeset", fleet.name, "--replicas=0")
    world.until_warned("NodeSet", fleet.name, "AwaitingApproval", "temper set approve")
    world.until_converged()
    assert [world.account(host) for host in fleet.hosts] == [("On", 2, 1, 0)] * 4

    world.annotate("MetalMachine", fleet[1], "priority", "1")
    world.annotate("MetalMachine", fleet[3], "priority", "9")
    fleet.change(replicas=1)
    fleet.until(says=f"erased: {fleet[1]}, {fleet[2]}, {fleet[0]}.")
    assert fleet[1] in fleet.cli("set", "approve", fleet.name)
    most = set()

    def shrunk():
        machines = world.all("MetalMachine")
        most.add(sum("deletionTimestamp" in machine["metadata"] for machine in machines))
        return len(machines) == 1

    eventually(shrunk, patience=300)
    assert (fleet.machines(), max(most)) == ([fleet[3]], 1)
    assert world.account(fleet.host_of(fleet[3])) == ("On", 2, 1, 0)
    assert_one_line_error(world.temper("set", "approve", fleet.name, "-n", world.namespace), "no approval")

    fleet.change(replicas=2)
    fleet.until(reason="Ready", replicas=2)
    assert fleet.machines() == [fleet[0], fleet[3]]

    world.delete("NodeSet", fleet.name)
    world.until_converged()
    assert [world.get("MetalMachine", name)["status"]["phase"] for name in fleet.machines()] == ["Running"] * 2
    fleet.apply(replicas=1, deletionPolicy="Delete")  # it takes up the one that it wants, and leaves the other
    fleet.until(reason="Ready", replicas=1)
    world.delete("NodeSet", fleet.name)
    world.until_converged()
    assert fleet.machines() == [fleet[3]]
    assert record_kinds(world) == {"Host", "MachineClass", "MetalMachine"}


def test_a_slot_is_kept_until_its_machine_is_verified(world, tmp_path):
    fleet, log, gate = Fleet(world, 2, health={"unhealthyTimeout": "1h"}), tmp_path / "hooks", tmp_path / "gate"
    world.apply(hook("before", log), hook("verify", log, f"test -e {gate}"), hook("after", log))
    fleet.apply(replicas=2, disruption={"hooks": {time: named(time) for time in ("before", "verify", "after")}})
    fleet.until(reason="Ready")
    hosts = fleet.hosts_by_machine()

    with Lookout(world, hosts) as lookout:
        world.command("reboot", fleet[0])
        world.until_warned("MetalMachine", fleet[0], "HookFailed", f'{fleet[0]}, service verify, task "Do verify"')
        assert "=== verify ===" in world.command("logs", fleet[0])
        world.patch("Host", hosts[fleet[1]], {"spec": {"maintenance": True}})
        world.until("MetalMachine", fleet[1], reason="AwaitingBudget", says=f"{fleet[0]} (Reboot)")
        assert not is_cordoned(world, fleet[1])
        gate.touch()
        world.until("MetalMachine", fleet[1], reason="Maintenance")
    assert max(map(len, lookout.seen)) == 1
    reboot = [(time, fleet[0], fleet[0]) for time in ("before", "verify", "after")]
    assert hooks_run(log) == [*reboot, ("before", fleet[1], fleet[1])]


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
