"""The pods and volumes of one Node."""

import asyncio
import contextlib
from collections import Counter

from temper.api.base import Json
from temper.api.core import Node
from temper.api.workloads import Budget, Pod, VolumeAttachment, VolumeClaim
from temper.clients.kubernetes import Conflict, Kube, KubeError, path_of
from temper.clients.reading import parse, readable
from temper.clients.watches import Watch
from temper.rules.nodes.drain import Load, is_denial, workload_of


class Workloads:
    def __init__(self, cluster: Kube, node: str) -> None:
        self._cluster = cluster
        self._node = node
        self.watches: list[Watch] = []
        """A watch for each list that was read."""

    async def read(self) -> Load:
        pods, attachments = await self.residents()
        namespaces = {pod.namespace for pod in pods}
        raw, version = await self._cluster.list_raw(Budget.KIND)

        def nearby(budget: Json) -> bool:
            return budget["metadata"]["namespace"] in namespaces

        def covers_any(budget: Json) -> bool:
            found = readable(Budget, filter(nearby, [budget]))
            return any(one.covers(pod) for one in found for pod in pods)

        covering = {budget["metadata"]["uid"] for budget in raw if covers_any(budget)}

        def matters(budget: Json) -> bool:
            return budget["metadata"]["uid"] in covering or covers_any(budget)  # an edit may end its cover

        self.watches.append(Watch(self._cluster, Budget.KIND, version, matters=matters))
        # Without an attachment there is no detach to wait for, and so no need to know the volumes.
        volumes = await asyncio.gather(*(self._volumes(pod) for pod in pods if attachments))
        return Load(
            pods,
            readable(Budget, filter(nearby, raw)),  # only for messages: the API server enforces budgets
            frozenset(attachment.spec.source.persistent_volume_name for attachment in attachments),
            {pod.metadata.uid or "": found for pod, found in zip(pods, volumes, strict=False)},
            await self._ready_replicas([pod for pod in pods if pod.claims and pod.controller]),
        )

    async def _ready_replicas(self, pods: list[Pod]) -> dict[str, int]:
        ready: Counter[str] = Counter()
        workloads = set(map(workload_of, pods))

        def is_replica(pod: Json) -> bool:
            return workload_of(parse(Pod, pod)) in workloads

        for namespace in {pod.namespace for pod in pods}:
            raw, version = await self._cluster.list_raw(Pod.KIND, namespace)
            self.watches.append(Watch(self._cluster, Pod.KIND, version, f"metadata.namespace={namespace}", is_replica))
            ready.update(workload_of(pod) for item in raw if (pod := parse(Pod, item)).ready)
        return {workload: ready[workload] for workload in workloads}

    async def residents(self) -> tuple[list[Pod], list[VolumeAttachment]]:
        on_node = f"spec.nodeName={self._node}"
        (pods, pods_version), (attachments, attachments_version) = await asyncio.gather(
            self._cluster.list_raw(Pod.KIND, fields=on_node), self._cluster.list_raw(VolumeAttachment.KIND)
        )

        def here(attachment: Json) -> bool:
            return bool(attachment["spec"]["nodeName"] == self._node)

        self.watches = [
            Watch(self._cluster, Pod.KIND, pods_version, on_node),
            Watch(self._cluster, VolumeAttachment.KIND, attachments_version, matters=here),
        ]
        return [parse(Pod, pod) for pod in pods], [
            parse(VolumeAttachment, attachment) for attachment in attachments if here(attachment)
        ]

    async def _volumes(self, pod: Pod) -> list[str]:
        claims = await asyncio.gather(*(self._cluster.get(VolumeClaim, pod.namespace, name) for name in pod.claims))
        return [claim.spec.volume_name for claim in claims if claim and claim.spec.volume_name]

    async def evict(self, pod: Pod) -> str | None:
        """Uses the pod's own grace period. Returns the API server's message if the eviction is refused."""
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name},
            "deleteOptions": {"preconditions": {"uid": pod.metadata.uid}},
        }
        try:
            await self._cluster.request("POST", f"{path_of(Pod.KIND, pod.namespace, pod.name)}/eviction", eviction)
        except KubeError as error:
            if error.status is None:
                raise
            has_gone = error.status in (404, 409) and not is_denial(str(error))
            return None if has_gone else str(error) or f"HTTP {error.status}"
        return None

    async def remove(self, pods: list[Pod], attachments: list[VolumeAttachment]) -> None:
        """Deletes at once, bypassing disruption budgets. Only for a Node whose server is off."""
        for resident in (*pods, *attachments):
            with contextlib.suppress(Conflict):  # a newer object has taken the name
                await self._cluster.delete(resident, if_unchanged=False, at_once=True)

    async def remove_node(self, node: Node | None) -> None:
        await self.remove(*await self.residents())
        if node:
            await self._cluster.delete(node, if_unchanged=False)
