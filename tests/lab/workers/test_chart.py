"""The chart, on the oldest Kubernetes, and Temper's processes as it would run them: confined, and two of each."""

import hashlib
import json
import shutil

import pytest

from temper.api.problems import UserError
from temper.clients.kubernetes import KubeError
from temper.clients.records import Records
from temper.lab.folder import LOOPBACK, free_ports
from temper.lab.images import IMAGE
from temper.state.record import ServerFacts, ServerRecord
from tests.chart import CHART, NETWORK_BOOT, NETWORK_BOOT_PATCH, components, objects_in, render, workloads
from tests.lab.release import HOME, Release, load_balancer
from tests.lab.world import World, secret, with_kube
from tools.chart import helm


def older_chart(folder):
    shutil.copytree(CHART, folder)
    crd = folder / "files/crds/hosts.yaml"
    crd.write_text(crd.read_text().replace("- th\n", "- older\n"))
    return folder


def short_names_of_hosts(release):
    return json.loads(release.kubectl("get", "crd", "hosts.temper.metal", "-o=jsonpath={.spec.names.shortNames}"))


def add_host(place, server):
    place.apply(*(place.manifest("Secret", name) for name in ("lab-bmc-ca", f"{server}-bmc")))
    place.apply(place.manifest("Host", server))


def assert_takes_gateways_with_network_boot(release):
    """In a namespace with no Pod Security level, and not at `restricted`."""
    of_chart = workloads(render({"sites": {"default": NETWORK_BOOT}}))["temper-gateway-default"]
    of_clusterctl = json.dumps(components(TEMPER_IMAGE="temper", TEMPER_GATEWAY_NODE="a")["temper-gateway"])
    patch = ("patch", "--local", "--namespace=temper-system", "-f=-", "-o=json", f"--patch-file={NETWORK_BOOT_PATCH}")
    for gateway in (of_chart, json.loads(release.kubectl(*patch, stdin=of_clusterctl))):
        copy = json.dumps(gateway | {"metadata": {"name": "copy"}})
        create = ("create", "--dry-run=server", "--warnings-as-errors", "-f=-")
        release.kubectl(*create, "--namespace=default", stdin=copy)
        with pytest.raises(UserError, match="hostNetwork=true"):
            release.kubectl(*create, stdin=copy)


def test_a_confined_release_installs_a_machine_while_one_of_each_process_ends(world, tmp_path, origin):
    ports = free_ports(2)
    with Release(tmp_path / "lab", world.lab) as release, load_balancer(ports) as port:
        inside, outside, _, _ = (World(release.lab, name, []) for name in (world.namespace, "outside", "lost", HOME))
        values = {
            "temporal": {"address": release.folder.address("temporal"), "certSecret": "", "trusted": True},
            "allowLoopback": True,
            "sites": {"default": {"gatewayUrl": f"https://{LOOPBACK}:{port}"}},
            "namespaces": [inside.namespace, "lost"],
        }
        release.helm("install", values, chart=older_chart(tmp_path / "older"))
        assert short_names_of_hosts(release) == ["older"]
        release.helm("upgrade", values)
        assert short_names_of_hosts(release) == ["th"]
        release.kubectl("wait", "--for=condition=Established", "crd", "--all")
        release.kubectl("delete", "rolebindings", "--all", "--namespace=lost")  # as when a namespace is deleted
        release.kubectl("label", "namespace", HOME, "pod-security.kubernetes.io/warn=restricted")
        manifest = helm("get", "manifest", "temper", *release.helm_flags)
        installed = workloads(objects_in(manifest))
        copies = [workload | {"metadata": {"name": "copy"}} for workload in installed.values()]
        as_list = json.dumps({"apiVersion": "v1", "kind": "List", "items": copies})
        release.kubectl("create", "--dry-run=server", "--warnings-as-errors", "-f=-", stdin=as_list)
        assert_takes_gateways_with_network_boot(release)

        replicas = ",".join(f"{LOOPBACK}:{replica_port}" for replica_port in ports)
        gateways = [
            release.start_pod(
                installed["temper-gateway-default"], f"--listen-host={LOOPBACK}", f"--listen-port={replica_port}"
            )
            for replica_port in ports
        ]
        workers = [
            release.start_pod(installed["temper-worker-default"], f"--gateway-replicas={replicas}") for _ in ports
        ]
        watchers = [release.start_pod(installed["temper-watcher"]) for _ in ports]
        for pod in release.pods:
            pod.wait_until(pod.passes_probes)

        server, taken = world.new_server(), world.add_host()
        uuid = world.get("Host", taken)["status"]["hardware"]["uuid"]
        lock = ServerFacts(name=uuid, id="theirs", host="gone-for-all-we-know", host_namespace="outside")
        with_kube(release.lab, lambda kube: Records(kube).create(ServerRecord, HOME, lock))
        for place, name in ((outside, server), (inside, server), (inside, taken)):
            add_host(place, name)
        image = shutil.copy(world.lab.folder / f"images/{IMAGE}", tmp_path)
        checksum = f"sha256:{hashlib.sha256((tmp_path / IMAGE).read_bytes()).hexdigest()}"
        inside.apply(secret("workload", value=(world.lab.folder / "kubeconfig").read_text()))
        cluster = {"cluster": {"kubeconfigSecret": {"name": "workload"}}}
        inside.add_class(image={"url": f"{origin}/{IMAGE}", "checksum": checksum}, kubernetes=cluster)
        inside.until("Host", taken, reason="DuplicateServer", says="which Temper may not read")
        world.lab.fault(server, "no-boot")
        machine = inside.add_machine(host=server)
        inside.until("MetalMachine", machine, reason="AwaitingAgent")

        shutil.move(image, tmp_path / "withdrawn")  # so the second gateway cannot fetch it only now
        holder = release.kubectl("get", "leases", "-o=jsonpath={.items[*].spec.holderIdentity}")
        (leader,) = (watcher for watcher in watchers if watcher.has_logged(holder))
        for pod in (gateways[0], workers[0], leader):
            pod.stop(kill=False)
        assert holder not in release.kubectl("get", "leases", "-o=json")
        world.lab.fault(server, "no-boot", clear=True)
        inside.until_running(machine)
        assert world.account(server) == ("On", 2, 1, 0)
        assert outside.get("Host", server)["status"] == {"observedGeneration": -1}
        assert outside.all("Record") == []

        release.stop_pods()
        helm("uninstall", "temper", *release.helm_flags)
        assert release.kubectl("get", "deployments,statefulsets,serviceaccounts,roles", "-o=name") == ""
        assert "deletionTimestamp" not in release.kubectl("get", "crds", "-o=jsonpath={.items[*].metadata}")
        assert inside.get("MetalMachine", machine)["status"]["phase"] == "Running"


def test_a_confined_process_keeps_to_its_namespaces_whatever_its_rights(bare_world):
    async def read(kube):
        kube.keep_to([bare_world.namespace])
        assert await Records(kube).get(ServerRecord, bare_world.namespace, "x") is None
        with pytest.raises(KubeError, match="default is not among") as refusal:
            await Records(kube).get(ServerRecord, "default", "x")
        assert refusal.value.status == 403

    with_kube(bare_world.lab, read)
