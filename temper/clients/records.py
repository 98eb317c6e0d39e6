"""Reads and writes Records. Every write is a compare-and-swap."""

from collections.abc import Callable
from typing import TypeVar

from temper.api.base import Metadata
from temper.api.problems import Superseded
from temper.clients.freshness import afresh, freshness, require_fresh
from temper.clients.kubernetes import RECORD_OF, Conflict, Kube
from temper.state.record import Facts, Record

R = TypeVar("R", bound=Record)

RACES = 10


class Records:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube

    async def get(self, model: type[R], namespace: str, subject: str) -> R | None:
        return await self._kube.get(model, namespace, model.name_for(subject))

    async def list_all(self, model: type[R], namespace: str) -> list[R]:
        """Leaves out unreadable Records. Their objects then look Held, and block no other object."""
        return await self._kube.list_of(model, namespace)

    async def create(self, model: type[R], namespace: str, facts: Facts) -> R:
        """Raises Conflict if the Record exists, so creating one also serves as a lock."""
        metadata = Metadata(name=model.name_for(facts.name), namespace=namespace, labels={RECORD_OF: model.PREFIX})
        return await self._kube.create(model(metadata=metadata, spec=facts))

    async def update(self, record: R, change: Callable[[R], None]) -> R:
        """Applies `change` to the latest version. It may run more than once, and may raise to refuse."""
        written, key = freshness().written, (record.namespace, record.name)
        for _ in range(RACES):
            changed = record.model_copy(deep=True)
            change(changed)
            if changed == record:
                return record
            try:
                changed = await self._kube.replace(changed)
                written.add(key)
                return changed
            except Conflict:
                if key not in written:
                    require_fresh()  # whatever led to this change may have been decided on a stale Record
                with afresh():
                    latest = await self._kube.get(type(record), record.namespace, record.name)
                if latest is None or latest.spec.id != record.spec.id:
                    raise Superseded(f"The Record {record.name} is gone.") from None
                record = latest
        raise Conflict(f"the Record {record.name} keeps changing", 409)
