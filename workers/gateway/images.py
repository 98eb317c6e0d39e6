"""The image cache. An image is in it only once it is verified and converted, and it can always be rebuilt."""

import asyncio
import contextlib
import errno
import os
import shutil
import tempfile
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from temper.agent.gpt import sector_size_of
from temper.agent.stamp import partition_ids
from temper.agent.stream import Damaged, blocks
from temper.api.base import digest
from temper.api.fields import Architecture
from temper.api.machine_class import BootPlatform, Image
from temper.api.problems import Blocked, Polling, Problem, Reason
from temper.api.reports import CachedImage, ImageObstacles, ImageState
from temper.rules.images.pins import without_query
from workers.gateway import metrics
from workers.gateway.bootable import Unsupported, check_cached
from workers.gateway.contents import obstacles_of
from workers.gateway.convert import Converted, check_size, convert
from workers.gateway.sources import ImageSource

PATIENCE_SECONDS = 5
# After a fetch has failed, the next waits this many times as long as that one took.
RETRY_FACTOR = 20
FORGET_SECONDS = 600
# Whoever waits for an image asks again within a minute, or a little more while a site's worker is away.
WANTED_SECONDS = 150
REVIEW_SECONDS = 3
CONVERTERS = 4
# An image counts as in use for this long after it was asked about: a server may be booting to fetch it.
IN_USE_SECONDS = 1800
# The description gets a new name when the checks get stricter, so that no entry passes on the strength of older ones.
_STREAM, _DESCRIPTION = "stream", "bootable.json"


class Asker(NamedTuple):
    """Who asked for an image. `still_wants` lets a fetch stop before the asker's WANTED_SECONDS have run out."""

    name: str
    still_wants: Callable[[], Awaitable[bool]]


@dataclass
class _Fetch:
    url: str
    checksum: str
    login: str | None = field(repr=False)
    earlier_failure: Problem | None
    as_is: bool
    askers: dict[str, tuple[float, Asker | None]] = field(default_factory=dict)
    """With the time at which each last asked."""
    task: "asyncio.Task[None] | None" = None
    received: int = 0
    held: int = 0
    """The bytes that its unfinished files may take."""
    converting: bool = False
    stopped: bool = False
    failure: Problem | None = None
    retry_at: float = float("inf")

    async def until_unwanted(self) -> None:
        while self.askers:
            await asyncio.sleep(REVIEW_SECONDS)
            for name, (asked, asker) in list(self.askers.items()):
                gone = time.monotonic() - asked > WANTED_SECONDS or (asker and not await asker.still_wants())
                if gone and self.askers[name][0] == asked:
                    del self.askers[name]


