"""Starts the gateway."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import structlog

from temper.api.fields import size_in_bytes
from temper.api.host import Host
from temper.api.problems import UserError
from temper.clients.cache import CachedKube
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
    certificate, iso = Certificate(settings), BootIso(settings.boot_iso)
    async with await CachedKube.connect() as kube, open_image_source(settings) as source:
        kube.keep_to(settings.served_namespaces)
        kube.cache.follow(kube, [Host, Record], settings.served_namespaces)
        try:
            images = ImageCache(settings.cache_dir, size_in_bytes(settings.cache_size), source)
        except OSError as error:
            raise UserError(f"Cannot use {settings.cache_dir}: {error.strerror}. Correct --cache-dir.") from None
        routes = Routes(kube, settings.signer(), images, iso, certificate.contact)
        async with listening(
            routes.app(), routes.idle_connections, settings.listen_host, settings.listen_port, certificate.tls
        ):
            HEALTH.ready = True
            log.info("ready", address=f"{settings.listen_host}:{settings.listen_port}")
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(vital(kube.cache.run()))
                await certificate.keep_renewed(routes.renew_contact)


def main() -> None:
    process.run("temper-gateway", GatewaySettings, serve)
