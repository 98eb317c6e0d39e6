"""The image cache. A file is in it only once it has matched its checksum, and it can always be rebuilt."""

import asyncio
import contextlib
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

import aiohttp
from yarl import URL

from temper.api.base import digest
from temper.api.machine_class import Image
from temper.api.problems import Blocked, Polling, Reason
from temper.api.reports import CachedImage
from temper.rules.checksums import digest_for

MAX_IMAGE_BYTES = 256 * 2**30
MAX_SUMS_BYTES = 4 * 2**20
CHUNK = 2**20
PATIENCE_SECONDS = 5
# After a fetch has failed, the next waits this many times as long as that one took.
RETRY_FACTOR = 20
FORGET_SECONDS = 600
UNSUPPORTED = {b"QFI\xfb": "qcow2", b"\x1f\x8b\x08": "gzip", b"\xfd7zXZ\0": "xz", b"\x28\xb5\x2f\xfd": "zstd"}


@dataclass
class _Fetch:
    task: "asyncio.Task[None] | None" = None
    received: int = 0
    failure: Blocked | None = None
    earlier_failure: Blocked | None = None
    retry_at: float = float("inf")


class ImageCache:
    def __init__(self, folder: Path, session: aiohttp.ClientSession) -> None:
        self._folder = folder
        self._session = session
        self._fetches: dict[Path, _Fetch] = {}
        folder.mkdir(parents=True, exist_ok=True)
        for abandoned in folder.glob("*.partial"):
            shutil.rmtree(abandoned)

    async def cache(self, image: Image) -> CachedImage:
        checksum = await self._digest_of(image)
        file = await self.file(image.url, checksum)
        return CachedImage(url=image.url, digest=checksum, size=file.stat().st_size)

    async def file(self, url: str, checksum: str) -> Path:
        """Fetches once, however many ask. If that takes long, it raises and goes on in the background."""
        path = self._folder / f"{digest(url)}-{checksum.replace(':', '-')}"
        if path.exists():
            return path
        clock = time.monotonic()
        self._fetches = {key: each for key, each in self._fetches.items() if each.retry_at + FORGET_SECONDS > clock}
        fetch = self._fetches.get(path)
        if fetch is None or fetch.retry_at <= clock:
            fetch = self._fetches[path] = _Fetch(earlier_failure=fetch.failure if fetch else None)
        fetch.task = fetch.task or asyncio.create_task(self._fetch(url, checksum, path, fetch))
        await asyncio.wait([fetch.task], timeout=PATIENCE_SECONDS)
        if fetch.task.done() and fetch.failure is None:
            fetch.task.result()
            return path
        # A silent origin takes longer to fail than anyone waits. Until a retry gets somewhere, the last failure stands.
        if failure := fetch.failure or (None if fetch.received else fetch.earlier_failure):
            raise Polling.of(failure.problem)
        raise Polling(Reason.IMAGE_FETCHING, f"Fetching {url}: {fetch.received // 2**20} MiB so far.")

    async def _digest_of(self, image: Image) -> str:
        if image.checksum.startswith("sha"):
            return image.checksum.lower()
        try:
            async with asyncio.timeout(15), self._get(image.checksum) as response:
                sums = bytearray()
                async for chunk in response.content.iter_any():
                    sums += chunk
                    if len(sums) > MAX_SUMS_BYTES:
                        raise ValueError(f"is larger than {MAX_SUMS_BYTES // 2**20} MiB")
            return digest_for(image.url, bytes(sums))
        except TimeoutError:
            raise _unreachable(image.checksum, "no answer in time") from None
        except ValueError as error:
            message = f"The checksum file {image.checksum} {error}."
            raise Polling(Reason.CHECKSUM_UNKNOWN, message, "Correct spec.image.checksum, or that file.") from None

    async def _fetch(self, url: str, checksum: str, path: Path, fetch: _Fetch) -> None:
        began = time.monotonic()
        try:
            with tempfile.TemporaryDirectory(dir=self._folder, suffix=".partial") as scratch:
                await self._download(url, checksum, Path(scratch, "image"), fetch)
                await asyncio.to_thread(Path(scratch, "image").rename, path)
        except Blocked as error:
            fetch.failure = error
        except OSError as error:
            message = f"The gateway cannot store {url}: {error.strerror}."
            fetch.failure = Polling(Reason.IMAGE_UNREACHABLE, message, "Make room in its --cache-dir.")
        finally:
            costly = fetch.failure is not None and fetch.received > 0
            took = time.monotonic() - began
            fetch.retry_at = time.monotonic() + (min(took * RETRY_FACTOR, 3600) if costly else 0)

    async def _download(self, url: str, checksum: str, target: Path, fetch: _Fetch) -> None:
        algorithm = checksum.partition(":")[0]
        hasher, head = hashlib.new(algorithm), b""
        with target.open("wb") as file:

            def keep(chunk: bytes) -> None:
                hasher.update(chunk)
                file.write(chunk)

            async with self._get(url) as response:
                async for chunk in response.content.iter_chunked(CHUNK):
                    fetch.received += len(chunk)
                    head = head if len(head) >= 8 else (head + chunk)[:8]
                    _check_supported(url, head, max(fetch.received, response.content_length or 0))
                    await asyncio.to_thread(keep, chunk)
            file.flush()
            await asyncio.to_thread(os.fsync, file.fileno())
        if (found := f"{algorithm}:{hasher.hexdigest()}") != checksum:
            raise Polling(
                Reason.CHECKSUM_MISMATCH,
                f"The image {url} has the checksum {found}, not {checksum}.",
                "Correct spec.image.checksum, or the image.",
            )

    @contextlib.asynccontextmanager
    async def _get(self, url: str) -> AsyncIterator[aiohttp.ClientResponse]:
        # aiohttp's own errors quote the URL after redirects, which may be a signed one.
        try:
            async with self._session.get(URL(url, encoded=True)) as response:
                if response.status != 200:
                    raise _unreachable(url, f"HTTP {response.status}")
                yield response
        except aiohttp.ClientConnectorError as error:
            raise _unreachable(url, str(error)) from None
        except aiohttp.ClientPayloadError:
            raise _unreachable(url, "the download was cut short") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _unreachable(url, type(error).__name__) from None


def origin_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        timeout=aiohttp.ClientTimeout(sock_connect=10, sock_read=60),
        headers={"Accept-Encoding": "identity"},
        auto_decompress=False,  # the checksum is of the file as published
        trust_env=True,
        read_bufsize=CHUNK,
    )


def _check_supported(url: str, head: bytes, size: int) -> None:
    if kind := next((kind for magic, kind in UNSUPPORTED.items() if head.startswith(magic)), None):
        message = f"The image {url} is a {kind} file, and this release installs only raw images."
        raise Polling(Reason.IMAGE_UNSUPPORTED, message, "Publish it as an uncompressed raw disk image.")
    if size > MAX_IMAGE_BYTES:
        message = f"The image {url} is larger than {MAX_IMAGE_BYTES // 2**30} GiB."
        raise Polling(Reason.IMAGE_UNSUPPORTED, message, "Use a smaller one.")


def _unreachable(url: str, cause: str) -> Polling:
    remedy = "Correct the URL in spec.image, or publish the file where the gateway can reach it."
    return Polling(Reason.IMAGE_UNREACHABLE, f"Cannot fetch {url}: {cause}.", remedy)
