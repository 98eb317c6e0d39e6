"""Finds the Host and the operation that a short boot token stands for."""

import functools
from collections import OrderedDict
from dataclasses import replace

from temper.api.host import Host
from temper.clients.cache import CachedKube
from temper.clients.freshness import afresh, from_cache, require_fresh
from temper.clients.informer import Key
from temper.clients.records import Records
from temper.clients.tokens import Grant, hint_at
from temper.state.record import HostRecord

REMEMBERED = 50_000
_hint_at = functools.lru_cache(REMEMBERED)(hint_at)


class Grants:
    def __init__(self, kube: CachedKube) -> None:
        self._kube = kube
        self._known: OrderedDict[Grant, Grant] = OrderedDict()

    async def in_full(self, short: Grant) -> Grant | None:
        """None if no Host is in that operation. One that is returned may have ended since."""
        if short not in self._known:
            if (found := await self._find(short)) is None:
                require_fresh()
                return None
            if len(self._known) >= REMEMBERED:
                self._known.popitem(last=False)
            self._known[short] = found
        return self._known[short]

    async def _find(self, short: Grant) -> Grant | None:
        for namespace, host in await self._hosts_meant(short):
            record = await Records(self._kube).get(HostRecord, namespace, host)
            if record and record.spec.operation:
                grant = replace(short, namespace=namespace, host=host, subject=record.spec.operation.id)
                if grant.shortened() == short:
                    return grant
        return None

    async def _hosts_meant(self, short: Grant) -> list[Key]:
        """The API server is asked for all Hosts only if the cache has none that fits."""
        for source in (from_cache, afresh):
            with source():
                if meant := [key for key in await self._kube.keys(Host.KIND) if _hint_at(*key) == short.host]:
                    return meant
        return []
