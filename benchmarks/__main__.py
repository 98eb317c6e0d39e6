"""Measures Temper against its targets and its peers, and prints Markdown. See docs/performance.md."""

import argparse
import asyncio
import itertools
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from benchmarks import installs, ironic, scale
from benchmarks.fleet import fleet
from benchmarks.meter import Burst
from benchmarks.page import page
from benchmarks.scale import Load
from benchmarks.table import Figure, at_most, compared, delayed, figure, heading, line
from benchmarks.versus import drain, image_write, rollout, shared_image, status
from temper.lab.folder import BmcProtocol, Delays

T = TypeVar("T")


@dataclass(frozen=True)
class Sizes:
    repeats: int
    rack: int
    burst: int
    fleet: int
    idle_seconds: int
    machines: int
    pods: int
    image_mib: int
    shared_mib: tuple[int, int]
    boot_seconds: int
    scale: tuple[int, int]
    poll_seconds: int


FULL = Sizes(
    repeats=3,
    rack=25,
    burst=100,
    fleet=1000,
    idle_seconds=60,
    machines=50,
    pods=100,
    image_mib=2048,
    shared_mib=(16, 128),
    boot_seconds=300,
    scale=(1000, 10_000),
    poll_seconds=600,
)
QUICK = Sizes(
    repeats=1,
    rack=1,
    burst=1,
    fleet=2,
    idle_seconds=3,
    machines=2,
    pods=10,
    image_mib=64,
    shared_mib=(4, 16),
    boot_seconds=3,
    scale=(2, 20),
    poll_seconds=3,
)
IDLE_SERVERS, POLL_SECONDS = 3, 3
BMC_PROTOCOLS: tuple[BmcProtocol, ...] = ("ipmi", "redfish")


