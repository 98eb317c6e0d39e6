"""The objects of one kind, as a watch keeps them for the cache."""

import asyncio
import contextlib
import math
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar, cast

from pydantic_core import to_json

from temper.api.base import Json, Kind, Object
from temper.api.core import Secret
from temper.clients.informer import Informer, Key
from temper.clients.kubernetes import PAGE, Kube, version_of
from temper.clients.reading import Unreadable, compact, decode, parse_or_stand_in
from temper.state.record import Record

T = TypeVar("T", bound=Object)

LONGEST_PAUSE = 30
"""Between tries to list. Readers ask the API server meanwhile, so there is no hurry."""
CATCH_UP_SECONDS = 1
IMPATIENT_SECONDS = 5
PARSED_SECONDS = 60


@dataclass(slots=True)
class Entry:
    version: int
    packed: bytes | None
    """Compressed JSON, which takes a fraction of the room. None: a Secret yet to be read."""
    parsed: Object | None = None

    def read(self) -> Json:
        """Each reader gets its own copy."""
        assert self.packed
        return cast(Json, decode(zlib.decompress(self.packed)))


def _pack(raw: Json) -> bytes:
    return zlib.compress(to_json(raw), level=1)


class Shelf:
    def __init__(self, kube: Kube, kind: Kind, namespace: str, *, optional: bool = False) -> None:
        """`optional`: the cluster may lack the kind, or Temper the right to it."""
        self._entries: defaultdict[str, dict[str, Entry]] = defaultdict(dict)
        self._on_demand = kind == Secret.KIND  # so that a process holds only those that it has had to read
        self._advanced = asyncio.Event()
        self._forgetting: asyncio.TimerHandle | None = None
        self._lagged_at = -math.inf
        self.listeners: list[Callable[[Key, Json | None], None]] = []
        """Each is told of every change."""
        self.answered = 0
        """The latest version that the API server has given this process, for a read or for a write."""
        self.informer = Informer(
            kube,
            kind,
            self._put,
            namespace=namespace,
            only_metadata=self._on_demand,
            absent_on=[403, 404] if optional else [],
            on_reach=self._start_over,
            on_advance=self._wake_readers,
            longest_pause=LONGEST_PAUSE,
        )

    def entry(self, namespace: str, name: str) -> Entry | None:
        return self._entries.get(namespace, {}).get(name)

    def keys(self) -> list[Key]:
        return [(namespace, name) for namespace, entries in self._entries.items() for name in entries]

    def pages(self, namespace: str) -> Iterator[list[Json]]:
        """At least one."""
        entries = [entry for _, entry in sorted(self._entries.get(namespace, {}).items()) if entry.packed]
        for first in range(0, len(entries) or 1, PAGE):
            yield [entry.read() for entry in entries[first : first + PAGE]]

    def all_parsed(self, model: type[T], namespace: str) -> list[T]:
        """The objects are shared between callers, so change none. A Record that cannot be read is left out."""
        prefix, found = model.name_for("") if issubclass(model, Record) else "", []
        for name, entry in self._entries.get(namespace, {}).items():
            if name.startswith(prefix) and entry.packed:
                with contextlib.suppress(Unreadable):
                    entry.parsed = entry.parsed or compact(parse_or_stand_in(model, entry.read()))
                    found.append(cast(T, entry.parsed))
        if self._forgetting:
            self._forgetting.cancel()
        self._forgetting = asyncio.get_running_loop().call_later(PARSED_SECONDS, self._forget_parsed)
        return found

    def fill(self, raw: Json) -> None:
        entry = self.entry(raw["metadata"].get("namespace", ""), raw["metadata"]["name"])
        if entry and entry.packed is None and entry.version == version_of(raw):
            entry.packed = _pack(raw)

    async def has_reached(self, version: int) -> bool:
        """Waits a moment for the watch. One that has just been too slow is not waited for again."""
        is_patient = time.monotonic() > self._lagged_at + IMPATIENT_SECONDS
        reached = await self.until(lambda: self.informer.version >= version, CATCH_UP_SECONDS * is_patient)
        if is_patient and not reached and self.informer.is_following:
            self._lagged_at = time.monotonic()
        return reached

    async def until(self, condition: Callable[[], bool], seconds: float) -> bool:
        """False if the time runs out, or the watch breaks."""
        if not condition():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while self.informer.is_following and not condition():
                        await self._advanced.wait()
        return self.informer.is_following and condition()

    def _put(self, key: Key, raw: Json | None) -> None:
        namespace, name = key
        if raw is not None:
            self._entries[namespace][name] = Entry(version_of(raw), None if self._on_demand else _pack(raw))
        elif self._entries[namespace].pop(name, None) and not self._entries[namespace]:
            del self._entries[namespace]
        for listener in self.listeners:
            listener(key, raw)

    def _start_over(self, _: bool) -> None:
        self.answered = min(self.answered, self.informer.version)  # a restore of etcd sets versions back

    def _wake_readers(self) -> None:
        self._advanced.set()
        self._advanced = asyncio.Event()

    def _forget_parsed(self) -> None:
        for entries in self._entries.values():
            for entry in entries.values():
                entry.parsed = None
