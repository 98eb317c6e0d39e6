"""Lists one kind and follows its changes, through any outage."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from temper.api.base import Json, Kind
from temper.clients.kubernetes import Kube, KubeError

log = structlog.get_logger()

MAX_PAUSE = 4.0
ABSENT_SECONDS = 5

Key = tuple[str, str]


class Informer:
    """Calls `on_change` with each object's namespace and name, and its content or None once it is gone."""

    def __init__(
        self,
        kube: Kube,
        kind: Kind,
        on_change: Callable[[Key, Json | None], None],
        *,
        namespace: str | None = None,
        only_metadata: bool = False,
        on_reach: Callable[[bool], None] = lambda _: None,
        label: str | None = None,
        optional: bool = False,
        only_if: Callable[[], Awaitable[bool]] | None = None,
    ) -> None:
        """`label` stands in the log for a cluster whose address and errors come from a Secret.

        An `optional` kind has no objects while its CRD is absent, and is watched from when that appears.
        No request is made for the kind while `only_if` returns False.
        """
        self._only_if = only_if
        self._served: bool | None = None
        self._optional = optional
        self._on_reach = on_reach
        self._label = label
        self._kube = kube
        self._kind = kind
        self._namespace = namespace
        self._on_change = on_change
        self._only_metadata = only_metadata
        self._known: set[Key] = set()
        self.current = asyncio.Event()
        """Set while what was reported is whole and being kept up to date."""

    async def run(self) -> None:
        pause = 0.25
        while True:
            if not await self._is_wanted():
                self._served = None
                await self._while_absent()
                continue
            try:
                version = await self._list()
                self._served = True
                self.current.set()
                self._on_reach(True)
                while await self._is_wanted():
                    version = await self._follow(version)
                    pause = 0.25
            except KubeError as error:
                if self._optional and error.status == 404:
                    self._served = False
                    await self._while_absent()
                    continue
                # Always list again: after a restore of etcd, an old version can look valid and yield nothing.
                self.current.clear()
                if error.status != 410:
                    self._on_reach(False)
                    log.warning("cannot watch", kind=self._kind.name, error=self._label or str(error))
                await asyncio.sleep(pause)
                pause = min(pause * 2, MAX_PAUSE)

    async def is_served(self) -> bool:
        await self.current.wait()
        return self._served is True

    async def is_absent(self) -> bool:
        """True only once the API server has said that it does not serve the kind."""
        await self.current.wait()
        return self._served is False

    async def _is_wanted(self) -> bool:
        return self._only_if is None or await self._only_if()

    async def _while_absent(self) -> None:
        for key in list(self._known):
            self._report(key, None)
        self.current.set()
        await asyncio.sleep(ABSENT_SECONDS)

    async def _list(self) -> str:
        items, version = await self._kube.list_raw(self._kind, self._namespace, only_metadata=self._only_metadata)
        listed = {_key(item): item for item in items}
        for key in self._known | listed.keys():
            self._report(key, listed.get(key))
        return version

    async def _follow(self, version: str) -> str:
        changes = self._kube.watch(self._kind, version, namespace=self._namespace, only_metadata=self._only_metadata)
        async for change, raw in changes:
            version = raw["metadata"]["resourceVersion"]
            if change != "BOOKMARK":
                self._report(_key(raw), None if change == "DELETED" else raw)
        return version

    def _report(self, key: Key, raw: Json | None) -> None:
        if raw is None:
            self._known.discard(key)
        else:
            self._known.add(key)
        try:
            self._on_change(key, raw)
        except Exception:  # one bad object must not end the watch of all
            log.exception("cannot take in an object", kind=self._kind.name, namespace=key[0], name=key[1])


def _key(raw: Json) -> Key:
    return raw["metadata"].get("namespace", ""), raw["metadata"]["name"]
