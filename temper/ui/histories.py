"""Reads histories in the background, since Temporal has no watch and may be slow or out of reach."""

import asyncio
import time
from dataclasses import dataclass

from temper.api.base import Resource
from temper.clients.watched import Watched
from temper.commands.diagnose.history import History, read_history
from temper.commands.diagnose.situation import label
from temper.ui.troubles import TROUBLES, trouble_of

RUNS = 5
KEPT = 50
PAUSE_SECONDS = 2
"""The least between two readings of one history."""
SETTLE_SECONDS = 10
"""For so long after an object's last change, its workflows may still end."""
REFRESH_SECONDS = 60
"""Temporal may come back, or begin a run, while no object changes."""


@dataclass
class _Reading:
    history: History | None = None
    versions: object = None
    changed: float = 0
    began: float = 0
    task: asyncio.Task[None] | None = None


class Histories:
    def __init__(self, kube: Watched) -> None:
        self._kube = kube
        self._readings: dict[tuple[str, str], _Reading] = {}

    def latest(self, resource: Resource, related: list[Resource]) -> History | None:
        """None until it has been read once. It is read again after any of these objects has changed."""
        key, time_now = (resource.namespace, label(resource)), time.monotonic()
        reading = self._readings.pop(key, _Reading())
        self._readings[key] = reading  # so the one that was looked at last is kept longest
        if len(self._readings) > KEPT:
            del self._readings[next(iter(self._readings))]
        if (versions := [one.metadata.resource_version for one in (resource, *related)]) != reading.versions:
            reading.versions, reading.changed = versions, time_now
        pause = PAUSE_SECONDS if reading.began < reading.changed + SETTLE_SECONDS else REFRESH_SECONDS
        if time_now > reading.began + pause and (reading.task is None or reading.task.done()):
            reading.began, reading.task = time_now, asyncio.create_task(self._read(reading, *key))
        return reading.history

    async def _read(self, reading: _Reading, namespace: str, target: str) -> None:
        try:
            reading.history = await read_history(self._kube, target, namespace, RUNS)
        except TROUBLES as error:
            reading.history = History(object=target, note=trouble_of(error).message)
        self._kube.changes += 1
