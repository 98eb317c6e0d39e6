"""One simulated server: its power, its firmware, and the rack's own account of what was done to it."""

import asyncio
import secrets
import time
import uuid
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from temper.api.base import Json
from temper.lab.rack.accounts import ACCOUNT_FAULTS
from temper.lab.rack.board import BOARD_FAULTS, Board
from temper.lab.rack.controller import RAID_FAULTS, Controller
from temper.lab.rack.ipmi.faults import IPMI_FAULTS
from temper.lab.rack.quirks import QUIRKS
from temper.lab.rack.serial_port import SerialPort

FAULTS = (
    "bmc-down",
    "bmc-slow",
    "bmc-flaky",
    "bad-password",
    "no-boot",
    "kernel-panic",
    "bios-only",
    "no-dhcp",
    "network-first",
    "disk-hangs",
    "disk-fails",
    "large-sectors",
    "disk-0-pulled",
    "disk-1-pulled",
    "missing-dimm",
    "bad-memory",
    "stress-hangs",
    "psu-fails",
    "cloud-init-fails",
    "cloud-init-hangs",
    "tagged-port",
    "node-not-ready",
    "k3s-node",
    "node-renamed",
    "ssh-down",
    "stores-data",
    "ignores-shutdown",
    "new-board",
    "new-macs",
    "bmc-silent",
    "loses-answers",
    "no-sessions",
    "no-basic",
    "few-sessions",
    "short-sessions",
    "hpe-login-400",
    "lenovo-recovery-screen",
    *BOARD_FAULTS,
    *RAID_FAULTS,
    *QUIRKS,
    *IPMI_FAULTS,
    *ACCOUNT_FAULTS,
)
COUNTS = ("boots", "installs", "erases", "requests", "failedLogins", "powerCommands", "shutdowns", "logins", "sessions")
ZONES = 3
CPUS = 32
PROCESSOR = "Temper lab processor"
MEMORY_GIB = 128
NIC_MEGABITS = 25_000
DISK_MIB = (256, 128)

Hand = Literal["bmc", "button"]


