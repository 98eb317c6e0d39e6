"""The gateway's image cache, from an origin's bytes to what the agent unpacks."""

import asyncio
import contextlib
import functools
import gzip
import hashlib
import http.server
import lzma
import os
import random
import shutil
import socket
import subprocess
import threading
from selectors import EVENT_READ, DefaultSelector
from unittest import mock
from urllib.parse import urlsplit

import pytest

from temper.agent import stream
from temper.api.machine_class import Image
from temper.api.problems import Blocked
from tests.disk_images import MIB, WITH_EFI, partitioned
from tests.small_disk import leave_free, small_disk
from tests.support import PATIENCE, needs_qemu_img, serving, to_qcow2
from workers.gateway import convert, images
from workers.gateway.convert import zstd
from workers.gateway.images import ImageCache
from workers.gateway.sources.http import Origin

_SPARSE = random.Random(0).randbytes(25000).ljust(9 * MIB, b"\0") + b"middle".ljust(7 * MIB + 512, b"\0")
DISK = partitioned(_SPARSE, WITH_EFI.replace("start=1MiB", "start=9MiB"))
NOISE, TEXT = partitioned(random.Random(1).randbytes(4 * MIB)), partitioned(b"text" * MIB)
PACKERS = {"plain": bytes, "gz": gzip.compress, "xz": functools.partial(lzma.compress, preset=0), "zst": zstd.compress}


def ok(content):
    return 200, content, {"Content-Length": len(content)}


def image_of(url, content=DISK):
    return Image(url=url, checksum=f"sha256:{hashlib.sha256(content).hexdigest()}")


def origin(answer, tls=None):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, headers = answer(self.path)
            with contextlib.suppress(ConnectionError):
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

    return serving(Handler, tls)


def with_cache(folder, act, limit=2**30, ca_file=None, patience=PATIENCE):
    async def acted():
        async with Origin(ca_file) as source:
            return await act(ImageCache(folder / "cache", limit, source))

    with mock.patch.object(images, "PATIENCE_SECONDS", patience):
        return asyncio.run(acted())


def fetched(folder, image, **options):
    """The disk as the agent would write it, and the offsets of the blocks that travelled."""

    async def unpacked(cache):
        cached = await cache.cache(image)
        with cache.reading(cached) as path, path.open("rb") as file:
            return cached.size, list(stream.blocks(file.read, cached.size, cached.content))

    size, blocks = with_cache(folder, unpacked, **options)
    disk = bytearray(size)
    for offset, data in blocks:
        disk[offset : offset + len(data)] = data
    return disk, [offset for offset, _ in blocks]


def published(folder, content):
    with origin(lambda _: ok(content)) as url:
        return fetched(folder, image_of(f"{url}/misleading.iso", content))


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("form", ["raw", pytest.param("qcow2", marks=needs_qemu_img)])
def test_each_format_gives_the_same_disk_and_its_holes_do_not_travel(tmp_path, form, packer):
    content = PACKERS[packer](DISK if form == "raw" else to_qcow2(DISK, tmp_path))
    assert published(tmp_path, content) == (DISK, [0, 9 * MIB])


@needs_qemu_img
@pytest.mark.parametrize("option", ["backing_file={0},backing_fmt=raw", "data_file={0}"])
def test_a_qcow2_that_names_another_file_is_refused(tmp_path, option):
    (other := tmp_path / "other").write_bytes(bytes(MIB))
    subprocess.run(["qemu-img", "create", "-qf", "qcow2", "-o", option.format(other), tmp_path / "a", "1M"], check=True)
    with pytest.raises(Blocked, match="names a backing or data file"):
        published(tmp_path, gzip.compress((tmp_path / "a").read_bytes()))


@pytest.mark.parametrize("packer", ["gz", "xz", "zst"])
def test_an_archive_that_was_published_half_written_is_refused(tmp_path, packer):
    with pytest.raises(Blocked, match="cannot be decompressed"):
        published(tmp_path, PACKERS[packer](DISK)[:-20])


def test_an_archive_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(convert, "MAX_IMAGE_BYTES", 4 * MIB)
    with pytest.raises(Blocked, match="larger than"):
        published(tmp_path, gzip.compress(DISK))


