"""`temper demo`: three servers from Off to Running, with the worker killed on the way."""

import asyncio
import time

import yaml
from rich.console import Console
from rich.table import Table

from temper.api.core import Node
from temper.api.machine import MetalMachine, MetalMachineStatus, Phase
from temper.api.problems import ROUTINE, UserError
from temper.clients.kubernetes import Kube
from temper.lab.lab import Lab
from temper.lab.parts import kubectl
from temper.state.work import Step

MACHINES = ("web-0", "web-1", "web-2")
PATIENCE_SECONDS = 300
MID_INSTALL = (Step.WRITE, Step.BOOT_DISK, Step.FIRST_BOOT)
BOOTS_AND_INSTALLS = (2, 1)


class Demo:
    def __init__(self, lab: Lab, console: Console) -> None:
        self._lab = lab
        self._console = console
        self._began = time.monotonic()
        self._shown: dict[str, str] = {}
        self._worker_killed = False

    def start_lab(self) -> None:
        self._say("Starting a lab: Kubernetes, Temporal, Temper, and three simulated servers, all Off")
        self._lab.up(self._console, servers=len(MACHINES))

    def run(self) -> None:
        """Raises a UserError if anything falls short."""
        self._say(f"Temporal UI: {self._lab.ui_url}")
        folder = self._lab.folder
        machines = [
            {"apiVersion": MetalMachine.KIND.api_version, "kind": "MetalMachine"}
            | {"metadata": {"name": name}, "spec": {"machineClass": "lab"}}
            for name in MACHINES
        ]
        files = (f"-f={folder / 'hosts.yaml'}", f"-f={folder / 'class.yaml'}", "-f=-")
        kubectl(folder, "apply", *files, stdin=yaml.safe_dump_all(machines))
        self._say("Applied three Hosts, a MachineClass and three MetalMachines")
        asyncio.run(self._follow())

    async def _follow(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        async with await Kube.connect(self._lab.folder / "kubeconfig") as kube:
            while True:
                statuses = {
                    machine.name: machine.status or MetalMachineStatus()
                    for machine in await kube.list_all(MetalMachine)
                }
                for name, status in statuses.items():
                    self._show(name, status)
                if any(status.waiting and status.waiting.step in MID_INSTALL for status in statuses.values()):
                    await self._kill_worker_once()
                phases = {status.phase for status in statuses.values()}
                if phases == {Phase.RUNNING} or Phase.FAILED in phases or time.monotonic() > deadline:
                    return self._conclude(statuses, await kube.list_all(Node))
                await asyncio.sleep(0.1)

    async def _kill_worker_once(self) -> None:
        if not self._worker_killed:
            self._worker_killed = True
            await asyncio.to_thread(self._lab.stop, "worker", kill=True)
            self._say("Killed the worker with SIGKILL, in the middle of the installs", "bold red")
            await asyncio.to_thread(self._lab.start, "worker")
            self._say("Started it again; the work goes on where it stood", "bold")

    def _show(self, name: str, status: MetalMachineStatus) -> None:
        waiting = status.waiting
        if waiting and not waiting.step:
            return
        doing = f"on {status.host}" if waiting is None else str(waiting.step)
        if waiting and waiting.reason not in ROUTINE:
            doing += f": {waiting.message}"
        line = f"{name}  {status.phase:<12}  {doing}" if status.phase else ""
        if line != self._shown.get(name, ""):
            self._shown[name] = line
            self._say(line, "green" if status.phase == Phase.RUNNING else "")

    def _conclude(self, statuses: dict[str, MetalMachineStatus], nodes: list[Node]) -> None:
        servers = {server["name"]: server for server in self._lab.servers()}
        ready = {node.spec.provider_id for node in nodes if node.ready}
        table = Table("MACHINE", "PHASE", "HOST", "ADDRESS", "NODE", "BOOTS", "INSTALLS", box=None, pad_edge=False)
        faults = [] if self._worker_killed else ["the worker was never killed"]
        for name, status in statuses.items():
            server = servers.get(status.host, {})
            counts = (server.get("boots", 0), server.get("installs", 0))
            node = "Ready" if status.provider_id in ready else "not Ready"
            address = status.addresses[0].address if status.addresses else ""
            table.add_row(name, status.phase, status.host, address, node, *map(str, counts))
            if status.phase != Phase.RUNNING:
                faults.append(f"{name} is {status.phase} ({status.waiting.message if status.waiting else 'no status'})")
            elif node != "Ready" or counts != BOOTS_AND_INSTALLS:
                faults.append(f"{name} has a Node that is {node}, after {counts[0]} boots and {counts[1]} installs")
        self._console.print("", table, "", sep="\n")
        if faults:
            raise UserError(f"The demo fell short: {'; '.join(faults)}. The logs are in {self._lab.folder / 'logs'}.")
        self._say("Three machines are Running. The counts are the rack's own, not Temper's.", "bold green")

    def _say(self, text: str, style: str = "") -> None:
        self._console.print(f"{time.monotonic() - self._began:5.1f}s  {text}", style=style)
