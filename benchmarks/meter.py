"""Measures the time, CPU and memory of groups of processes."""

import contextlib
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import psutil

from temper.agent.stamp import MIB


@dataclass
class Burst:
    """Some installs at once. CPU seconds, requests and boots are for each server."""

    seconds: float
    cpu: dict[str, float]
    peak_mib: dict[str, float]
    """Like `cpu`, by group of processes. Temper's or Ironic's own are the group named `control`."""
    redfish_requests: float
    boots: float
    api_requests: float | None = None


class Meter:
    """Memory is the proportional set size, sampled every few seconds, so that forked processes count once."""

    def __init__(self, groups: dict[str, list[int]]) -> None:
        """Each process counts with all its descendants."""
        self._groups = {name: [psutil.Process(pid) for pid in pids] for name, pids in groups.items()}
        self._over = threading.Event()
        self._sampler = threading.Thread(target=self._sample_until_over, daemon=True)
        self.seconds = 0.0
        self.cpu: dict[str, float] = {}
        self.peak_mib = dict.fromkeys(groups, 0.0)

    def __enter__(self) -> Self:
        self._cpu_before = self._cpu_so_far()
        self._sampler.start()
        self._began = time.monotonic()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds = self.elapsed()
        self.cpu = {name: seconds - self._cpu_before[name] for name, seconds in self._cpu_so_far().items()}
        self._over.set()
        self._sampler.join()
        self._sample()

    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def _cpu_so_far(self) -> dict[str, float]:
        totals = dict.fromkeys(self._groups, 0.0)
        for name, process in self._members():
            with contextlib.suppress(psutil.NoSuchProcess):
                totals[name] += sum(process.cpu_times()[:4])  # its own, and that of the children that it has reaped
        return totals

    def _sample_until_over(self) -> None:
        while not self._over.wait(5):
            self._sample()

    def _sample(self) -> None:
        totals = dict.fromkeys(self._groups, 0.0)
        for name, process in self._members():
            with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                totals[name] += process.memory_full_info().pss / MIB
        self.peak_mib = {name: max(total, self.peak_mib[name]) for name, total in totals.items()}

    def _members(self) -> Iterator[tuple[str, psutil.Process]]:
        parents = {process.pid: process.info["ppid"] for process in psutil.process_iter(["ppid"])}
        for name, roots in self._groups.items():
            family = [root.pid for root in roots]
            for pid in family:
                family += [child for child, parent in parents.items() if parent == pid]
                with contextlib.suppress(psutil.NoSuchProcess):
                    yield name, psutil.Process(pid)
