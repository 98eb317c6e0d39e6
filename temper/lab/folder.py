"""A lab's folder, which holds all of its state."""

import os
import shutil
import socket
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import platformdirs

from temper.api.base import Model
from temper.api.problems import UserError
from temper.lab.tools import NEWEST_KUBERNETES, cache_folder

BmcProtocol = Literal["redfish", "ipmi"]

LOOPBACK = "127.0.0.1"
LAB_FROM_GUEST = "10.0.2.100"
"""Where a virtual server finds the lab."""
SERVICES = ("etcd", "etcd-peer", "kubernetes", "temporal", "temporal-ui", "gateway", "rack", "ssh")
NETWORK_BOOT_SERVICES = ("dhcp", "pxe", "tftp", "network-boot")
PORT_BLOCKS = range(10_300, 31_000, 50)
"""Below the range that Linux hands to outgoing connections, one of which could take a stopped part's port."""
_CONTENTS = ("bin", "data", "disks", "images", "logs", "pids", "pki", "kubeconfig", "hosts.yaml", "class.yaml")


class Delays(Model):
    """Seconds that each simulated server takes."""

    boot: float = 1
    redfish_request: float = 0


class LabSpec(Model):
    servers: int
    workers: int
    ports: dict[str, int]
    vm: bool = False
    instant: bool = False
    """Its servers boot and write in no time, and its image is tiny, so that only Temper's own time is left."""
    delays: Delays = Delays()
    kubernetes: str = NEWEST_KUBERNETES
    bmc: BmcProtocol = "redfish"
    network_boot: bool = False
    """Whether its gateway answers that, as it must for IPMI."""


@dataclass(frozen=True)
class Folder:
    root: Path

    @classmethod
    def from_environment(cls) -> Self:
        return cls(Path(os.environ.get("TEMPER_LAB_DIR") or platformdirs.user_state_path("temper") / "lab").absolute())

    def __truediv__(self, name: str) -> Path:
        return self.root / name

    @property
    def exists(self) -> bool:
        return (self / "lab.json").exists()

    @cached_property
    def plan(self) -> LabSpec:
        if not self.exists:
            raise UserError(f"There is no lab in {self.root}. Run `temper lab up`, or set TEMPER_LAB_DIR.")
        return LabSpec.model_validate_json((self / "lab.json").read_text())

    def address(self, service: str) -> str:
        return f"{LOOPBACK}:{self.plan.ports[service]}"

    def address_for_servers(self, service: str) -> str:
        return f"{LAB_FROM_GUEST if self.plan.vm else LOOPBACK}:{self.plan.ports[service]}"

    def start_afresh(
        self,
        servers: int,
        workers: int,
        *,
        vm: bool = False,
        instant: bool = False,
        delays: Delays | None = None,
        kubernetes: str = NEWEST_KUBERNETES,
        bmc: BmcProtocol = "redfish",
    ) -> None:
        present = [self / name for name in _CONTENTS if (self / name).exists()]
        if present and not self.exists:
            raise UserError(
                f"{present[0]} is not a lab's, and would be overwritten. Set TEMPER_LAB_DIR to another folder."
            )
        for path in present:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        self.root.mkdir(parents=True, exist_ok=True)
        services = [
            *SERVICES,
            *NETWORK_BOOT_SERVICES,
            *(f"{process}-status" for process in ("gateway", "watcher", *worker_names(workers))),
        ]
        ports = dict(zip(services, free_ports(len(services)), strict=True))
        plan = LabSpec(
            servers=servers,
            workers=workers,
            ports=ports,
            vm=vm,
            instant=instant,
            delays=delays or (Delays(boot=0) if instant else Delays()),
            kubernetes=kubernetes,
            bmc=bmc,
            network_boot=bmc == "ipmi",
        )
        (self / "lab.json").write_text(plan.model_dump_json(indent=2))
        vars(self).pop("plan", None)
        for name in _CONTENTS:
            if name != "kubeconfig" and "." not in name:
                (self / name).mkdir(mode=0o700)

    def write_private(self, name: str, content: str | bytes) -> None:
        (self / name).touch(mode=0o600)
        (self / name).write_bytes(content.encode() if isinstance(content, str) else content)


def worker_names(count: int) -> list[str]:
    return ["worker", *(f"worker-{number}" for number in range(2, count + 1))]


def _next_block() -> int:
    """Takes the blocks in turn, since a port that looks free may be that of another lab's part that is not running."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    with (cache_folder() / "port-blocks").open("ab", buffering=0) as file:
        file.write(b".")  # appending is atomic, so each caller learns a different length
        return PORT_BLOCKS[file.tell() % len(PORT_BLOCKS)]


def free_ports(count: int) -> list[int]:
    ports: list[int] = []
    first = _next_block()
    for port in range(first, first + 1000):
        with socket.socket() as probe:
            try:
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
        ports.append(port)
        if len(ports) == count:
            return ports
    raise UserError("There are no free ports on the loopback interface.")
