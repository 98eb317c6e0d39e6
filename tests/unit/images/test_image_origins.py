"""What the gateway sends to an image's server, and when it stops listening."""

import asyncio
import contextlib
import gzip
import hashlib
import http.server
import tempfile
import threading
import time
from types import SimpleNamespace

import pytest

from temper.api.machine_class import Image
from temper.api.problems import Blocked
from tests.support import eventually, needs_qemu_img, serving, to_qcow2
from tests.unit.images.test_image_cache import DISK, MIB, TEXT, fetched, image_of, ok, with_cache
from workers.gateway import images

LOGIN = "Basic dXNlcjpwYXNz"
HEX = hashlib.sha256(DISK).hexdigest()


@contextlib.contextmanager
def recording(answer, tls=None):
    """Yields its URL, and each request's path and headers."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.path, self.headers))
            status, body, headers = answer(self.path, self.headers)
            with contextlib.suppress(ConnectionError):
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.writelines([body] if isinstance(body, bytes) else body)

    with serving(Handler, tls) as url:
        yield url, asked


def files(path, _):
    return ok(f"{HEX}  a\n".encode() if "SUMS" in path else DISK)


def redirect(location, **headers):
    return 302, b"", {"Location": location, **headers}


def logins(asked):
    return [headers["Authorization"] for _, headers in asked]


@pytest.mark.parametrize("by_proxy", [False, True])
def test_the_gateway_s_netrc_is_sent_nowhere(tmp_path, monkeypatch, by_proxy):
    (tmp_path / "netrc").write_text("default login operator password secret\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with recording(files) as (url, asked):
        monkeypatch.setenv("http_proxy", url)
        monkeypatch.setenv("no_proxy", "" if by_proxy else "*")
        fetched(tmp_path, Image(url=f"{url}/a", checksum=f"{url}/SUMS"))
    assert [(headers["Authorization"], headers["Proxy-Authorization"]) for _, headers in asked] == [(None, None)] * 2


def test_a_proxy_s_login_does_not_follow_a_redirect_past_the_proxy(tmp_path, monkeypatch):
    with recording(files) as (far, reached), recording(lambda *_: redirect(f"{far}/a")) as (proxy, asked):
        monkeypatch.setenv("http_proxy", proxy.replace("//", "//user:pass@"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        fetched(tmp_path, image_of(proxy.replace("127.0.0.1", "localhost")))
    assert [(headers["Authorization"], headers["Proxy-Authorization"]) for _, headers in asked + reached] == [
        (None, LOGIN),
        (None, None),
    ]


def test_a_cookie_lasts_for_one_fetch(tmp_path):
    def answer(path, _):
        return redirect("/a", **{"Set-Cookie": "session=blue"}) if path == "/in" else ok(DISK)

    async def twice(cache):
        for path in ("in", "other"):
            await cache.cache(image_of(f"{url.replace('127.0.0.1', 'localhost')}/{path}"))

    with recording(answer) as (url, asked):
        with_cache(tmp_path, twice)
    assert [headers["Cookie"] for _, headers in asked] == [None, "session=blue", None]


def test_a_login_goes_to_the_image_s_origin_until_a_redirect_leaves_it(tmp_path, certificate):
    def near_answer(path, headers):
        return {"/a": redirect("/b"), "/b": redirect(f"{far}/away")}.get(path) or files(path, headers)

    def far_answer(path, headers):
        return redirect(f"{near}/back") if path == "/away" else files(path, headers)

    async def cache_both(cache):
        for sums in (near, far):
            await cache.cache(Image(url=f"{near}/a", checksum=f"{sums}/SUMS"), LOGIN)

    with recording(near_answer, certificate[1]) as (near, asked), recording(far_answer) as (far, reached):
        with_cache(tmp_path, cache_both, ca_file=certificate[0])
    assert [path for path, _ in asked + reached] == ["/SUMS", "/a", "/b", "/back", "/away", "/SUMS"]
    assert logins(asked + reached) == [LOGIN, LOGIN, LOGIN, None, None, None]


@pytest.mark.parametrize("start", ["{url}/signed/", "/signed/", "signed/"])
def test_a_url_is_sent_byte_for_byte(tmp_path, start):
    rest = "a%2Fb%7e%20c+d?sig=%2F%7E%2b+/=:@&empty=&x=%zz"
    with recording(lambda path, _: ok(DISK) if "signed" in path else redirect(start.format(url=url) + rest)) as both:
        url, asked = both
        fetched(tmp_path, image_of(f"{url}/{rest}"))
    assert [path for path, _ in asked] == [f"/{rest}", f"/signed/{rest}"]


@pytest.mark.parametrize(
    ("location", "says"),
    [("/again", "more than 10 times"), ("ftp:a", "not http://"), ("http://[?SECRET", "malformed")],
)
def test_a_redirect_that_leads_nowhere_is_named(tmp_path, location, says):
    with recording(lambda *_: redirect(location)) as (url, _), pytest.raises(Blocked, match=says) as raised:
        fetched(tmp_path, image_of(f"{url}/a?SECRET"))
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize(
    ("image", "sums"),
    [
        (ok(DISK), (403, b"", {})),
        (ok(DISK), ok(b"nothing")),
        ((404, b"", {}), ok(HEX.encode())),
        (ok(b"other"), ok(HEX.encode())),
        (ok(b"other"), ok(hashlib.sha256(b"other").hexdigest().encode())),
        ((200, b"some", {"Content-Length": 2**31}), ok(HEX.encode())),
    ],
    ids=range(6),
)
def test_no_error_quotes_a_query(tmp_path, image, sums):
    with recording(lambda path, _: sums if "SUMS" in path else image) as (url, _), pytest.raises(Blocked) as raised:
        fetched(tmp_path, Image(url=f"{url}/a?SECRET", checksum=f"{url}/SUMS?SECRET"))
    assert url in str(raised.value)
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize(
    "sums",
    [
        (200, gzip.compress(f"{HEX}  a\n".encode()), {"Content-Encoding": "gzip"}),
        ok(f"-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n{HEX}  a-Build6.63\n".encode()),
    ],
    ids=["gzip", "openSUSE"],
)
def test_a_checksum_file_is_read_as_distributions_serve_it(tmp_path, sums):
    with recording(lambda path, _: sums if "sha256" in path else ok(DISK)) as (url, _):
        assert fetched(tmp_path, Image(url=f"{url}/a", checksum=f"{url}/a.sha256"))[0] == DISK


def size_of(folder):
    return sum(file.stat().st_blocks * 512 for file in folder.rglob("*") if file.is_file())


@contextlib.contextmanager
def watching(folder):
    """Yields the sizes that the folder has had."""
    sizes, done = [0], threading.Event()

    def watch():
        while not done.wait(0.002):
            with contextlib.suppress(FileNotFoundError):
                sizes.append(size_of(folder))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield sizes
    finally:
        done.set()


@pytest.mark.parametrize(
    "pack",
    [
        pytest.param(lambda content, _: content, id="no length"),
        pytest.param(lambda content, _: gzip.compress(content, 1), id="gzip"),
        pytest.param(to_qcow2, marks=needs_qemu_img, id="qcow2"),
    ],
)
def test_no_step_of_a_fetch_outgrows_the_cache(tmp_path, pack):
    content = pack(TEXT * 10, tmp_path)
    with (
        recording(lambda *_: (200, content, {})) as (url, _),
        watching(tmp_path / "cache") as sizes,
        pytest.raises(Blocked, match="more than the whole cache"),
    ):
        fetched(tmp_path, image_of(url, content), limit=8 * MIB)
    assert max(sizes) <= 8 * MIB
    assert list((tmp_path / "cache").iterdir()) == []


def test_fetches_share_the_cache_s_limit(tmp_path, monkeypatch):
    sizes, clear = [], tempfile.TemporaryDirectory.cleanup

    def measure_and_clear(scratch):
        """Downloads only grow, so the cache is at its fullest just before one goes."""
        sizes.append(size_of(tmp_path / "cache"))
        clear(scratch)

    def endless():
        while True:
            yield b"x" * 2**16
            time.sleep(0.002)

    async def several(cache):
        return await asyncio.gather(*(cache.cache(image_of(f"{url}/{n}")) for n in range(4)), return_exceptions=True)

    monkeypatch.setattr(tempfile.TemporaryDirectory, "cleanup", measure_and_clear)
    with recording(lambda *_: (200, endless(), {})) as (url, _):
        ends = with_cache(tmp_path, several, limit=8 * MIB)
    assert [end.problem.reason for end in ends] == ["CacheFull"] * 4
    assert 4 * MIB < max(sizes) <= 8 * MIB


def dripping():
    while True:
        yield b"x"
        time.sleep(0.01)


@pytest.mark.parametrize("step", ["Fetching", "Converting"])
def test_a_fetch_stops_once_nobody_asks_for_it(tmp_path, monkeypatch, step):
    zeros, convert = gzip.compress(bytes(16 * MIB)) * 1000, images.convert
    clock, cut_short = SimpleNamespace(now=0), []

    def noted(*arguments):
        try:
            return convert(*arguments)
        except asyncio.CancelledError:
            cut_short.append("Converting")
            raise

    monkeypatch.setattr(images, "convert", noted)
    monkeypatch.setattr(images, "time", SimpleNamespace(monotonic=lambda: clock.now, time=time.time))
    monkeypatch.setattr(images, "REVIEW_SECONDS", 0.05)

    async def ask_and_leave(cache):
        said = []
        while sum(step in words for words in said) < 8:  # for longer than it would last unasked
            with pytest.raises(Blocked) as raised:
                await cache.cache(image_of(url, zeros))
            said.append(str(raised.value))
            clock.now += images.WANTED_SECONDS / 5
        clock.now += images.WANTED_SECONDS
        await asyncio.to_thread(eventually, lambda: not list((tmp_path / "cache").iterdir()))

    with recording(lambda *_: (200, dripping() if step == "Fetching" else zeros, {})) as (url, asked):
        with_cache(tmp_path, ask_and_leave, patience=0.2)
    assert (len(asked), cut_short) == (1, [step] * (step == "Converting"))
