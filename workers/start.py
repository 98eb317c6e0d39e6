"""The programs' entry points. A fifth of a start would go to collecting garbage among imports, which make none."""

import gc
import importlib
from typing import Any

_MODULES = {"worker": "workers.worker", "watcher": "workers.watcher.main", "gateway": "workers.gateway.main"}


def __getattr__(program: str) -> Any:
    """The program's `main`. It is loaded as its script imports the name, and the other two are not."""
    if program not in _MODULES:
        raise AttributeError(program)
    gc.disable()  # `process.run` enables it
    return importlib.import_module(_MODULES[program]).main
