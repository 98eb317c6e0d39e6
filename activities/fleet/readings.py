"""Records digests of the roles and playbooks that services use and that are installed at this site."""

import asyncio
from uuid import uuid4

from activities.fleet.plays import read_installed
from activities.runtime.definition import Scope, defn
from temper.api.node_service import NodeService
from temper.rules.fleet.installed import body_of, note_reading
from temper.state.fleet_record import RolloutRecord
from temper.state.service_record import ServiceFacts, ServiceRecord, ServiceRound


@defn
async def read_services(scope: Scope, round_: ServiceRound) -> None:
    for name in round_.services:
        await _read(scope, round_, name)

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
    reading = await read_installed(scope, round_.namespace, service.spec)
    owner = {
        "apiVersion": service.KIND.api_version,
        "kind": service.KIND.name,
        "name": name,
        "uid": service.metadata.uid,
    }

    def write(record: ServiceRecord) -> None:
        record.metadata.owner_references = [owner]  # a service has no workflow, so Kubernetes clears up after it
        note_reading(record.spec, body_of(service.spec), round_.site, round_.services[name], reading)

    if record is None:
        record = await scope.records.create(ServiceRecord, round_.namespace, ServiceFacts(name=name, id=str(uuid4())))
    await scope.records.update(record, write)
