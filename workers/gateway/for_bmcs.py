"""What a BMC fetches from the gateway: the boot ISO, and firmware."""

import functools
from collections.abc import Callable

import structlog
from aiohttp import web

from temper.api.fields import Architecture
from temper.api.host import Host
from temper.clients.cache import CachedKube
from temper.clients.freshness import afresh, require_fresh
from temper.clients.image_login import read_login
from temper.clients.records import Records
from temper.clients.tokens import Grant
from temper.ramdisk.slot import BootIso, Overflow, fill
from temper.rules.hosts.bootability import architecture_of
from temper.state.record import HostRecord
from temper.state.setup import Flash
from workers.gateway import ranges
from workers.gateway.contact import Contact
from workers.gateway.images import ImageCache
from workers.gateway.lookups import Lookups, cached, operation_of, token_of

log = structlog.get_logger()


class ForBmcs:
    def __init__(
        self, kube: CachedKube, images: ImageCache, isos: dict[Architecture, BootIso], contact: Callable[[], Contact]
    ) -> None:
        self._kube = kube
        self._images = images
        self._isos = isos
        self._contact = contact
        self._records = Records(kube)
        self._lookups = Lookups(kube)

    async def boot_iso(self, request: web.Request, grant: Grant) -> web.StreamResponse:
        iso, slot = await cached(lambda: self._iso_and_slot(token_of(request), grant))
        return await ranges.send(request, iso.size, functools.partial(iso.read, slot), "application/x-iso9660-image")

    async def _iso_and_slot(self, token: str, grant: Grant) -> tuple[BootIso, bytes]:
        record = await self._lookups.operation_record(grant)
        if not operation_of(grant, record.spec).media:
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
            await self._lookups.keep_log(grant, record, [f"gateway: {overflow}"])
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
            record = await self._lookups.record(grant)
            source = flash_in(record).file.source
            login = await read_login(self._kube, grant.namespace, source)
            file = await self._images.cache(source, login, as_is=True)
            with self._images.reading(file, login, as_is=True) as stream:
                await self._records.update(record, note_fetch)
                return await ranges.send_file(request, stream)

    async def slot_for(self, record: HostRecord, credential: dict[str, str]) -> bytes:
        # A machine's network is fixed before its first boot, so each range of one boot is cut from the same slot.
        network = None if record.spec.own_operation else (await self._lookups.machine(record)).network
        return fill(self._contact().for_agent(credential, network))
