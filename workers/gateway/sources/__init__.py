"""Where the gateway gets images from. `open_image_source` chooses the source."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol

from temper.api.machine_class import Image
from temper.runtime.settings import GatewaySettings
from workers.gateway.sources.http import Origin


class ImageSource(Protocol):
    """A `login` is the value of an Authorization header. A failure is raised as a kind of `Blocked`."""

    async def checksum_of(self, image: Image, login: str | None) -> str:
        """The checksum that the image should have now, as ALGORITHM:HEX."""

    async def download(
        self, url: str, checksum: str, login: str | None, target: Path, on_progress: Callable[[int, int], None]
    ) -> None:
        """Saves the image as it is published, and raises unless it has that checksum.

        `on_progress` gets the bytes received and the least that there will be, and may raise to stop the download.
        """


def open_image_source(settings: GatewaySettings) -> AbstractAsyncContextManager[ImageSource]:
    return Origin(settings.image_ca_file, settings.destinations())
