"""Temper as an infrastructure provider. The tests play Cluster API, and the lab's cluster is the workload's too."""

import re

import pytest
import yaml

from temper.api.base import PAUSED, ZONE
from temper.api.cluster_api import CLUSTER_NAME, IPAM, SKIP_REMEDIATION, WATCH_FILTER
from temper.api.infrastructure import API_VERSION
from temper.lab.parts import kubectl, parts_of
from temper.manifests import provider
from tests.lab.cluster_api.objects import BOOTSTRAP_DATA, ClusterApi, crds
from tests.lab.elsewhere import create_as_clusterctl, delete_as_clusterctl
from tests.lab.machines.test_first_boot import meta_data_on, seed_file
from tests.lab.network.test_addresses import NETWORKS, subnet
from tests.lab.workloads import guarded_pod
from tests.lab.world import admin_session, condition, resource, secret
from tests.support import ROOT, eventually

KIND = "TemperMachine"


@pytest.fixture(scope="module", autouse=True)
def uninstalled_afterwards(lab):
    yield
    api, root = admin_session(lab.folder), f"https://{lab.folder.address('kubernetes')}/apis/{API_VERSION}"
    for machine in api.get(f"{root}/tempermachines").json()["items"]:  # no watcher may be there to let them go
        url = "{}/namespaces/{namespace}/tempermachines/{name}".format(root, **machine["metadata"])
        api.patch(
            url, json={"metadata": {"finalizers": None}}, headers={"Content-Type": "application/merge-patch+json"}
        )
    kubectl(lab.folder, "delete", "--ignore-not-found", "--timeout=90s", "-f=-", stdin=crds("v1beta2"))


def annotations(world, kind, name):
    return world.get(kind, name)["metadata"].get("annotations", {})


def conditions(obj, *types):
    return [condition(obj, type_)["status"] for type_ in types]


def move_in_place(core, name, host):
    """Each object comes back with a new UID and no status, and before its Record."""
    world = core.world
    world.patch("Cluster", "c", {"spec": {"paused": True}})
    eventually(lambda: PAUSED in annotations(world, "Host", host))
    names = [(KIND, name), ("Host", host), ("Record", f"machine.{name}"), ("Record", f"host.{host}")]
    objects = [world.get(*key) for key in names]
    for step in (delete_as_clusterctl, create_as_clusterctl):
        for obj in objects:
            step(world, obj)
    core.own("Machine", KIND, name)
    world.patch("Cluster", "c", {"spec": {"paused": False}})
    eventually(lambda: PAUSED not in annotations(world, "Host", host))


def live_a_machine_s_life(core):
    """It passes each gate, is provisioned, is moved, and goes while its cluster is not ready."""
    world, contract, name = core.world, core.contract, f"{core.world.namespace}-node"
    other, host = sorted(world.add_hosts(2))
    zones = {server: world.get("Host", server)["metadata"]["labels"][ZONE] for server in (other, host)}
    world.apply(subnet())
    world.add_class(networks=NETWORKS, kubernetes=None)
    core.add_cluster()
    core.until_provisioned("TemperCluster", "c")
    as_map = {zone: {"controlPlane": True} for zone in sorted(zones.values())}
    # An earlier test may have served the other contract, and the watcher takes some seconds to follow the change.
    domains = as_map if contract == "v1beta1" else [{"name": zone} | as_map[zone] for zone in as_map]
    world.until("TemperCluster", "c", failureDomains=domains)

    core.create(KIND, name, machineClass="lab")
    world.until(KIND, name, reason="AwaitingOwner")
    core.create("Machine", name, failureDomain="nowhere")
    core.own("Machine", KIND, name)
    world.until(KIND, name, reason="AwaitingClusterLabel")
    world.patch("Machine", name, {"metadata": {"labels": {CLUSTER_NAME: "c"}}})
    world.until(KIND, name, reason="AwaitingInfrastructure")
    core.set_infrastructure(True)
    world.patch("Machine", name, {"spec": {"bootstrap": {"dataSecretName": "data"}}})
    waiting = world.until(KIND, name, reason="AwaitingBootstrapData", says="Secret data", ready=False)
    assert conditions(waiting, "HostClaimed", "DataReady", "NodeReady", "Paused") == ["False"] * 4
    world.apply(secret("data", value=BOOTSTRAP_DATA))
    world.until(KIND, name, reason="NoHostFits", says="2 not in the failure domain nowhere", failureReason=None)

    world.lab.fault(host, "node-not-ready")  # as it is until the cluster has a network plugin
    world.patch("Machine", name, {"spec": {"failureDomain": zones[host]}})
    machine = core.until_provisioned(KIND, name)
    assert conditions(machine, "Ready", "HostClaimed", "DataReady", "NodeReady") == ["False", "True", "True", "False"]
    assert machine["spec"]["providerID"] == world.get("Node", name)["spec"]["providerID"]
    assert {"type": "InternalIP", "address": "198.51.100.10"} in machine["status"]["addresses"]
    world.lab.fault(host, "node-not-ready", clear=True)
    world.until(KIND, name, reason="Running", host=host, failureDomain=zones[host])
    assert seed_file(world, host, "user-data") == BOOTSTRAP_DATA
    found = meta_data_on(world, host)
    assert (found["name"], found["metal3-name"]) == (name, host)
    assert found["uuid"] == annotations(world, "Host", host)["temper.metal/id"]

    move_in_place(core, name, host)
    assert core.until_provisioned(KIND, name)["spec"]["providerID"] == machine["spec"]["providerID"]
    world.until(KIND, name, reason="Running")
    eventually(lambda: not world.get("Record", f"host.{host}")["spec"]["claim"]["inDoubt"])
    assert world.account(host) == ("On", 2, 1, 0)

    core.set_infrastructure(False)
    kubeconfig = (world.lab.folder / "kubeconfig").read_text()
    token = yaml.safe_load(kubeconfig)["users"][0]["user"]["token"]
    world.apply(secret("c-kubeconfig", value=kubeconfig.replace(token, "revoked")))
    world.delete("Secret", "data")
    world.patch("Machine", name, {"metadata": {"finalizers": ["cluster.x-k8s.io/machine"]}})
    world.command("delete", name, "--yes")  # leaves it to Cluster API, which drains first
    assert ["deletionTimestamp" in world.get(kind, name)["metadata"] for kind in ("Machine", KIND)] == [True, False]
    world.delete(KIND, name)
    world.patch("Machine", name, {"metadata": {"finalizers": []}})
    assert (world.account(host), world.account(other)) == (("Off", 3, 1, 1), ("Off", 0, 0, 0))
    world.until("Host", host, state="Available")
    world.delete("Node", name)  # left to Cluster API
    world.assert_nothing_left(host, name)