def test_an_image_is_fetched_once_however_many_ask(tmp_path):
    answers = [ok(DISK)]
    with origin(lambda _: answers.pop()) as url:
        cached = with_cache(tmp_path, lambda cache: asyncio.gather(*map(cache.cache, [image_of(url)] * 20)))
    assert {image.size for image in cached} == {len(DISK)}
    assert fetched(tmp_path, image_of(url))[0] == DISK  # after a restart, and with the origin gone


@pytest.mark.parametrize(
    ("answer", "says"),
    [
        ((200, b"some", {"Content-Length": 8000}), "cut short"),
        ((200, b"8000\r\nsome", {"Transfer-Encoding": "chunked"}), "cut short"),
        ((200, DISK[:4000], {}), "has the checksum"),  # with no length, only that shows the cut
        (ok(b"other"), "has the checksum"),
        ((200, b"some", {"Content-Length": 2**50}), "larger"),
    ],
)
def test_a_bad_download_leaves_nothing_in_the_cache(tmp_path, answer, says):
    with origin(lambda _: answer) as url, pytest.raises(Blocked, match=says):
        fetched(tmp_path, image_of(url))
    assert list((tmp_path / "cache").iterdir()) == []


def test_a_redirect_to_a_server_with_a_private_ca(tmp_path, certificate):
    ca_file, tls = certificate
    with origin(lambda _: ok(DISK), tls) as mirror, origin(lambda _: (302, b"", {"Location": mirror})) as url:
        with pytest.raises(Blocked, match="--image-ca-file"):
            fetched(tmp_path, image_of(url))
        assert fetched(tmp_path, image_of(url), ca_file=ca_file)[0] == DISK


def test_a_proxy_is_used(tmp_path, monkeypatch):
    with origin(lambda _: (404, b"", {})) as url, origin(lambda path: ok(DISK * (path == f"{url}/a"))) as proxy:
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        assert fetched(tmp_path, image_of(f"{url}/a"))[0] == DISK


def test_the_cache_evicts_only_what_is_not_in_use(tmp_path):
    async def crowd(cache):
        with cache.reading(await cache.cache(image_of(f"{url}/sent", NOISE))) as sent:
            with cache.reading(await cache.cache(image_of(f"{url}/idle", NOISE))) as idle:
                pass
            with pytest.raises(Blocked, match="the rest of the cache is in use"):
                await cache.cache(image_of(f"{url}/too-soon", NOISE))
            os.utime(sent.parent, (1, 1))
            os.utime(idle.parent, (2, 2))
            await cache.cache(image_of(f"{url}/later", NOISE))
            return sent.exists(), idle.exists()

    with origin(lambda _: ok(NOISE)) as url:  # an image takes 4 MiB, and twice that while it is converted
        assert with_cache(tmp_path, crowd, limit=13 * MIB) == (True, False)


def test_a_failure_that_comes_after_the_asker_has_left_is_reported_to_the_next(tmp_path):
    may_answer = threading.Semaphore(0)

    def slow_refusal(_):
        may_answer.acquire(timeout=30)
        return 503, b"", {}

    async def ask_twice(cache):
        with pytest.raises(Blocked, match="Fetching"):
            await cache.cache(image_of(url))
        may_answer.release()
        await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task()})
        with pytest.raises(Blocked, match="HTTP 503"):
            await cache.cache(image_of(url))

    with origin(slow_refusal) as url:
        with_cache(tmp_path, ask_twice, patience=0.01)


def test_an_xz_of_several_padded_streams_is_read_to_its_end(tmp_path):
    assert published(tmp_path, lzma.compress(DISK[:MIB]) + bytes(8) + lzma.compress(DISK[MIB:]) + bytes(4))[0] == DISK


def test_an_image_larger_than_the_whole_cache_says_so(tmp_path):
    with origin(lambda _: ok(DISK)) as url, pytest.raises(Blocked, match="more than the whole cache"):
        fetched(tmp_path, image_of(url), limit=1000)


