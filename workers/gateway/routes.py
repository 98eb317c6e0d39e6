"""What the gateway answers. A report is in the Host's Record before it is acknowledged."""

import asyncio
import contextlib
import dataclasses
import functools
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from temper.api.base import digest, now
from temper.api.fields import Architecture
from temper.api.host import Host
from temper.api.machine_class import Image, MachineClass
from temper.api.problems import Blocked, Reason, Superseded
from temper.api.reports import (
    AgentReport,
    FirstBoot,
    GatewayOffer,
    ImageRequest,
    ImageState,
    Order,
    OrderResult,
    TicketCall,
)
from temper.clients.cache import CachedKube
from temper.clients.freshness import afresh, cached_first, require_fresh
from temper.clients.image_login import read_login
from temper.clients.kubernetes import KubeError, Unreadable
from temper.clients.machines import read_machine
from temper.clients.records import Records
from temper.clients.tokens import Grant, Purpose, Signer
from temper.ramdisk.slot import BootIso, Overflow, fill
from temper.rules.hosts import inspection, inventory, network_boot
from temper.rules.hosts.bootability import architecture_of, note_architecture
from temper.rules.hosts.identity import is_server
from temper.rules.images.pins import public
from temper.rules.machines.cloud_init import errors_of, is_last_call
from temper.rules.machines.lifecycle import may_hand_over
from temper.rules.machines.progress import note_first_boot
from temper.state.operation import Operation
from temper.state.record import HostFacts, HostRecord, InstallState, MachineFacts, MachineRecord
from temper.state.setup import Flash
from workers.gateway import ranges
from workers.gateway.agent_log import AgentLog
from workers.gateway.contact import Contact
from workers.gateway.grants import Grants
from workers.gateway.idle_connections import IdleConnections
from workers.gateway.images import Asker, ImageCache
from workers.gateway.limits import CALLS, ISO_READS, MAX_BODY, Throttle, body_of
from workers.gateway.seed import seed_for

log = structlog.get_logger()

LONG_POLL_SECONDS = 20

V = TypeVar("V")
Route = Callable[[web.Request, Grant], Awaitable[web.StreamResponse]]