def test_a_machine_s_life_under_the_older_contract(world):
    """For which the watcher must fall back. tests/steps/cluster_api has the newer one."""
    live_a_machine_s_life(ClusterApi(world, "v1beta1"))


def test_a_pool_a_cloud_provider_a_namesake_a_pause_and_the_commands(world):
    """Under the newer contract. The Cluster's pause must reach a drain that is under way, through Temporal."""
    core, name = ClusterApi(world, "v1beta2"), f"{world.namespace}-node"
    host, spare = sorted(world.add_hosts(2))
    world.add_class(networks=NETWORKS, kubernetes=None)
    world.add_class("plain")
    core.add_cluster(cloudProviderEnabled=True)
    core.set_infrastructure(True)
    # The watcher takes some seconds to follow a change of contract. Only the newer one has a list here.
    eventually(lambda: isinstance(world.get("TemperCluster", "c")["status"]["failureDomains"], list))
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


def test_the_watcher_keeps_to_its_namespace_and_its_filter(world, new_world):
    here, elsewhere = ClusterApi(world, "v1beta2"), ClusterApi(new_world(), "v1beta2")
    world.lab.stop("watcher")
    elsewhere.create("TemperCluster", "ours", {WATCH_FILTER: "a"})
    here.create("TemperCluster", "another", {WATCH_FILTER: "b"})
    here.create("TemperCluster", "bare")
    watcher = parts_of(world.lab.folder)["watcher"]
    watcher.processes[0].command += [f"--namespace={world.namespace}", "--watch-filter=a"]
    try:
        watcher.launch()
        watcher.wait()
        here.create("TemperCluster", "ours", {WATCH_FILTER: "a"})
        world.until("TemperCluster", "ours", reason="AwaitingOwner", ready=False)
        found = world.all("TemperCluster") + elsewhere.world.all("TemperCluster")
        assert ["status" in cluster for cluster in found] == [False, False, True, False]
    finally:
        world.lab.stop("watcher")


@pytest.mark.core
def test_the_api_server_takes_the_components_and_the_template_reports_capacity(world):
    ClusterApi(world, "v1beta2")
    image = world.manifest("MachineClass", "lab")["spec"]["image"]
    values = {"NAMESPACE": world.namespace, "IMAGE_URL": image["url"], "IMAGE_CHECKSUM": image["checksum"]}

    def filled_in(path):
        text = (ROOT / "deploy" / path).read_text()
        return re.sub(r"\$\{(\w+)(?::=([^}]+))?\}", lambda found: found[2] or values.get(found[1], "c"), text)

    flags = ("--server-side", "--force-conflicts", "--dry-run=server", "-f=-")
    kubectl(world.lab.folder, "apply", *flags, stdin=filled_in(provider.COMPONENTS))
    for obj in yaml.safe_load_all(filled_in(provider.RELEASE / "cluster-template.yaml")):
        if obj["kind"].startswith("Temper") or obj["kind"] == "MachineClass":
            answer = world.try_apply(obj, fieldValidation="Strict")
            assert answer.ok, answer.text
    world.until("TemperMachineTemplate", "c-workers", reason="NoHostFits", capacity=None)
    hardware = world.get("Host", world.add_host())["status"]["hardware"]
    capacity = {"cpu": str(hardware["cpus"]), "memory": hardware["memory"]}
    node_info = {"operatingSystem": "linux", "architecture": "amd64"}
    world.until("TemperMachineTemplate", "c-workers", capacity=capacity, nodeInfo=node_info)
