"""Keeps the requests that wait in Temporal for a worker, so that status can show them."""

import asyncio
import contextlib
from collections.abc import Callable

from temper.clients.started import Started, started_by_hand
from temper.clients.temporal import TEMPORAL_ERRORS, Connection
from temper.rules.operations.requests import Pending
from temper.state.work import Ref
from workers.watcher.cache import Cache

LOOK_SECONDS = 2


class StartedByHand:
    def __init__(self, cache: Cache, temporal: Connection) -> None:
        self._cache = cache
        self._temporal = temporal
        self._found: Started = {}
        self.on_change: Callable[[Ref], None] = lambda _: None

    def of(self, ref: Ref) -> list[Pending]:
        return self._found.get((ref.namespace, ref.name), []) if ref.is_machine else []

    async def run(self) -> None:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            before = self._found
            with contextlib.suppress(*TEMPORAL_ERRORS):  # those last seen are still there when Temporal is back
                self._found = await started_by_hand(self._temporal.client)
            if changed := {key for key in {*before, *self._found} if before.get(key) != self._found.get(key)}:
                for resource in self._cache.resources():
                    if (resource.namespace, resource.name) in changed:
                        names = {"kind": resource.KIND.name, "namespace": resource.namespace, "name": resource.name}
                        self.on_change(Ref.model_validate(names))
