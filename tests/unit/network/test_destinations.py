"""Where Temper connects. Link-local addresses meet only the pure rule; every socket here is on loopback."""

import asyncio
import base64
import contextlib
import http.server
import socket
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from temper.api.core import Node, Secret
from temper.api.fields import SecretKeyRef
from temper.api.machine_class import Image
from temper.api.problems import Blocked
from temper.clients.kubeconfig import connect_with
from temper.clients.kubernetes import KubeError
from temper.clients.person import other_cluster
from temper.drivers.bmc import Access
from temper.drivers.bmc.redfish import Bmc, Sessions
from temper.rules.network.destinations import Denied, Destinations
from temper.runtime.guards import ReachSettings
from tests.support import serving
from tests.unit.test_users_files import kubeconfig
from workers.gateway.images import ImageCache
from workers.gateway.sources.http import Origin

LINK_LOCAL, DENIED, NOT_ALLOWED = "is link-local", "is in --deny-hosts", "is not in --allow-hosts"
LOOPBACK = "is loopback"


def verdict(check, *arguments):
    try:
        return check(*arguments)
    except Denied as denied:
        return denied.why


@pytest.mark.parametrize(
    ("allowed", "denied", "host", "address", "why"),
    [
        ("", "", "a.example", "192.0.2.1", None),
        ("", "", "a.example", "169.254.7.7", LINK_LOCAL),
        ("", "", "a.example", "::ffff:169.254.7.7", LINK_LOCAL),
        ("", "", "a.example", "64:ff9b::a9fe:707", LINK_LOCAL),
        ("", "", "a.example", "fe80::7%eth0", LINK_LOCAL),
        ("", "192.0.2.0/24", "a.example", "169.254.7.7", LINK_LOCAL),
        ("0.0.0.0/0,a.example", "", "a.example", "169.254.7.7", LINK_LOCAL),
        ("169.254.7.0/24", "", "a.example", "169.254.7.7", None),
        ("169.254.7.0/24,0.0.0.0/0", "", "a.example", "169.254.8.7", LINK_LOCAL),
        ("192.0.2.0/24", "192.0.2.7", "a.example", "192.0.2.7", DENIED),
        ("a.example", "192.0.2.0/24", "a.example", "::ffff:192.0.2.7", DENIED),
        ("", "::ffff:192.0.2.0/120", "a.example", "192.0.2.7", DENIED),
        ("", "127.0.0.0/8", "a.example", "0.0.0.0", DENIED),
        ("", "::1", "a.example", "::", DENIED),
        *(("", "", "a.example", address, LOOPBACK) for address in ("127.0.0.1", "127.9.9.9", "0.0.0.0", "::", "::1")),
        *(("", "", "a.example", address, LOOPBACK) for address in ("::ffff:127.0.0.1", "::ffff:0.0.0.0", "::1%lo")),
        ("0.0.0.0/0,localhost", "", "localhost", "127.0.0.1", LOOPBACK),
        ("127.0.0.1", "", "localhost", "127.0.0.1", None),
        ("", "*.Example", "A.b.example.", "192.0.2.7", DENIED),
        ("192.0.2.0/24", "", "a.example", "::ffff:192.0.2.7", None),
        ("192.0.2.0/24", "", "a.example", "198.51.100.7", NOT_ALLOWED),
        (" *.a.example, ", "", "b.a.example", "198.51.100.7", None),
        ("*.a.example", "", "ba.example", "198.51.100.7", NOT_ALLOWED),
        ("a.example", "", "b.a.example", "198.51.100.7", NOT_ALLOWED),
    ],
)
def test_the_lists_decide(allowed, denied, host, address, why):
    assert verdict(Destinations.parse(allowed, denied).check, host, address) == why


@pytest.mark.parametrize(
    ("allowed", "host", "why"),
    [
        ("", "a.example", None),
        ("192.0.2.0/24", "a.example", NOT_ALLOWED),
        ("192.0.2.0/24", "192.0.2.7", None),
        ("", "169.254.7.7.", LINK_LOCAL),
        *(("", host, LOOPBACK) for host in ("127.0.0.1", "::1", "LocalHost.", "a.localhost", "ip6-localhost")),
        ("", "localhost.example.com", None),
        ("", "::ffff:a9fe:707", LINK_LOCAL),
        *(("", host, "is not an address in its usual form") for host in ("2851997447", "0xA9FE0707", "0251.254.7.7")),
    ],
)
def test_behind_a_proxy_only_what_the_url_says_counts(allowed, host, why):
    assert verdict(Destinations.parse(allowed).check_unresolved, host) == why


@pytest.mark.parametrize("entry", ["192.0.2.300", "192.0.2.0/33", "https://a.example", "a.example:443", "*", "a b"])
def test_a_mistyped_entry_is_refused_at_the_start(entry):
    with pytest.raises(ValidationError, match="is not an address, a CIDR, a host name"):
        ReachSettings(deny_hosts=["a.example", entry])


