"""Lists one kind and follows its changes, through any outage."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from typing import Any

import structlog

from temper.api.base import Json, Kind
from temper.api.problems import Blocked
from temper.clients.kubernetes import TIMEOUT, WATCH_SECONDS, Kube, KubeError, Unreadable, version_of

log = structlog.get_logger()

SHORTEST_PAUSE = 0.25
MAX_PAUSE = 4.0
ABSENT_SECONDS = 5
ON_TIME = 3
"""The seconds by which a watch may miss the end that was asked for."""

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
        labels: str = "",
        fields: str = "",
        only_metadata: bool = False,
        on_reach: Callable[[bool], None] = lambda _: None,
        on_advance: Callable[[], None] = lambda: None,
        longest_pause: float = MAX_PAUSE,
        label: str | None = None,
        quiet: bool = False,
        absent_on: Collection[int] = (),
        only_if: Callable[[], Awaitable[bool]] | None = None,
    ) -> None:
        """`label` stands in the log for a cluster whose address and errors come from a Secret. `quiet` logs none.

        While the HTTP status is in `absent_on`, the kind has no objects and is asked for now and then.
        No request is made for the kind while `only_if` returns False.
        """
        self._only_if = only_if
        self._served: bool | None = None
        self._absent_on = absent_on
        self._on_reach = on_reach
        self._on_advance = on_advance
        self._longest_pause = longest_pause
        self._label = label
        self._quiet = quiet
        self._kube = kube
        self.kind = kind
        self._namespace = namespace
        self._on_change = on_change
        self._choice: dict[str, Any] = {"labels": labels, "fields": fields, "only_metadata": only_metadata}
        self._known: set[Key] = set()
        self.current = asyncio.Event()
        """Set while what was reported is whole and being kept up to date."""
        self.version = 0
        """All changes up to this version have been reported."""
        self.latest: dict[str, int] = {}
        """The version of the last change in each namespace."""
        self.error: Exception | None = None
        """Why it last lost its watch."""
        self.asked = time.monotonic()
        """When its latest list or watch began."""

    @property
    def is_following(self) -> bool:
        return self.current.is_set() and self._served is True

    @property
    def is_known_absent(self) -> bool:
        return self.current.is_set() and self._served is False

    async def run(self) -> None:
        pause = SHORTEST_PAUSE
        while True:
            began = time.monotonic()
            if not await self._is_wanted():
                self._served = None
                await self._while_absent()
                continue
            try:
                await self._list()
                self._served = True
                self.current.set()
                self._on_reach(True)
                while await self._is_wanted():
                    await self._follow()
            except (KubeError, Blocked, Unreadable) as error:  # the last two from a worker's check of the store
                status = error.status if isinstance(error, KubeError) else None
                if status in self._absent_on:
                    self._served = False
                    await self._while_absent()
                    continue
                # Always list again: after a restore of etcd, an old version can look valid and yield nothing.
                self.current.clear()
                self._on_advance()
                if status != 410:
                    self.error = error
                    self._on_reach(False)
                if status != 410 and not self._quiet:
                    log.warning("cannot watch", kind=self.kind.name, error=self._label or str(error))
                if time.monotonic() - began > TIMEOUT + ON_TIME:  # longer than a request that fails can take
                    pause = SHORTEST_PAUSE
                await asyncio.sleep(pause)
                pause = min(pause * 2, self._longest_pause)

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
        await asyncio.sleep(max(ABSENT_SECONDS, self._longest_pause))

    async def _list(self) -> None:
        """Reports each page as it comes. Only the last can show what is gone."""
        self.asked = time.monotonic()
        gone, latest, listed_at = set(self._known), dict[str, int](), 0
        async for page, version in self._kube.pages(self.kind, self._namespace, **self._choice):
            listed_at = int(version)
            for raw in page:
                gone.discard(key := _key(raw))
                latest[key[0]] = max(latest.get(key[0], 0), version_of(raw))
                self._report(key, raw)
        self.version, self.latest = listed_at, latest | {namespace: listed_at for namespace, _ in gone}
        for key in gone:
            self._report(key, None)

    async def _follow(self) -> None:
        self.asked, version = time.monotonic(), str(self.version)
        changes = self._kube.watch(self.kind, version, namespace=self._namespace, **self._choice)
        async for change, raw in changes:
            self.version = version_of(raw)
            if change != "BOOKMARK":
                self.latest[_key(raw)[0]] = self.version
                self._report(_key(raw), None if change == "DELETED" else raw)
            self._on_advance()
        # The API server has stopped, or this process was frozen. Either leaves time for a restore of etcd.
        if abs(time.monotonic() - self.asked - WATCH_SECONDS) > ON_TIME:
            raise KubeError("the watch did not end on time", 410)

    def _report(self, key: Key, raw: Json | None) -> None:
        if raw is None:
            self._known.discard(key)
        else:
            self._known.add(key)
        try:
            self._on_change(key, raw)
        except Exception:  # one bad object must not end the watch of all
            log.exception("cannot take in an object", kind=self.kind.name, namespace=key[0], name=key[1])


def _key(raw: Json) -> Key:
    return raw["metadata"].get("namespace", ""), raw["metadata"]["name"]
