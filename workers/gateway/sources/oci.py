"""The `ImageSource` for disk images that are artifacts in an OCI registry."""

import asyncio
import hashlib
from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from temper.api.fields import Architecture
from temper.api.machine_class import Image
from temper.api.problems import Polling, Reason
from temper.rules.images.artifacts import File, Manifest, Place, choose_file, entries_to_read, files_in
from workers.gateway.sources.http import SUMS_SECONDS, Origin, save, unreachable
from workers.gateway.sources.repository import Repository

MAX_MANIFESTS = 64
SEARCH_SECONDS = 120
_PUSH_AGAIN = "Push the image again, or check the registry's storage."


class Registries:
    """An image's checksum is that of the disk's file, as over HTTP. A registry calls it the layer's digest."""

    def __init__(self, web: Origin) -> None:
        self._web = web

    async def checksum_of(self, image: Image, login: str | None, architecture: Architecture | None = None) -> str:
        if image.digest:
            return image.digest
        files = await _files(Repository(self._web, image.url, login), SUMS_SECONDS, architecture)
        return choose_file(image.url, files).layer.digest

    async def download(
        self, url: str, checksum: str, login: str | None, target: Path, on_progress: Callable[[int, int], None]
    ) -> None:
        # The checksum alone would find the file, but then a class with a new tag could get the old image.
        repository = Repository(self._web, url, login)
        layer = choose_file(url, await _files(repository, SEARCH_SECONDS, everything=True), checksum).layer
        on_progress(0, layer.size)
        async with repository.blob(layer.digest) as response:
            found = await save(response, target, layer.digest.partition(":")[0], on_progress)
        if found != layer.digest:
            message = f"The file of the image {url} has the checksum {found}, and its manifest says {layer.digest}."
            raise Polling(Reason.CHECKSUM_MISMATCH, message, _PUSH_AGAIN)


async def _files(
    repository: Repository, seconds: float, architecture: Architecture | None = None, *, everything: bool = False
) -> list[File]:
    name, files = repository.name, []
    wanted = [(repository.digest, Place())]
    try:
        async with asyncio.timeout(seconds):
            for digest, place in wanted:  # it grows by the entries of each index
                manifest, found = _parse(name, await repository.manifest(digest), digest)
                place = place if place.digests else Place((found,))
                entries = manifest.manifests or []
                entries = entries if everything else entries_to_read(name, entries, architecture)
                wanted += [(entry.digest, place.below(entry)) for entry in entries]
                if len(wanted) > MAX_MANIFESTS:
                    message = f"The image {name} has more than {MAX_MANIFESTS} manifests."
                    raise Polling(
                        Reason.IMAGE_UNSUPPORTED, message, "Name the disk's own manifest, as NAME@sha256:HEX."
                    )
                files += files_in(manifest, place)
    except TimeoutError:
        raise unreachable(name, "no answer in time") from None
    return files


def _parse(name: str, content: bytes, digest: str | None) -> tuple[Manifest, str]:
    algorithm = digest.partition(":")[0] if digest else "sha256"
    found = f"{algorithm}:{hashlib.new(algorithm, content).hexdigest()}"
    if digest not in (None, found):
        message = f"For the manifest {digest} of the image {name}, the registry sends one with the digest {found}."
        raise Polling(Reason.CHECKSUM_MISMATCH, message, _PUSH_AGAIN)
    try:
        return Manifest.model_validate_json(content), found
    except ValidationError:
        raise unreachable(
            name, "the answer is no OCI manifest", "Check that spec.image.url names a registry."
        ) from None
