"""Temper as an infrastructure provider. The tests play Cluster API, and the lab's cluster is the workload's too."""

import pytest
import yaml

from temper.api.base import PAUSED
from temper.api.cluster_api import CONTROL_PLANE, IPAM, SKIP_REMEDIATION, Cluster, Machine
from tests.lab.cluster_api.objects import BOOTSTRAP_DATA, ClusterApi
from tests.lab.cluster_api.test_cluster_api import (
    KIND,
    annotations,
    conditions,
    live_a_machine_s_life,
    uninstalled_afterwards,  # noqa: F401
)
from tests.lab.hosts.scenes import leave_marker, markers
from tests.lab.machines.test_first_boot import seed_file
from tests.lab.network.test_addresses import NETWORKS
from tests.lab.workloads import guarded_pod
from tests.lab.world import resource, secret
from tests.support import eventually
from workers.watcher.view import OF_CLUSTER_API


@pytest.fixture
def core(world):
    installed = ClusterApi(world, "v1beta2")
    world.watching.kinds += [*OF_CLUSTER_API.values(), Cluster, Machine]
    return installed


def test_a_machine_s_life_under_the_newer_contract(core):
    live_a_machine_s_life(core)


def test_a_pool_a_cloud_provider_a_namesake_a_pause_and_the_commands(world, core):
    name = f"{world.namespace}-node"
    host, spare = sorted(world.add_hosts(2))
    world.add_class(networks=NETWORKS, kubernetes=None)
    world.add_class("plain")
    core.add_cluster(cloudProviderEnabled=True)
    core.set_infrastructure(True)
    pool = {"apiGroup": IPAM, "kind": "InClusterIPPool", "name": "nodes"}
    core.create(KIND, name, machineClass="lab", addressPools=[{"network": "net", "poolRef": pool}])
    core.add_owner(name)

    world.until(KIND, name, reason="AwaitingAddress")
    assert "has not given an address" in world.temper("why", f"tm/{name}", "-n", world.namespace).stdout
    (claim,) = world.all("IPAddressClaim")
    assert claim["spec"] == {"clusterName": "c", "poolRef": pool}
    assert "clusterctl.cluster.x-k8s.io/move-hierarchy" in claim["metadata"]["labels"]
    core.create("IPAddress", "given", address="203.0.113.9", prefix=25, gateway="203.0.113.1")
    world.patch("IPAddressClaim", claim["metadata"]["name"], {"status": {"addressRef": {"name": "given"}}})

    world.apply(resource("MetalMachine", name, machineClass="plain"))
    world.until_warned("MetalMachine", name, "NameTaken")
    assert "both named" in world.temper("machine", "reboot", name, "-n", world.namespace).stderr
    world.delete("MetalMachine", name)

    world.until(KIND, name, says="cloud provider has not given", ready=False)
    world.patch("Node", name, {"spec": {"providerID": "cloud://7"}})
    assert core.until_provisioned(KIND, name)["spec"]["providerID"] == "cloud://7"
    world.until(KIND, name, reason="Running", host=host)
    (device,) = yaml.safe_load(seed_file(world, host, "network-config"))["ethernets"].values()
    assert (device["addresses"], device["routes"][0]["via"]) == (["203.0.113.9/25"], "203.0.113.1")

    guarded_pod(world, name)
    world.apply(secret(name, value="#cloud-config\nruncmd: [kubeadm init --config /run/kubeadm/kubeadm.yaml]\n"))
    world.command("reprovision", name, "--yes")
    world.until(KIND, name, reason="AwaitingBootstrapData", says="would create a new one")
    world.apply(secret(name, value="#cloud-config\nruncmd: [kubeadm join]\n# token: abcdef.0123456789abcdef\n"))
    world.until(KIND, name, reason="AwaitingBootstrapData", says="has expired")
    world.apply(secret(name, value=BOOTSTRAP_DATA))
    world.until(KIND, name, reason="DrainBlocked")
    assert SKIP_REMEDIATION in annotations(world, "Machine", name)
    world.patch("Cluster", "c", {"spec": {"paused": True}})
    assert conditions(world.until(KIND, name, reason="Paused", says="spec.paused"), "Paused") == ["True"]
    eventually(lambda: conditions(world.get("Host", host), "Paused") == ["True"])
    world.kubectl("delete", "pdb,deployment", "db")
    world.until_converged()
    assert world.account(host) == ("On", 2, 1, 0)
    world.patch("Cluster", "c", {"spec": {"paused": False}})
    world.until(KIND, name, says="cloud provider has not given", ready=True)
    world.patch("Node", name, {"spec": {"providerID": "cloud://7"}})
    world.until(KIND, name, reason="Running")
    eventually(lambda: SKIP_REMEDIATION not in annotations(world, "Machine", name))
    assert PAUSED not in annotations(world, "Host", host)
    assert world.account(host) == ("On", 4, 2, 0)

    world.command("delete", name, "--abandon")
    world.until_gone(KIND, name)
    assert world.get("Machine", name) is None
    (claim,) = world.all("IPAddressClaim")
    assert "ownerReferences" not in claim["metadata"]  # its server still has the address
    world.lab.power(host, "off")
    world.decide("confirm-off", host, "--yes")
    eventually(lambda: world.all("IPAddressClaim") == [])
    assert world.account(spare) == ("Off", 0, 0, 0)
    world.delete("Node", name)


def test_a_replacement_that_comes_early_waits_beside_a_spare_and_finds_the_data(world, core):
    old, new = (f"{world.namespace}-{suffix}" for suffix in ("old", "new"))
    host = world.add_host()
    for name in ("lab", "newer"):
        world.add_class(name, kubernetes=None)
    core.add_cluster()
    core.set_infrastructure(True)
    core.create(KIND, old, machineClass="lab")
    core.add_owner(old, {CONTROL_PLANE: ""})
    core.until_provisioned(KIND, old)
    for index in (0, 1):
        leave_marker(world, host, index)

    core.create(KIND, new, machineClass="newer")
    world.until("Host", spare := world.add_host(), state="Available")
    world.patch("Machine", old, {"metadata": {"finalizers": ["machine.cluster.x-k8s.io"]}})
    world.delete("Machine", old, wait=False)  # Cluster API is draining its Node
    core.add_owner(new, {CONTROL_PLANE: ""})
    world.until(KIND, new, reason="AwaitingPredecessor", says=f"kubectl describe machines.cluster.x-k8s.io {old}")

    world.delete(KIND, old)
    world.patch("Machine", old, {"metadata": {"finalizers": None}})
    assert core.until_provisioned(KIND, new)["status"]["host"] == host
    assert markers(world, host) == (False, True)
    assert world.server(spare)["boots"] == 0
