"""A gateway takes up a renewed certificate without a restart."""

import asyncio
import shutil
import ssl

from structlog.testing import capture_logs

from temper.lab import credentials
from temper.lab.folder import LOOPBACK, Folder
from temper.runtime.settings import GatewaySettings
from workers.gateway import certificate as module


def test_a_renewed_certificate_is_served_once_its_key_is_there_too(certificate, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "LOOK_SECONDS", 0.01)
    (renewed := Folder(tmp_path / "renewed")).start_afresh(1, 1)
    credentials.create(renewed)
    pki = certificate[0].parent
    files = {"tls_cert_file": pki / "server.crt", "tls_key_file": pki / "server.key", "boot_iso": pki / "ca.crt"}
    settings = GatewaySettings(gateway_url="https://x", signing_key_file=pki / "signing.key", cache_dir=pki, **files)

    async def scenario(logged):
        served, renewals = module.Certificate(settings), asyncio.Queue()
        renewing = asyncio.create_task(served.keep_renewed(renewals.put_nowait))
        async with await asyncio.start_server(lambda _, writer: writer.close(), LOOPBACK, ssl=served.tls) as server:

            async def connect(ca_file):
                trusting = ssl.create_default_context(cafile=ca_file)
                _, writer = await asyncio.open_connection(*server.sockets[0].getsockname(), ssl=trusting)
                writer.close()

            shutil.copy(renewed / "pki/server.crt", pki)
            while not logged:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            assert logged[0]["event"] == "keeping the old certificate"
            await connect(pki / "ca.crt")
            shutil.copy(renewed / "pki/server.key", pki)
            assert await renewals.get() is served.contact
            await connect(renewed / "pki/ca.crt")
        renewing.cancel()

    with capture_logs() as logged:
        asyncio.run(scenario(logged))
