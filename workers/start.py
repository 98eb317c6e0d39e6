"""The programs' entry points. A fifth of a start would go to collecting garbage among imports, which make none."""

import gc
import importlib


def worker() -> None:
    _run("workers.worker")


def watcher() -> None:
    _run("workers.watcher.main")


def gateway() -> None:
    _run("workers.gateway.main")


def _run(module: str) -> None:
    gc.disable()  # `process.run` enables it
    importlib.import_module(module).main()