@contextlib.contextmanager
def listening(location=None):
    """Yields its URL, and the headers of each request. It redirects, or else has nothing."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.headers)
            self.send_response(302 if location else 404)
            self.send_header("Location", location)
            self.end_headers()

    with serving(Handler) as url:
        yield url, asked


async def as_image(url, destinations, folder):
    async with Origin(None, destinations) as origin:
        await ImageCache(folder, 2**20, origin).cache(Image(url=f"{url}/a", checksum=f"sha256:{'0' * 64}"))


async def as_checksum(url, destinations, _):
    async with Origin(None, destinations) as origin:
        await origin.checksum_of(Image(url=f"{url}/a", checksum=f"{url}/SUMS"))


async def as_cluster(url, destinations, _):
    async with connect_with(kubeconfig(url).encode(), destinations) as kube:
        await kube.list_all(Node)


async def as_bmc(url, destinations, _):
    with contextlib.closing(Sessions(destinations)) as sessions:
        Bmc(Access(url, b"root", b"password", None, verify=False), str, sessions).connect()


@pytest.fixture(params=[as_image, as_checksum, as_cluster, as_bmc])
def refused(request, tmp_path, monkeypatch):
    """Whether the lists stopped a request. No server here has what is asked for, so each ends in some error."""
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr("workers.gateway.images.PATIENCE_SECONDS", 120)

    def attempt(url, allowed="", denied="", loopback=True):
        with pytest.raises((Blocked, KubeError)) as raised:
            asyncio.run(request.param(url, Destinations.parse(allowed, denied, loopback=loopback), tmp_path))
        return isinstance(raised.value, Blocked) and raised.value.problem.reason == "AddressDenied"

    return attempt


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]"])
def test_a_denied_address_is_not_connected_to_under_any_name(refused, host):
    with socket.create_server(("127.0.0.1", 0)) as server:
        for scheme in ("http", "https"):
            assert refused(f"{scheme}://{host}:{server.getsockname()[1]}", denied="127.0.0.0/8,::1")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("host", ["127.0.0.1", "LOCALHOST", "[::ffff:127.0.0.1]", "0.0.0.0", "0x7f.1"])
def test_loopback_is_closed_under_any_name(refused, host):
    with listening() as (url, asked):
        assert refused(url.replace("127.0.0.1", host), loopback=False)
    assert not asked


def test_opening_loopback_closes_nothing_else_and_opens_nothing_else():
    assert verdict(ReachSettings().destinations().check, "a.example", "127.0.0.1") == LOOPBACK
    opened = ReachSettings(allow_loopback=True).destinations()
    found = [verdict(opened.check, "a.example", address) for address in ("127.0.0.1", "192.0.2.1", "169.254.7.7")]
    assert found == [None, None, LINK_LOCAL]


def test_a_command_follows_a_secret_to_loopback_only_from_a_cluster_there_or_when_told_to(monkeypatch):
    async def reaches(own_address):
        async def get(*_):
            return Secret(metadata={"name": "s"}, data={"value": base64.b64encode(kubeconfig(url).encode()).decode()})

        own = SimpleNamespace(address=own_address, get=get)
        asked.clear()
        async with await other_cluster(own, "blue", SecretKeyRef(name="s")) as other:
            with pytest.raises((Blocked, KubeError)):
                await other.list_all(Node)
        return bool(asked)

    with listening() as (url, asked):
        assert [asyncio.run(reaches(own)) for own in ("https://cluster.example", url)] == [False, True]
        monkeypatch.setenv("TEMPER_ALLOW_LOOPBACK", "true")
        assert asyncio.run(reaches("https://cluster.example"))


def test_an_allow_list_opens_only_what_it_names(refused):
    with listening() as (url, asked):
        assert refused(url, allowed="127.0.0.2,localhost")
        assert not asked
        assert not refused(url.replace("127.0.0.1", "localhost"), allowed="127.0.0.1")
        assert asked


def test_a_redirect_does_not_lead_past_the_lists(refused, request):
    with listening() as (far, reached), listening(f"{far}/?signature") as (near, asked):
        # A BMC is never followed to another host, whatever the lists say.
        assert refused(near.replace("127.0.0.1", "localhost"), allowed="localhost") != ("as_bmc" in request.node.name)
    assert (bool(asked), reached) == (True, [])


def test_a_proxy_is_exempt_and_is_not_asked_for_what_is_denied(refused, monkeypatch):
    with listening() as (proxy, asked):
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        url = proxy.replace("127.0.0.1", "127.0.0.2")
        assert refused(url, denied="127.0.0.2")
        assert not asked
        assert not refused(url, denied="127.0.0.1")
        assert asked


def test_a_kubeconfig_s_server_does_not_get_the_process_s_netrc(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login operator password secret\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with listening() as (proxy, asked):
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(KubeError):
            asyncio.run(as_cluster(proxy.replace("127.0.0.1", "127.0.0.2"), Destinations(loopback=True), None))
    assert [headers["Authorization"] for headers in asked] == [None]
