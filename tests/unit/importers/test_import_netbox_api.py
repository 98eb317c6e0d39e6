"""How `temper import netbox` reads NetBox: tokens, TLS, pages, limits, and what it says when that fails."""

import socket
import ssl
import subprocess

import pytest

from temper.importers import netbox_api
from tests.netbox import ADDRESSES, DEVICES, TOKEN, Inventory, StandIn, run_import
from tests.support import assert_one_line_error, in_process

VERSION_2 = f"nbt_abcdefghijkl.{TOKEN}"


@pytest.fixture
def netbox():
    with StandIn().serving() as netbox:
        netbox.page, new = 3, Inventory(netbox)
        new.prefix("198.51.100.0/24")
        for number in range(1, 8):
            new.device(f"web-{number}", f"192.0.2.{number}/24")
            new.address(f"198.51.100.{10 * number}/24")
        yield netbox


@pytest.mark.parametrize(
    ("token", "saved", "header"),
    [
        (TOKEN, f"{TOKEN}\r\n", f"Token {TOKEN}"),
        (VERSION_2, VERSION_2, f"Bearer {VERSION_2}"),
        (VERSION_2, f"Bearer {VERSION_2}\n", f"Bearer {VERSION_2}"),
    ],
)
def test_a_token_s_file_counts_before_the_environment(netbox, tmp_path, token, saved, header):
    netbox.token = token
    (tmp_path / "token").write_text(saved)
    assert run_import(f"{netbox.url}/api/", "--token-file", tmp_path / "token", token="other").returncode == 0
    assert {sent for _, sent in netbox.requests} == {header}


@pytest.mark.parametrize(
    ("url", "flags", "token", "words"),
    [
        ("{}", "", "", ["NETBOX_TOKEN", "--token-file"]),
        ("{}", "", "wrong-s3cret", ["Invalid v1 token", "nbt_KEY.SECRET"]),
        ("{}", "", "s3cret\nX: y", ["one word"]),
        ("{}/dcim/devices", "", TOKEN, ["404", "front page"]),
        ("{}/?token=s3cret", "", TOKEN, ["URL", "NETBOX_TOKEN"]),
        ("http://a:s3cret@127.0.0.1", "", TOKEN, ["URL", "no login"]),
        ("127.0.0.1", "", TOKEN, ["URL", "https://"]),
        ("{}", "--site FRA1", TOKEN, ["--site", "FRA1", "slug"]),
        ("{}", "--role=", TOKEN, ["--role", "empty"]),
        ("{}", "--rack Z9", TOKEN, ["no rack Z9"]),
        ("{}", "--site ams1", TOKEN, ["no device that matches"]),
        ("{}", "--vrf red", TOKEN, ["VRF red", "global"]),
        ("{}", "--prefix 203.0.113.0/24", TOKEN, ["no active prefix within 203.0.113.0/24"]),
        ("{}", "--no-subnets --vrf red", TOKEN, ["--no-subnets"]),
        ("{}", f"--ca-file {__file__}", TOKEN, ["holds no certificate"]),
    ],
)
def test_a_wrong_token_url_or_filter_gets_one_line_and_no_secret_is_shown(netbox, url, flags, token, words):
    done = run_import(url.format(netbox.url), *flags.split(), token=token)
    assert_one_line_error(done, *words)
    assert (done.stdout, "s3cret" in done.stderr) == ("", False)


def test_a_netbox_that_is_down_is_unreachable():
    with StandIn().serving() as netbox:
        pass
    assert_one_line_error(run_import(netbox.url), "unreachable", "refused")


