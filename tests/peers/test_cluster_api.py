"""The shipped template's whole life, under Cluster API's own controllers and clusterctl.

The first lab has the rack, and is the workload cluster. Two more are the management clusters.
"""

import contextlib
from collections import Counter

import pytest
import yaml

from temper.api.base import now
from temper.api.cluster_api import CLUSTER_NAME, CORE
from temper.lab.folder import LOOPBACK
from tests.lab.elsewhere import other_lab
from tests.lab.world import World, condition, secret
from tests.peers.cluster_api import Clusterctl, Kubeadm, management_cluster, programs_folder
from tests.support import eventually

NAME, NAMESPACE, SERVERS = "prod", "metal", 6
WORKERS = f"{NAME}-workers"
ETCD = {"endpoints": ["https://etcd.example.com"], "caFile": "/e/ca", "certFile": "/e/crt", "keyFile": "/e/key"}
"""External, since the control plane's controller would dial a stacked etcd's pods, which the rack does not run."""


class Story:
    def __init__(self, rack):
        self._rack = rack
        self.seen = set()

    def until_settled(self, world, control_plane, workers, *, without=()):
        def settled():
            machines = world.all("Machine")
            names = {machine["metadata"]["name"] for machine in machines}
            self.seen |= names
            roles = Counter(f"{CORE}/control-plane" in machine["metadata"]["labels"] for machine in machines)
            assert (roles[True], roles[False], names & set(without)) == (control_plane, workers, set())
            for machine in machines:
                assert condition(machine)["status"] == "True", condition(machine)
            assert condition(world.get("Cluster", NAME), "Available")["status"] == "True"
            return names

        names = eventually(settled, every=1, patience=600)
        for name in names:
            world.until("TemperMachine", name, reason="Running")
        self.assert_one_install_each(gone=len(self.seen - names))
        return names

    def assert_one_install_each(self, gone):
        """An install is two boots, and an erase one."""
        totals = [sum(server[key] for server in self._rack.servers()) for key in ("installs", "erases", "boots")]
        print(f"{len(self.seen)} Machines so far, {gone} of them gone. Installs, erases and boots: {totals}")
        assert totals == [len(self.seen), gone, 2 * len(self.seen) + gone]


def create_cluster(world, rack, clusterctl):
    pki = rack.folder / "pki"
    for name in (
        "ca",
        "etcd",
        "apiserver-etcd-client",
    ):  # the workload cluster runs already, so its CA is brought along
        brought = secret(
            f"{NAME}-{name}", **{f"tls.{part}": (pki / f"ca.{part}").read_text() for part in ("crt", "key")}
        )
        brought["metadata"]["labels"] = {CLUSTER_NAME: NAME}
        world.apply(brought | {"type": f"{CORE}/secret"})
    flags = ("--infrastructure=temper:v0.1.0", "--kubernetes-version=v1.34.3", "--worker-machine-count=1")
    objects = list(yaml.safe_load_all(clusterctl(world.lab, "generate", "cluster", NAME, "-n", NAMESPACE, *flags)))
    (control_plane,) = (obj for obj in objects if obj["kind"] == "KubeadmControlPlane")
    control_plane["spec"]["kubeadmConfigSpec"]["clusterConfiguration"] = {"etcd": {"external": ETCD}}
    world.kubectl("apply", "-f=-", stdin=yaml.safe_dump_all(objects))


def health_check():
    unready = {"type": "Ready", "status": "False", "timeoutSeconds": 5}
    selector = {"matchLabels": {f"{CORE}/deployment-name": WORKERS}}
    spec = {"clusterName": NAME, "selector": selector, "checks": {"unhealthyNodeConditions": [unready]}}
    return {"apiVersion": f"{CORE}/v1beta2", "kind": "MachineHealthCheck", "metadata": {"name": NAME}, "spec": spec}


