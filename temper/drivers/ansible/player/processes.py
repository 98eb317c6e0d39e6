"""Finds and ends a play's processes. Ansible's workers and ssh's masters each leave its process group."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import time
from pathlib import Path

MARK = "TEMPER_PLAY"
"""In the environment of a play's processes, with its folder as the value."""
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Whatever detaches itself from now on remains a descendant."""
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def end_descendants() -> None:
    while _kill(_with_descendants({os.getpid()}) - {os.getpid()}):
        pass


def end_marked(folder: Path) -> None:
    """For a play whose player has been killed."""
    while _kill(_with_descendants(_marked(folder))):
        pass


def _kill(pids: set[int]) -> bool:
    killed = False
    for pid in sorted(pids):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)
            killed = True
    if killed:
        time.sleep(0.01)
    return killed


def _read_all(name: str) -> dict[int, bytes]:
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            found[int(process.name)] = (process / name).read_bytes()
    return found


def _marked(folder: Path) -> set[int]:
    mark = os.fsencode(f"{MARK}={folder}")
    marked = {pid for pid, environment in _read_all("environ").items() if mark in environment.split(b"\0")}
    title = os.fsencode(f"ssh: {folder}/")  # a master writes this over its environment
    return marked | {pid for pid, command in _read_all("cmdline").items() if command.startswith(title)}


def _with_descendants(roots: set[int]) -> set[int]:
    stats = {pid: stat.rpartition(b")")[2].split() for pid, stat in _read_all("stat").items() if stat}
    found = set(roots)
    while more := {pid for pid, stat in stats.items() if int(stat[1]) in found} - found:
        found |= more
    return {pid for pid in found if pid in stats and stats[pid][0] != b"Z"}
