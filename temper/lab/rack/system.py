"""What a simulated server does when it boots: it runs the real agent, or acts as the system on its disk."""

import asyncio
import contextlib
import http.client
import io
import json
import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from pathlib import Path
from typing import TypeVar

import asyncssh
import pycdlib
import structlog

from temper.agent import first_boot, md
from temper.agent import main as agent
from temper.agent.disks import FIRST_BOOT_NAME
from temper.agent.partitions import partitions
from temper.agent.seed_files import files_in
from temper.api.base import Json, digest
from temper.lab import images
from temper.lab.folder import Folder
from temper.lab.rack import mirror, network, pxe, ssh
from temper.lab.rack.kubelet import Cluster
from temper.lab.rack.markers import swap_markers
from temper.lab.rack.metal import Cable, Metal, PowerCut
from temper.lab.rack.seeds import Seed, seed_of
from temper.lab.rack.serial_port import PANIC
from temper.lab.rack.server import Server
from temper.lab.rack.switch import Switch
from temper.ramdisk.slot import SLOT_PATH

log = structlog.get_logger()

T = TypeVar("T")

_ERROR = "('scripts-user', RuntimeError('Runparts: 1 failures (runcmd) in 1 attempted commands'))"
FAILED_RUNCMD = {"v1": {"modules-final": {"errors": [_ERROR]}}}
"""cloud-init's status.json."""


class Firmware:
    def __init__(self, folder: Folder, cluster: Cluster) -> None:
        self._folder = folder
        self._cluster = cluster
        self._switch = Switch()
        # What a real system would keep on its root file system, by install.
        self._host_keys: dict[str, asyncssh.SSHKey] = {}
        self._has_called: set[str] = set()
        self._intercepted: dict[str, asyncio.Future[Json]] = {}

    def intercept_first_boot(self, install: str) -> asyncio.Future[Json]:
        """What this install's system would tell the gateway, which it then does not call."""
        self._has_called.add(install)
        return self._intercepted.setdefault(install, asyncio.Future())

    async def boot(self, server: Server, iso: Path | None) -> None:
        metal = Metal(server, instant=self._folder.plan.instant)
        try:
            await asyncio.sleep(self._folder.plan.delays.boot)
            await server.until_fault("no-boot", present=False)
            if iso:
                _in_background(_run_agent_from_iso, metal, iso)
            elif settings := await self._boot_from_network(metal):
                server.sent_to_network = False
                _in_background(_run_agent, metal, settings)
            elif seed := await asyncio.to_thread(_find_system, metal):
                await self._run_system(metal, seed)
            else:
                log.info("nothing to boot", server=server.name)
                server.serial_port.say("No bootable device.\n")
            await asyncio.Future()
        except Exception:
            log.exception("the system crashed", server=server.name)
        finally:
            metal.cut_power()

    async def _boot_from_network(self, metal: Metal) -> Json | None:
        server = metal.server
        if not server.sent_to_network and "network-first" not in server.faults:
            return None
        load = pxe.Pxe(metal, self._folder.plan.ports).load_agent
        return await asyncio.wrap_future(_in_background(load, pxe.PATIENCE_SECONDS * server.sent_to_network))

    async def _run_system(self, metal: Metal, seed: Seed) -> None:
        server, install = metal.server, seed.meta_data["instance-id"]
        host_key = self._host_keys.setdefault(install, asyncssh.generate_private_key("ssh-ed25519"))
        home = self._folder / f"data/rack/homes/{server.name}-{install}"
        machine_id = digest(install)
        addresses = [address for listed in seed.meta_data["addresses"].values() for address in listed]
        name = seed.meta_data["local-hostname"]
        server.serial_port.say("[    0.000000] Linux version 6.1.0-lab\n")
        if "kernel-panic" in server.faults:
            server.serial_port.say(PANIC)
            return
        server.serial_port.show_prompt(f"{name} login: ")
        server.note("system", name=name, boot=metal.boot_id, addresses=addresses, markers=swap_markers(metal, name))
        root = self._folder / f"data/rack/roots/{install}"
        if not await asyncio.to_thread(network.system_is_online, server, root, seed.network, seed.vendor_data):
            log.info("the system has no network", server=server.name)
            return
        async with asyncio.TaskGroup() as services:
            leased, keys = network.on_loopback(addresses), seed.meta_data["public-keys"]
            if seed.has_ssh:
                await ssh.start(services, server, host_key, keys, home, switch=self._switch, leased=leased)
            if seed.call and "mirrorToken" in seed.call:
                services.create_task(mirror.keep_reporting(server, seed.call))
            # The lab's image stands for one that has a kubelet and its cluster's address built in.
            if seed.meta_data["kubernetes_node"]:
                node_info = {"bootID": metal.boot_id, "machineID": machine_id, "systemUUID": server.uuid}
                services.create_task(self._cluster.run_kubelet(server, seed.meta_data, node_info))
            facts: dict[str, object] = {
                "bootId": metal.boot_id,
                "machineId": machine_id,
                "systemUuid": server.uuid,
                "serials": server.serials,
                "addresses": leased or [server.address],
                "sshPort": server.ssh_port,
                "sshHostKeys": [host_key.export_public_key().decode().strip()],
            }
            if intercepted := self._intercepted.pop(install, None):
                intercepted.set_result(facts)
            if seed.call and install not in self._has_called:
                with contextlib.suppress(first_boot.Refused):
                    errors = []
                    if seed.has_cloud_init:
                        await _call(seed.call, facts | {"cloudInit": {"finished": False, "errors": []}})
                        await server.until_fault("cloud-init-hangs", present=False)
                        errors = first_boot.errors_in(FAILED_RUNCMD) if "cloud-init-fails" in server.faults else []
                    await _call(seed.call, facts | {"cloudInit": {"finished": True, "errors": errors}})
                self._has_called.add(install)