class Routes:
    def __init__(
        self,
        kube: CachedKube,
        signer: Signer,
        images: ImageCache,
        isos: dict[Architecture, BootIso],
        contact: Contact,
        *,
        boots_network: bool = False,
    ) -> None:
        self._kube = kube
        self._records = Records(kube)
        self._signer = signer
        self._grants = Grants(kube)
        self._images = images
        self._isos = isos
        self._offer = GatewayOffer(network_boot=boots_network, architectures=list(isos))
        self._contact = contact
        self.idle_connections = IdleConnections()

    def renew_contact(self, contact: Contact) -> None:
        self._contact = contact

    def app(self) -> web.Application:
        app = web.Application(middlewares=[_answer_errors], client_max_size=MAX_BODY)
        calls = Throttle(CALLS)
        worker = functools.partial(self._guarded, Purpose.WORKER, None)
        bmc = functools.partial(self._guarded, Purpose.AGENT, Throttle(ISO_READS))
        agent = functools.partial(self._guarded, Purpose.AGENT, calls)
        flasher = functools.partial(self._guarded, Purpose.FIRMWARE, Throttle(ISO_READS))
        caller = functools.partial(self._guarded, Purpose.TICKET, calls)
        system = functools.partial(self._guarded, Purpose.FIRST_BOOT, calls)
        app.add_routes(
            [
                web.get("/v1/check", worker(self.check)),
                web.post("/v1/images", worker(self.cache_image)),
                web.get("/v1/boot/{token}/temper.iso", bmc(self.boot_iso)),
                web.get("/v1/firmware/{token}/{name}", flasher(self.give_firmware)),
                web.post("/v1/agent/ticket", caller(_from_cache(self.take_ticket))),
                web.post("/v1/agent/report", agent(_from_cache(self.take_report))),
                web.get("/v1/agent/order", agent(_from_cache(self.give_order))),
                web.get("/v1/agent/image", agent(self.give_image), allow_head=False),
                web.get("/v1/agent/seed", agent(_from_cache(self.give_seed))),
                web.post("/v1/agent/result", agent(_from_cache(self.take_result))),
                web.put("/v1/agent/log", agent(_from_cache(self.take_log))),
                web.post("/v1/first-boot", system(_from_cache(self.take_first_boot))),
            ]
        )
        return app

    def _guarded(
        self,
        purpose: Purpose,
        throttle: Throttle | None,
        handler: Route,
    ) -> Handler:
        """Until the token has passed, no body is read and Kubernetes is not asked."""

        async def handle(request: web.Request) -> web.StreamResponse:
            grant = self._signer.verify(_token(request), purpose)
            if grant is None:
                refusal = web.HTTPUnauthorized(text="the token is not valid")
                refusal.force_close()
                raise refusal
            async with throttle.admit(grant) if throttle else contextlib.nullcontext():
                with self.idle_connections.serving(request.protocol.peername):
                    return await handler(request, await self._in_full(grant) if grant.is_short else grant)

        return handle

    async def _in_full(self, short: Grant) -> Grant:
        if grant := await _cached(lambda: self._grants.in_full(short)):
            return grant
        raise web.HTTPGone(text="this operation is over")

    # For workers

    async def check(self, request: web.Request, grant: Grant) -> web.Response:
        return web.json_response(self._offer.to_json())

    async def cache_image(self, request: web.Request, grant: Grant) -> web.Response:
        image = ImageRequest.model_validate_json(await body_of(request))

        async def class_still_wants() -> bool:
            try:
                found = await self._kube.get(MachineClass, image.namespace, image.machine_class or "")
            except (KubeError, Unreadable):
                return True
            return found is not None and (found.spec.image.url, found.spec.image.checksum) == (
                image.url,
                image.checksum,
            )

        asker = Asker(f"{image.namespace}/{image.machine_class}", class_still_wants) if image.machine_class else None
        try:
            login = await read_login(self._kube, image.namespace, image)
            if image.pinned:
                state = await self._images.cache_pinned(image, image.pinned, login, asker)
            else:
                state = ImageState(image=await self._images.cache(image, login, asker, as_is=image.is_firmware))
        except Blocked as blocked:
            state = ImageState(problem=blocked.problem)
        return web.json_response(state.to_json())

    # For BMCs

    async def boot_iso(self, request: web.Request, grant: Grant) -> web.StreamResponse:
        iso, slot = await _cached(lambda: self._iso_and_slot(_token(request), grant))
        return await ranges.send(request, iso.size, functools.partial(iso.read, slot), "application/x-iso9660-image")

    async def _iso_and_slot(self, token: str, grant: Grant) -> tuple[BootIso, bytes]:
        record = await self._operation_record(grant)
        if not _operation(grant, record.spec).media:
            require_fresh()
        host = await self._kube.get(Host, grant.namespace, grant.host)
        if host is None or (iso := self._isos.get(architecture_of(host, record.spec))) is None:
            raise web.HTTPGone(text="there is no agent for this Host")
        try:
            return iso, await self.slot_for(record, {"token": token})
        except Overflow as overflow:
            require_fresh()
            # A BMC shows nobody the answer's text, so the reason also goes into both logs.
            log.error("cannot serve the boot ISO", namespace=grant.namespace, host=grant.host, error=str(overflow))
            await self._keep_log(grant, record, [f"gateway: {overflow}"])
            raise web.HTTPUnprocessableEntity(text=str(overflow)) from None

    async def give_firmware(self, request: web.Request, grant: Grant) -> web.StreamResponse:
        """The fetch is in the Record before a byte goes. So a flash without one can safely be sent again."""

        def flash_in(record: HostRecord) -> Flash:
            if flash := next((known for known in record.spec.flashes if known.id == grant.subject), None):
                return flash
            raise web.HTTPGone(text="this flash is over")

        def note_fetch(record: HostRecord) -> None:
            flash_in(record).fetched |= request.method == "GET"

        with afresh():
            record = await self._record(grant)
            source = flash_in(record).file.source
            login = await read_login(self._kube, grant.namespace, source)
            file = await self._images.cache(source, login, as_is=True)
            with self._images.reading(file, login, as_is=True) as stream:
                await self._records.update(record, note_fetch)
                return await _send_file(request, stream)

    async def slot_for(self, record: HostRecord, credential: dict[str, str]) -> bytes:
        # A machine's network is fixed before its first boot, so each range of one boot is cut from the same slot.
        network = None if record.spec.own_operation else (await self._machine(record)).network
        return fill(self._contact.for_agent(credential, network))

    # For the agent

    async def take_ticket(self, request: web.Request, grant: Grant) -> web.Response:
        caller = digest(TicketCall.model_validate_json(await body_of(request)).secret)

        def take_call(record: HostRecord) -> None:
            _operation(grant, record.spec)
            network_boot.take_call(record, caller, request.remote, now())

        record = await self._records.update(await self._record(grant), take_call)
        _operation(grant, record.spec)  # which is over for a second caller
        return web.Response(text=self._signer.sign(dataclasses.replace(grant, purpose=Purpose.AGENT)))

    async def take_report(self, request: web.Request, grant: Grant) -> web.Response:
        record = await self._operation_record(grant)
        report = AgentReport.model_validate_json(await body_of(request))

        def store(record: HostRecord) -> None:
            operation = _operation(grant, record.spec)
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
        record = await self._record(grant)
        operation = _operation(grant, record.spec)
        if operation.agent is None or operation.agent.boot_id != request.query.get("boot"):
            raise web.HTTPConflict(text="report first")
        if operation.order and operation.result is None and await self._may_hand_over(record):
            image = public(operation.order.image) if operation.order.image else None
            return web.json_response(operation.order.model_copy(update={"image": image}).to_json())
        await self._kube.until_change(record, LONG_POLL_SECONDS)
        return web.Response(status=204)

    async def give_image(self, request: web.Request, grant: Grant) -> web.StreamResponse:
        _, order = await _cached(lambda: self._open_write(grant))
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
            return await _send_file(request, stream)

    async def give_seed(self, request: web.Request, grant: Grant) -> web.Response:
        record, order = await self._open_write(grant)
        if _operation(grant, record.spec).failure:
            require_fresh()
            # No user data while the install is failed, which may be months. The agent asks again until it is retried.
            raise web.HTTPServiceUnavailable(text="this install has failed")
        namespace, machine = record.namespace, await self._machine(record)
        host = await self._kube.get(Host, namespace, record.spec.name)
        install = record.spec.install
        if host is None or install is None or not machine.class_snapshot:
            require_fresh()
            raise web.HTTPServiceUnavailable(text="the Host or the machine's Record is missing")
        token = self._signer.sign(Grant(Purpose.FIRST_BOOT, namespace, host.name, order.install))
        call = self._contact.for_first_boot(token)
        return web.Response(body=await seed_for(self._kube, self._signer, machine, host, install, call))

    async def take_result(self, request: web.Request, grant: Grant) -> web.Response:
        record = await self._operation_record(grant)
        result = OrderResult.model_validate_json(await body_of(request))

        def store(record: HostRecord) -> None:
            operation = _operation(grant, record.spec)
            if operation.order is None or operation.order.id != result.order:
                raise web.HTTPConflict(text="no such order")
            if operation.agent and operation.result is None:
                inventory.note_inventory(record.spec, operation.agent, result.inventory)
            operation.result = operation.result or result

        await self._records.update(record, store)
        return web.Response()

    async def take_log(self, request: web.Request, grant: Grant) -> web.Response:
        record = await self._operation_record(grant)
        await self._keep_log(grant, record, AgentLog.model_validate_json(await body_of(request)).tail(_token(request)))
        return web.Response()

    # For the installed system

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

        record = await self._record(grant)
        claim = record.spec.claim
        machine = await self._records.get(MachineRecord, record.namespace, claim.machine) if claim else None
        await self._records.update(record, store)
        return web.Response()

    async def _operation_record(self, grant: Grant) -> HostRecord:
        record = await self._record(grant)
        _operation(grant, record.spec)
        return record

    async def _record(self, grant: Grant) -> HostRecord:
        if record := await self._records.get(HostRecord, grant.namespace, grant.host):
            return record
        raise web.HTTPGone(text="the Host is gone")

    async def _machine(self, record: HostRecord) -> MachineFacts:
        claim = record.spec.claim
        machine = await self._records.get(MachineRecord, record.namespace, claim.machine) if claim else None
        if claim is None or machine is None or machine.spec.id != claim.id:
            raise web.HTTPServiceUnavailable(text="the machine's Record is missing")
        return machine.spec

    async def _keep_log(self, grant: Grant, record: HostRecord, lines: list[str]) -> None:
        def store(record: HostRecord) -> None:
            _operation(grant, record.spec).log = lines

        await self._records.update(record, store)

    async def _open_write(self, grant: Grant) -> tuple[HostRecord, Order]:
        """User data and the image go only to an agent that is carrying out a write."""
        record = await self._record(grant)
        operation = _operation(grant, record.spec)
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