@dataclass
class Server:
    number: int
    disks: list[Path]
    """The root disk first."""
    boot: Callable[["Server", Path | None], Awaitable[None]]
    """Runs what the firmware starts, from an ISO or else from disk, until it is cancelled."""
    system_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    """Its name in the BMC's URLs, which outlives a board."""
    username: str = field(default_factory=lambda: f"user-{secrets.token_hex(4)}")
    password: str = field(default_factory=lambda: secrets.token_urlsafe(12))
    bmc_url: str = ""
    ipmi_port: int | None = None
    ssh_port: int | None = None
    serial_port: SerialPort = field(default_factory=SerialPort)
    counts: Counter[str] = field(default_factory=Counter)
    faults: set[str] = field(default_factory=set)
    media: Path | None = None
    boot_override: str = "None"
    boot_once: bool = False
    boot_mode: str = "UEFI"
    sent_to_network: bool = False
    """The override said so at this power-on, and the server has not loaded the agent from there yet."""
    boot_entries: list[Path] = field(default_factory=list)
    log: list[Json] = field(default_factory=list)
    heads: dict[str, bytes] = field(default_factory=dict)
    """The first bytes of each disk as an agent last left them, by which the rack detects data from elsewhere."""
    _running: "asyncio.Task[None] | None" = None
    _switch: asyncio.Lock = field(default_factory=asyncio.Lock)
    _faults_changed: asyncio.Event = field(default_factory=asyncio.Event)

    def __post_init__(self) -> None:
        self.board = Board(lambda: self.faults, self.note)
        self.controller = Controller(self.disks, lambda: self.faults, self.note)

    @property
    def name(self) -> str:
        return f"lab-{self.number}"

    @property
    def uuid(self) -> str:
        return str(uuid.UUID(int=0)) if "no-uuid" in self.faults else self._board

    @property
    def serials(self) -> dict[str, str]:
        return {"board": f"B{self.number:04}{self._board[:8].upper()}", "product": f"LAB{self.number:04}"}

    @property
    def _board(self) -> str:
        return str(uuid.uuid5(uuid.UUID(self.system_id), "new-board")) if "new-board" in self.faults else self.system_id

    @property
    def zone(self) -> str:
        return f"rack-{self.number % ZONES}"

    @property
    def mac(self) -> str:
        return f"02:00:{int('new-macs' in self.faults):02x}:00:{self.number >> 8:02x}:{self.number & 0xFF:02x}"

    @property
    def second_mac(self) -> str:
        return f"{self.mac[:9]}01{self.mac[11:]}"

    @property
    def memory_gib(self) -> int:
        return MEMORY_GIB // 2 if "missing-dimm" in self.faults else MEMORY_GIB

    @property
    def cabling(self) -> list[Json]:
        """Each zone has a pair of switches, and a server has the same port on both."""
        port = f"Ethernet{self.number // ZONES + 1}"
        return [
            {"mac": mac, "megabits": NIC_MEGABITS, "switch": f"{self.zone}-{side}", "port": port}
            for mac, side in ((self.mac, "a"), (self.second_mac, "b"))
        ]

    @property
    def address(self) -> str:
        return f"127.1.{self.number // 250}.{self.number % 250 + 1}"

    @property
    def power(self) -> str:
        return "On" if self._running else "Off"

    @property
    def boots_by_bios(self) -> bool:
        return self.boot_mode == "Legacy" or "bios-only" in self.faults

    @property
    def present_disks(self) -> list[Path]:
        return [disk for number, disk in enumerate(self.disks) if f"disk-{number}-pulled" not in self.faults]

    @property
    def sector_size(self) -> int:
        return 4096 if "large-sectors" in self.faults else 512

    def serial_of(self, disk: Path) -> str:
        return f"LAB{self.number:04}D{self.disks.index(disk)}"

    def note(self, what: str, **details: object) -> None:
        self.log.append({"at": time.time(), "server": self.name, "what": what, **details})

    async def power_on(self, by: Hand = "bmc") -> None:
        async with self._switch:
            if self._running is None:
                iso = self.media if self.boot_override == "Cd" else None
                stuck = self.boot_override == "Hdd" and self.boot_entries and "lenovo-recovery-screen" in self.faults
                self.sent_to_network = self.boot_override == "Pxe"
                if self.boot_once:
                    self.boot_override, self.boot_once = "None", False
                self.counts["boots"] += 1
                self.note("agent" if iso or self.sent_to_network else "boot", by=by)
                self._running = asyncio.ensure_future(self._start(iso, stuck=bool(stuck)))

    async def _start(self, iso: Path | None, *, stuck: bool) -> None:
        self.controller.post()
        self.serial_port.say(f"\x1b[2J\x1b[HTemper lab server {self.name}\n")
        await self.board.post()
        await (_hang() if stuck else self.boot(self, iso))

    async def power_off(self, by: Hand = "bmc") -> None:
        async with self._switch:
            if self._running:
                self._running.cancel()
                await asyncio.wait([self._running])
                self._running = None
                if self.sent_to_network and by == "bmc":
                    self.note("missed")
                self.note("off", by=by)
                self.board.lose_power()
                self.serial_port.lose_power()

    def set_fault(self, name: str, *, present: bool) -> None:
        self.faults = self.faults | {name} if present else self.faults - {name}
        self.controller.follow_faults(self.serials["product"])
        self._faults_changed.set()
        self._faults_changed = asyncio.Event()

    async def until_fault(self, name: str, *, present: bool) -> None:
        while (name in self.faults) != present:
            await self._faults_changed.wait()

    def account(self) -> Json:
        return {
            "name": self.name,
            "bmc": self.bmc_url,
            "power": self.power,
            **{name: self.counts[name] for name in (*COUNTS, "flakyBefore", "flakyAfter")},
            "passwordChanges": self.counts["passwordChanges"],
            "disks": [str(disk) for disk in self.disks],
            "media": self.media is not None,
            "bios": self.board.bios,
            "secureBoot": self.board.secure_boot,
            "firmware": self.board.firmware,
            "volumes": [volume.level for _, volume in sorted(self.controller.volumes.items())],
            "faults": sorted(self.faults),
            "ssh": f"{self.address}:{self.ssh_port}" if self.ssh_port else None,
        }


async def _hang() -> None:
    await asyncio.Future()
