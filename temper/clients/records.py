"""Reads and writes Records. Every write is a compare-and-swap."""

from collections.abc import Callable
from typing import TypeVar

from temper.api.base import GROUP, Metadata
from temper.api.problems import Superseded
from temper.clients.kubernetes import Conflict, Kube
from temper.state.record import Facts, Record

R = TypeVar("R", bound=Record)

RECORD_OF = f"{GROUP}/record-of"
RACES = 10


class Records:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube

    async def get(self, model: type[R], namespace: str, subject: str) -> R | None:
        return await self._kube.get(model, namespace, model.name_for(subject))

    async def list_all(self, model: type[R], namespace: str) -> list[R]:
        """Leaves out unreadable Records. Their objects then look Held, and block no other object."""
        return await self._kube.list_readable(model, namespace, labels=f"{RECORD_OF}={model.PREFIX}")

    async def create(self, model: type[R], namespace: str, facts: Facts) -> R:
        """Raises Conflict if the Record exists, so creating one also serves as a lock."""
        metadata = Metadata(name=model.name_for(facts.name), namespace=namespace, labels={RECORD_OF: model.PREFIX})
        return await self._kube.create(model(metadata=metadata, spec=facts))

    async def update(self, record: R, change: Callable[[R], None]) -> R:
        """Applies `change` to the latest version. It may run more than once, and may raise to refuse."""
        for _ in range(RACES):
            changed = record.model_copy(deep=True)
            change(changed)
            try:
                return record if changed == record else await self._kube.replace(changed)
            except Conflict:
                latest = await self._kube.get(type(record), record.namespace, record.name)
                if latest is None or latest.spec.id != record.spec.id:
                    raise Superseded(f"The Record {record.name} is gone.") from None
                record = latest
        raise Conflict(f"the Record {record.name} keeps changing", 409)
