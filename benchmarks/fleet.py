"""A large fleet: its burst of installs, urgent work in the midst of that, and what it costs once converged."""

import asyncio
import math
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.installs import install, machine_names
from benchmarks.meter import Burst
from benchmarks.rig import OF_OBJECTS, Rig, rig
from benchmarks.urgent import HEALTH, Urgent, repair_and_delete
from temper.api.base import now
from temper.api.core import Node
from temper.clients.kubernetes import path_of
from temper.lab.rack.kubelet import MERGE

WRITES = ("POST", "PUT", "PATCH", "DELETE")
BYSTANDERS = ("warm-up", "calm", "urgent")
STATUS_SECONDS = 300


@dataclass
class Fleet:
    servers: int
    registration_seconds: float
    burst: Burst
    without_burst: Urgent
    amid_burst: Urgent
    idle_workflows: int
    idle_writes: int
    idle_cores: float
    watcher_ready_seconds: float
    watcher_signals: int


async def fleet(folder: Path, servers: int, idle_seconds: float) -> Fleet:
    async with rig(folder, servers + len(BYSTANDERS)) as lab:
        await lab.add_class()
        with lab.meter() as registration:
            await lab.add_hosts()
            await lab.until_converged()
        await lab.add_class("frail", health=HEALTH)
        await lab.add_machines(BYSTANDERS, "frail")
        await lab.until_running(len(BYSTANDERS))
        await lab.until_converged()
        await repair_and_delete(lab, "warm-up")
        calm = await repair_and_delete(lab, "calm")
        names = machine_names(servers)
        burst, urgent = await asyncio.gather(install(lab, names), _amid(lab, names, "urgent"))
        await lab.until_converged()

        workflows, requests = await lab.workflows(OF_OBJECTS), lab.api_requests()
        with lab.meter() as idle:
            await post_heartbeats(lab, names, idle_seconds)
        idle_workflows, idle_requests = await lab.workflows(OF_OBJECTS) - workflows, lab.api_requests() - requests

        lab.lab.stop("watcher")
        workflows, began = await lab.workflows(OF_OBJECTS), time.monotonic()
        lab.lab.start("watcher")
        ready = time.monotonic() - began
        await asyncio.sleep(idle_seconds)
        return Fleet(
            servers,
            registration.seconds,
            burst,
            calm,
            urgent,
            idle_workflows,
            sum(idle_requests[method] for method in WRITES),
            idle.cpu["control"] / idle.seconds,
            ready,
            await lab.workflows(OF_OBJECTS) - workflows,  # none was running, so any signal has started one
        )


async def _amid(lab: Rig, burst: list[str], name: str) -> Urgent:
    await lab.until_running(max(len(burst) // 10, 1), set(burst))
    return await repair_and_delete(lab, name)


async def post_heartbeats(lab: Rig, nodes: list[str], seconds: float) -> None:
    """The lab's kubelets only renew their Leases, which Temper does not watch. Real ones also post their status."""
    began, pause = time.monotonic(), STATUS_SECONDS / len(nodes)
    for number, node in enumerate(nodes[: math.ceil(seconds / pause)], 1):
        beat = {"status": {"conditions": [{"type": "Ready", "lastHeartbeatTime": now().isoformat()}]}}
        await lab.kube.request("PATCH", f"{path_of(Node.KIND, name=node)}/status", beat, MERGE)
        await asyncio.sleep(began + min(number * pause, seconds) - time.monotonic())
