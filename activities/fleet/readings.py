"""Records what services use: the commit of a repository, or a digest of what is installed at this site."""

import asyncio
from uuid import uuid4

from activities.fleet.checkouts import read_repository
from activities.fleet.plays import read_installed
from activities.runtime.definition import Scope, defn
from temper.api.node_service import NodeService
from temper.clients import checkouts
from temper.rules.fleet.checkouts import note_checkout
from temper.rules.fleet.installed import body_of, note_reading
from temper.state.fleet_record import RolloutRecord
from temper.state.service_record import ServiceFacts, ServiceRecord, ServiceRound

AT_ONCE = 4


@defn
async def read_services(scope: Scope, round_: ServiceRound) -> None:
    limiter = asyncio.Semaphore(AT_ONCE)

    async def read(name: str) -> None:
        async with limiter:
            await _read(scope, round_, name)

    # One service's error is raised only when the others are through, so that none is left running.
    for outcome in await asyncio.gather(*map(read, round_.services), return_exceptions=True):
        if outcome:
            raise outcome

    def note(record: RolloutRecord) -> None:
        record.spec.sites_read = sorted({*record.spec.sites_read, round_.site})

    for name, id_ in round_.rollouts.items():
        record = await scope.records.get(RolloutRecord, round_.namespace, name)
        if record and record.spec.id == id_:
            await scope.records.update(record, note)


async def _read(scope: Scope, round_: ServiceRound, name: str) -> None:
    service, record = await asyncio.gather(
        scope.kube.get(NodeService, round_.namespace, name), scope.records.get(ServiceRecord, round_.namespace, name)
    )
    if service is None or service.deleting:
        return
    before, made = record.spec if record else None, None
    if service.spec.git:
        reading, made = await read_repository(scope, service, before, round_)
    else:
        reading = await read_installed(scope, round_.namespace, service.spec)

    def write(record: ServiceRecord) -> None:
        record.metadata.owner_references = [checkouts.owner(service)]
        note_reading(record.spec, body_of(service.spec), round_.site, round_.services[name], reading)
        note_checkout(record.spec, service.spec, before.checkout if before else None, made)

    if record is None:
        record = await scope.records.create(ServiceRecord, round_.namespace, ServiceFacts(name=name, id=str(uuid4())))
    record = await scope.records.update(record, write)
    known = [checkout for checkout in (before.checkout if before else None, made) if checkout]
    if known:
        await checkouts.sweep(scope.kube, service, record.spec.checkout, known)
