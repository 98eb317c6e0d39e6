"""Watches the Nodes of every other cluster that a machine belongs to."""

import asyncio
import functools

import structlog

from temper.api.core import Node, Secret
from temper.api.fields import SecretKeyRef
from temper.api.problems import Blocked
from temper.clients.informer import MAX_PAUSE, Informer
from temper.clients.kubeconfig import connect_with
from temper.clients.kubernetes import Kube, KubeError
from temper.clients.secrets import read_value
from temper.rules.machines.classes import VALUE
from temper.rules.network.destinations import Destinations
from temper.state.record import MachineRecord
from workers.watcher.cache import Cache
from workers.watcher.view import cluster_key

log = structlog.get_logger()

SCAN_SECONDS = 1


class Clusters:
    def __init__(self, cache: Cache, kube: Kube, destinations: Destinations) -> None:
        self._connect = functools.partial(connect_with, destinations=destinations)
        self._cache = cache
        self._kube = kube

    async def run(self) -> None:
        watches: dict[tuple[str, str | None], asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                await self._cache.until_current()
                wanted = self._wanted()
                for key, version in watches.keys() - wanted.keys():
                    watches.pop((key, version)).cancel()
                    self._cache.forget_cluster(key)
                for key, version in wanted.keys() - watches.keys():
                    watches[key, version] = tasks.create_task(self._watch(key, *wanted[key, version]))
                await asyncio.sleep(SCAN_SECONDS)

    def _wanted(self) -> dict[tuple[str, str | None], tuple[str, SecretKeyRef]]:
        """By each Secret's version too, so that a new kubeconfig gets a new watch."""
        wanted, view = {}, self._cache.glance()
        for record in self._cache.everywhere(MachineRecord):
            kubernetes = record.spec.class_snapshot.kubernetes if record.spec.class_snapshot else None
            if kubernetes and (ref := kubernetes.cluster.kubeconfig_secret):
                secret = view.get(Secret, record.namespace, ref.name)
                key = cluster_key(record.namespace, kubernetes.cluster)
                wanted[key, secret.version if secret else None] = record.namespace, ref
        return wanted

    async def _watch(self, key: str, namespace: str, ref: SecretKeyRef) -> None:
        reached = functools.partial(self._cache.note_reach, key)
        while True:
            try:
                async with await read_value(self._kube, namespace, ref, VALUE, self._connect) as cluster:
                    store = functools.partial(self._cache.store_node, key)
                    await Informer(cluster, Node.KIND, store, on_reach=reached, label=key).run()
            except Exception as error:  # whatever one namespace's cluster answers must not stop the others
                if not isinstance(error, Blocked | KubeError):
                    log.warning("cannot watch", kind=Node.KIND.name, error=f"{key}: {type(error).__name__}")
                reached(False)
                await asyncio.sleep(MAX_PAUSE)
