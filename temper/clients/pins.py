"""Reads the image that each class has pinned, in the form in which drift compares it with an install."""

from collections.abc import Iterable

from temper.clients.kubernetes import Kube
from temper.clients.records import Records
from temper.rules.fleet.drift import PINNED
from temper.state.class_record import ClassRecord
from temper.state.install import Parts


async def read_pins(kube: Kube, namespace: str, classes: Iterable[str]) -> dict[str, Parts]:
    verdicts = {
        record.spec.name: record.spec.verdict for record in await Records(kube).list_all(ClassRecord, namespace)
    }
    pins = {name: {PINNED: verdict.pinned} for name, verdict in verdicts.items() if verdict and verdict.pinned}
    return {name: pins.get(name, {}) for name in classes}
