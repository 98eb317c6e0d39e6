"""The agent's `Platform` on a real server."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from temper.agent.first_boot import dmi_identity
from temper.agent.linux import boot_entry, parts, programs
from temper.agent.linux.device import BlockDevice
from temper.agent.linux.neighbours import Neighbours
from temper.agent.linux.network import nics
from temper.agent.linux.storage import Storage
from temper.agent.log import Log

MAX_MACS = 256


class Linux:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._storage = Storage(programs.run, log)
        self.neighbours = Neighbours()
        self.architecture = "arm64" if os.uname().machine == "aarch64" else "amd64"
        self.boot_mode = "UEFI" if Path("/sys/firmware/efi").exists() else "Legacy"

    def identity(self) -> dict[str, Any]:
        self.disks()  # waits for the disks to appear, by which time the NICs have too
        return {
            "bootId": Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
            **dmi_identity(),
            "macs": sorted(nics())[:MAX_MACS],
        }

    def disks(self) -> list[dict[str, Any]]:
        return self._storage.disks()

    def inventory(self) -> dict[str, Any]:
        found = sorted(nics().items())[:MAX_MACS]
        return parts.describe() | {
            "nics": [{"mac": mac, "megabits": parts.megabits(name), **self.neighbours.of(name)} for mac, name in found],
            "settled": all(self.neighbours.is_settled(name) for _, name in found),
        }

    @contextlib.contextmanager
    def open(self, path: str) -> Iterator[BlockDevice]:
        with Path(path).open("r+b", buffering=0) as file:
            yield BlockDevice(file.fileno())

    def run(self, *command: str, stdin: str = "") -> str:
        return programs.run_logged(self._log, *command, stdin=stdin)

    def set_boot_entries(self, partitions: dict[str, int]) -> None:
        boot_entry.add(self.run, partitions, self.architecture)
