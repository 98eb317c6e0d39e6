"""What an installed system tells the gateway. It is in the Host's Record before it is acknowledged."""

from aiohttp import web

from temper.api.base import now
from temper.api.reports import (
    FirstBoot,
    MirrorReport,
)
from temper.clients.cache import CachedKube
from temper.clients.records import Records
from temper.clients.tokens import Grant, Signer
from temper.rules.hosts.identity import is_server
from temper.rules.machines import mirror_health
from temper.rules.machines.cloud_init import errors_of, is_last_call
from temper.rules.machines.progress import note_first_boot
from temper.state.install import InstallState
from temper.state.record import HostRecord, MachineRecord
from workers.gateway.limits import body_of
from workers.gateway.lookups import Lookups


class ForSystems:
    def __init__(self, kube: CachedKube, signer: Signer) -> None:
        self._signer = signer
        self._records = Records(kube)
        self._lookups = Lookups(kube)

    async def take_first_boot(self, request: web.Request, grant: Grant) -> web.Response:
        call = FirstBoot.model_validate_json(await body_of(request))

        def store(record: HostRecord) -> None:
            facts, install = record.spec, record.spec.install
            if install is None or install.id != grant.subject or facts.hardware is None:
                raise web.HTTPGone(text="this install is over")
            if install.first_boot == call:
                return  # a repeat of a call whose answer was lost
            if install.state != InstallState.INSTALLED or not facts.operation or not facts.operation.installs:
                raise web.HTTPGone(text="this install awaits no call")
            if not is_server(facts.hardware, call.system_uuid, call.serials):
                raise web.HTTPForbidden(text="this install belongs to another server")
            if install.first_boot and is_last_call(install.first_boot):  # until then, user data may make new keys
                if install.first_boot.ssh_host_keys != call.ssh_host_keys:
                    raise web.HTTPForbidden(text="other SSH host keys are pinned")
                if not is_last_call(call) or errors_of(install):
                    return  # cloud-init's result stands
            install.first_boot = call
            if machine:
                note_first_boot(facts.operation, machine.spec, now())

        record = await self._lookups.record(grant)
        claim = record.spec.claim
        machine = await self._records.get(MachineRecord, record.namespace, claim.machine) if claim else None
        await self._records.update(record, store)
        return web.Response()

    async def take_mirror_report(self, request: web.Request, grant: Grant) -> web.Response:
        report = MirrorReport.model_validate_json(await body_of(request))

        def store(record: HostRecord) -> None:
            install = record.spec.install
            if install is None or install.id != grant.subject:
                raise web.HTTPGone(text="this install is over")
            mirror_health.note_report(install, report, now())

        await self._records.update(await self._lookups.record(grant), store)
        return web.json_response({"token": self._signer.sign(grant)})