async def _call(settings: dict[str, str], facts: dict[str, object]) -> None:
    while True:
        with contextlib.suppress(OSError, http.client.HTTPException):
            return await asyncio.to_thread(first_boot.call, settings, facts)
        await asyncio.sleep(1)


def _in_background(work: Callable[..., T], *arguments: object) -> Future[T]:
    """In a thread of its own, which a power cut ends. Hundreds may be waiting at once."""

    def run() -> None:
        with contextlib.suppress(PowerCut, InvalidStateError):  # the latter if a power cut has cancelled the wait
            outcome.set_result(work(*arguments))

    outcome: Future[T] = Future()
    threading.Thread(target=run, daemon=True).start()
    return outcome


def _run_agent_from_iso(metal: Metal, iso: Path) -> None:
    with contextlib.suppress(FileNotFoundError):  # ejected before it was read
        _run_agent(metal, json.loads(read_file(iso.read_bytes(), iso_path=SLOT_PATH)))


def _run_agent(metal: Metal, settings: Json) -> None:
    if network.agent_is_online(metal.server, settings.get("network")):
        agent.run(metal, Cable(settings, metal))


def _find_system(metal: Metal) -> Seed | None:
    server = metal.server
    path = next((str(disk) for disk in server.boot_entries or server.disks[:1] if disk in server.present_disks), None)
    if path is None:
        return None
    with contextlib.suppress(PowerCut), metal.open(path) as disk:
        found = partitions(metal, path)
        seeds = [
            disk.read(partition.offset, partition.size) for partition in found if partition.name == FIRST_BOOT_NAME
        ]
        mirrored = any(md.array_on(disk, partition.offset, partition.size) for partition in found)
        if seeds and images.is_intact(found, disk.read, by_bios=metal.boot_mode == "Legacy", mirrored=mirrored):
            return seed_of(files_in(seeds[0]))
    return None


def read_file(image: bytes, **where: str) -> bytes:
    iso, content = pycdlib.PyCdlib(), io.BytesIO()
    iso.open_fp(io.BytesIO(image))
    iso.get_file_from_iso_fp(content, **where)
    return content.getvalue()
