"""The gateway serves a verified file as it is, for one flash, and notes the fetch first."""

import pytest
from aiohttp.test_utils import TestClient, TestServer

from temper.api.base import now
from temper.api.problems import Blocked
from temper.clients.tokens import Grant, Purpose, Signer
from temper.state.record import HostRecord
from temper.state.setup import FirmwareFile, Flash
from tests.unit.builders import facts
from tests.unit.images.test_image_cache import image_of, ok, origin, with_cache
from workers.gateway.contact import Contact
from workers.gateway.routes import Routes

SIGNER = Signer(b"key")
FILE = b"\x1f\x8b no disk, and not to be unpacked"


class OneRecord:
    def __init__(self, record):
        self.record = record

    async def get(self, *_):
        return self.record

    async def replace(self, record):
        self.record = record
        return record


def test_a_file_goes_only_to_a_flash_that_is_in_the_record(tmp_path):
    async def act(cache):
        async def ask(method, purpose=Purpose.FIRMWARE):
            token = SIGNER.sign(Grant(purpose, "default", "h", "flash"))
            answer = await client.request(method, f"/v1/firmware/{token}/bios.bin")
            return answer.status, await answer.read()

        routes = Routes(kube, SIGNER, cache, {}, Contact("https://x", "", (0, 0)))
        async with TestClient(TestServer(routes.app())) as client:
            assert (await ask("GET", Purpose.AGENT))[0] == 401
            assert (await ask("HEAD"), kube.record.spec.flashes[0].fetched) == ((200, b""), False)
            assert (await ask("GET"), kube.record.spec.flashes[0].fetched) == ((200, FILE), True)
            kube.record.spec.flashes = []
            assert (await ask("GET"))[0] == 410

        with pytest.raises(Blocked, match="Use a whole"):  # it does not pass for a disk now
            await cache.cache(file.source)
        with pytest.raises(Blocked, match="has the checksum"):
            await cache.cache(image_of(file.source.url, b"another"), as_is=True)

    with origin(lambda _: ok(FILE)) as url:
        file = FirmwareFile(component="BIOS", version="2", source=image_of(f"{url}/bios.bin", FILE))
        flash = Flash(id="flash", operation="o", file=file, since=now())
        kube = OneRecord(HostRecord(metadata={"name": "host.h", "namespace": "default"}, spec=facts(flashes=[flash])))
        with_cache(tmp_path, act)
