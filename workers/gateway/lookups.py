"""What a request's token leads to. Where that is gone, each of these raises the answer."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from aiohttp import web

from temper.api.problems import Superseded
from temper.clients.cache import CachedKube
from temper.clients.freshness import cached_first
from temper.clients.records import Records
from temper.clients.tokens import Grant
from temper.rules.hosts import network_boot
from temper.state.operation import Operation
from temper.state.record import HostFacts, HostRecord, MachineFacts, MachineRecord

V = TypeVar("V")


class Lookups:
    def __init__(self, kube: CachedKube) -> None:
        self._records = Records(kube)

    async def operation_record(self, grant: Grant) -> HostRecord:
        record = await self.record(grant)
        operation_of(grant, record.spec)
        return record

    async def record(self, grant: Grant) -> HostRecord:
        if record := await self._records.get(HostRecord, grant.namespace, grant.host):
            return record
        raise web.HTTPGone(text="the Host is gone")

    async def machine(self, record: HostRecord) -> MachineFacts:
        claim = record.spec.claim
        machine = await self._records.get(MachineRecord, record.namespace, claim.machine) if claim else None
        if claim is None or machine is None or machine.spec.id != claim.id:
            raise web.HTTPServiceUnavailable(text="the machine's Record is missing")
        return machine.spec

    async def keep_log(self, grant: Grant, record: HostRecord, lines: list[str]) -> None:
        def store(record: HostRecord) -> None:
            operation_of(grant, record.spec).log = lines

        await self._records.update(record, store)


async def cached(attempt: Callable[[], Awaitable[V]]) -> V:
    """A refusal is final to an agent or a BMC, so none is given on the cache's word."""
    return await cached_first(attempt, web.HTTPGone, web.HTTPConflict, web.HTTPForbidden, Superseded)


def token_of(request: web.Request) -> str:
    return request.match_info.get("token") or request.headers.get("Authorization", "").removeprefix("Bearer ")


def operation_of(grant: Grant, facts: HostFacts) -> Operation:
    if facts.operation is None or network_boot.token_subject(facts.operation) != grant.subject:
        raise web.HTTPGone(text="this operation is over")
    return facts.operation