@needs_qemu_img
def test_a_qcow2_that_was_published_half_written_is_refused(tmp_path):
    # qemu-img would convert it without a word, and fill in zeros.
    with pytest.raises(Blocked, match="cut short"):
        published(tmp_path, to_qcow2(NOISE, tmp_path)[: len(NOISE) // 2])


@pytest.mark.parametrize(
    ("step", "free", "pack"),
    [
        ("download", 1, lambda _: NOISE),
        ("unpack", 1, lambda _: gzip.compress(TEXT)),
        pytest.param("qemu-img", 1, lambda folder: to_qcow2(TEXT, folder), marks=needs_qemu_img),
        ("stream", 6, lambda _: NOISE),
    ],
)
def test_a_disk_that_fills_up_in_any_step_says_so_and_keeps_nothing(tmp_path, step, free, pack):
    content = pack(tmp_path)
    assert (len(content) > free * MIB) == (step == "download")
    with small_disk(tmp_path / "small", 16) as disk:
        ballast = leave_free(disk, free)
        with pytest.raises(Blocked, match=r"No space left on device\. Make room") as raised:
            published(disk, content)
        assert (raised.value.problem.reason, list((disk / "cache").iterdir())) == ("CacheFull", [])
        ballast.unlink()
        assert published(disk, content)[0] in (NOISE, TEXT)


def test_a_disk_that_is_smaller_than_the_cache_is_cleared_of_idle_images_alone(tmp_path):
    async def crowd(cache):
        await cache.cache(image_of(f"{url}/old", NOISE))
        (old,) = (disk / "cache").iterdir()
        with pytest.raises(Blocked, match="No space left"):
            await cache.cache(image_of(f"{url}/too-soon", NOISE))
        os.utime(old, (1, 1))
        await cache.cache(image_of(f"{url}/later", NOISE))
        return old.exists()

    with origin(lambda _: ok(NOISE)) as url, small_disk(tmp_path / "small", 10) as disk:
        assert not with_cache(disk, crowd)


@pytest.mark.parametrize("lost", ["cache", "cache/*/stream", "cache/*/*.json"])
def test_what_someone_deletes_from_the_cache_is_fetched_again(tmp_path, lost):
    async def lose(cache):
        for name in "ab":
            await cache.cache(image_of(f"{url}/{name}"))
        for victim in list(tmp_path.glob(lost)):
            shutil.rmtree(victim) if victim.is_dir() else victim.unlink()
        with cache.reading(await cache.cache(image_of(f"{url}/a"))) as path:
            return path.exists()

    with origin(lambda _: ok(DISK)) as url:
        assert with_cache(tmp_path, lose)


def test_what_a_killed_gateway_was_fetching_is_cleared_away(tmp_path):
    (abandoned := tmp_path / "cache/some.partial").mkdir(parents=True)
    (abandoned / "download").write_bytes(DISK[:100])
    assert published(tmp_path, DISK)[0] == DISK
    assert not abandoned.exists()


def test_https_goes_through_the_proxy_s_tunnel_and_a_refusal_names_the_proxy(tmp_path, certificate, monkeypatch):
    ca_file, tls = certificate
    statuses = [200, 407]

    class Proxy(http.server.BaseHTTPRequestHandler):
        def do_CONNECT(self):
            self.send_response(status := statuses.pop())
            self.end_headers()
            if status != 200:
                return
            with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as far, DefaultSelector() as ends:
                ends.register(far, EVENT_READ, self.connection)
                ends.register(self.connection, EVENT_READ, far)
                while data := (ready := ends.select()[0][0]).fileobj.recv(MIB):
                    ready.data.sendall(data)

    with origin(lambda _: ok(DISK), tls) as url, serving(Proxy) as proxy:
        monkeypatch.setenv("https_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(Blocked, match="proxy answers HTTP 407"):
            fetched(tmp_path, image_of(url), ca_file=ca_file)
        assert fetched(tmp_path, image_of(url), ca_file=ca_file)[0] == DISK
    assert statuses == []


def test_a_copy_that_an_agent_calls_damaged_stays_if_it_is_whole(tmp_path):
    async def stays(cache):
        cached = await cache.cache(image_of(url))
        await cache.evict_if_damaged(cached)
        with cache.reading(cached) as path:
            return path.exists()

    with origin(lambda _: ok(DISK)) as url:
        assert with_cache(tmp_path, stays)
