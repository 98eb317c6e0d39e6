"""What the gateway answers to the agent. A report is in the Host's Record before it is acknowledged."""

import dataclasses
from collections.abc import Callable

from aiohttp import web

from temper.agent.stream import DAMAGED
from temper.api.base import digest, now
from temper.api.host import Host
from temper.api.machine_class import Image
from temper.api.problems import Blocked, Reason
from temper.api.reports import (
    AgentReport,
    Order,
    OrderResult,
    TicketCall,
)
from temper.clients.cache import CachedKube
from temper.clients.freshness import afresh, require_fresh
from temper.clients.image_login import read_login
from temper.clients.machines import read_machine
from temper.clients.records import Records
from temper.clients.tokens import Grant, Purpose, Signer
from temper.rules.hosts import inspection, inventory, network_boot
from temper.rules.hosts.bootability import note_architecture
from temper.rules.images.pins import public
from temper.rules.machines.lifecycle import may_hand_over
from temper.state.install import System
from temper.state.record import HostRecord
from workers.gateway.agent_log import AgentLog
from workers.gateway.contact import Contact
from workers.gateway.images import ImageCache
from workers.gateway.limits import body_of
from workers.gateway.lookups import Lookups, cached, operation_of, token_of
from workers.gateway.seed import seed_for
from workers.gateway.streams import send_stream

LONG_POLL_SECONDS = 20


class ForAgents:
    def __init__(self, kube: CachedKube, signer: Signer, images: ImageCache, contact: Callable[[], Contact]) -> None:
        self._kube = kube
        self._signer = signer
        self._images = images
        self._contact = contact
        self._records = Records(kube)
        self._lookups = Lookups(kube)

    async def take_ticket(self, request: web.Request, grant: Grant) -> web.Response:
        caller = digest(TicketCall.model_validate_json(await body_of(request)).secret)

        def take_call(record: HostRecord) -> None:
            operation_of(grant, record.spec)
            network_boot.take_call(record, caller, request.remote, now())

        record = await self._records.update(await self._lookups.record(grant), take_call)
        operation_of(grant, record.spec)  # which is over for a second caller
        return web.Response(text=self._signer.sign(dataclasses.replace(grant, purpose=Purpose.AGENT)))

    async def take_report(self, request: web.Request, grant: Grant) -> web.Response:
        record = await self._lookups.operation_record(grant)
        report = AgentReport.model_validate_json(await body_of(request))

        def store(record: HostRecord) -> None:
            operation = operation_of(grant, record.spec)
            if not report.repeats(operation.agent):
                inspection.start_afresh(operation, report)
                note_architecture(record.spec, report)
                inventory.note_report(record.spec, report, now())
            elif operation.order is None and operation.agent != report:
                operation.agent = report
                inventory.note_inventory(record.spec, report, report.inventory)

        await self._records.update(record, store)
        return web.Response()

    async def give_order(self, request: web.Request, grant: Grant) -> web.Response:
        record = await self._lookups.record(grant)
        operation = operation_of(grant, record.spec)
        if operation.agent is None or operation.agent.boot_id != request.query.get("boot"):
            raise web.HTTPConflict(text="report first")
        if operation.order and operation.result is None and await self._may_hand_over(record):
            image = public(operation.order.image) if operation.order.image else None
            return web.json_response(operation.order.model_copy(update={"image": image}).to_json())
        await self._kube.until_change(record, LONG_POLL_SECONDS)
        return web.Response(status=204)

    async def give_image(self, request: web.Request, grant: Grant) -> web.StreamResponse:
        _, order = await cached(lambda: self._open_write(grant))
        assert order.image
        source = Image(url=order.image.url, checksum=order.image.digest)
        source.credentials_secret = order.image.credentials_secret
        login = await read_login(self._kube, grant.namespace, source)
        try:
            image = await self._images.cache(source, login)
        except Blocked as blocked:
            if blocked.problem.reason == Reason.CHECKSUM_MISMATCH:
                raise web.HTTPUnprocessableEntity(text=blocked.problem.message) from None
            raise
        with self._images.reading(image, login) as stream:
            return await send_stream(request, stream)

    async def give_seed(self, request: web.Request, grant: Grant) -> web.Response:
        record, order = await self._open_write(grant)
        if operation_of(grant, record.spec).failure:
            require_fresh()
            # No user data while the install is failed, which may be months. The agent asks again until it is retried.
            raise web.HTTPServiceUnavailable(text="this install has failed")
        namespace, machine = record.namespace, await self._lookups.machine(record)
        host = await self._kube.get(Host, namespace, record.spec.name)
        install = record.spec.install
        if host is None or install is None or not machine.class_snapshot:
            require_fresh()
            raise web.HTTPServiceUnavailable(text="the Host or the machine's Record is missing")
        token = self._signer.sign(Grant(Purpose.FIRST_BOOT, namespace, host.name, order.install))
        call = self._contact().for_first_boot(token)
        if install.mirrored:
            call["install"] = order.install
            call["mirrorToken"] = self._signer.sign(Grant(Purpose.MIRROR, namespace, host.name, order.install))
        system, seed = await seed_for(self._kube, self._signer, machine, host, install, call)

        def note_system(record: HostRecord) -> None:
            if record.spec.install is None or record.spec.install.id != order.install:
                raise web.HTTPGone(text="this install is over")
            record.spec.install.system, record.spec.install.seeded = system, now()

        if {system, install.system} != {System.CLOUD_INIT}:
            await self._records.update(record, note_system)
        return web.Response(body=seed)

    async def take_result(self, request: web.Request, grant: Grant) -> web.Response:
        record = await self._lookups.operation_record(grant)
        result = OrderResult.model_validate_json(await body_of(request))

        def store(record: HostRecord) -> None:
            operation = operation_of(grant, record.spec)
            if operation.order is None or operation.order.id != result.order:
                raise web.HTTPConflict(text="no such order")
            if operation.agent and operation.result is None:
                inventory.note_inventory(record.spec, operation.agent, result.inventory)
            operation.result = operation.result or result

        order = operation_of(grant, (await self._records.update(record, store)).spec).order
        if result.error == DAMAGED and order and order.image:
            await self._images.evict_if_damaged(order.image)
        return web.Response()

    async def take_log(self, request: web.Request, grant: Grant) -> web.Response:
        record = await self._lookups.operation_record(grant)
        await self._lookups.keep_log(
            grant, record, AgentLog.model_validate_json(await body_of(request)).tail(token_of(request))
        )
        return web.Response()

    async def _open_write(self, grant: Grant) -> tuple[HostRecord, Order]:
        """User data and the image go only to an agent that is carrying out a write."""
        record = await self._lookups.record(grant)
        operation = operation_of(grant, record.spec)
        if operation.order is None or operation.order.action != "Write" or operation.result or record.spec.hold:
            raise web.HTTPConflict(text="no write is under way")
        return record, operation.order

    async def _may_hand_over(self, record: HostRecord) -> bool:
        namespace, facts = record.namespace, record.spec
        with afresh():
            if await self._records.get(HostRecord, namespace, facts.name) != record:
                return False  # the cache is behind, and the agent asks again once it has caught up
            host = await self._kube.get(Host, namespace, facts.name)
        machine, _ = await read_machine(self._kube, namespace, facts.claim.machine) if facts.claim else (None, None)
        return may_hand_over(machine, host, facts)
