"""Where the gateway gets images from. `Sources` chooses the source by the image's URL."""

import contextlib
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Protocol

from temper.api.fields import OCI, Architecture
from temper.api.machine_class import Image
from temper.runtime.settings import GatewaySettings
from workers.gateway.sources.http import Origin


class ImageSource(Protocol):
    """A `login` is the value of an Authorization header. A failure is raised as a kind of `Blocked`."""

    async def checksum_of(self, image: Image, login: str | None, architecture: Architecture | None = None) -> str:
        """The checksum that the image should have now, as ALGORITHM:HEX. One URL may serve several architectures."""

    async def download(
        self, url: str, checksum: str, login: str | None, target: Path, on_progress: Callable[[int, int], None]
    ) -> None:
        """Saves the image as it is published, and raises unless it has that checksum.

        `on_progress` gets the bytes received and the least that there will be, and may raise to stop the download.
        """


class Sources:
    def __init__(self, web: Origin) -> None:
        self._web = web

    async def checksum_of(self, image: Image, login: str | None, architecture: Architecture | None = None) -> str:
        return await self._source_of(image.url).checksum_of(image, login, architecture)

    async def download(
        self, url: str, checksum: str, login: str | None, target: Path, on_progress: Callable[[int, int], None]
    ) -> None:
        await self._source_of(url).download(url, checksum, login, target, on_progress)

    def _source_of(self, url: str) -> ImageSource:
        if not url.startswith(OCI):
            return self._web
        from workers.gateway.sources.oci import Registries  # only when used, so that the gateway starts sooner

        return Registries(self._web)


@contextlib.asynccontextmanager
async def open_image_source(settings: GatewaySettings) -> AsyncIterator[ImageSource]:
    async with Origin(settings.image_ca_file, settings.destinations()) as web:
        yield Sources(web)
