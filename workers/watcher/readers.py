"""Who must be told when an object changes. Whatever a reader asks for, present or not, it is told about."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar, cast

V = TypeVar("V")
Follow = Callable[[Hashable], None]

PAUSE_FOR_EACH_READER = 0.02
LONGEST_PAUSE = 20


class Readers:
    def __init__(self) -> None:
        self._readers: defaultdict[Hashable, set[tuple[Callable[..., None], Hashable]]] = defaultdict(set)
        self._topics: dict[tuple[Callable[..., None], Hashable], set[Hashable]] = {}
        self._shared: dict[Hashable, object] = {}

    def enrol(self, on_change: Callable[[V], None], subject: V) -> Follow:
        """In place of all that it has followed so far."""
        reader = (on_change, subject)
        self.forget(on_change, subject)
        topics = self._topics[reader] = set()

        def follow(topic: Hashable) -> None:
            topics.add(topic)
            self._readers[topic].add(reader)

        return follow

    def forget(self, on_change: Callable[[V], None], subject: V) -> None:
        for topic in self._topics.pop((on_change, subject), ()):
            self._readers[topic].discard((on_change, subject))
            if not self._readers[topic]:
                del self._readers[topic]

    def tell(self, topics: Iterable[Hashable]) -> None:
        for on_change, subject in [reader for topic in topics for reader in self._readers.get(topic, ())]:
            on_change(subject)

    def shared(self, topic: Hashable, compute: Callable[[Follow], V]) -> V:
        """Computed once for all its readers. The more they are, the later they hear that it is out of date."""
        if topic not in self._shared:
            self._shared[topic] = compute(self.enrol(self._outdate, topic))
        return cast(V, self._shared[topic])

    def _outdate(self, topic: Hashable) -> None:
        self.forget(self._outdate, topic)
        pause = min(len(self._readers.get(topic, ())) * PAUSE_FOR_EACH_READER, LONGEST_PAUSE)
        asyncio.get_running_loop().call_later(pause, self._drop, topic)

    def _drop(self, topic: Hashable) -> None:
        self._shared.pop(topic, None)
        self.tell([topic])
