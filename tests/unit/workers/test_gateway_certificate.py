"""The gateway's certificate, and the CA that it gives to servers."""

import asyncio
import codecs
import shutil
import ssl

import pytest
from structlog.testing import capture_logs

from temper.agent.first_boot import trusting
from temper.api.problems import UserError
from temper.lab import credentials
from temper.lab.folder import LOOPBACK, Folder
from temper.runtime.settings import GatewaySettings
from workers.gateway import certificate as module
from workers.gateway.contact import Contact


def settings_in(pki, **more):
    files = {"tls_cert_file": pki / "server.crt", "tls_key_file": pki / "server.key", "boot_iso": pki / "ca.crt"}
    return GatewaySettings(
        gateway_url="https://x", signing_key_file=pki / "signing.key", cache_dir=pki, **files, **more
    )


@pytest.mark.parametrize("before", [codecs.BOM_UTF8, "# Főtanúsítvány\n".encode(), b"# caf\xe9\n"])
def test_a_ca_file_as_people_save_it_is_one_that_the_agent_can_load(certificate, before):
    ca_file, _ = certificate
    clean = ca_file.read_bytes()
    ca_file.write_bytes(before + clean.replace(b"\n", b"\r\n"))
    contact = Contact.of(settings_in(ca_file.parent, gateway_ca_file=ca_file))
    assert trusting(contact.ca).cert_store_stats()["x509"] == 1
    assert contact.ca == clean.decode()


def test_a_ca_file_that_is_damaged_while_the_gateway_runs_is_named(certificate):
    ca_file, _ = certificate
    settings = settings_in(ca_file.parent, gateway_ca_file=ca_file)
    ca_file.write_bytes(ca_file.read_bytes()[:200])
    with pytest.raises(UserError, match="--gateway-ca-file must hold certificates"):
        module.Certificate(settings)


def test_a_renewed_certificate_is_served_once_its_key_is_there_too(certificate, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "POLL_SECONDS", 0.01)
    (renewed := Folder(tmp_path / "renewed")).start_afresh(1, 1)
    credentials.create(renewed)
    pki = certificate[0].parent
    settings = settings_in(pki)

    async def scenario(logged):
        served, renewals = module.Certificate(settings), asyncio.Queue()
        renewing = asyncio.create_task(served.keep_renewed(renewals.put_nowait))
        async with await asyncio.start_server(lambda _, writer: writer.close(), LOOPBACK, ssl=served.tls) as server:

            async def connect(ca_file):
                tls = ssl.create_default_context(cafile=ca_file)
                _, writer = await asyncio.open_connection(*server.sockets[0].getsockname(), ssl=tls)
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
