"""Starts the gateway."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import structlog

from temper.api.fields import Architecture, size_in_bytes
from temper.api.host import Host
from temper.api.problems import UserError
from temper.clients.cache import CachedKube
from temper.clients.records import Records
from temper.ramdisk.slot import BootIso
from temper.runtime import process
from temper.runtime.health import HEALTH, vital
from temper.runtime.settings import GatewaySettings
from temper.state.record import Record
from workers.gateway.certificate import Certificate
from workers.gateway.images import ImageCache
from workers.gateway.listener import listening
from workers.gateway.routes import Routes
from workers.gateway.sources import open_image_source

log = structlog.get_logger()

THREADS = 64


async def serve(settings: GatewaySettings) -> None:
    # A look-up of a name whose DNS is silent holds a thread, and so does each read of an ISO or an image.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
    certificate, signer, boots_network = Certificate(settings), settings.signer(), settings.network_boot != "off"
    paths: dict[Architecture, Path | None] = {"amd64": settings.boot_iso, "arm64": settings.boot_iso_arm64}
    isos = {architecture: BootIso(path) for architecture, path in paths.items() if path}
    async with await CachedKube.connect() as kube, open_image_source(settings) as source:
        kube.keep_to(settings.served_namespaces)
        kube.cache.follow(kube, [Host, Record], settings.served_namespaces)
        try:
            images = ImageCache(settings.cache_dir, size_in_bytes(settings.cache_size), source)
        except OSError as error:
            raise UserError(f"Cannot use {settings.cache_dir}: {error.strerror}. Correct --cache-dir.") from None
        routes = Routes(kube, signer, images, isos, certificate.contact, boots_network=boots_network)
        async with (
            listening(
                routes.app(), routes.idle_connections, settings.listen_host, settings.listen_port, certificate.tls
            ),
            _network_boot(settings, kube, isos, routes) if boots_network else contextlib.nullcontext(),
        ):
            HEALTH.ready = True
            log.info("ready", address=f"{settings.listen_host}:{settings.listen_port}")
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(vital(kube.cache.run()))
                await certificate.keep_renewed(routes.renew_contact)


def _network_boot(
    settings: GatewaySettings, kube: CachedKube, isos: dict[Architecture, BootIso], routes: Routes
) -> contextlib.AbstractAsyncContextManager[None]:
    # Only when used, so that the gateway starts sooner.
    from workers.gateway.netboot.files import Files
    from workers.gateway.netboot.invitations import Invitations
    from workers.gateway.netboot.listeners import origin_of, serving

    records, signer = Records(kube), settings.signer()
    invitations = Invitations(records, signer)
    for shelf in kube.cache.shelves_of(Record.KIND).values():
        shelf.listeners.append(invitations.take_in)
    return serving(settings, Files(origin_of(settings), isos, invitations, records, signer, routes.slot_for))


def main() -> None:
    process.run("temper-gateway", GatewaySettings, serve)