class Bench:
    """Each public method yields table rows. Runs of the two sides alternate, so that a slow spell affects both."""

    def __init__(self, sizes: Sizes, root: Path) -> None:
        self._sizes = sizes
        self._root = root
        self._numbers = itertools.count()
        self._repeats = range(sizes.repeats)
        self._runs: dict[int, tuple[list[Burst], list[Burst]]] = {}
        self.breakdowns: dict[str, list[Burst]] = {}

    def _folder(self) -> Path:
        for earlier in self._root.iterdir():
            shutil.rmtree(earlier)
        return self._root / str(next(self._numbers))

    def _at_once(self, *measures: Callable[[Path], T]) -> list[T]:
        """Runs the measures in parallel, so use it only for those that are not timed."""
        folders = [self._folder() for _ in measures]
        with ThreadPoolExecutor() as threads:
            return list(threads.map(lambda measure, folder: measure(folder), measures, folders))

    def _side_by_side(self, servers: int) -> tuple[list[Burst], list[Burst]]:
        ours, theirs = self._runs.setdefault(servers, ([], []))
        while len(ours) < self._sizes.repeats:
            ours.append(asyncio.run(installs.burst(self._folder(), servers)))
            theirs.append(ironic.burst(self._folder(), servers))
        return ours, theirs

    @property
    def _bursts(self) -> tuple[list[Burst], list[Burst]]:
        ours, theirs = self._side_by_side(self._sizes.burst)
        self.breakdowns |= {f"Temper, {self._sizes.burst}": ours, f"Ironic, {self._sizes.burst}": theirs}
        return ours, theirs

    def one(self) -> Iterator[str]:
        ours, theirs = (figure((run.seconds for run in side), "s") for side in self._side_by_side(1))
        yield compared("One server, apply to installed, against Ironic", ours, theirs, 1 / 2)

    def cpu(self) -> Iterator[str]:
        ours, theirs = (
            figure((sum(run.cpu.get(group, 0) for group in ("control", *installs.STORES)) for run in side), "s")
            for side in self._side_by_side(self._sizes.rack)
        )
        work = f"CPU for one install among {self._sizes.rack}, with the stores, against Ironic"
        yield compared(work, ours, theirs, 1 / 2)

    def burst(self) -> Iterator[str]:
        ours, theirs = (figure((run.seconds for run in side), "s") for side in self._bursts)
        yield compared(f"A burst of {self._sizes.burst}, against Ironic", ours, theirs, 1 / 10)
        ours, theirs = (figure((run.cpu["control"] for run in side), "s") for side in self._bursts)
        yield compared("Control CPU for an install", ours, theirs, 1 / 2)
        ours, theirs = (figure(run.redfish_requests for run in side) for side in self._bursts)
        yield compared("Redfish requests for an install", ours, theirs, 1 / 2)
        yield at_most("Boots from unknown server to Running", figure(run.boots for run in self._bursts[0]), 2)

    def slow(self) -> Iterator[str]:
        count, delays = self._sizes.burst, Delays(boot=self._sizes.boot_seconds, redfish_request=1)
        run = asyncio.run(installs.burst(self._folder(), count, delays=delays))
        boots = run.boots * delays.boot
        work = f"A burst of {count}, with boots of {delays.boot:g} s and 1 s for each BMC request, against its boots"
        yield line(work, "", figure([run.seconds], "s"), figure([boots], "s"), f"{run.seconds - boots:+.0f} s")
        yield line("Redfish requests for such an install", "", figure([run.redfish_requests]), "", "")

    def network(self) -> Iterator[str]:
        count = self._sizes.burst
        runs = [
            [asyncio.run(installs.burst(self._folder(), count, bmc)) for bmc in BMC_PROTOCOLS] for _ in self._repeats
        ]
        by_network, by_media = ([pair[side] for pair in runs] for side in range(2))
        self.breakdowns |= {f"IPMI and network boot, {count}": by_network, f"Virtual media, {count}": by_media}
        ours, theirs = (figure((run.seconds for run in side), "s") for side in (by_network, by_media))
        yield compared(f"A burst of {count} by IPMI and network boot, against virtual media", ours, theirs, 1.2)

    def idle(self) -> Iterator[str]:
        ours, theirs = self._at_once(
            lambda folder: asyncio.run(installs.idle_requests(folder, IDLE_SERVERS, POLL_SECONDS)),
            lambda folder: ironic.idle_requests(folder, IDLE_SERVERS, POLL_SECONDS),
        )
        yield compared("Redfish requests for an idle server, each round", figure([ours]), figure([theirs]), 1 / 5)

    def fleet(self) -> Iterator[str]:
        sizes = self._sizes
        small, _ = self._runs.get(sizes.burst, ([], []))
        small = small or [asyncio.run(installs.burst(self._folder(), sizes.burst)) for _ in self._repeats]
        found = asyncio.run(fleet(self._folder(), sizes.fleet, sizes.idle_seconds))
        large, against = found.burst, f"for each server, {sizes.fleet:,} against {sizes.burst}"
        self.breakdowns |= {f"Temper, {sizes.burst}": small, f"Temper, {sizes.fleet:,}": [large]}
        yield line(f"Registering {sizes.fleet:,} Hosts", "", figure([found.registration_seconds], "s"), "", "")
        rack = figure([large.cpu["rack"] * sizes.fleet / (os.cpu_count() or 1)], "s")
        work = f"{sizes.fleet:,} servers from Off to Running, against the rack's own CPU time on all cores"
        yield compared(work, figure([large.seconds], "s"), rack, 2)
        yield at_most("Memory of Temper's processes meanwhile", figure([large.peak_mib["control"]], "MiB"), 1024)
        cpu = figure((run.cpu["control"] for run in small), "s")
        yield compared(f"CPU {against}", figure([large.cpu["control"]], "s"), cpu, 1.3)
        requests = figure(run.api_requests or 0 for run in small)
        yield compared(f"API requests {against}", figure([large.api_requests or 0]), requests, 1.3)
        amid, calm = found.amid_burst, found.without_burst
        yield delayed("A repair amid that burst, against one before it", amid.repair, calm.repair, 5)
        yield delayed("A deletion with its erase, likewise", amid.deletion, calm.deletion, 5)
        converged = f"{sizes.fleet:,} converged machines, for {sizes.idle_seconds} s"
        yield at_most(f"{converged}: workflows started, except to poll BMCs", figure([found.idle_workflows]), 0)
        yield at_most("The same: API writes", figure([found.idle_writes]), 0)
        yield at_most("The same: share of a core", figure([100 * found.idle_cores], "%"), 3)
        yield at_most("Watcher restart over them: ready after", figure([found.watcher_ready_seconds], "s"), 10)
        yield at_most("The same: signals", figure([found.watcher_signals]), 0)

    def status(self) -> Iterator[str]:
        sizes = self._sizes
        found = asyncio.run(status.measure(self._folder(), sorted({sizes.machines, sizes.fleet}), sizes.repeats))
        for hosts, runs in found.items():
            ours, theirs = figure((run.temper for run in runs), "s"), figure((run.other for run in runs), "s")
            yield compared(
                f"`temper status` over {hosts:,} Hosts, against `kubectl get hosts -o json`", ours, theirs, 4
            )

    def ui(self) -> Iterator[str]:
        hosts = f"{self._sizes.fleet:,} Hosts"
        found = asyncio.run(page(self._folder(), self._sizes.fleet, self._sizes.repeats))
        yield at_most(f"`temper ui` over {hosts}: the racks appear", figure(found.later_seconds, "s"), 1)
        yield line("The same from its start, by way of the overview", "", figure(found.first_seconds, "s"), "", "")
        yield at_most("A change appears on them", figure(found.change_seconds, "s"), 2)
        yield at_most("Requests to the API server meanwhile, but watches", figure([found.requests]), 0)

    def tools(self) -> Iterator[str]:
        sizes = self._sizes
        for work, measure, size, share in (
            (f"A rollout to {sizes.machines} machines, against ansible-playbook", rollout.measure, sizes.machines, 1.1),
            (f"Draining {sizes.pods} pods, against `kubectl drain`", drain.measure, sizes.pods, 1),
        ):
            runs = [asyncio.run(measure(self._folder(), size)) for _ in self._repeats]
            yield compared(
                work,
                figure((result.temper for result in runs), "s"),
                figure((result.other for result in runs), "s"),
                share,
            )

    def images(self) -> Iterator[str]:
        sizes = self._sizes
        runs = [asyncio.run(image_write.measure(self._folder(), sizes.image_mib)) for _ in self._repeats]
        other = figure((run.other for run in runs), "s")
        work = f"Writing a {sizes.image_mib:,} MiB sparse image, against download and `qemu-img convert`"
        yield compared(work, figure((run.temper for run in runs), "s"), other, 1)
        yield compared(
            "The same, before the gateway has it", figure((result.temper_first for result in runs), "s"), other, 1
        )
        small, large = self._at_once(
            lambda folder: asyncio.run(shared_image.measure(folder, sizes.machines, sizes.shared_mib[0])),
            lambda folder: asyncio.run(shared_image.measure(folder, sizes.machines, sizes.shared_mib[1])),
        )
        fetches = figure([small.origin_fetches, large.origin_fetches])
        yield at_most(f"{sizes.machines} servers with one image: fetches from its origin", fetches, 1)
        work = f"The gateway's memory with an image of {large.image_mib} MiB, against {small.image_mib} MiB"
        yield compared(work, figure([large.gateway_peak_mib], "MiB"), figure([small.gateway_peak_mib], "MiB"), 1.1)

    def scale(self) -> Iterator[str]:
        sizes = self._sizes
        load, (few, many) = Load(sizes.burst, sizes.idle_seconds, sizes.poll_seconds), sizes.scale
        with scale.best_temporal() as temporal:
            setting = f"Two workers and {temporal}. Seeded servers' BMCs are read every {load.poll_seconds} s"
            yield line(setting, "", "", "", "")
            small, large = self._among(few, load), self._among(many, load)
        for work in small:
            yield compared(f"{many:,} servers against {few:,}: {work}", large[work], small[work], many / few)
        for memory in (scale.AT_WORK, scale.PEAKS):
            yield at_most(f"{many:,} servers: {memory}", large[memory], 2048)

    def _among(self, servers: int, load: Load) -> dict[str, Figure]:
        """Prints each figure at once, so that a run that is cut short leaves them."""
        figures = {}

        def show(work: str, found: Figure) -> None:
            print(line(f"{servers:,} servers: {work}", "", found, "", ""), flush=True)

        def note(work: str, found: Figure) -> None:
            figures[work] = found
            show(work, found)

        asyncio.run(scale.measure(self._folder(), servers, load, note, show))
        return figures


