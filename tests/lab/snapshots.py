"""Copies of a lab's etcd, and putting one back as an operator would after a disaster."""

import shutil
import subprocess

from temper.lab.parts import parts_of
from tests.support import suspended

PROCESSES = ("gateway", "worker", "watcher")


def take_snapshot(lab, name="snapshot"):
    """etcd stands still meanwhile, so the copy is what a crash would have left."""
    kubernetes, copy = parts_of(lab.folder)["kubernetes"], lab.folder / name
    shutil.rmtree(copy, ignore_errors=True)
    with suspended(kubernetes.processes[0]):
        _copy(kubernetes.data, copy)
        copy.touch()
    return copy


def restore_snapshot(lab, snapshot, observer=None, *, restart=(), wipe_temporal=False):
    """`restart`: Temper's processes that are to forget all that they had in memory."""
    for name in (*restart, "kubernetes"):
        lab.stop(name, kill=True, wipe=name == "kubernetes")
    if wipe_temporal:
        lab.stop("temporal", kill=True, wipe=True)
    _copy(snapshot, parts_of(lab.folder)["kubernetes"].data)
    if observer:
        observer.note_restore(snapshot.stat().st_mtime)
    for name in ("kubernetes", "temporal", *restart):
        lab.start(name)


def _copy(source, target):
    subprocess.run(["cp", "--archive", "--sparse=always", source, target], check=True)
