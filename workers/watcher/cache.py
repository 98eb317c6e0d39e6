"""Keeps the watched objects, and tells their readers of each change."""

import functools
import itertools
from collections.abc import Awaitable, Callable
from typing import TypeVar, cast

import structlog

from temper.api.base import Json, Object, Resource
from temper.api.cluster_api import CLUSTERS, MACHINES, WATCH_FILTER
from temper.api.core import ConfigMap, Node, Secret
from temper.api.host_profile import HostProfile
from temper.api.infrastructure import TemperCluster, TemperMachine, TemperMachineTemplate
from temper.api.subnet import AddressLease
from temper.clients.cache import CACHED_KINDS
from temper.clients.informer import Informer, Key
from temper.clients.kubernetes import Kube
from temper.clients.profiles import NOT_INSTALLED
from temper.clients.reading import Unreadable, compact, parse_or_stand_in
from temper.rules.fleet.registry_mirrors import MachineConfig
from temper.runtime.settings import WatcherSettings
from temper.state.kinds import RECORD_OF
from temper.state.record import MachineRecord, Record
from temper.state.versions import Versions, key_of
from temper.state.work import Ref
from workers.watcher.view import OF_CLUSTER_API, RESOURCES, Clue, Reach, Store, Topic, View, keys_of

log = structlog.get_logger()

T = TypeVar("T", bound=Object)

_BY_VERSION: tuple[type[Object], ...] = (Secret, ConfigMap, MachineConfig)
"""Only their metadata is read."""
_RECORDS = {model.PREFIX: (kind, model) for kind, model in RECORD_OF.items() if kind not in OF_CLUSTER_API}


