"""Looks for the server's disks, and waits for those that are still coming."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from temper.agent.linux.inventory import COLUMNS, Seen, describe
from temper.agent.linux.sysfs import read
from temper.agent.log import Log

QUIET_SECONDS = 10
"""Some controllers announce their disks only after their driver has said that it is done."""
PATIENCE_SECONDS = 300


class Storage:
    def __init__(self, run: Callable[..., str], log: Log, root: Path = Path("/")) -> None:
        self._run = run
        self._log = log
        self._root = root
        self._settled: list[str] | None = None

    def disks(self) -> list[dict[str, Any]]:
        if self._names() != self._settled:
            self._settled = self._settle()
        rows = json.loads(self._run("lsblk", "--json", "--bytes", "--nodeps", "--output", COLUMNS))["blockdevices"]
        links = [(link, link.resolve().name) for by in ("id", "path") for link in self._all(f"dev/disk/by-{by}/*")]
        return describe([self._seen(row, [str(link) for link, to in links if to == row["name"]]) for row in rows])

    def _settle(self) -> list[str]:
        began = quiet_since = time.monotonic()
        names = self._names()
        while True:
            # The time is taken before the poll: on a loaded server, one sleep may outlast the whole quiet time.
            polled, busy, latest = time.monotonic(), self._busy(), self._names()
            if busy or latest != names:
                names, quiet_since = latest, time.monotonic()
            elif polled >= quiet_since + QUIET_SECONDS:
                break
            if time.monotonic() > began + PATIENCE_SECONDS:
                self._log.say(f"Disks may be missing: gave up waiting for {', '.join(busy) or 'them to settle'}")
                break
            time.sleep(QUIET_SECONDS / 20)
        for device in self._all("sys/bus/pci/devices/*"):
            if read(device / "class").startswith("0x01") and not (device / "driver").exists():
                ids = f"{read(device / 'vendor')}:{read(device / 'device')}"
                self._log.say(f"Disks may be missing: the storage controller {device.name} ({ids}) has no driver")
        return names

    def _busy(self) -> list[str]:
        """udev's queue holds each controller for as long as its driver loads and scans."""
        starting = ("new", "connecting", "resetting")
        busy = [
            controller.name for controller in self._all("sys/class/nvme/*") if read(controller / "state") in starting
        ]
        return busy + ["udev" for _ in self._all("run/udev/queue")]

    def _names(self) -> list[str]:
        return [device.name for device in self._all("sys/block/*")]

    def _seen(self, row: dict[str, Any], links: list[str]) -> Seen:
        block = self._root / "sys/block" / row["name"]
        # An NVMe namespace's device is its controller, or a subsystem that holds all of its controllers.
        transports = [*block.glob("device/transport"), *block.glob("device/nvme*/transport")]
        return Seen(row, str(block.resolve()), links, [read(transport) for transport in transports])

    def _all(self, pattern: str) -> list[Path]:
        return sorted(self._root.glob(pattern))
