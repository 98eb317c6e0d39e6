"""The simulated systems' kubelets: a Node that heartbeats, and runs pods in name only."""

import asyncio
import contextlib
from datetime import UTC, datetime

from temper.api.base import ZONE, Json, Kind, now
from temper.api.core import Node
from temper.clients.informer import Informer, Key
from temper.clients.kubernetes import Kube, KubeError, path_of
from temper.lab.rack.server import CPUS, MEMORY_GIB, Server
from temper.rules.nodes.matching import HOSTNAME

POD = Kind("Pod", "pods", "v1")
LEASE = Kind("Lease", "leases", "coordination.k8s.io/v1")
HEARTBEAT_SECONDS = 10
NO_PRESSURE = {
    "MemoryPressure": "KubeletHasSufficientMemory",
    "DiskPressure": "KubeletHasNoDiskPressure",
    "PIDPressure": "KubeletHasSufficientPID",
}
"""Cluster API calls no Node healthy that lacks one of these conditions."""
MERGE = "application/strategic-merge-patch+json"


class Cluster:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._healthy: set[str] = set()
        self._pods_due: dict[Key, Json] = {}
        self._news = asyncio.Event()

    async def run_kubelet(self, server: Server, meta_data: Json, info: Json) -> None:
        name, joined = meta_data["local-hostname"], None
        name = f"{name}-renamed" if "node-renamed" in server.faults else name
        try:
            while True:
                faulty, pause = "node-not-ready" in server.faults, HEARTBEAT_SECONDS
                try:
                    joined = await self._heartbeat(server, name, meta_data["zone"], info, joined, ready=not faulty)
                except KubeError:
                    pause = 1
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await server.until_fault("node-not-ready", present=not faulty)
        finally:
            self._healthy.discard(name)

    async def _heartbeat(
        self, server: Server, name: str, zone: str, info: Json, joined: str | None, *, ready: bool
    ) -> str:
        """Returns which cluster it has joined. Like a real kubelet, it does not bring back a Node that was deleted."""
        path = path_of(Node.KIND, name=name)
        status = _node_status(server, name, info, ready=ready)
        node = await self._kube.get(Node, "", name)
        if node is None or joined is None:
            cluster: str = (await self._kube.request("GET", "/api/v1/namespaces/kube-system"))["metadata"]["uid"]
            if node is None and cluster != joined:
                labels = {HOSTNAME: name, ZONE: zone, "kubernetes.io/os": "linux"}
                spec = {"providerID": f"k3s://{name}"} if "k3s-node" in server.faults else {}
                manifest = {"metadata": {"name": name, "labels": labels}, "spec": spec, "status": status}
                await self._kube.request("POST", path_of(Node.KIND), manifest)
            elif node is None:
                return cluster
            joined = cluster
        known = node.status.node_info if node else None
        if known and known.system_uuid != server.uuid and known.machine_id != info["machineID"]:
            raise KubeError(f"Node {name} is another server's", 403)
        if node and (node.ready, node.status.node_info.boot_id) != (ready, info["bootID"]):
            await self._kube.request("PATCH", f"{path}/status", {"status": status}, MERGE)
        await self._renew_lease(name)
        self._healthy = self._healthy | {name} if ready else self._healthy - {name}
        self._news.set()
        return joined

    async def _renew_lease(self, name: str) -> None:
        renewed = datetime.now(UTC).isoformat(timespec="microseconds")
        lease = {
            "apiVersion": LEASE.api_version,
            "kind": LEASE.name,
            "metadata": {"name": name},
            "spec": {"holderIdentity": name, "leaseDurationSeconds": 4 * HEARTBEAT_SECONDS, "renewTime": renewed},
        }
        query = {"fieldManager": "kubelet", "force": "true"}
        await self._kube.request(
            "PATCH", path_of(LEASE, "kube-node-lease", name), lease, "application/apply-patch+yaml", query=query
        )

    async def run_pods(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(Informer(self._kube, POD, self._notice_pod).run())
            while True:
                await self._news.wait()
                self._news.clear()
                for key, pod in list(self._pods_due.items()):
                    if pod["spec"]["nodeName"] in self._healthy:
                        with contextlib.suppress(KubeError):  # tried again at the next heartbeat
                            await self._tend_pod(key, pod)

    def _notice_pod(self, key: Key, pod: Json | None) -> None:
        self._pods_due.pop(key, None)
        if pod and pod["spec"].get("nodeName"):
            status = pod["status"]
            ready = any(
                (condition["type"], condition["status"]) == ("Ready", "True")
                for condition in status.get("conditions", [])
            )
            if "deletionTimestamp" in pod["metadata"] or not (ready or status["phase"] in ("Succeeded", "Failed")):
                self._pods_due[key] = pod
                self._news.set()

    async def _tend_pod(self, key: Key, pod: Json) -> None:
        path, metadata = path_of(POD, *key), pod["metadata"]
        if "deletionTimestamp" in metadata:
            await self._kube.request(
                "DELETE", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
            )
        else:
            status = {"phase": "Running", "conditions": [_ready_condition(True)]}
            await self._kube.request("PATCH", f"{path}/status", {"status": status}, MERGE)


def _ready_condition(ready: bool) -> Json:
    return {"type": "Ready", "status": str(ready), "lastTransitionTime": now().isoformat()}


def _node_status(server: Server, name: str, info: Json, *, ready: bool) -> Json:
    capacity = {"cpu": str(CPUS), "memory": f"{MEMORY_GIB}Gi", "pods": "110"}
    detail = {"reason": "KubeletReady" if ready else "KubeletNotReady", "lastHeartbeatTime": now().isoformat()}
    pressures = [
        _ready_condition(False) | detail | {"type": type_, "reason": reason} for type_, reason in NO_PRESSURE.items()
    ]
    return {
        "capacity": capacity,
        "allocatable": capacity,
        "addresses": [{"type": "InternalIP", "address": server.address}, {"type": "Hostname", "address": name}],
        "conditions": [*pressures, _ready_condition(ready) | detail],
        "nodeInfo": info | {"kubeletVersion": "simulated"},
    }