class ImageCache:
    """Its limit covers the fetches under way too. An image that took a login is kept apart, for that login alone."""

    def __init__(self, folder: Path, limit: int, source: ImageSource) -> None:
        self._folder = folder
        self._limit = limit
        self._step = limit // 1000  # room is reserved in steps, since each reservation lists the folder
        self._source = source
        self._fetches: dict[Path, _Fetch] = {}
        self._readers: Counter[Path] = Counter()
        self._examined: dict[Path, list[BootPlatform]] = {}
        self._obstacles: dict[Path, ImageObstacles] = {}
        self._examining = asyncio.Lock()
        # A pool of its own, since the loop's threads read the ISO and images for every server that is booting.
        self._converters = ThreadPoolExecutor(CONVERTERS)
        folder.mkdir(parents=True, exist_ok=True)
        for abandoned in folder.glob("*.partial"):
            shutil.rmtree(abandoned)
        metrics.CACHE_LIMIT.set(limit)
        metrics.CACHE_BYTES.set_function(lambda: sum(map(_size, filter(_is_whole, folder.glob("*.image")))))

    async def cache(
        self,
        image: Image,
        login: str | None = None,
        asker: Asker | None = None,
        *,
        as_is: bool = False,
        architecture: Architecture | None = None,
    ) -> CachedImage:
        """Fetches once, however many ask. If that takes long, it raises and goes on in the background.

        `as_is` is for firmware, which is verified, and not converted.
        """
        checksum = await self._source.checksum_of(image, login, architecture)
        entry = self._entry(image.url, checksum, login, as_is=as_is)
        if _is_whole(entry):
            metrics.CACHE_HITS.inc()
        else:
            await self._await_fetch(image.url, checksum, login, asker, as_is=as_is)
        os.utime(entry)
        cached = CachedImage.model_validate_json((entry / _DESCRIPTION).read_bytes())
        if "boots_on" not in cached.model_fields_set:
            # An earlier release cached it. Its origin may no longer have it, so it is examined where it lies.
            if entry not in self._examined:
                with contextlib.suppress(Unsupported, Damaged, OSError):
                    self._examined[entry] = await asyncio.to_thread(check_cached, entry / _STREAM, cached.size)
            cached.boots_on = self._examined.get(entry, cached.boots_on)
        if cached.obstacles is None and not as_is:  # likewise
            async with self._examining:  # it holds a whole initrd, and many may ask at once
                if entry not in self._obstacles:
                    with contextlib.suppress(Damaged, OSError):
                        self._obstacles[entry] = await asyncio.to_thread(obstacles_of, entry / _STREAM)
            cached.obstacles = self._obstacles.get(entry)
        return cached

    async def cache_pinned(
        self,
        image: Image,
        pinned: str,
        login: str | None,
        asker: Asker | None,
        architecture: Architecture | None = None,
    ) -> ImageState:
        """Also tells what is published now. The pinned image is served even if that cannot be found out."""
        published = None
        with contextlib.suppress(Blocked):
            published = await self._source.checksum_of(image, login, architecture)
        if published not in (None, pinned) and not _is_whole(self._entry(image.url, pinned, login)):
            raise Polling(Reason.IMAGE_MOVED_ON, f"The image has moved on to {published}.")
        cached = await self.cache(image.model_copy(update={"checksum": pinned}), login, asker)
        return ImageState(image=cached, published=published)

    @contextlib.contextmanager
    def reading(self, image: CachedImage, login: str | None = None, *, as_is: bool = False) -> Iterator[Path]:
        """The stream of an image that `cache` has just returned."""
        entry = self._entry(image.url, image.digest, login, as_is=as_is)
        self._readers[entry] += 1
        try:
            yield entry / _STREAM
        finally:
            self._readers -= Counter([entry])

    async def evict_if_damaged(self, image: CachedImage) -> None:
        """An agent's word is not enough: the fault may be in its server, and the origin may have lost the image."""
        async with self._examining:
            for entry in list(self._folder.glob("*.image")):
                with contextlib.suppress(FileNotFoundError):  # it was evicted meanwhile
                    if await asyncio.to_thread(_is_damaged_copy, entry, image):
                        _evict(entry)

    def _entry(self, url: str, checksum: str, login: str | None, *, as_is: bool = False) -> Path:
        return self._folder / f"{digest(url, checksum, login)}{'.as-is' * as_is}.image"

    async def _await_fetch(
        self, url: str, checksum: str, login: str | None, asker: Asker | None, *, as_is: bool
    ) -> None:
        clock, entry = time.monotonic(), self._entry(url, checksum, login, as_is=as_is)
        self._fetches = {key: known for key, known in self._fetches.items() if known.retry_at + FORGET_SECONDS > clock}
        fetch = self._fetches.get(entry)
        if fetch is None or fetch.retry_at <= clock:
            fetch = self._fetches[entry] = _Fetch(url, checksum, login, fetch.failure if fetch else None, as_is)
        fetch.askers[asker.name if asker else ""] = clock, asker
        fetch.task = fetch.task or asyncio.create_task(self._fetch(fetch, entry))
        await asyncio.wait([fetch.task], timeout=PATIENCE_SECONDS)
        if fetch.task.done() and fetch.failure is None and not fetch.stopped:
            return fetch.task.result()
        # A silent origin takes longer to fail than anyone waits. Until a retry gets somewhere, the last failure stands.
        if failure := fetch.failure or (None if fetch.received else fetch.earlier_failure):
            raise Polling.of(failure)
        name, so_far = without_query(url), fetch.received // 2**20
        doing = f"Converting {name}." if fetch.converting else f"Fetching {name}: {so_far} MiB so far."
        raise Polling(Reason.IMAGE_FETCHING, doing)

    async def _fetch(self, fetch: _Fetch, entry: Path) -> None:
        began, name = time.monotonic(), without_query(fetch.url)
        review = asyncio.create_task(_stop_when_unwanted(fetch))
        try:
            await self._build_making_room(fetch, entry)
        except Blocked as error:
            fetch.failure = error.problem
        except Unsupported as error:
            remedy = (
                "Use a whole, self-contained image of a disk that boots under UEFI or by BIOS: "
                "raw or qcow2, plain or compressed with gzip, xz or zstd."
            )
            fetch.failure = Problem(
                reason=Reason.IMAGE_UNSUPPORTED, message=f"The image {name} {error}.", remedy=remedy
            )
        except OSError as error:
            fetch.failure = _no_room(fetch.url, error.strerror or str(error)).problem
        finally:
            review.cancel()
            fetch.held = 0
            if not fetch.stopped:
                metrics.FETCHES["done" if _is_whole(entry) else "failed"].inc()
            costly = fetch.failure is not None and fetch.received > 0
            took = time.monotonic() - began
            fetch.retry_at = time.monotonic() + (min(took * RETRY_FACTOR, 3600) if costly else 0)

    async def _build_making_room(self, fetch: _Fetch, entry: Path) -> None:
        """The disk may fill up before the cache reaches its limit."""
        try:
            await self._build(fetch, entry)
        except OSError as error:
            if error.errno != errno.ENOSPC or not (idle := self._idle()):
                raise
            for unused in idle:
                _evict(unused)
            await self._build(fetch, entry)

    async def _build(self, fetch: _Fetch, entry: Path) -> None:
        def on_progress(received: int, total: int) -> None:
            fetch.received, fetch.converting = received, False
            check_size(total)
            self._require_within_limit(fetch, total)
            self._hold(fetch, received)

        await asyncio.to_thread(self._folder.mkdir, parents=True, exist_ok=True)  # it may be lost at any time
        with tempfile.TemporaryDirectory(dir=self._folder, suffix=".partial") as scratch:
            download, built = Path(scratch, "download"), Path(scratch, "built")
            await self._source.download(fetch.url, fetch.checksum, fetch.login, download, on_progress)
            fetch.converting = True
            await asyncio.to_thread(built.mkdir)
            image = await (_keep if fetch.as_is else self._make_disk)(fetch, download, built / _STREAM)
            self._evict_broken()
            _admit(built, entry, image)

    async def _make_disk(self, fetch: _Fetch, download: Path, target: Path) -> CachedImage:
        size, content, boots_on = await self._convert(fetch, download, target)
        with target.open("rb") as stream:
            _, head = next(blocks(stream.read, size, content), (0, b""))
        return CachedImage(
            url=fetch.url,
            digest=fetch.checksum,
            size=size,
            content=content,
            partitions=partition_ids(head),
            table="GPT" if sector_size_of(head) else "MBR",
            boots_on=boots_on,
            obstacles=await asyncio.to_thread(obstacles_of, target),
        )

    async def _convert(self, fetch: _Fetch, source: Path, target: Path) -> Converted:
        loop = asyncio.get_running_loop()

        async def hold_on_loop(size: int) -> None:
            self._hold(fetch, size)

        def hold(size: int) -> None:
            if fetch.stopped:
                raise asyncio.CancelledError
            if not self._has_about(fetch, size):  # only the loop evicts, so that it never races a reader
                asyncio.run_coroutine_threadsafe(hold_on_loop(size), loop).result()

        queued = self._converters.submit(convert, source, target, hold)
        conversion = asyncio.wrap_future(queued)
        try:
            return await asyncio.shield(conversion)
        except asyncio.CancelledError:  # a thread cannot be cancelled, and its files must outlast it
            fetch.stopped = True
            queued.cancel()
            await asyncio.gather(conversion, return_exceptions=True)
            raise

    def _require_within_limit(self, fetch: _Fetch, size: int) -> None:
        if size > self._limit:
            raise _no_room(fetch.url, f"it needs at least {size / 2**20:.0f} MiB, more than the whole cache")

    def _has_about(self, fetch: _Fetch, size: int) -> bool:
        return size <= fetch.held <= size + self._step

    def _hold(self, fetch: _Fetch, size: int) -> None:
        """Evicts those that were asked about longest ago, but only if that makes enough room."""
        if self._has_about(fetch, size):
            return
        self._require_within_limit(fetch, size)
        self._evict_broken()
        size = min(size + self._step, self._limit)
        others = sum(other.held for other in self._fetches.values() if other is not fetch)
        excess = size + others + sum(map(_size, self._folder.glob("*.image"))) - self._limit
        idle = self._idle() if excess > 0 else []
        if excess > sum(map(_size, idle)):
            raise _no_room(fetch.url, f"it needs at least {size / 2**20:.0f} MiB, and the rest of the cache is in use")
        for unused in idle:
            if excess > 0:
                excess -= _size(unused)
                _evict(unused)
        fetch.held = size

    def _evict_broken(self) -> None:
        for entry in list(self._folder.glob("*.image")):
            if not _is_whole(entry):
                _evict(entry)

    def _idle(self) -> list[Path]:
        asked = {entry: entry.stat().st_mtime for entry in self._folder.glob("*.image") if entry not in self._readers}
        cutoff = time.time() - IN_USE_SECONDS
        return [entry for entry in sorted(asked, key=asked.__getitem__) if asked[entry] < cutoff]