def test_the_namespace_may_come_first_and_other_options_may_not(netbox):
    done = in_process("-n", "metal", "import", "netbox", netbox.url, env={"NETBOX_TOKEN": TOKEN})
    assert "namespace: metal" in done.stdout
    assert_one_line_error(in_process("import", "--strict", "netbox", netbox.url, env={}), "options go after")


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((200, b"<html>Sign in</html>", {}), ["does not answer as NetBox"]),
        ((200, b"[" * 100_000, {}), ["does not answer as NetBox"]),
        ((200, {"count": 1, "results": ["a"]}, {}), ["does not answer as NetBox"]),
        ((200, b"{", {"Content-Length": "9"}), ["breaks off"]),
        ((200, {"count": 9, "next": "x", "results": []}, {}), ["nothing new"]),
        ((200, {"count": 10**6, "next": "x", "results": [{"id": 1}]}, {}), ["500,000", "--site"]),
        ((403, {"detail": f"\x1b[2Jno\n{TOKEN}"}, {}), ["[2Jno ***"]),
        ((503, b"", {"Retry-After": "0"}), ["503", "Try again"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_answer_that_is_not_netbox_s_gets_one_line(netbox, answer, words):
    netbox.meddle = lambda *_: answer
    assert_one_line_error(run_import(netbox.url), *words)


@pytest.mark.parametrize(
    ("limit", "value", "word"),
    [("MAX_PAGE_BYTES", 100, "a page of more"), ("MAX_BYTES", 3000, "answers come to"), ("MAX_PAGES", 2, "2 pages")],
)
def test_limits(netbox, monkeypatch, limit, value, word):
    monkeypatch.setattr(netbox_api, limit, value)
    assert_one_line_error(run_import(netbox.url), word)


def test_the_token_follows_neither_a_next_link_nor_a_redirect(netbox):
    answer = netbox.answer
    with StandIn().serving() as other:

        def pointing_elsewhere(*request):
            status, page, headers = answer(*request)
            return status, page | {"next": page["next"] and f"{other.url}/api/{DEVICES}/?offset=3"}, headers

        netbox.answer = pointing_elsewhere
        assert run_import(netbox.url).stdout.count("kind: Host") == 7
        netbox.answer = lambda *_: (302, b"", {"Location": f"{other.url}/login?state=s3cret"})
        assert_one_line_error(run_import(netbox.url), f"redirects to {other.url}/login, ")
        assert other.requests == []


def test_a_busy_netbox_is_asked_again(netbox):
    netbox.meddle = lambda *_: len(netbox.requests) == 3 and (429, b"", {"Retry-After": "0"})
    assert run_import(netbox.url).stdout.count("kind: Host") == 7


def test_an_edit_between_two_pages_hides_no_address(netbox):
    def replace_the_first(path, query):
        if "parent" in query and query["offset"] != ["0"] and netbox.lists[ADDRESSES].pop(2, None):
            netbox.add(ADDRESSES, address="198.51.100.80/24")  # so that the count stays the same

    netbox.meddle = replace_the_first
    excluded = run_import(netbox.url).printed.spec("Subnet", "ctlplane-198-51-100-0-24")["exclude"]
    assert excluded == [f"198.51.100.{last}" for last in (1, *range(20, 90, 10), 254)]


def test_a_private_ca_is_trusted_only_when_it_is_given(tmp_path):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=netbox -keyout key -out ca.crt"
    command = ["openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(tmp_path / "ca.crt", tmp_path / "key")
    trusting = ("--ca-file", tmp_path / "ca.crt")
    with StandIn().serving(tls) as netbox:
        Inventory(netbox).device("web", "192.0.2.1/24")
        assert_one_line_error(run_import(netbox.url), "not trusted", "--ca-file")
        assert_one_line_error(run_import(netbox.url.replace("127.0.0.1", "localhost"), *trusting), "made out to")
        assert netbox.requests == []
        assert "kind: Host" in run_import(netbox.url, *trusting).stdout


@pytest.mark.parametrize(
    ("scheme", "limit", "words"), [("https", "CONNECT_SECONDS", "has HTTPS there"), ("http", "PAGE_SECONDS", "no page")]
)
def test_a_port_that_stays_silent(monkeypatch, scheme, limit, words):
    """NetBox's own gunicorn, on plain HTTP, does not answer a TLS handshake."""
    monkeypatch.setattr(netbox_api, limit, 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert_one_line_error(run_import(f"{scheme}://127.0.0.1:{silent.getsockname()[1]}"), words)
