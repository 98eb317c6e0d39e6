"""Waits for the next change to objects that have just been read."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from temper.api.base import Json, Kind
from temper.clients.kubernetes import Kube, KubeError


@dataclass(frozen=True)
class Watch:
    """A watch that takes up where a read ended, so that no change is missed."""

    kube: Kube
    kind: Kind
    version: str
    fields: str = ""
    matters: Callable[[Json], bool] = lambda _: True
    namespace: str | None = None

    async def until_change(self, seconds: int) -> None:
        changes = self.kube.watch(
            self.kind, self.version, namespace=self.namespace, fields=self.fields, seconds=seconds
        )
        try:
            async with contextlib.aclosing(changes):
                async for change, raw in changes:
                    if change != "BOOKMARK" and self.matters(raw):
                        return
        except KubeError:
            await asyncio.sleep(min(seconds, 2))  # the next read says what is wrong, if anything is


async def until_any_change(watches: list[Watch], seconds: int) -> None:
    waits = [asyncio.create_task(watch.until_change(seconds)) for watch in watches]
    try:
        await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()


async def watch_over(kube: Kube, kind: Kind, name: str, namespace: str = "") -> Watch:
    fields = f"metadata.name={name}" + (f",metadata.namespace={namespace}" if namespace else "")
    _, version = await kube.list_raw(kind, namespace, fields=fields, only_metadata=True)
    return Watch(kube, kind, version, fields)
