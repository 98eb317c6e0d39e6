"""Pods, budgets and volumes on a machine's Node, and a way to its cluster that can be cut."""

import contextlib
import json
import socket
import socketserver
import threading

from tests.support import eventually

HOSTNAME = "kubernetes.io/hostname"
CLUSTER_WIDE = (
    "Node",
    "PersistentVolume",
    "VolumeAttachment",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "CustomResourceDefinition",
    "MachineConfig",
)
CONTAINERS = [{"name": "main", "image": "none"}]


def url_of(world, api_version, kind, name=""):
    root = "api/v1" if api_version == "v1" else f"apis/{api_version}"
    scope = "" if kind in CLUSTER_WIDE else f"/namespaces/{world.namespace}"
    plural = f"{kind.lower()}s".replace("policys", "policies")
    return f"https://{world.lab.folder.address('kubernetes')}/{root}{scope}/{plural}/{name}".rstrip("/")


def create(world, *objects):
    options = {
        "params": {"fieldManager": "test", "force": "true"},
        "headers": {"Content-Type": "application/apply-patch+yaml"},
    }
    for obj in objects:
        url = url_of(world, obj["apiVersion"], obj["kind"], obj["metadata"]["name"])
        response = world.api.patch(url, data=json.dumps(obj), **options)
        assert response.ok, response.text


def pods(world, app=""):
    return [pod for pod in world.all("Pod") if pod["metadata"]["labels"]["app"].startswith(app)]


def until_pods_run(world, app, count):
    eventually(lambda: [pod["status"]["phase"] for pod in pods(world, app)] == ["Running"] * count)
    return pods(world, app)


def workload(world, node, app, kind="Deployment", **pod_spec):
    """One replica that can run only on `node`."""
    template = {
        "metadata": {"labels": {"app": app}},
        "spec": {"containers": CONTAINERS, "nodeSelector": {HOSTNAME: node}, **pod_spec},
    }
    spec = {"selector": {"matchLabels": {"app": app}}, "template": template}
    create(world, {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": app}, "spec": spec})
    return until_pods_run(world, app, 1)[0]["metadata"]["name"]


def budget(world, app, **spec):
    spec["selector"] = {"matchLabels": {"app": app}}
    create(world, {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec})

    def counted():
        found = world.api.get(url_of(world, "policy/v1", "PodDisruptionBudget", app)).json()
        return found["status"]["observedGeneration"] == found["metadata"]["generation"]

    eventually(counted)


def guarded_pod(world, node, app="db"):
    """A pod whose budget allows no eviction."""
    pod = workload(world, node, app)
    budget(world, app, minAvailable=1)
    return pod


def attach(world, node, name):
    """A claim and its volume, attached to the Node. The lab has no CSI driver, so nothing detaches it."""
    volume, storage = f"{world.namespace}-{name}", {"storage": "1Gi"}
    shared = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    driver = {"driver": "disks.example.com", "volumeHandle": volume}
    attachment = {"attacher": driver["driver"], "nodeName": node, "source": {"persistentVolumeName": volume}}
    objects = [
        ("v1", "PersistentVolume", volume, shared | {"capacity": storage, "csi": driver}),
        ("v1", "PersistentVolumeClaim", name, shared | {"resources": {"requests": storage}, "volumeName": volume}),
        ("storage.k8s.io/v1", "VolumeAttachment", volume, attachment),
    ]
    create(world, *({"apiVersion": a, "kind": k, "metadata": {"name": n}, "spec": s} for a, k, n, s in objects))
    return volume


def attachments(world):
    found = world.api.get(url_of(world, "storage.k8s.io/v1", "VolumeAttachment")).json()["items"]
    names = [attachment["metadata"]["name"] for attachment in found]
    return [name for name in names if name.startswith(f"{world.namespace}-")]


def is_cordoned(world, node):
    return world.get("Node", node)["spec"].get("unschedulable", False)


def set_condition(world, node, type_, status):
    change = {"status": {"conditions": [{"type": type_, "status": status, "reason": "SetByTest"}]}}
    world.kubectl("patch", "node", node, "--subresource=status", "-p", json.dumps(change))


class Uplink(socketserver.ThreadingTCPServer):
    """Leads to the lab's API server, so that to Temper it is another cluster."""

    daemon_threads = True

    def __init__(self, lab):
        super().__init__(("127.0.0.1", 0), None)
        self._target = lab.folder.plan.ports["kubernetes"]
        self._open, self._up = [], True
        here = f"127.0.0.1:{self.server_address[1]}"
        self.kubeconfig = (lab.folder / "pki/worker.kubeconfig").read_text().replace(f"127.0.0.1:{self._target}", here)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, near, _):
        if self._up:
            with socket.create_connection(("127.0.0.1", self._target)) as far:
                self._open += [near, far]
                threading.Thread(target=_pump, args=(far, near), daemon=True).start()
                _pump(near, far)

    def set(self, *, up):
        self._up = up
        while not up and self._open:
            with contextlib.suppress(OSError):
                self._open.pop().shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.shutdown()
        self.set(up=False)
        self.server_close()


def _pump(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_RDWR)
