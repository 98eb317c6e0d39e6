"""Python 3.13 verifies certificates more strictly. Each client must still trust a CA as plain openssl makes it."""

import asyncio
import http.server
import ssl
import subprocess
import sys
from types import SimpleNamespace

import pytest
import requests
import urllib3.util.ssl_
from kubernetes.aio.client.configuration import Configuration
from rich.console import Console

from temper.api.base import digest
from temper.clients.gateway import Gateway
from temper.clients.guarded_aiohttp import guarded_session
from temper.clients.kubernetes import Kube
from temper.clients.tokens import Signer
from temper.drivers.bmc.redfish.guard import GuardedAdapter
from temper.drivers.bmc.redfish.trust import trusting
from temper.lab import tools
from temper.rules.network.destinations import Destinations
from tests.support import ROOT, serving

PYTHON = ("python==3.13.16",)
LOOPBACK = Destinations.parse(allowed="127.0.0.1")


class Welcome(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    do_POST = do_GET


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A server's URL, its CA, and another CA."""
    folder = tmp_path_factory.mktemp("pki")
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    address = "-addext subjectAltName=IP:127.0.0.1"
    for command in (
        f"{new} -subj /CN=ca -keyout ca.key -out ca.crt",
        f"{new} -subj /CN=other -keyout other.key -out other.crt",
        f"{new} -subj /CN=site -keyout site.key -out site.crt -CA ca.crt -CAkey ca.key {address}",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(folder / "site.crt", folder / "site.key")
    with serving(Welcome, tls) as url:
        yield url, folder / "ca.crt", folder / "other.crt"


ON_THE_SERVER = """
import sys, urllib.request, ssl
from temper.agent import first_boot, link

settings = {"url": sys.argv[1], "ca": open(sys.argv[2]).read(), "token": "t"}
try:
    urllib.request.urlopen(settings["url"], context=ssl.create_default_context(cadata=settings["ca"]))
except OSError as error:
    print(error)
first_boot.call(settings, {})
with link.Link(settings).open("GET", "/"):
    pass
"""


def test_the_first_boot_call_and_the_agent_under_python_3_13(site):
    folder = tools.cache_folder() / f"python-{digest(PYTHON)[:8]}"
    tools.fetch_into(folder, PYTHON, "Python 3.13", Console())
    command = [folder / "bin/python3.13", "-B", "-c", ON_THE_SERVER, *site[:2]]
    done = subprocess.run(command, cwd=ROOT, env={}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "does not include key usage" in done.stdout, "with its defaults, this Python must refuse the CA"


@pytest.fixture
def strict_defaults(monkeypatch):
    """Those of Python 3.13, which cannot import the libraries that are installed for this Python."""
    usual = ssl.create_default_context

    def strict(*arguments, **options):
        tls = usual(*arguments, **options)
        tls.verify_flags |= ssl.VERIFY_X509_STRICT
        return tls

    monkeypatch.setattr(ssl, "create_default_context", strict)
    monkeypatch.setattr(urllib3.util.ssl_, "sys", SimpleNamespace(**vars(sys) | {"version_info": (3, 13, 0)}))


async def to_gateway(url, ca):
    async with Gateway(url, ca, Signer(b"k" * 32)) as gateway:
        await gateway.check()


async def to_image_server(url, ca):
    async with guarded_session(LOOPBACK, ssl.create_default_context(cafile=ca)) as session, session.get(url):
        pass


async def to_kubernetes(url, ca):
    async with Kube(Configuration(host=url, ssl_ca_cert=str(ca))) as kube:
        await kube.request("GET", "/version")


async def to_bmc(url, ca):
    with requests.Session() as session:
        session.mount("https://", GuardedAdapter(LOOPBACK, trusting(ca.read_bytes())))
        session.get(url)


@pytest.mark.usefixtures("strict_defaults")
@pytest.mark.parametrize("connect", [to_gateway, to_image_server, to_kubernetes, to_bmc])
def test_each_client_trusts_its_ca_and_no_other(site, connect):
    url, ca, other = site
    asyncio.run(connect(url, ca))
    with pytest.raises(Exception, match=r"(?i)certificate"):
        asyncio.run(connect(url, other))
