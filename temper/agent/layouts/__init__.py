"""How an install lies on the server's disks. `open_root` chooses the layout."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from temper.agent.layouts.mirror import Mirror
from temper.agent.layouts.one_disk import OneDisk
from temper.agent.platform import Platform


class RootLayout(Protocol):
    """The disks that one order names. Each method may be cut short at any byte and done again, or raise `Refused`."""

    def write(self, seed: bytes, read: Callable[[int], bytes]) -> dict[str, str]:
        """Leaves a stamped system that boots. `read` gives the image's stream. Returns how each disk was erased."""

    def erase(self) -> dict[str, str]:
        """Returns how each disk was erased."""

    def rewrite_seed(self, files: dict[str, str]) -> None:
        """Replaces these files of the first-boot data, and leaves the rest."""

    def add_boot_entry(self) -> None:
        """Has the firmware start the system that is already written."""


@contextlib.contextmanager
def open_root(platform: Platform, order: dict[str, Any]) -> Iterator[RootLayout]:
    with contextlib.ExitStack() as opened:
        devices = {
            path: opened.enter_context(platform.open(path)) for path in (order["disk"], *order.get("halves", ()))
        }
        yield Mirror(platform, devices, order) if len(devices) > 1 else OneDisk(platform, devices[order["disk"]], order)
