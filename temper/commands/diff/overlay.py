"""A view of the cluster as it would be, through which the workflows' own readers can look."""

from collections.abc import AsyncIterator
from typing import Any

from temper.api.base import Json, Kind
from temper.clients.kubernetes import Kube

Key = tuple[Kind, str, str]


class Overlay(Kube):
    """It has no connection of its own, and so cannot write. An object that maps to None is absent."""

    def __init__(self, cluster: Kube, objects: dict[Key, Json | None]) -> None:
        self._cluster = cluster
        self._objects = objects

    async def get_raw(self, kind: Kind, namespace: str, name: str) -> Json | None:
        key = (kind, namespace, name)
        return self._objects[key] if key in self._objects else await self._cluster.get_raw(kind, namespace, name)

    async def pages(
        self, kind: Kind, namespace: str | None = None, **choice: Any
    ) -> AsyncIterator[tuple[list[Json], str]]:
        items, version = await self._cluster.list_raw(kind, namespace, **choice)
        found: dict[str, Json | None] = {item["metadata"]["name"]: item for item in items}
        found |= {key[2]: obj for key, obj in self._objects.items() if key[:2] == (kind, namespace)}
        yield [obj for obj in found.values() if obj], version
