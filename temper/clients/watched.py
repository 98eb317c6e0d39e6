"""A client that only reads, and answers each read from a watch. So to read again costs the API server nothing."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar, cast

from temper.api.base import Json, Kind, Object
from temper.clients.informer import Informer, Key
from temper.clients.kubernetes import TIMEOUT, WATCH_SECONDS, Kube, KubeError
from temper.clients.reading import Unreadable, parse_or_stand_in

T = TypeVar("T", bound=Object)

IDLE_SECONDS = 300
"""A watch that nobody has read for so long is closed."""
LOOK_SECONDS = 0.1
REFUSALS = (403, 404)


@dataclass(frozen=True)
class _Query:
    kind: Kind
    namespace: str
    labels: str = ""
    fields: str = ""


class _Watch:
    def __init__(self, kube: Kube, query: _Query, owner: "Watched") -> None:
        self.items: dict[Key, Json] = {}
        self.refusal: KubeError | None = None
        self.lost_since: datetime | None = None
        self.used = time.monotonic()
        self._parsed: dict[Key, Object] = {}
        self._owner = owner
        self._has_listed = False
        self._answered = asyncio.Event()
        choice: dict[str, Any] = {"namespace": query.namespace, "labels": query.labels, "fields": query.fields}
        self.informer = Informer(kube, query.kind, self._put, on_reach=self._note_reach, quiet=True, **choice)
        self.task = asyncio.create_task(self.informer.run())
        self.task.add_done_callback(self._note_end)

    @property
    def lost(self) -> tuple[datetime, str] | None:
        error, silent = self.informer.error, time.monotonic() - self.informer.asked
        if self.lost_since:
            is_logged_out = isinstance(error, KubeError) and error.status == 401
            return self.lost_since, f"{error}." + " Log in, and run `temper ui` again." * is_logged_out
        if silent > WATCH_SECONDS + TIMEOUT and not self.refusal:  # a login program may wait for a person without end
            why = "a watch is overdue. Look whether your kubeconfig's login waits for you."
            return datetime.now(UTC) - timedelta(seconds=silent), why
        return None

    async def ready(self) -> None:
        """Once it has listed, it goes on answering with what it last saw."""
        self.used = time.monotonic()
        await self._answered.wait()
        if error := self.refusal or (None if self._has_listed else self.informer.error):
            raise KubeError(str(error), getattr(error, "status", None))

    def parsed(self, model: type[T], key: Key) -> T:
        if type(self._parsed.get(key)) is not model:
            self._parsed[key] = parse_or_stand_in(model, self.items[key])
        return cast(T, self._parsed[key])

    def _put(self, key: Key, raw: Json | None) -> None:
        self._parsed.pop(key, None)
        if raw is None:
            self.items.pop(key, None)
        else:
            raw["metadata"].pop("managedFields", None)
            self.items[key] = raw
        self._owner.changes += 1

    def _note_reach(self, reached: bool) -> None:
        error = self.informer.error
        # An API server that is starting answers so too, and so a watch that has once worked keeps trying.
        if not (reached or self._has_listed) and isinstance(error, KubeError) and error.status in REFUSALS:
            self.refusal = error
            self.task.cancel()
        self._has_listed |= reached
        self.lost_since = None if reached or self.refusal else self.lost_since or datetime.now(UTC)
        self._owner.changes += 1
        self._answered.set()

    def _note_end(self, task: asyncio.Task[None]) -> None:
        if not (self.refusal or self._answered.is_set()):
            self.refusal = KubeError("its watch was closed" if task.cancelled() else repr(task.exception()))
            self._answered.set()


class Watched(Kube):
    def __init__(self, kube: Kube) -> None:
        """It has no connection of its own, and must be closed before `kube` is."""
        self._kube = kube
        self._watches: dict[_Query, _Watch] = {}
        self._offset: float | None = None
        self.address, self.default_namespace = kube.address, kube.default_namespace
        self.changes = 0
        """Rises whenever a read may give another answer."""

    async def __aexit__(self, *_: object) -> None:
        tasks = [watch.task for watch in self._watches.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    @property
    def lost(self) -> tuple[datetime, str] | None:
        """Since when some answer may be out of date, and why."""
        return min(filter(None, (watch.lost for watch in self._watches.values())), default=None)

    async def until_changed_from(self, changes: int) -> None:
        """Changes that come in quick succession end one wait."""
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            if self.changes != changes:
                return

    def ask_again(self) -> None:
        """Forgets what was refused, which is otherwise not asked for a second time."""
        self._watches = {query: watch for query, watch in self._watches.items() if not watch.refusal}

    def close_unused(self) -> None:
        for query, watch in list(self._watches.items()):
            if time.monotonic() - watch.used > IDLE_SECONDS:
                watch.task.cancel()
                del self._watches[query]
                self.changes += 1

    async def get_raw(self, kind: Kind, namespace: str, name: str) -> Json | None:
        if not name:
            return None
        whole = _Query(kind, namespace)
        by_name = _Query(kind, namespace, fields=f"metadata.name={name}")
        return (await self._watch(whole if self._running(whole) else by_name)).items.get((namespace, name))

    async def pages(
        self, kind: Kind, namespace: str | None = None, *, labels: str = "", fields: str = "", **_: bool
    ) -> AsyncIterator[tuple[list[Json], str]]:
        watch = await self._watch(_Query(kind, namespace or "", labels, fields))
        yield [watch.items[key] for key in _keys(watch, namespace)], str(watch.informer.version)

    async def list_all(self, model: type[T], namespace: str | None = None) -> list[T]:
        """The objects are shared between callers, so change none."""
        watch = await self._watch(_Query(model.KIND, namespace or ""))
        return [watch.parsed(model, key) for key in _keys(watch, namespace)]

    async def list_readable(self, model: type[T], namespace: str, *, labels: str = "") -> list[T]:
        watch, found = await self._watch(_Query(model.KIND, namespace, labels)), []
        for key in _keys(watch, namespace):
            with contextlib.suppress(Unreadable):
                found.append(watch.parsed(model, key))
        return [obj for obj in found if not getattr(obj, "fault", None)]

    async def clock_offset(self) -> float:
        if self._offset is None:
            self._offset = await self._kube.clock_offset()
        return self._offset

    async def request(self, method: str, path: str, *_: Any, **__: Any) -> Json:
        raise KubeError(f"no watch can answer {method} {path}")

    def _running(self, query: _Query) -> _Watch | None:
        """A watch of all namespaces serves each of them."""
        found = (self._watches.get(key) for key in (replace(query, namespace=""), query))
        return next((watch for watch in found if watch and not watch.refusal), None)

    async def _watch(self, query: _Query) -> _Watch:
        watch = self._running(query) or self._watches.get(query)
        if watch is None:
            watch = self._watches[query] = _Watch(self._kube, query, self)
        await watch.ready()
        return watch


def _keys(watch: _Watch, namespace: str | None) -> list[Key]:
    return sorted(key for key in watch.items if not namespace or key[0] == namespace)
