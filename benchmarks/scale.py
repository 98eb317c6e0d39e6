"""What Temper costs among thousands of Running machines, with two workers.

The machines are `seeding.clones`, whose Nodes renew no Lease. So Kubernetes' controllers are frozen, or they would take
those Nodes for dead. Temper watches no Lease, and the renewals of 10,000 would take several cores.
"""

import asyncio
import contextlib
import importlib
import os
import re
import sysconfig
import time
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from benchmarks.fleet import post_heartbeats
from benchmarks.installs import STORES, install, machine_names
from benchmarks.rig import NAMESPACE, OF_OBJECTS, PATIENCE, TEMPER, Rig, metrics_of, rig
from benchmarks.seeding.clones import ORIGINAL, add_clones
from benchmarks.seeding.seeder import seeder
from benchmarks.table import Figure, figure
from benchmarks.urgent import HEALTH, host_of, repair
from benchmarks.versus.timing import run, timed
from temper.api.base import Json
from temper.api.host import Host
from temper.api.machine import MetalMachine
from temper.clients.informer import Informer, Key
from temper.clients.many import map_concurrently
from temper.lab import parts

WORKERS = 2
FRAIL = "frail"
AT_WORK = "memory of Temper's processes, during the repair and the installs"
PEAKS = "the sum of each one's highest resident size since it started"

Note = Callable[[str, Figure], None]


@dataclass(frozen=True)
class Load:
    installs: int
    idle_seconds: int
    poll_seconds: int
    """Between two readings of a seeded server's BMC."""


@contextlib.contextmanager
def best_temporal() -> Iterator[str]:
    """Says which Temporal the labs get meanwhile."""
    if not os.environ.get("TEMPORAL_SERVER"):
        yield "Temporal's development server, on SQLite"
        return
    with mock.patch.object(parts, "Temporal", parts.Temporal):  # undoes what the plugin does
        importlib.import_module("tests.peers.postgresql").pytest_configure()
        yield "Temporal's production server, on PostgreSQL"


async def measure(folder: Path, servers: int, load: Load, note: Note, aside: Note) -> None:
    """Gives `note` each figure that is to be compared between sizes, and `aside` those that only explain them."""
    began = time.monotonic()
    async with rig(folder, servers + 1 + load.installs, workers=WORKERS) as lab:
        await _seed(lab, servers, load.poll_seconds)
        async with _undisturbed(lab, servers, aside):
            aside("starting the lab and seeding", figure([time.monotonic() - began], "s"))
            workflows = await lab.workflows(OF_OBJECTS)
            for part in TEMPER:
                await asyncio.to_thread(lab.lab.start, part)
            await _until_watcher_is_through(lab)
            earlier_peak = _peak_mib(lab, "watcher")
            await _restart_watcher(lab, note)
            status = run(f"{sysconfig.get_path('scripts')}/temper", "status", **lab.lab.environment())
            note("`temper status`", figure([await timed(status)], "s"))
            await _idle(lab, servers, load, note, aside)
            started = await lab.workflows(OF_OBJECTS) - workflows
            aside("workflows started so far, except to poll BMCs", figure([started]))

            with lab.meter() as repairing:
                note("a repair", figure([await repair(lab, await host_of(lab, FRAIL))], "s"))
                await lab.until_converged()
            burst = await install(lab, machine_names(load.installs))
            note(f"{load.installs} installs", figure([burst.seconds], "s"))
            note("Temper's CPU for each of them", figure([burst.cpu["control"]], "s"))
            note(AT_WORK, figure([max(repairing.peak_mib["control"], burst.peak_mib["control"])], "MiB"))
            peaks = {name: _peak_mib(lab, name) for name in lab.processes}
            peaks["watcher"] = max(peaks["watcher"], earlier_peak)
            for name, peak in peaks.items():
                aside(f"peak memory of {name}", figure([peak], "MiB"))
            note(PEAKS, figure([sum(peaks.values())], "MiB"))


async def _seed(lab: Rig, servers: int, poll_seconds: int) -> None:
    """The first `servers` get Running machines, one more gets FRAIL, and the rest are free. Leaves Temper stopped."""
    for controller in parts.parts_of(lab.lab.folder)["kubernetes"].processes[2:]:
        process = controller.find()
        assert process
        process.suspend()
    manifests = lab.manifests("hosts.yaml")
    ca, logins, hosts = manifests[0], manifests[1::2], manifests[2::2]
    await lab.add_class()
    await lab.add_class("seeded", health={"powerPollInterval": f"{poll_seconds}s"})
    await lab.add_class(FRAIL, health=HEALTH)
    await lab.create([ca, logins[0], *logins[servers:]])
    await lab.create(hosts[:1])
    await lab.add_machines([ORIGINAL], "seeded")
    await lab.until_running(1)
    async with seeder(lab.lab.folder, "bench") as seeds:
        await map_concurrently(hosts[servers:], lambda host: seeds.add_host(NAMESPACE, host))
    await lab.add_machines([FRAIL], FRAIL)
    await lab.until_running(2)
    await lab.until(Host.KIND, 1 + len(hosts[servers:]), _is_polled)
    await lab.until_converged()
    for part in reversed(TEMPER):
        lab.lab.stop(part)
    await add_clones(lab.lab.folder, lab.kube, manifests, range(1, servers))