@pytest.mark.timeout(3600)
def test_a_cluster_is_created_scaled_rolled_remediated_moved_and_deleted(own_lab, tmp_path):
    with own_lab(SERVERS) as rack, contextlib.ExitStack() as stack:
        for part in ("watcher", "worker", "gateway", "temporal"):
            rack.stop(part, kill=True)
        workload, story = World(rack, "workload", []), Story(rack)
        image = workload.manifest("MachineClass", "lab")["spec"]["image"]
        variables = {
            "IMAGE_URL": image["url"],
            "IMAGE_CHECKSUM": image["checksum"],
            "TEMPER_IMAGE": "example.com/temper:0",
        }
        variables |= {"TEMPORAL_ADDRESS": "unused:7233", "TEMPER_GATEWAY_URL": "https://unused"}
        variables |= {"CONTROL_PLANE_ENDPOINT_HOST": LOOPBACK}
        variables |= {"CONTROL_PLANE_ENDPOINT_PORT": str(rack.folder.plan.ports["kubernetes"])}
        clusterctl = Clusterctl(programs_folder(), tmp_path / "clusterctl", variables)

        def new_management_cluster(name):
            lab = stack.enter_context(other_lab(tmp_path / name, rack))
            return stack.enter_context(management_cluster(lab, clusterctl, NAMESPACE))

        old, kubeadm = new_management_cluster("old"), stack.enter_context(Kubeadm(workload))
        kubeadm.management = old
        old.apply(old.manifest("Secret", "lab-bmc-ca"))
        for server in rack.servers():
            old.apply(old.manifest("Secret", f"{server['name']}-bmc"), old.manifest("Host", server["name"]))

        print("Create")
        create_cluster(old, rack, clusterctl)
        story.until_settled(old, 1, 1)

        print("Scale, until no server is spare")
        old.kubectl("scale", f"kubeadmcontrolplane/{NAME}", "--replicas=3")
        story.until_settled(old, 3, 1)  # first, since each of those needs a Host in a zone of its own
        old.kubectl("scale", f"machinedeployment/{WORKERS}", "--replicas=3")
        before = story.until_settled(old, 3, 3)

        print("Roll")
        old.patch("MachineDeployment", WORKERS, {"spec": {"template": {"spec": {"version": "v1.34.2"}}}})
        before = story.until_settled(old, 3, 3, without=[name for name in before if name.startswith(WORKERS)])
        rollout = {"after": now().isoformat(), "strategy": {"rollingUpdate": {"maxSurge": 0}}}
        old.patch("KubeadmControlPlane", NAME, {"spec": {"rollout": rollout}})
        before = story.until_settled(old, 3, 3, without=[name for name in before if not name.startswith(WORKERS)])

        print("Remediate")
        old.apply(health_check())
        sick = max(name for name in before if name.startswith(WORKERS))
        rack.fault(host := old.get("TemperMachine", sick)["status"]["host"], "node-not-ready")
        eventually(lambda: "deletionTimestamp" in old.get("Machine", sick)["metadata"], every=0.2)
        rack.fault(host, "node-not-ready", clear=True)
        before = story.until_settled(old, 3, 3, without=[sick])

        print("Move")
        new, deeds = new_management_cluster("new"), rack.rack_log()
        assert old.ask("prepare-move").returncode == 0
        clusterctl(old.lab, "move", "-n", NAMESPACE, f"--to-kubeconfig={new.lab.folder / 'kubeconfig'}")
        kubeadm.management = new
        assert story.until_settled(new, 3, 3) == before
        new.until_converged()
        assert [old.all(kind) for kind in ("Machine", "TemperMachine", "Host", "Record")] == [[]] * 4
        assert rack.rack_log() == deeds

        print("Delete")
        new.kubectl("delete", "cluster", NAME, "--timeout=600s")
        for server in rack.servers():
            new.until("Host", server["name"], state="Available", power="Off")
        story.assert_one_install_each(gone=len(story.seen))
        assert new.all("TemperMachine") == new.all("TemperCluster") == []