async def _keep(fetch: _Fetch, download: Path, target: Path) -> CachedImage:
    def keep() -> int:
        with download.rename(target).open("rb") as file:
            os.fsync(file.fileno())  # or a crash could leave a verified entry with a torn file
        return target.stat().st_size

    size = await asyncio.to_thread(keep)
    return CachedImage(url=fetch.url, digest=fetch.checksum, size=size, content=fetch.checksum, boots_on=[])


async def _stop_when_unwanted(fetch: _Fetch) -> None:
    await fetch.until_unwanted()
    assert fetch.task
    fetch.stopped = True
    fetch.task.cancel()


def _admit(built: Path, entry: Path, image: CachedImage) -> None:
    with (built / _DESCRIPTION).open("w") as description:
        description.write(image.model_dump_json())
        description.flush()
        os.fsync(description.fileno())
    built.rename(entry)


def _is_whole(entry: Path) -> bool:
    """Whoever makes room on the disk may delete the large file alone."""
    return (entry / _STREAM).exists() and (entry / _DESCRIPTION).exists()


def _is_damaged_copy(entry: Path, image: CachedImage) -> bool:
    if CachedImage.model_validate_json((entry / _DESCRIPTION).read_bytes()).content != image.content:
        return False
    with (entry / _STREAM).open("rb") as stream:
        try:
            deque(blocks(stream.read, image.size, image.content), maxlen=0)
        except Damaged:
            return True
    return False


def _evict(entry: Path) -> None:
    shutil.rmtree(entry.rename(entry.with_suffix(".partial")))


def _size(entry: Path) -> int:
    return (entry / _STREAM).stat().st_size


def _no_room(url: str, cause: str) -> Polling:
    remedy = "Make room on the disk of its --cache-dir, or raise its --cache-size."
    return Polling(Reason.CACHE_FULL, f"The gateway cannot store {without_query(url)}: {cause}.", remedy)
