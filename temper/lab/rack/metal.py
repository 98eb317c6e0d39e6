"""What the real agent finds when it runs on a simulated server."""

import contextlib
import errno
import http.client
import os
import subprocess
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from temper.agent.link import Link
from temper.agent.stamp import MIB, STAMP_BYTES, first_boot_offset, stamp_offset, zeros
from temper.lab import tools
from temper.lab.rack import stress
from temper.lab.rack.bmc import CURVE
from temper.lab.rack.server import CPUS, PROCESSOR, Server

BYTES_PER_SECOND = 16 * MIB  # slow enough that a write can be watched, and interrupted
HEAD_BYTES = 4096


class PowerCut(BaseException):
    """Ends the agent's thread. No `except` in the agent can catch it, as none could on real metal."""


class Metal:
    """The agent's `Platform`, for one boot."""

    def __init__(self, server: Server, *, instant: bool = False) -> None:
        self.server = server
        self.instant = instant
        self.boot_id = str(uuid.uuid4())
        self.architecture = "amd64"
        self.boot_mode = "Legacy" if server.boots_by_bios else "UEFI"
        self._powered = True
        self._lock = threading.Lock()
        self._written: set[str] = set()
        self._last_stamp = ("", b"")

    def cut_power(self) -> None:
        """Once this returns, nothing more reaches a disk."""
        with self._lock:
            self._powered = False
            self.server.heads |= {path: _head(path) for path in self._written}

    def note_write(self, path: str, *, stamp: bool) -> None:
        """Logs the first write to each disk in this boot. On a root disk that write is the stamp."""
        if path not in self._written:
            self._written.add(path)
            foreign = _head(path) not in (bytes(HEAD_BYTES), self.server.heads.get(path))
            self.server.note(
                "write", root=stamp, foreign=foreign, raid=bool(self.server.controller.describe(Path(path)))
            )

    def is_second_half(self, path: str, stamp: bytes) -> bool:
        """Both disks of a mirror get each stamp in turn, and that is one install or erase."""
        (other, before), self._last_stamp = self._last_stamp, (path, stamp)
        return other != path and before == stamp

    def note_seed_write(self, path: str) -> None:
        """Logs a write to the first-boot data, unless it is part of an install or an erase."""
        if path not in self._written:
            self.server.note("seed")

    @contextlib.contextmanager
    def powered(self) -> Iterator[None]:
        with self._lock:
            if not self._powered:
                raise PowerCut
            yield

    def identity(self) -> dict[str, Any]:
        return {
            "bootId": self.boot_id,
            "systemUuid": self.server.uuid,
            "serials": self.server.serials,
            "macs": [self.server.mac, self.server.second_mac],
        }

    def disks(self) -> list[dict[str, Any]]:
        return [
            {"path": str(disk), "size": disk.stat().st_size, "serial": self.server.serial_of(disk), "model": "Lab disk"}
            | {"sectorSize": self.server.sector_size}
            | self.server.controller.describe(disk)
            for disk in self.server.present_disks
        ]

    def inventory(self) -> dict[str, Any]:
        return {
            "processor": PROCESSOR,
            "cpus": CPUS,
            "mebibytes": self.server.memory_gib * 1024,
            "nics": self.server.cabling,
            "bios": "1.0.0",
            "settled": True,
        }

    @contextlib.contextmanager
    def open(self, path: str) -> Iterator["Disk"]:
        with Path(path).open("r+b", buffering=0) as file:
            yield Disk(self, path, file.fileno())

    def run(self, *command: str, stdin: str = "") -> str:
        if command[0] == "hdparm":
            return ""  # a file offers no ATA security, and no NVMe commands are tried on it
        with self.powered():
            if command[0] == "stress-ng" and "stress-hangs" in self.server.faults:
                raise PowerCut  # the agent is gone, and the server stays on
            if command[0] in ("stress-ng", "smartctl"):
                return stress.run(command, self.server.faults)
            arguments = list(command)
            if command[0] == "sfdisk":  # a file does not tell it the size of its sectors
                arguments[:1] = [str(tools.program("sfdisk")), f"--sector-size={self.server.sector_size}"]
            return subprocess.run(arguments, input=stdin, capture_output=True, text=True, check=True).stdout

    def set_boot_entries(self, partitions: dict[str, int]) -> None:
        with self.powered():
            self.server.boot_entries = [*map(Path, partitions)]


def _head(path: str) -> bytes:
    with Path(path).open("rb") as disk:
        return disk.read(HEAD_BYTES)


class Disk:
    def __init__(self, metal: Metal, path: str, descriptor: int) -> None:
        self._metal = metal
        self._path = path
        self._descriptor = descriptor
        self.size = os.fstat(descriptor).st_size

    def read(self, offset: int, length: int) -> bytes:
        length = min(length, self.size - offset)
        return (
            zeros(length) if self._next_data(offset) >= offset + length else os.pread(self._descriptor, length, offset)
        )

    def _next_data(self, offset: int) -> int:
        """Reading a file's holes would fill the page cache with zeros."""
        try:
            return os.lseek(self._descriptor, offset, os.SEEK_DATA)
        except OSError:  # there is none
            return self.size

    def write(self, offset: int, data: bytes) -> None:
        if not self._metal.instant:
            time.sleep(len(data) / BYTES_PER_SECOND)
        while "disk-hangs" in self._metal.server.faults and len(data) > STAMP_BYTES:
            with self._metal.powered():
                pass
            time.sleep(0.05)
        with self._metal.powered():
            server, stamp = self._metal.server, offset == stamp_offset(self.size)
            in_seed = first_boot_offset(self.size) <= offset <= stamp_offset(self.size) - len(data)
            if in_seed and Path(self._path) in (server.disks[0], *server.boot_entries):
                self._metal.note_seed_write(self._path)
            else:
                self._metal.note_write(self._path, stamp=stamp)
            os.pwrite(self._descriptor, data, offset)
            # An install and an erase both end with this block, so here the rack sees them complete.
            if stamp and self._metal.is_second_half(self._path, data):
                return
            if stamp and b'"Installed"' in data:
                server.counts["installs"] += 1
                server.note("install")
            elif stamp and data == bytes(STAMP_BYTES):
                server.counts["erases"] += 1
                server.note("erase")

    def zero(self, offset: int, length: int) -> None:
        if "disk-fails" in self._metal.server.faults:
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        at, end = offset, min(offset + length, self.size)
        while at < end:
            blank = zeros(min(MIB, end - at))
            with self._metal.powered():
                self._metal.note_write(self._path, stamp=False)
                if self.read(at, len(blank)) != blank:  # keeps the file sparse
                    os.pwrite(self._descriptor, blank, at)
            at = self._next_data(at + len(blank))

    def sync(self) -> None:
        """A simulated power cut loses no cached write, so there is nothing to flush."""


class Cable(Link):
    """The real link, dead once the power is."""

    def __init__(self, settings: dict[str, str], metal: Metal) -> None:
        super().__init__(settings)
        self._metal = metal
        self._tls.set_ecdh_curve(CURVE)

    @contextlib.contextmanager
    def open(self, method: str, path: str, body: Any = None, start: int = 0) -> Iterator[http.client.HTTPResponse]:
        with self._metal.powered():
            pass
        with super().open(method, path, body, start) as response:
            yield response
