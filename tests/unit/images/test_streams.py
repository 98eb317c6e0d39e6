"""An image's stream on its way from a gateway to the agent."""

import asyncio
import contextlib
import io
import itertools
import os
import random
import ssl
import tracemalloc
import zlib
from types import SimpleNamespace

import pytest
from aiohttp import web
from isal import isal_zlib

from temper.agent import link, parallel, stream
from temper.agent.link import Download, Link, OutOfStep
from temper.agent.orders import write
from temper.agent.stream import BLOCK
from tests.support import PATIENCE
from workers.gateway import ranges
from workers.gateway.idle_connections import IdleConnections
from workers.gateway.listener import listening
from workers.gateway.streams import send_stream

BLOCKS = [(number * BLOCK, random.Random(number).randbytes(9000).hex().encode()) for number in range(12)]


def packed(level):
    digest = stream.Digest()
    return b"".join(stream.frames(BLOCKS, digest, lambda data, _: zlib.compress(data, level))), str(digest)


@pytest.fixture
def gateway(certificate):
    """Runs `act` with the port at which `answer` serves the image."""

    def run(answer, act):
        async def acted():
            app = web.Application()
            app.router.add_get("/v1/agent/image", answer)
            async with (
                asyncio.timeout(PATIENCE),
                listening(app, IdleConnections(), "127.0.0.1", 0, certificate[1]) as runner,
            ):
                return await act(runner.addresses[0][1])

        return asyncio.run(acted())

    return run


def test_work_on_threads_keeps_its_order_and_takes_only_a_few_items_ahead():
    source = itertools.count()
    with contextlib.closing(parallel.in_order(str, source)) as results:
        assert list(itertools.islice(results, 50)) == [str(number) for number in range(50)]
    assert next(source) <= 50 + parallel.THREADS


def test_a_block_that_does_not_shrink_travels_as_it_is():
    noise = random.Random(0).randbytes(BLOCK)
    frame, _ = stream.frames([(0, noise)], stream.Digest(), isal_zlib.compress)
    assert frame[12:] == zlib.compress(noise, 0)


def test_a_stream_can_be_resumed_wherever_the_agent_can_have_stopped_and_nowhere_else():
    (sent, digest), stops = packed(1), set()
    source = io.BytesIO(sent)

    def read(length):
        stops.add(source.tell())
        return source.read(length)

    assert list(stream.blocks(read, 12 * BLOCK, digest)) == BLOCKS
    tried = {max(stop + off, 0) for stop in stops for off in range(-13, 14)}
    assert {at for at in tried if stream.can_resume(io.BytesIO(sent), at)} == stops - {12}


@pytest.mark.parametrize("level", [1, 9], ids=["the same bytes", "other bytes"])
def test_an_agent_goes_on_at_another_gateway_only_if_that_has_the_same_bytes(
    gateway, certificate, tmp_path, monkeypatch, level
):
    monkeypatch.setattr(link, "RETRY_SECONDS", 0)
    first, digest = packed(1)
    (tmp_path / "stream").write_bytes(packed(level)[0])

    async def answer(request):
        if "Range" in request.headers:
            return await send_stream(request, tmp_path / "stream")
        response = web.StreamResponse(headers={"Content-Length": str(len(first))})
        await response.prepare(request)
        await response.write(first[: len(first) // 2])
        request.transport.close()
        return response

    def take(port):
        settings = {"url": f"https://127.0.0.1:{port}", "ca": certificate[0].read_text()}
        with contextlib.closing(Download(Link(settings))) as download:
            return list(stream.blocks(download.read, 12 * BLOCK, digest)), download.resumed

    with contextlib.nullcontext() if level == 1 else pytest.raises(OutOfStep):
        assert gateway(answer, lambda port: asyncio.to_thread(take, port)) == (BLOCKS, True)


@pytest.mark.parametrize(("resumed", "ends"), [(True, [OutOfStep, stream.Damaged]), (False, [stream.Damaged])])
def test_damage_fails_a_write_unless_it_is_the_first_and_the_stream_was_resumed(
    monkeypatch, certificate, resumed, ends
):
    root = SimpleNamespace(write=lambda _, read: list(stream.blocks(read, BLOCK, "")))
    download = SimpleNamespace(read=lambda length: b"\xff" * length, resumed=resumed, close=lambda: None)
    monkeypatch.setattr(write, "open_root", lambda *_: contextlib.nullcontext(root))
    monkeypatch.setattr(write, "Download", lambda _: download)
    monkeypatch.setattr(Link, "call", lambda *_: b"")
    line = Link({"url": "https://127.0.0.1", "ca": certificate[0].read_text()})
    for raised in ends:
        with pytest.raises(raised):
            write.run(None, line, {})


@pytest.mark.parametrize("cached", [True, False], ids=["in the page cache", "on the disk"])
def test_a_reader_that_stalls_ties_up_little_memory_and_then_gets_the_whole_file(
    gateway, certificate, tmp_path, cached
):
    content, senders = random.Random(0).randbytes(BLOCK + 1) * 24, []
    with (tmp_path / "file").open("wb", buffering=0) as file:
        file.write(content)
        if not cached:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    async def answer(request):
        senders.append(request)
        return await ranges.send_file(request, tmp_path / "file")

    async def stall(port):
        tls = ssl.create_default_context(cafile=certificate[0])
        reader, writer = await asyncio.open_connection("127.0.0.1", port, ssl=tls)
        with contextlib.closing(writer):
            writer.write(b"GET /v1/agent/image HTTP/1.1\r\nHost: x\r\n\r\n")
            await reader.readuntil(b"\r\n\r\n")
            while not senders[0].protocol.writing_paused:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            return senders[0].transport.get_write_buffer_size(), await reader.readexactly(len(content)) == content

    held, whole = gateway(answer, stall)
    assert (held <= 2**17, whole) == (True, True)


def test_a_tls_connection_gets_no_large_buffer_to_read_into(gateway, certificate):
    """The gateway sees to that by an attribute that asyncio does not document, and that a new Python may drop."""

    async def answer(_):
        held = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/asyncio/sslproto.py")])
        return web.json_response(max((trace.size for trace in held.traces), default=0))

    def ask(port):
        line = Link({"url": f"https://127.0.0.1:{port}", "ca": certificate[0].read_text()})
        tracemalloc.start()
        try:
            return int(line.call("GET", "/v1/agent/image"))
        finally:
            tracemalloc.stop()

    assert 2**14 <= gateway(answer, lambda port: asyncio.to_thread(ask, port)) < 2**17
