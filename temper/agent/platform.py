"""All that the agent needs of the machine that it runs on."""

from contextlib import AbstractContextManager
from typing import Any, Protocol


class Device(Protocol):
    size: int

    def read(self, offset: int, length: int) -> bytes: ...

    def write(self, offset: int, data: bytes) -> None: ...

    def zero(self, offset: int, length: int) -> None:
        """Afterwards the range reads as zeros. A disk can often do that without being sent them."""

    def sync(self) -> None: ...


class Platform(Protocol):
    architecture: str
    """amd64 or arm64."""
    boot_mode: str
    """How the firmware started the agent: UEFI or Legacy."""

    def identity(self) -> dict[str, Any]:
        """`bootId`, `systemUuid` and `macs`."""

    def disks(self) -> list[dict[str, Any]]:
        """Each with `path` and `size`, and if known `serial`, `wwn`, `hctl`, `model`, `vendor`, and so on."""

    def inventory(self) -> dict[str, Any]:
        """`processor`, `cpus`, `mebibytes`, `nics`, `gpus`, `bios` and `settled`, as known by now. It does not wait."""

    def open(self, path: str) -> AbstractContextManager[Device]: ...

    def run(self, *command: str, stdin: str = "") -> str:
        """Runs a program and returns its output. Raises CalledProcessError."""

    def set_boot_entries(self, partitions: dict[str, int]) -> None:
        """Has the firmware try these EFI system partitions in turn. Each is a disk's path and a number."""