async def _send_file(request: web.Request, path: Path) -> web.StreamResponse:
    with await asyncio.to_thread(path.open, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        return await ranges.send(request, size, lambda offset, length: os.pread(file.fileno(), length, offset))


async def _cached(attempt: Callable[[], Awaitable[V]]) -> V:
    """A refusal is final to an agent or a BMC, so none is given on the cache's word."""
    return await cached_first(attempt, web.HTTPGone, web.HTTPConflict, web.HTTPForbidden, Superseded)


def _from_cache(route: Route) -> Route:
    return lambda request, grant: _cached(lambda: route(request, grant))


def _token(request: web.Request) -> str:
    return request.match_info.get("token") or request.headers.get("Authorization", "").removeprefix("Bearer ")


def _operation(grant: Grant, facts: HostFacts) -> Operation:
    if facts.operation is None or network_boot.token_subject(facts.operation) != grant.subject:
        raise web.HTTPGone(text="this operation is over")
    return facts.operation


@web.middleware
async def _answer_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    route = request.match_info.route.resource
    path = route.canonical if route else "unknown"  # never the request's own path, which may hold a token
    try:
        return await handler(request)
    except (web.HTTPException, ConnectionError):
        raise
    except ValidationError as error:
        first = error.errors()[0]
        raise web.HTTPBadRequest(text=f"{'.'.join(map(str, first['loc'])) or 'body'}: {first['msg']}") from None
    except Superseded:
        raise web.HTTPGone(text="the Host is gone") from None
    except (Blocked, KubeError, Unreadable) as error:
        log.warning("cannot answer yet", route=path, error=str(error))
        raise web.HTTPServiceUnavailable(text="try again") from None
    except Exception:
        log.exception("request failed", route=path)
        raise web.HTTPInternalServerError from None
