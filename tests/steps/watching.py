"""What the watcher would make of one namespace, from listings: whose workflow is due, and each status."""

import asyncio
import contextlib
import functools

from temper.api.base import now
from temper.api.core import ConfigMap, Node, Secret
from temper.api.problems import Blocked
from temper.api.subnet import AddressLease
from temper.clients.kubeconfig import connect_with
from temper.clients.kubernetes import KubeError, path_of, version_of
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
    def __init__(self, kube, namespace, note_listing):
        self.kinds = [*RESOURCES.values(), Record, AddressLease, Secret, ConfigMap, Node]
        """A test of Cluster API adds its kinds."""
        self._kube, self._namespace, self._note_listing = kube, namespace, note_listing
        self._settings = WatcherSettings(namespace=namespace, allow_loopback=True)
        self._cache = cache = Cache(kube, self._settings)
        self._poller = Poller(cache, None, self._settings.power_poll_interval)
        waker = Waker(cache, None, self._settings.own_namespace)
        self._reporter = Reporter(cache, kube, waker, self._poller, StartedByHand(cache, None))
        self._refs, self._versions, self._watches = {}, {}, {}
        self._listed_at = {}
        """The version of each kind and namespace that is not known to have changed since it was listed."""
        self.note_writes_of(kube)
        cache.listeners[:] = [lambda ref: self._refs.setdefault(ref)]

    def note_writes_of(self, kube):
        request = kube.request

        async def noted(method, path, *arguments, **options):
            try:
                return await request(method, path, *arguments, **options)
            finally:
                if method != "GET":
                    self.note_write(path)

        kube.request = noted

    def note_write(self, path):
        """Its watch would tell of it too, but perhaps only after the next round."""
        for model, namespace in list(self._listed_at):
            if path.startswith(path_of(model.KIND, namespace)):
                self._listed_at.pop((model, namespace), None)

    def doubt_everything(self):
        self._listed_at.clear()

    async def close(self):
        for watch in self._watches.values():
            watch.cancel()
        await asyncio.gather(*self._watches.values(), return_exceptions=True)

    async def read(self):
        """Lists each kind that has changed."""
        places = [(model, None if model is Node else self._namespace) for model in self.kinds]
        places.append((Record, self._settings.own_namespace))
        await asyncio.gather(*(self._list(*place) for place in places if place not in self._listed_at))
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
        place = model, namespace
        self._listed_at[place] = 0  # a change while it is being listed takes this away
        items, version = await self._kube.list_raw(model.KIND, namespace)
        if place in self._listed_at:
            self._listed_at[place] = int(version)
        if place not in self._watches or self._watches[place].done():
            self._watches[place] = asyncio.create_task(self._watch(model, namespace, version))
        found = {(namespace or "", raw["metadata"]["name"]): raw for raw in items}
        versions = {key: raw["metadata"]["resourceVersion"] for key, raw in found.items()}
        before, self._versions[place] = self._versions.get(place, {}), versions
        self._note_listing(path_of(model.KIND, namespace), {name: version for (_, name), version in versions.items()})
        for key in before | versions:
            if before.get(key) != versions.get(key):
                self._cache._put(model, key, found.get(key))

    async def _watch(self, model, namespace, version):
        place = model, namespace
        with contextlib.suppress(KubeError):
            async for type_, raw in self._kube.watch(model.KIND, version, namespace=namespace, only_metadata=True):
                if type_ != "BOOKMARK" and version_of(raw) > self._listed_at.get(place, 0):
                    self._listed_at.pop(place, None)
        self._listed_at.pop(place, None)  # the next listing starts another watch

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
