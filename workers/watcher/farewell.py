"""Lets the objects of a type go once its CRD is being deleted.

Their workflows do that too, but only while all of Temper's other types are still there, and CRDs go in any order.
"""

import asyncio
import contextlib

import structlog

from temper.api.base import FINALIZER, Resource
from temper.clients.cascades import discover
from temper.clients.kubernetes import Conflict, Kube, KubeError
from temper.rules.machines.cascades import is_terminating
from workers.watcher.cache import Cache

log = structlog.get_logger()

LOOK_SECONDS = 5


class Farewell:
    def __init__(self, cache: Cache, kube: Kube) -> None:
        self._cache = cache
        self._kube = kube

    async def run(self) -> None:
        seen: set[str | None] = set()
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            held = [resource for resource in self._cache.being_deleted() if FINALIZER in resource.metadata.finalizers]
            try:
                # Each has had one round for its own workflow, which also tells a member's set.
                await self._let_go([resource for resource in held if resource.metadata.uid in seen])
            except KubeError as error:
                log.warning("cannot let go of a type that is being removed", error=str(error))
            seen = {resource.metadata.uid for resource in held}

    async def _let_go(self, held: list[Resource]) -> None:
        versions = {version: await discover(self._kube, version) for version in {obj.KIND.api_version for obj in held}}
        for resource in held:
            entry = versions[resource.KIND.api_version].get(resource.KIND.name)
            if entry and is_terminating(entry):
                others = [finalizer for finalizer in resource.metadata.finalizers if finalizer != FINALIZER]
                with contextlib.suppress(Conflict):  # the next round has the newer version
                    await self._kube.patch(resource, {"metadata": {"finalizers": others}})
