"""Lists of a namespace's objects, kept by watch while in use, so that a burst of machines shares one listing.

A list is no older than anything of its kind that this process has read or written there. It may lack what others have
written since. So it serves to choose, and a create or a compare-and-swap must confirm the choice.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import TypeVar, cast

from temper.api.base import Json, Kind, Object
from temper.api.problems import Waiting
from temper.clients.kubernetes import Kube, KubeError, version_of
from temper.clients.reading import Unreadable, parse_or_stand_in
from temper.state.record import Record

T = TypeVar("T", bound=Object)
V = TypeVar("V")

CATCH_UP_SECONDS = 2


class ListCache:
    def __init__(self) -> None:
        self._lists: dict[tuple[Kind, str], _WatchedList] = {}

    async def list_all(self, kube: Kube, model: type[T], namespace: str) -> list[T]:
        """The objects are shared between callers, so change none. A Record that cannot be read is left out."""
        key = model.KIND, namespace
        if key not in self._lists:
            self._lists[key] = _WatchedList(kube, *key)
        await self._lists[key].catch_up()
        return self._lists[key].parsed(model)

    async def decide(self, namespace: str, attempt: Callable[[], Awaitable[V]]) -> V:
        """Tries again on fresh lists before it waits: a change that the cache lacks will not be signalled again."""
        with contextlib.suppress(Waiting):
            return await attempt()
        await self.renew(namespace)
        return await attempt()

    async def renew(self, namespace: str) -> None:
        await asyncio.gather(*(watched.renew() for (_, at), watched in self._lists.items() if at == namespace))


class _WatchedList:
    def __init__(self, kube: Kube, kind: Kind, namespace: str) -> None:
        self._kube = kube
        self._kind = kind
        self._namespace = namespace
        self._raw: dict[str, Json] = {}
        self._parsed: dict[str, Object] = {}
        self._version = 0
        self._advanced = asyncio.Event()
        self._watch: asyncio.Task[None] | None = None
        self._in_use = False
        self._listing = asyncio.Lock()
        self._lists_begun = self._last_list_done = 0

    async def catch_up(self) -> None:
        self._in_use = True
        wanted = self._kube.newest_seen.get((self._kind, self._namespace), 0)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CATCH_UP_SECONDS):
                while self._watch and self._version < wanted:
                    await self._advanced.wait()
        if self._watch is None or self._version < wanted:
            await self._list()

    async def renew(self) -> None:
        if self._watch:  # without a watch, the next reader lists anyway
            await self._list()

    def parsed(self, model: type[T]) -> list[T]:
        prefix, found = model.name_for("") if issubclass(model, Record) else "", []
        for name, raw in self._raw.items():
            if name.startswith(prefix):
                with contextlib.suppress(Unreadable):
                    self._parsed[name] = self._parsed.get(name) or parse_or_stand_in(model, raw)
                    found.append(cast(T, self._parsed[name]))
        return found

    async def _list(self) -> None:
        """Callers that arrive during a listing share the next one, since the running one may predate their call."""
        asked = self._lists_begun
        async with self._listing:
            if self._last_list_done > asked:
                return
            self._lists_begun += 1
            self._kube.newest_seen.pop((self._kind, self._namespace), None)  # a restore of etcd sets versions back
            items, version = await self._kube.list_raw(self._kind, self._namespace)
            listed = {raw["metadata"]["name"]: raw for raw in items}
            self._parsed = {name: obj for name, obj in self._parsed.items() if listed.get(name) == self._raw[name]}
            self._raw, self._last_list_done = listed, self._lists_begun
            if self._watch:
                self._watch.cancel()
            self._watch = asyncio.create_task(self._follow())
            self._advance_to(int(version))

    async def _follow(self) -> None:
        with contextlib.suppress(KubeError):  # the next reader lists, and meets the error if it lasts
            while True:
                self._in_use = False
                async for change, raw in self._kube.watch(self._kind, str(self._version), namespace=self._namespace):
                    name = raw["metadata"].get("name", "")
                    self._parsed.pop(name, None)
                    if change == "DELETED":
                        self._raw.pop(name, None)
                    elif change != "BOOKMARK":
                        self._raw[name] = raw
                    self._advance_to(version_of(raw))
                if not self._in_use:
                    break
        self._watch, self._raw, self._parsed = None, {}, {}
        self._advance_to(0)

    def _advance_to(self, version: int) -> None:
        self._version = version
        self._advanced.set()
        self._advanced = asyncio.Event()