class Cache:
    def __init__(self, kube: Kube, settings: WatcherSettings) -> None:
        """All namespaces within reach are read even if it acts in one, since the lock on a server binds them all."""
        self._kube = kube
        self._settings = settings
        self._acts_only_in = [settings.namespace] if settings.namespace else settings.served_namespaces
        self._store = Store(settings.watch_filter)
        self.listeners: list[Callable[[Ref], None]] = []
        """Each is told whenever a resource or its own Record changes."""
        self._of_namespace = {served: self._informers_for(served) for served in settings.served_namespaces}
        self._shared = self._shared_informers()
        self.informers = [*self._shared, *itertools.chain(*self._of_namespace.values())]

    def _informer(
        self,
        model: type[Object],
        namespace: str | None = None,
        *,
        optional: bool = False,
        only_if: Callable[[], Awaitable[bool]] | None = None,
    ) -> Informer:
        return Informer(
            self._kube,
            model.KIND,
            functools.partial(self._put, model),
            namespace=namespace,
            only_metadata=model in _BY_VERSION,
            absent_on=NOT_INSTALLED if model is HostProfile else [404] if optional else [],
            only_if=only_if,
        )

    def _shared_informers(self) -> list[Informer]:
        settings = self._settings
        shared = [] if settings.served_namespaces else self._informers_for(None)
        if settings.served_namespaces and settings.own_namespace not in settings.served_namespaces:
            shared.append(self._informer(Record, settings.own_namespace))
        if settings.watch_machine_configs:
            shared.append(self._informer(MachineConfig, optional=True))
        if settings.watch_nodes:
            shared.append(self._informer(Node))
        else:
            self.note_reach("", False)  # its Nodes are unknown, which is not to say gone
        return shared

    def _informers_for(self, namespace: str | None) -> list[Informer]:
        """Until Temper is a provider, only one of Cluster API's kinds is asked for. Of two versions, one."""
        models: list[type[Object]] = [*RESOURCES.values(), Record, AddressLease, Secret, ConfigMap]
        informers = [self._informer(model, namespace) for model in models]

        def watch(model: type[Object], only_if: Callable[[], Awaitable[bool]] | None = None) -> Informer:
            informers.append(self._informer(model, namespace, optional=True, only_if=only_if))
            return informers[-1]

        if self._settings.watch_cluster_api:
            is_provider = watch(TemperMachine).is_served
            watch(TemperCluster, is_provider)
            watch(TemperMachineTemplate, is_provider)
            for newer, older in (MACHINES, CLUSTERS):
                watch(older, watch(newer, is_provider).is_absent)
        return informers

    async def until_current(self) -> None:
        """Half a picture would make present objects look absent. See also `is_whole`."""
        needed = [*self._shared, *self._of_namespace.get(self._settings.own_namespace, ())]
        while stale := [informer for informer in needed if not informer.current.is_set()]:
            await stale[0].current.wait()

    def is_whole(self, namespace: str) -> bool:
        """A namespace with watches of its own may refuse them, as when it is deleted. That must not stop the others."""
        return all(informer.current.is_set() for informer in self._of_namespace.get(namespace, ()))

    def is_current(self, namespace: str) -> bool:
        return self.is_whole(namespace) and all(informer.current.is_set() for informer in self._shared)

    def versions(self, namespace: str) -> Versions:
        """How far a worker's cache must have come to show all that this one does of a namespace."""
        home = self._settings.own_namespace
        informers = [*self._shared, *self._of_namespace.get(namespace, ()), *self._of_namespace.get(home, ())]
        return {
            key_of(informer.kind.name, place): informer.latest[place]
            for informer in informers
            for place in (namespace, "", *([home] if informer.kind == Record.KIND else []))
            if informer.kind.name in CACHED_KINDS and place in informer.latest
        }

    def view(self, on_change: Callable[[Ref], None], ref: Ref) -> View:
        return View(self._store, self._store.readers.enrol(on_change, ref))

    def glance(self) -> View:
        """For a reader that comes back by itself."""
        return View(self._store, lambda _: None)

    def everywhere(self, model: type[T]) -> list[T]:
        shelves = (
            shelf
            for (kind, at), shelf in self._store.objects.items()
            if kind is model and self._acts_in(at) and self.is_whole(at)
        )
        return [cast(T, obj) for shelf in shelves for obj in shelf.values()]

    def resources(self) -> list[Resource]:
        """All that this watcher acts on."""
        own = [found for model in RESOURCES.values() for found in self.everywhere(model)]
        of_api = (found for model in OF_CLUSTER_API.values() for found in self.everywhere(model))
        return own + [
            kind for kind in of_api if self._settings.watch_filter in ("", kind.metadata.labels.get(WATCH_FILTER))
        ]

    def being_deleted(self) -> list[Resource]:
        """Also where the picture is not whole."""
        kinds = (*RESOURCES.values(), TemperMachine)
        shelves = (shelf for (kind, at), shelf in self._store.objects.items() if kind in kinds and self._acts_in(at))
        return [cast(Resource, obj) for shelf in shelves for obj in shelf.values() if obj.deleting]

    def _acts_in(self, namespace: str) -> bool:
        return not self._acts_only_in or namespace in self._acts_only_in

    def store_node(self, cluster: str, key: Key, raw: Json | None) -> None:
        self._put(Node, (cluster, key[1]), raw)

    def note_reach(self, cluster: str, reached: bool) -> None:
        self._put(Reach, ("", cluster), {"metadata": {"name": cluster}, "spec": reached})

    def forget_cluster(self, cluster: str) -> None:
        self._put(Reach, ("", cluster), None)
        for name in list(self._store.objects[Node, cluster]):
            self._put(Node, (cluster, name), None)

    def forget(self, on_change: Callable[[Ref], None], ref: Ref) -> None:
        self._store.readers.forget(on_change, ref)

    def _put(self, model: type[Object], key: Key, raw: Json | None) -> None:
        namespace, name = key
        kind, subject = model.KIND.name, name
        if model is Record:
            prefix, _, subject = name.partition(".")
            kind, model = _RECORDS.get(prefix, (kind, model))
        shelf = self._store.objects[model, namespace]
        old = shelf.pop(name, None)
        if new := self._parse((model, namespace, name), raw):
            shelf[name] = new
        clues = self._reindex(model, key, keys_of(old), keys_of(new))

        if isinstance(record := new or old, MachineRecord):
            kind = record.spec.kind
        if (kind in RESOURCES or kind in OF_CLUSTER_API) and self._acts_in(namespace):
            for listener in self.listeners:
                listener(Ref.model_validate({"kind": kind, "namespace": namespace, "name": subject}))
        if _essence(old) != _essence(new):
            self._store.readers.tell([(model, namespace, name), (model, namespace, None), *clues])

    def _reindex(self, model: type[Object], key: Key, before: set[str], after: set[str]) -> list[Clue]:
        """Returns where the index has had the object, or has it now."""
        (namespace, name), index = key, self._store.index
        for index_key in before - after:
            index[clue := (model, namespace, (index_key,))].discard(name)
            if not index[clue]:
                del index[clue]
        for index_key in after - before:
            index.setdefault((model, namespace, (index_key,)), set()).add(name)
        return [(model, namespace, (key,)) for key in before | after]

    def _parse(self, topic: Topic, raw: Json | None) -> Object | None:
        model = topic[0]
        self._store.unreadable.pop(topic, None)
        if raw is None:
            return None
        if model in _BY_VERSION:
            raw["metadata"].pop("annotations", None)  # `kubectl apply` keeps a copy of a Secret's values there
        try:
            return compact(parse_or_stand_in(model, raw))
        except Unreadable as error:
            log.error("cannot read an object", error=str(error))
            self._store.unreadable[topic] = error.problem
            return None


def _essence(obj: Object | None) -> object:
    """What others may depend on. It leaves out heartbeats and echoes of status."""
    if obj is None or isinstance(obj, _BY_VERSION):
        return obj
    metadata = obj.metadata.model_copy(update={"resource_version": None})
    return metadata, getattr(obj, "spec", None), obj.status if isinstance(obj, (Node, *CLUSTERS)) else None
