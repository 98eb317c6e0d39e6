"""A machine's Node is drained whatever it is called, any doubt about it is a wait, and a wait names its cause."""

import pytest

from activities.nodes.membership import keep_template
from temper.api.core import Node
from temper.clients.kubernetes import Conflict
from tests.lab.nodes.scenes import ERASED, add_node, until_deletion_waits
from tests.lab.workloads import (
    CONTAINERS,
    Uplink,
    budget,
    create,
    guarded_pod,
    is_cordoned,
    until_pods_run,
    url_of,
    workload,
)
from tests.lab.world import condition, secret, with_kube
from tests.support import eventually
from tests.unit import builders

ELSEWHERE = "9b2f7c1e-55aa-4d10-8053-0123456789ab"


def force_deletion(world, host, machine):
    world.command("delete", machine, "--force")
    world.until_gone("MetalMachine", machine)
    assert world.account(host) == ERASED


def test_a_node_with_its_own_name_and_provider_id_is_matched_and_drained(world):
    world.add_class()
    host = world.add_host()
    for fault in ("k3s-node", "node-renamed"):
        world.lab.fault(host, fault)
    machine = world.add_machine()
    node = f"{machine}-renamed"
    world.until("MetalMachine", machine, phase="Running", node=node, providerID=f"k3s://{node}")
    guarded_pod(world, node)

    until_deletion_waits(world, host, machine, "DrainBlocked", "PodDisruptionBudget db")
    budget(world, "db", minAvailable=0)
    world.until_gone("MetalMachine", machine)
    assert (world.account(host), world.get("Node", node)) == (ERASED, None)


def test_a_namesake_on_another_server_holds_up_a_deletion_and_outlives_a_forced_one(world):
    world.add_class()
    host = world.add_host()
    world.lab.fault(host, "k3s-node")
    machine = world.add_machine()
    world.until_running(machine)
    before = world.get("Node", machine)
    world.delete("Node", machine)
    add_node(world, machine, before, systemUUID=ELSEWHERE, machineID="other", bootID="other")

    until_deletion_waits(world, host, machine, "NodeConflict", "is not on its server")
    force_deletion(world, host, machine)
    assert not is_cordoned(world, machine)


def test_a_second_node_on_the_server_holds_up_a_reboot_and_a_deletion_until_one_is_left(world):
    host, machine = world.running_machine()
    second = f"{machine}-second"
    add_node(world, second, world.get("Node", machine))
    world.command("reboot", machine)
    world.until("MetalMachine", machine, reason="NodeConflict", says=f"temper machine cancel {machine}")
    until_deletion_waits(world, host, machine, "NodeConflict", second)
    assert not is_cordoned(world, second)

    world.delete("Node", machine)
    world.until_gone("MetalMachine", machine)
    assert (world.account(host), world.get("Node", second)) == (ERASED, None)


def test_a_node_still_counts_after_its_class_has_dropped_kubernetes(world):
    world.add_class()
    host = world.add_host()
    world.lab.fault(host, "node-not-ready")
    machine = world.add_machine()
    world.until("MetalMachine", machine, reason="AwaitingNode", says="not Ready")
    world.add_class(kubernetes=None)
    world.until("MetalMachine", machine, phase="Running", node=None)
    world.lab.fault(host, "node-not-ready", clear=True)

    until_deletion_waits(world, host, machine, "NodeConflict", f"Node {machine}")
    force_deletion(world, host, machine)


def test_a_deletion_waits_for_a_kubeconfig_that_has_gone_and_force_needs_no_cluster(world):
    with Uplink(world.lab) as uplink:
        world.apply(secret("cluster", value=uplink.kubeconfig))
        host, machine = world.running_machine(kubernetes={"cluster": {"kubeconfigSecret": {"name": "cluster"}}})
        world.delete("Secret", "cluster")
        until_deletion_waits(world, host, machine, "SecretMissing", "Secret cluster")
        uplink.set(up=False)
        world.apply(secret("cluster", value=uplink.kubeconfig))
        until_deletion_waits(world, host, machine, "ClusterUnreachable", "Secret cluster")
        force_deletion(world, host, machine)


def test_status_quotes_the_policy_and_the_finalizer_that_keep_pods_on_the_node(world):
    host, machine = world.running_machine()
    denied = workload(world, machine, "kafka")
    budget(world, "kafka", minAvailable=0)  # it is not the cause, and must not be blamed
    metadata = {"name": "slow", "labels": {"app": "slow"}, "finalizers": ["example.com/backup"]}
    spec = {"nodeName": machine, "containers": CONTAINERS}
    create(world, {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    until_pods_run(world, "slow", 1)
    evictions = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]}
    rule = {"expression": f"request.name != '{denied}'", "message": "The operator rolls this broker itself"}
    specs = {
        "ValidatingAdmissionPolicy": {"matchConstraints": {"resourceRules": [evictions]}, "validations": [rule]},
        "ValidatingAdmissionPolicyBinding": {"policyName": world.namespace, "validationActions": ["Deny"]},
    }
    shared = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": world.namespace}}
    create(world, *(shared | {"kind": kind, "spec": spec} for kind, spec in specs.items()))
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": denied}}
    eventually(lambda: not world.api.post(f"{world.url('Pod', denied)}/eviction?dryRun=All", json=eviction).ok)

    until_deletion_waits(world, host, machine, "DrainBlocked", rule["message"])
    blocked = world.until("MetalMachine", machine, says="slow (it has the finalizer example.com/backup")
    assert "budget" not in condition(blocked)["message"].lower()

    for kind in reversed(specs):
        assert world.api.delete(url_of(world, shared["apiVersion"], kind, world.namespace)).ok
    world.patch("Pod", "slow", {"metadata": {"finalizers": None}})
    world.until_gone("MetalMachine", machine)
    assert world.account(host) == ERASED


def test_a_provider_id_is_set_on_a_node_that_has_changed_since_it_was_read_but_not_on_its_successor(world):
    name = f"{world.namespace}-web"

    def as_read():
        created = world.api.post(world.url("Node"), json={"metadata": {"name": name}})
        assert created.ok, created.text
        return Node.model_validate(created.json())

    def mark(node):
        with_kube(world.lab, lambda kube: keep_template(kube, node, builders.machine(), builders.MACHINE))

    replaced = as_read()
    world.delete("Node", name)
    changed = as_read()
    with pytest.raises(Conflict):
        mark(replaced)
    assert "providerID" not in world.get("Node", name)["spec"]

    world.patch("Node", name, {"metadata": {"labels": {"kubelet": "was-here"}}})
    mark(changed)
    assert world.get("Node", name)["spec"]["providerID"] == builders.MACHINE.provider_id
