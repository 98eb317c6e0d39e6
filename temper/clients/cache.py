"""A process's informer cache, and the Kubernetes client that reads from it.

The cache only ever saves a request. While its watch is broken, or lags behind what the reader has seen, the API server
answers in its place.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import Any, Protocol, TypeVar

from kubernetes.aio.client.configuration import Configuration

from temper.api.base import Json, Kind, Object
from temper.api.console_request import ConsoleRequest
from temper.api.core import Node, Secret
from temper.api.host import Host
from temper.api.host_profile import HostProfile
from temper.api.infrastructure import TemperMachine
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClass
from temper.api.subnet import AddressLease, Subnet
from temper.clients.freshness import freshness
from temper.clients.informer import Key
from temper.clients.kubernetes import Kube, KubeError, version_of
from temper.clients.shelf import Shelf
from temper.clients.watches import Watch
from temper.state.record import Record
from temper.state.versions import key_of, learn

T = TypeVar("T", bound=Object)

NAMESPACED: tuple[type[Object], ...] = (
    *(Host, HostProfile, MachineClass, MetalMachine, TemperMachine),
    *(Subnet, AddressLease, Record, Secret),
)
_OPTIONAL = (TemperMachine, HostProfile, ConsoleRequest)
CACHED_KINDS = frozenset(model.KIND.name for model in NAMESPACED) | {Node.KIND.name}


class Listing(Protocol):
    """`CachedKube.recent`, or `Kube.list_of`."""

    async def __call__(self, model: type[T], namespace: str) -> list[T]: ...


class Cache:
    def __init__(self) -> None:
        self._shelves: dict[tuple[str, str], Shelf] = {}

    def follow(self, kube: Kube, models: Iterable[type[Object]], namespaces: list[str]) -> None:
        """No `namespaces` means all."""
        for model in models:
            for namespace in namespaces or [""]:
                shelf = Shelf(kube, model.KIND, namespace, optional=model in _OPTIONAL)
                self._shelves.setdefault((model.KIND.name, namespace), shelf)

    async def run(self) -> None:
        await asyncio.gather(*(shelf.informer.run() for shelf in self._shelves.values()))

    def shelf(self, kind: str, namespace: str) -> Shelf | None:
        return self._shelves.get((kind, "")) or self._shelves.get((kind, namespace))

    def shelves_of(self, kind: Kind) -> dict[str, Shelf]:
        """By namespace."""
        return {namespace: shelf for (name, namespace), shelf in self._shelves.items() if name == kind.name}

    async def caught_up(self, kind: Kind, namespace: str, *, with_process: bool) -> Shelf | None:
        """The shelf, once it has all that the task has seen; and `with_process`, all that this process has."""
        if (shelf := self.shelf(kind.name, namespace)) is None:
            return None
        wanted = max(freshness().seen.get(key_of(kind.name, namespace), 0), shelf.answered * with_process)
        return shelf if await shelf.has_reached(wanted) else None

    def note(self, answer: Json) -> None:
        metadata = answer.get("metadata") or {}
        kind, namespace = answer.get("kind", ""), metadata.get("namespace", "")
        if metadata.get("resourceVersion") and (shelf := self.shelf(kind, namespace)):
            learn(freshness().seen, {key_of(kind, namespace): version_of(answer)})
            shelf.answered = max(shelf.answered, version_of(answer))
            shelf.fill(answer)


class CachedKube(Kube):
    def __init__(self, configuration: Configuration, namespace: str = "default") -> None:
        super().__init__(configuration, namespace)
        self.cache = Cache()

    async def get_raw(self, kind: Kind, namespace: str, name: str) -> Json | None:
        if shelf := await self._shelf(kind, namespace):
            if (entry := shelf.entry(namespace, name)) is None:
                return None
            if entry.packed:
                learn(freshness().seen, {key_of(kind.name, namespace): entry.version})
                return entry.read()
        return await super().get_raw(kind, namespace, name)

    async def pages(
        self, kind: Kind, namespace: str | None = None, **choice: Any
    ) -> AsyncIterator[tuple[list[Json], str]]:
        is_whole = kind != Secret.KIND and not any(choice.values())
        if is_whole and (shelf := await self._shelf(kind, namespace or "")) and (namespace or kind == Node.KIND):
            version = str(shelf.informer.version)
            for page in shelf.pages(namespace or ""):
                yield page, version
        else:
            async for answer in super().pages(kind, namespace, **choice):
                yield answer

    async def recent(self, model: type[T], namespace: str) -> list[T]:
        """Lists from the cache in any task, since in a burst a list for each machine would cost too much.

        The objects are shared, so change none. They serve to choose: a create or a compare-and-swap must confirm that.
        """
        if shelf := await self.cache.caught_up(model.KIND, namespace, with_process=True):
            return shelf.all_parsed(model, namespace)
        shelf = self.cache.shelf(model.KIND.name, namespace)
        if shelf and shelf.informer.is_known_absent and key_of(model.KIND.name, namespace) not in freshness().seen:
            return []
        return await self.list_of(model, namespace)

    async def keys(self, kind: Kind) -> list[Key]:
        """The namespace and name of each object that the process follows."""
        found: list[Key] = []
        for namespace, shelf in self.cache.shelves_of(kind).items():
            if freshness().cached:
                found += shelf.keys()
                continue
            try:
                items, _ = await self.list_raw(kind, namespace, only_metadata=True)
                found += [(raw["metadata"]["namespace"], raw["metadata"]["name"]) for raw in items]
            except KubeError as error:
                if not (namespace and error.status == 403):  # a namespace that is deleted takes its Roles with it
                    raise
        return found

    async def until_change(self, obj: Object, seconds: int) -> None:
        version = obj.metadata.resource_version or ""

        def has_changed() -> bool:
            assert shelf
            entry = shelf.entry(obj.namespace, obj.name)
            return shelf.informer.version >= int(version) and (entry is None or entry.version != int(version))

        shelf = self.cache.shelf(obj.KIND.name, obj.namespace)
        if shelf and shelf.informer.is_following:
            await shelf.until(has_changed, seconds)
        else:
            watch = Watch(self, obj.KIND, version, f"metadata.name={obj.name}", namespace=obj.namespace)
            await watch.until_change(seconds)

    async def request(self, method: str, path: str, *arguments: Any, **options: Any) -> Json:
        answer = await super().request(method, path, *arguments, **options)
        self.cache.note(answer)
        return answer

    async def _shelf(self, kind: Kind, namespace: str) -> Shelf | None:
        wanted = freshness()
        if not wanted.cached or kind in wanted.afresh:
            return None
        # A task that has been told of no versions, such as a request to the gateway, goes by the process's.
        return await self.cache.caught_up(kind, namespace, with_process=not wanted.seen)
