"""Writing a sparse qcow2 image to a disk, against a download with curl and `qemu-img convert`.

Both fetch by TLS on loopback, write to a file, and sync it. Temper's side is the real agent, and the gateway's real
cache and sender without its look-ups in Kubernetes. Only Temper checks a checksum.
"""

import asyncio
import hashlib
import json
import os
import shutil
import ssl
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web
from rich.console import Console

from benchmarks.versus import sparse_image
from benchmarks.versus.timing import run, timed
from benchmarks.versus.web import serving
from temper.agent.stamp import MIB
from temper.api.base import Json
from temper.api.machine_class import Image
from temper.api.problems import Polling, Reason
from temper.api.reports import CachedImage
from temper.lab import credentials, tools
from temper.lab.folder import LOOPBACK, Folder
from workers.gateway.images import ImageCache
from workers.gateway.sources.http import Origin
from workers.gateway.streams import send_stream

SPARE_MIB = 64


@dataclass(frozen=True)
class Writing:
    temper: float
    """From the gateway's cache, as for every server but the first."""
    temper_first: float
    """With the gateway's one fetch, check and conversion."""
    other: float


async def measure(folder: Path, image_mib: int = 2048, *, compressed: bool = True) -> Writing:
    """`compressed`: whether the qcow2 file is, as those of Debian and Ubuntu are."""
    work = Folder(folder)
    published = work / "images/image.qcow2"
    checksum = await asyncio.to_thread(_prepare, work, published, image_mib, compressed)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(work / "pki/server.crt", work / "pki/server.key")
    disks = [_blank(work / f"disks/{side}", image_mib + SPARE_MIB) for side in ("other", "temper")]

    async with serving(web.static("/", published.parent), tls=tls) as site, Origin(work / "pki/ca.crt") as origin:
        image = Image(url=f"{site}/{published.name}", checksum=checksum)
        other = await timed(_download_and_convert(work, image.url, disks[0]))
        os.sync()
        cache = ImageCache(work / "data/cache", 2 * image_mib * MIB, origin)
        caching = await timed(_cached(cache, image))
        gateway = _Gateway(cache, await _cached(cache, image))
        async with serving(*gateway.routes(), tls=tls) as url:
            writing = await timed(_run_agent(work, url, disks[1]))
    if gateway.error or not all(sparse_image.is_on(disk, image_mib) for disk in disks):
        raise RuntimeError(gateway.error or "A disk does not hold the image.")
    for name in ("data", "disks", "images"):
        shutil.rmtree(work / name)
    return Writing(writing, caching + writing, other)


def _prepare(work: Folder, published: Path, image_mib: int, compressed: bool) -> str:
    tools.fetch(Console())
    work.start_afresh(1, 1)
    credentials.create(work)
    sparse_image.build(published, image_mib, compressed=compressed)
    os.sync()
    with published.open("rb") as file:
        return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"


def _blank(disk: Path, mib: int) -> Path:
    with disk.open("wb") as file:
        file.truncate(mib * MIB)
    return disk


async def _download_and_convert(work: Folder, url: str, disk: Path) -> None:
    download = work / "data/download.qcow2"
    await run("curl", "-fsS", "--noproxy", LOOPBACK, "--cacert", work / "pki/ca.crt", "--output", download, url)
    # Without a cache mode it would end before the data is on the disk.
    await run("qemu-img", "convert", "-n", "-t", "writeback", "-f", "qcow2", "-O", "raw", download, disk)


async def _cached(cache: ImageCache, image: Image) -> CachedImage:
    while True:
        try:
            return await cache.cache(image)
        except Polling as wait:
            if wait.problem.reason != Reason.IMAGE_FETCHING:
                raise


async def _run_agent(work: Folder, url: str, disk: Path) -> None:
    settings = json.dumps({"url": url, "ca": (work / "pki/ca.crt").read_text(), "token": "t"})
    variables = {"PATH": str(tools.program("sfdisk").parent), "PYTHONPATH": str(Path(__file__).parents[2])}
    await run(sys.executable, "-m", "benchmarks.versus.file_agent", disk, stdin=settings, **variables)


class _Gateway:
    """Gives one order to write, and dismisses the agent once it has the result."""

    def __init__(self, cache: ImageCache, image: CachedImage) -> None:
        self._cache = cache
        self._image = image
        self._order: Json = {"id": "1", "action": "Write", "install": str(uuid.uuid4()), "image": image.to_json()}
        self.error: str | None = None

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/agent/report", self._take_report),
            web.post("/v1/agent/result", self._take_result),
            web.get("/v1/agent/image", self._give_image),
            web.route("*", "/v1/agent/{_:order|seed|log}", self._give_order),  # it will do for a seed as well
        ]

    async def _take_report(self, request: web.Request) -> web.Response:
        (disk,) = (await request.json())["disks"]
        self._order |= {"disk": disk["path"], "expect": disk["content"]["fingerprint"]}
        return web.Response()

    async def _give_order(self, _: web.Request) -> web.Response:
        return web.json_response(self._order)

    async def _give_image(self, request: web.Request) -> web.StreamResponse:
        with self._cache.reading(self._image) as stream:
            return await send_stream(request, stream)

    async def _take_result(self, request: web.Request) -> web.Response:
        self.error = (await request.json())["error"]
        raise web.HTTPGone