def breakdown(bursts: dict[str, list[Burst]]) -> Iterator[str]:
    yield heading("CPU for an install, and peak memory", *bursts)
    for group in dict.fromkeys(name for runs in bursts.values() for name in runs[0].cpu):
        yield line(group, *(_cost(runs, group) if group in runs[0].cpu else "" for runs in bursts.values()))
    yield line("control and its stores", *(_cost(runs, "control", *installs.STORES) for runs in bursts.values()))


def _cost(runs: list[Burst], *groups: str) -> str:
    cpu = figure(sum(run.cpu.get(group, 0) for group in groups) for run in runs).median
    memory = figure(sum(run.peak_mib.get(group, 0) for group in groups) for run in runs).median
    return f"{cpu:.2f} s, {memory:,.0f} MiB"


def main() -> None:
    parts = ["one", "cpu", "burst", "slow", "network", "idle", "fleet", "status", "ui", "tools", "images", "scale"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes and no repeats: shows that all works")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--repeats", type=int, choices=range(1, 10), metavar="N", help=f"default: {FULL.repeats}")
    parser.add_argument("--scale", type=int, nargs=2, metavar=("FEW", "MANY"), help=f"servers; default: {FULL.scale}")
    parser.add_argument("--poll-seconds", type=int, metavar="N", help=f"in `scale`; default: {FULL.poll_seconds}")
    flags = parser.parse_args()
    sizes = QUICK if flags.quick else FULL
    sizes = replace(sizes, repeats=flags.repeats or sizes.repeats)
    sizes = replace(sizes, scale=flags.scale or sizes.scale, poll_seconds=flags.poll_seconds or sizes.poll_seconds)
    if flags.quick:
        print("These sizes are too small to say whether a target is met. They only show that the benchmarks work.")
    print(f"On {os.cpu_count()} cores. Medians, with the least and the most where they differ.\n")
    print(heading("Work", "Target", "Temper", "The other", "Result"), flush=True)
    with tempfile.TemporaryDirectory(prefix="bench-") as root:
        bench = Bench(sizes, Path(root))
        for row in itertools.chain.from_iterable(getattr(bench, part)() for part in flags.only):
            print(row, flush=True)
    if bench.breakdowns:
        print("", *breakdown(bench.breakdowns), sep="\n")


if __name__ == "__main__":
    main()
