"""A worker has every replica of its gateway cache an image."""

import asyncio
import contextlib
import http.server
import json

import pytest

from temper.api.machine_class import Image
from temper.api.problems import Transient
from temper.clients.gateway import Gateway
from temper.clients.tokens import Signer
from temper.lab.folder import free_ports
from tests.support import serving

IMAGE = Image(url="http://images.example.com/a.raw", checksum="http://images.example.com/SUMS")
FETCHING = {"problem": {"reason": "ImageFetching", "message": "Fetching."}}
DOWN, OTHER_KEY = "down", "other key"


def cached(digit):
    return {"image": {"url": IMAGE.url, "digest": f"sha256:{digit * 64}", "size": 1, "content": "c", "partitions": []}}


def replica(answer):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(401 if answer == OTHER_KEY else 200)
            self.send_header("Content-Length", str(len(body := json.dumps(answer).encode())))
            self.end_headers()
            self.wfile.write(body)

    return Handler


@pytest.fixture
def ask(certificate):
    ca_file, tls = certificate

    def ask(*answers, name="localhost"):
        async def call(ports):
            replicas = [f"localhost:{port}" for port in ports]
            async with Gateway(f"https://{name}:{ports[0]}", ca_file, Signer(b"key"), replicas) as gateway:
                return await gateway.cache_image(IMAGE)

        with contextlib.ExitStack() as servers:
            urls = [answer != DOWN and servers.enter_context(serving(replica(answer), tls)) for answer in answers]
            return asyncio.run(call([url.rpartition(":")[2] if url else free_ports(1)[0] for url in urls]))

    return ask


def test_an_image_is_cached_once_every_replica_that_answers_has_it(ask):
    assert ask(cached("a"), FETCHING, cached("a")).problem.reason == "ImageFetching"
    assert ask(DOWN, cached("a"), cached("a")).image.digest.endswith("aaa")


def test_replicas_that_have_read_different_checksums_are_asked_again(ask):
    assert "has changed" in ask(cached("a"), cached("b")).problem.message


@pytest.mark.parametrize(
    ("answers", "name", "says"),
    [
        ((DOWN, DOWN), "localhost", "nothing answers at localhost:"),
        ((cached("a"), OTHER_KEY), "localhost", "HTTP 401"),
        ((cached("a"),), "gateway.invalid", "not valid for 'gateway.invalid'"),
    ],
)
def test_a_fault_is_reported(ask, answers, name, says):
    with pytest.raises(Transient, match=says):
        ask(*answers, name=name)
