"""The lab's BMCs in this process, for the real client to talk to. Their servers only note what they boot from."""

import asyncio
import contextlib
import ssl
import threading
from dataclasses import replace

import pytest

from temper.drivers.bmc import Access, Sessions, bmc_for
from temper.drivers.bmc.redfish import Bmc, line, tasks
from temper.lab import credentials
from temper.lab.folder import Folder
from temper.lab.rack import bmc
from temper.lab.rack.bmc import CURVE
from temper.lab.rack.emulator import create_app
from temper.lab.rack.ipmi.bmc import IpmiBmc
from temper.lab.rack.server import FAULTS, Server
from tests.support import PATIENCE


class Rack:
    def __init__(self, folder):
        folder.start_afresh(1, 1)
        credentials.create(folder)
        self.ca = folder / "pki/ca.crt"
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._tls.load_cert_chain(folder / "pki/server.crt", folder / "pki/server.key")
        self._tls.set_ecdh_curve(CURVE)
        self._emulator = create_app(folder / "data/rack")
        self._loop = asyncio.new_event_loop()
        self._listeners, self._servers = [], []
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def server(self, *faults, ipmi=False, disks=(), **details):
        async def boot(server, iso):
            server.booted.append(iso.read_text() if iso else "disk")
            await asyncio.Future()

        assert set(faults) <= set(FAULTS)
        server = Server(len(self._servers), list(disks), boot, faults=set(faults), **details)
        server.booted = []
        self._servers.append(server)
        listening = IpmiBmc(server).listen() if ipmi else bmc.Bmc(server, self._emulator).listen(self._tls)
        self._listeners.append(self.run(listening))
        return server

    def fault(self, server, name, *, present=True):
        async def change():
            server.set_fault(name, present=present)

        self.run(change())

    def access(self, server, **changes):
        login = server.username.encode(), server.password.encode()
        return replace(Access(server.bmc_url, *login, self.ca.read_bytes(), verify=True), **changes)

    @contextlib.contextmanager
    def visit(self, server, sessions=None, known=None, **changes):
        access = self.access(server, **changes)
        driver = bmc_for(access, str, sessions or Sessions(), known) if access.is_ipmi or known else None
        with contextlib.closing(driver or Bmc(access, str, sessions)) as client:
            client.connect()
            yield client

    def close(self):
        for server, listener in zip(self._servers, self._listeners, strict=True):
            self.run(server.power_off())
            self._loop.call_soon_threadsafe(listener.close)
        self.run(asyncio.sleep(0))  # an IPMI BMC's task ends after its socket
        self._loop.call_soon_threadsafe(self._loop.stop)


@pytest.fixture(scope="session")
def shared_rack(tmp_path_factory):
    with contextlib.closing(Rack(Folder(tmp_path_factory.mktemp("rack")))) as rack:
        yield rack


@pytest.fixture
def rack(shared_rack, brisk):
    return shared_rack


@pytest.fixture
def brisk(monkeypatch):
    """The lab's delays are counted in requests, so the client need not pause between them."""
    monkeypatch.setattr(line, "PAUSES", (0,) * len(line.PAUSES))
    monkeypatch.setattr(tasks, "POLL_SECONDS", 0)
    # The BMCs' thread may stall on a busy machine, and many tests count the sessions that a logout has left.
    monkeypatch.setattr("temper.drivers.bmc.redfish.sessions.LOGOUT_SECONDS", PATIENCE)
