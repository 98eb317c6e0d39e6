"""What one client can take of the gateway. Its real port and routes, over one Record in memory."""

import asyncio
import contextlib
import gzip
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web

from temper.api.base import Metadata, now
from temper.api.host import Host
from temper.api.problems import Blocked, Problem
from temper.api.reports import Order
from temper.clients.tokens import Grant, Purpose, Signer
from temper.state.claim import Claim
from temper.state.operation import Failure, Operation
from temper.state.record import HostFacts, HostRecord, MachineFacts, MachineRecord
from tests.support import PATIENCE
from tests.unit.builders import host
from tests.unit.images.test_image_cache import DISK, image_of, ok, origin, with_cache
from workers.gateway import images, limits, ranges, routes
from workers.gateway.contact import Contact
from workers.gateway.idle_connections import IdleConnections
from workers.gateway.limits import MAX_AT_ONCE, Rate, Throttle
from workers.gateway.listener import listening

SIGNER = Signer(b"key")
ONE, TWO = [Grant(Purpose.AGENT, "default", host, "operation") for host in ("one", "two")]
ENDLESS_ISO = SimpleNamespace(size=2**40, read=lambda slot, offset, length: bytes(length))
LOG = b'{"lines": []}'


class Shelf:
    """Every Host is in the same operation. No request here changes a Record."""

    def __init__(self, **operation):
        self.operation = Operation(type="Provision", id="operation", **operation)

    async def get(self, model, namespace, name):
        metadata = Metadata(name=name, namespace=namespace)
        if model is Host:
            return host(name)
        if model is MachineRecord:
            return model(metadata=metadata, spec=MachineFacts(name="m", id="m", provider_id="", machine_class="c"))
        claim = Claim(machine="m", id="m", machine_class="c")
        return HostRecord(metadata=metadata, spec=HostFacts(name=name, id="h", claim=claim, operation=self.operation))

    async def until_change(self, *_):
        await asyncio.Future()


class Clients:
    def __init__(self, port, tls, stack):
        self.address, self.tls, self.stack = ("127.0.0.1", port), tls, stack

    async def ask(self, grant, method="PUT", path="/v1/agent/log", data=LOG, **headers):
        headers["Authorization"] = f"Bearer {SIGNER.sign(grant)}"
        url = f"https://127.0.0.1:{self.address[1]}{path}"
        async with aiohttp.ClientSession() as session:
            answer = await session.request(method, url, data=data, headers=headers, ssl=self.tls)
            return answer.status, await answer.text()

    async def begin(self, text, **options):
        reader, writer = await asyncio.open_connection(*self.address, **{"ssl": self.tls} | options)
        self.stack.callback(lambda: writer.transport.abort())  # a writer that nobody holds closes itself
        writer.write(text.encode())
        return reader

    async def begin_body(self, grant):
        token = f"Authorization: Bearer {SIGNER.sign(grant)}"
        return await self.begin(f"PUT /v1/agent/log HTTP/1.1\r\nHost: x\r\n{token}\r\nContent-Length: 99\r\n\r\n{{")

    async def begin_iso(self, grant):
        reader = await self.begin(f"GET /v1/boot/{SIGNER.sign(grant)}/temper.iso HTTP/1.1\r\nHost: x\r\n\r\n")
        return reader, int((await reader.readline()).split()[1])


@pytest.fixture
def gateway(certificate):
    ca_file, tls = certificate

    def run(act, room=100, **operation):
        async def acted():
            served = routes.Routes(
                Shelf(**operation), SIGNER, None, {"amd64": ENDLESS_ISO}, Contact("https://x", "", (0, 0))
            )
            served.idle_connections = IdleConnections(room)
            async with (
                asyncio.timeout(PATIENCE),
                listening(served.app(), served.idle_connections, "127.0.0.1", 0, tls) as runner,
            ):
                with contextlib.ExitStack() as stack:
                    await act(Clients(runner.addresses[0][1], ssl.create_default_context(cafile=ca_file), stack))

        asyncio.run(acted())

    return run


def nested(depth):
    return b'{"lines": [], "more": %b%b}' % (b"[" * depth, b"]" * depth)


def test_a_body_is_bounded_in_size_and_depth_and_is_never_unpacked(gateway):
    async def act(clients):
        for body, status in [
            (LOG.ljust(limits.MAX_BODY - 1), 200),
            (LOG.ljust(limits.MAX_BODY + 1), 413),
            (nested(190), 200),
            (nested(210), 400),
        ]:
            assert (await clients.ask(ONE, data=body))[0] == status
        assert (await clients.ask(ONE, data=gzip.compress(LOG), **{"Content-Encoding": "gzip"}))[0] == 400
        assert (await clients.ask(ONE, Long="x" * 9000))[0] == 400

    gateway(act)


