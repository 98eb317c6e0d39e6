"""Temper's side of what is also measured of Ironic."""

import asyncio
from pathlib import Path

from benchmarks.meter import Burst
from benchmarks.rig import Rig, rig
from temper.lab.folder import BmcProtocol, Delays

STORES = ("temporal", "kube-apiserver", "etcd")
"""What Temper has in place of a database."""


async def install(lab: Rig, names: list[str]) -> Burst:
    """From the first apply until the last is Running. The costs also count what is left to do after that."""
    count, api_before = len(names), lab.api_requests().total()
    redfish_before, boots_before = lab.rack_count("requests"), lab.rack_count("boots")
    with lab.meter() as meter:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(lab.add_machines(names))
            await lab.until_running(count, set(names))
        seconds = meter.elapsed()
        await lab.until_converged()
    return Burst(
        seconds,
        {name: cpu / count for name, cpu in meter.cpu.items()},
        meter.peak_mib,
        (lab.rack_count("requests") - redfish_before) / count,
        (lab.rack_count("boots") - boots_before) / count,
        (lab.api_requests().total() - api_before) / count,
    )


def machine_names(count: int) -> list[str]:
    return [f"node-{number}" for number in range(count)]


async def burst(folder: Path, servers: int, bmc: BmcProtocol = "redfish", delays: Delays | None = None) -> Burst:
    async with rig(folder, servers, bmc, delays) as lab:
        await lab.add_class()
        await lab.add_hosts()
        await lab.until_converged()
        return await install(lab, machine_names(servers))


async def idle_requests(folder: Path, servers: int, interval: int, rounds: int = 3) -> float:
    """Redfish requests per idle server and polling round. Only the rounds of this interval are counted."""
    async with rig(folder, servers) as lab:
        await lab.add_class(kubernetes=None, health={"powerPollInterval": f"{interval}s"})
        await lab.add_hosts()
        await install(lab, machine_names(servers))

        first_of_each = f"WorkflowId = 'power/default/{interval}s/0'"

        async def after_a_round(beyond: int) -> tuple[int, int]:
            finished = f"{first_of_each} AND ExecutionStatus = 'Completed'"
            while (done := await lab.workflows(finished)) <= beyond:  # noqa: ASYNC110  (Temporal has no watch)
                await asyncio.sleep(0.1)
            return done, lab.rack_count("requests")

        first, before = await after_a_round(await lab.workflows(first_of_each))
        last, after = await after_a_round(first + rounds - 1)
        return (after - before) / (last - first) / servers
