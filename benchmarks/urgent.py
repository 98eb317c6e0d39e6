"""How long a repair and a deletion take, which a burst of installs must not hold up."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.rig import NAMESPACE, PATIENCE, Rig
from temper.api.machine import MetalMachine
from temper.clients.kubernetes import path_of
from temper.clients.records import Records
from temper.state.operation import Operation
from temper.state.record import HostRecord

HEALTH = {"unhealthyTimeout": "1s"}
POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Urgent:
    repair: float
    """From the fault of its Node until the server is powered on again."""
    deletion: float
    """From the request until the server is erased and the machine gone."""


async def repair_and_delete(lab: Rig, name: str) -> Urgent:
    return Urgent(await repair(lab, await host_of(lab, name)), await _deletion(lab, name))


async def host_of(lab: Rig, name: str) -> str:
    machine = await lab.kube.get(MetalMachine, NAMESPACE, name)
    assert machine
    assert machine.status
    assert machine.status.host
    return machine.status.host


async def repair(lab: Rig, host: str) -> float:
    async def until(holds: Callable[[Operation | None], bool]) -> None:
        async with asyncio.timeout(PATIENCE):
            while True:
                record = await Records(lab.kube).get(HostRecord, NAMESPACE, host)
                if record and holds(record.spec.operation):
                    return
                await asyncio.sleep(POLL_SECONDS)

    began = time.monotonic()
    await asyncio.to_thread(lab.lab.fault, host, "node-not-ready")
    await until(lambda operation: bool(operation and operation.boot and operation.boot.accepted))
    seconds = time.monotonic() - began
    await asyncio.to_thread(lab.lab.fault, host, "node-not-ready", clear=True)
    await until(lambda operation: operation is None)
    return seconds


async def _deletion(lab: Rig, name: str) -> float:
    began = time.monotonic()
    await lab.kube.request("DELETE", path_of(MetalMachine.KIND, NAMESPACE, name))
    while await lab.kube.get_raw(MetalMachine.KIND, NAMESPACE, name):  # noqa: ASYNC110
        await asyncio.sleep(POLL_SECONDS)
    return time.monotonic() - began