def test_a_token_that_asks_too_often_is_refused_and_its_neighbour_is_not(gateway, monkeypatch):
    monkeypatch.setattr(routes, "CALLS", Rate(1e-6, 3))

    async def act(clients):
        assert [(await clients.ask(grant))[0] for grant in (ONE, ONE, ONE, ONE, TWO)] == [200, 200, 200, 429, 200]
        assert (await clients.begin_iso(ONE))[1] == 200

    gateway(act)


def test_an_allowance_comes_back_and_a_bmc_is_held_back_but_not_refused(monkeypatch):
    now, pauses = 0, []

    async def passes(throttle):
        with contextlib.suppress(web.HTTPTooManyRequests):
            async with throttle.admit(ONE):
                return True
        return False

    async def pause(seconds):
        pauses.append(seconds)

    monkeypatch.setattr(limits, "asyncio", SimpleNamespace(sleep=pause))
    calls, reads = (Throttle(Rate(1, 2, refuses), lambda: now) for refuses in (True, False))
    assert [asyncio.run(passes(reads)) for _ in range(4)] == [True] * 4
    assert pauses == [0.5, 1.5]
    for now, allowed in [(0, 2), (1, 1), (1000, 2)]:  # noqa: B007  # the clock reads it
        assert sum(asyncio.run(passes(calls)) for _ in range(9)) == allowed


def test_clients_that_stall_hold_up_no_other(gateway):
    async def act(clients):
        statuses = [(await clients.begin_iso(ONE))[1] for _ in range(MAX_AT_ONCE + 1)]
        assert statuses == [200] * MAX_AT_ONCE + [429]
        await clients.begin_body(ONE)
        await clients.begin("GET /v1/")
        await clients.begin("", ssl=None)
        assert (await clients.ask(TWO))[0] == 200
        reader, _ = await clients.begin_iso(TWO)
        await reader.readexactly(2**20)

    gateway(act)


def test_a_body_that_does_not_come_is_given_up_in_a_way_that_the_agent_retries(gateway, monkeypatch):
    monkeypatch.setattr(limits, "BODY_SECONDS", 0.01)

    async def act(clients):
        assert b" 503 " in await (await clients.begin_body(ONE)).readline()

    gateway(act)


def test_headers_that_do_not_end_lose_their_connection(gateway, monkeypatch):
    monkeypatch.setattr(limits, "IDLE_SECONDS", 0.01)

    async def act(clients):
        with contextlib.suppress(ConnectionError):
            assert await (await clients.begin("GET /v1/")).read() == b""

    gateway(act)


def test_a_reader_that_has_stopped_no_longer_counts_against_its_token(gateway, monkeypatch):
    monkeypatch.setattr(ranges, "STALL_SECONDS", 0.01)
    monkeypatch.setattr(limits, "MAX_AT_ONCE", 1)

    async def act(clients):
        await clients.begin_iso(ONE)
        while (await clients.begin_iso(ONE))[1] == 429:  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    gateway(act)


def test_silent_connections_push_out_only_those_of_their_own_address_and_no_download(gateway):
    async def act(clients):
        download, _ = await clients.begin_iso(ONE)
        neighbour = await clients.begin("", ssl=None, local_addr=("127.0.0.2", 0))
        crowd = [await clients.begin("", ssl=None) for _ in range(10)]
        assert [await reader.read() for reader in crowd[:6]] == [b""] * 6
        assert (await clients.ask(TWO))[0] == 200
        await download.readexactly(2**25)
        assert not neighbour.at_eof()

    gateway(act, room=5)


def test_connections_that_have_closed_take_no_room():
    idle_connections = IdleConnections(room=2)
    kept, far = socket.socketpair()
    with kept, far:
        idle_connections.enter(("a", 0), kept)
        for port in range(1, 9):
            with socket.socket() as passing:
                idle_connections.enter(("a", port), passing)
        assert far.send(b"still open")


def test_a_failed_install_gets_no_user_data(gateway):
    async def act(clients):
        assert await clients.ask(ONE, "GET", "/v1/agent/seed", None) == (503, "this install has failed")

    failure = Failure(step="Write", problem=Problem(reason="JoinTimeout", message=""), since=now())
    gateway(act, order=Order(id="o", action="Write", disk="d", expect="", install="i"), failure=failure)


def test_a_long_conversion_takes_no_thread_from_the_servers(tmp_path, monkeypatch):
    began, may_end = threading.Event(), threading.Event()

    def convert(*_):
        began.set()
        may_end.wait(2 * PATIENCE)
        raise images.Unsupported("is only a test")

    async def act(cache):
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        caching = asyncio.create_task(cache.cache(image_of(url)))
        try:
            async with asyncio.timeout(PATIENCE):
                while not began.is_set():  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
                await asyncio.to_thread(int)
        finally:
            may_end.set()
        with pytest.raises(Blocked):
            await caching

    monkeypatch.setattr(images, "convert", convert)
    with origin(lambda _: ok(DISK)) as url:
        with_cache(tmp_path, act)