def _is_polled(status: Json) -> bool:
    return any((found["type"], found["status"]) == ("PowerCurrent", "True") for found in status.get("conditions", []))


@contextlib.asynccontextmanager
async def _undisturbed(lab: Rig, servers: int, aside: Note) -> AsyncIterator[None]:
    """Fails if a seeded machine is ever not Running, or its server is switched. Counts those whose polls failed."""
    seen, unread, astray = set[Key](), set[Key](), dict[Key, object]()
    names = {name for number in range(servers) for name in (f"seeded-{number}", f"lab-{number}")}

    def notice(key: Key, raw: Json | None) -> None:
        if key[1] in names:
            seen.add(key)
            status = raw["status"] if raw else {}
            if status.get("phase") != "Running" and status.get("state") != "Claimed":
                astray.setdefault(key, status.get("conditions"))
            elif "state" in status and not _is_polled(status):
                unread.add(key)

    def switched() -> list[tuple[str, int, int]]:
        return [(server["power"], server["boots"], server["powerCommands"]) for server in lab.lab.servers()[:servers]]

    before, informers = switched(), [Informer(lab.kube, model.KIND, notice) for model in (Host, MetalMachine)]
    async with asyncio.TaskGroup() as tasks:
        following = [tasks.create_task(informer.run()) for informer in informers]
        await asyncio.gather(*(informer.current.wait() for informer in informers))
        assert len(seen) == len(names), f"The API server has {len(seen)} of {len(names)} seeded objects"
        yield
        for task in following:
            task.cancel()
    aside("seeded Hosts whose power could not be read at some time", figure([len(unread)]))
    assert not astray, f"{len(astray)} seeded objects were disturbed, such as {next(iter(astray.items()))}"
    assert switched() == before, "A seeded server was switched"


async def _restart_watcher(lab: Rig, note: Note) -> None:
    await asyncio.to_thread(lab.lab.stop, "watcher")
    began = time.monotonic()
    await asyncio.to_thread(lab.lab.start, "watcher")
    note("a watcher's restart, until it is ready", figure([time.monotonic() - began], "s"))
    await _until_watcher_is_through(lab)
    note("the same, until it has looked at every object", figure([time.monotonic() - began], "s"))


async def _until_watcher_is_through(lab: Rig) -> None:
    async with asyncio.timeout(PATIENCE):
        while True:
            began = time.monotonic()
            samples = await asyncio.to_thread(metrics_of, lab.lab.folder, "watcher")
            if not any(sample.value for sample in samples if sample.name == "temper_watcher_lag_seconds"):
                return
            await asyncio.sleep(max(4 * (time.monotonic() - began), 0.2))  # a scrape has it count the fleet


async def _idle(lab: Rig, servers: int, load: Load, note: Note, aside: Note) -> None:
    before = lab.lab.servers()
    with lab.meter() as idle:
        await post_heartbeats(lab, [f"seeded-{number}" for number in range(servers)], load.idle_seconds)
    asked = [now["requests"] - then["requests"] for then, now in zip(before, lab.lab.servers(), strict=True)]
    note("idle: Temper's share of a core", figure([100 * idle.cpu["control"] / idle.seconds], "%"))
    note("idle: memory of Temper's processes", figure([idle.peak_mib["control"]], "MiB"))
    aside(f"idle: seeded servers' BMCs read in {load.idle_seconds} s", figure([sum(map(bool, asked[:servers]))]))
    aside("idle: requests to those", figure([sum(asked[:servers])]))
    stores = [name for name in (*STORES, "postgresql") if name in idle.cpu]
    for whose, names in {"the watcher's": ["watcher"], "the stores'": stores, "the rack's": ["rack"]}.items():
        aside(f"idle: {whose} share", figure([100 * sum(idle.cpu[name] for name in names) / idle.seconds], "%"))
    aside("idle: the stores' memory", figure([sum(idle.peak_mib[name] for name in stores)], "MiB"))


def _peak_mib(lab: Rig, name: str) -> float:
    """The kernel's own mark, since samples would miss the peak of a listing."""
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{lab.pids()[name][0]}/status").read_text())
    assert found
    return int(found[1]) / 1024
