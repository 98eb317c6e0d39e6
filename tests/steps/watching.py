"""What the watcher would make of one namespace, from a listing: whose workflow is due, and each status."""

import asyncio
import functools

from temper.api.base import now
from temper.api.core import ConfigMap, Node, Secret
from temper.api.problems import Blocked
from temper.api.subnet import AddressLease
from temper.clients.kubeconfig import connect_with
from temper.clients.kubernetes import KubeError
from temper.clients.secrets import read_value
from temper.rules.kstatus import with_progress
from temper.rules.machines.classes import VALUE
from temper.rules.verdicts import Moment
from temper.runtime.settings import WatcherSettings
from temper.state.kinds import RECORD_OF
from temper.state.record import Record
from temper.state.work import Trigger
from workers.watcher.cache import Cache
from workers.watcher.clusters import Clusters
from workers.watcher.inputs import trigger_for
from workers.watcher.poller import Poller
from workers.watcher.reporter import Reporter, _status_of
from workers.watcher.started import StartedByHand
from workers.watcher.view import RESOURCES
from workers.watcher.waker import Waker


class Watching:
    def __init__(self, kube, namespace):
        self.kinds = [*RESOURCES.values(), Record, AddressLease, Secret, ConfigMap, Node]
        """A test of Cluster API adds its kinds."""
        self._kube, self._namespace = kube, namespace
        self._settings = WatcherSettings(namespace=namespace, allow_loopback=True)
        self._cache = cache = Cache(kube, self._settings)
        self._poller = Poller(cache, None, self._settings.power_poll_interval)
        waker = Waker(cache, None, self._settings.own_namespace)
        self._reporter = Reporter(cache, kube, waker, self._poller, StartedByHand(cache, None))
        self._refs, self._versions, self._written = {}, {}, set()
        self.note_writes_of(kube)
        cache.listeners[:] = [lambda ref: self._refs.setdefault(ref)]

    def note_writes_of(self, kube):
        request = kube.request

        async def noted(method, path, *arguments, **options):
            if method != "GET":
                self._written.update(path.split("/"))
            return await request(method, path, *arguments, **options)

        kube.request = noted

    async def read(self, *, everything=False):
        """Otherwise only what the gateway and the kubelets write, and what this process has written."""
        written, self._written = self._written | {Record.KIND.plural, Node.KIND.plural}, set()
        kinds = [model for model in self.kinds if everything or model.KIND.plural in written]
        places = [(model, None if model is Node else self._namespace) for model in kinds]
        places += [(Record, self._settings.own_namespace)] * (everything or self._settings.own_namespace in written)
        await asyncio.gather(*(self._list(*place) for place in places))
        destinations = self._settings.destinations()
        for (key, _), (namespace, secret) in Clusters(self._cache, self._kube, destinations)._wanted().items():
            self._cache.forget_cluster(key)
            try:
                connect = functools.partial(connect_with, destinations=destinations)
                async with await read_value(self._kube, namespace, secret, VALUE, connect) as cluster:
                    for raw in (await cluster.list_raw(Node.KIND))[0]:
                        self._cache.store_node(key, ("", raw["metadata"]["name"]), raw)
                self._cache.note_reach(key, True)
            except (Blocked, KubeError):
                self._cache.note_reach(key, False)

    async def _list(self, model, namespace):
        items, _ = await self._kube.list_raw(model.KIND, namespace)
        found = {(namespace or "", raw["metadata"]["name"]): raw for raw in items}
        versions = {key: raw["metadata"]["resourceVersion"] for key, raw in found.items()}
        before, self._versions[model, namespace] = self._versions.get((model, namespace), {}), versions
        for key in before | versions:
            if before.get(key) != versions.get(key):
                self._cache._put(model, key, found.get(key))

    def triggers(self):
        """Of each object that has not converged. One that is gone has the inputs "gone"."""
        view = self._cache.glance()
        for ref in [ref for ref in self._refs if ref.kind in RECORD_OF and ref.kind != "NodeService"]:
            resource, record = view.resource(ref), view.record(RECORD_OF[ref.kind], ref.namespace, ref.name)
            if (trigger := trigger_for(view, ref, self._settings.own_namespace)) is None:
                yield Trigger(ref=ref, inputs="gone", paused=resource is not None and resource.paused)
            elif not record or record.spec.handled != trigger.inputs:
                yield trigger

    async def write_status(self):
        view = self._cache.glance()
        for ref in self._refs:
            if resource := view.resource(ref):
                moment = Moment(now(), view.unreadable_record(ref), [], self._poller.readings_of(view, ref))
                status = with_progress(_status_of(view, resource, moment), resource.status, moment)
                await self._reporter._write(ref, resource, status)
