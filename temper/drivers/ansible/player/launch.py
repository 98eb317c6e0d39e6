"""`python launch.py SCRIPT [ARGUMENT...]` runs ansible-playbook's script, with less time spent on looking for garbage.

The script's own interpreter runs this file, and may not be the player's.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import re
import runpy
import shutil
import sys
from pathlib import Path

OBJECTS_BETWEEN_COLLECTIONS = 100_000
"""Python's default is at most 2,000, and most of what Ansible allocates lives to the end."""

_AS_PIP_WRITES_IT = re.compile(
    rb"#!(/\S*/python[\d.]*)\n(?:#.*\n|import \w+\n)*from ansible\.cli\.playbook import main\n"
)


def command_for(program: str, path: str | None) -> list[str]:
    """Any other program, such as an image's own wrapper, may have work to do before Ansible is imported."""
    if script := shutil.which(program, path=path):
        with Path(script).open("rb") as file:
            if found := _AS_PIP_WRITES_IT.match(file.read(4096)):
                return [os.fsdecode(found[1]), __file__, script]
    return [program]


if __name__ == "__main__":
    del sys.argv[0]
    sys.path[0] = str(Path(sys.argv[0]).resolve().parent)  # as Python would set it
    with contextlib.suppress(OSError):
        Path("/proc/self/comm").write_text(Path(sys.argv[0]).name)  # for ps and top
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    importlib.import_module("ansible.cli.playbook")
    gc.freeze()  # only now and in forks: what is frozen is never freed, and a plugin's files must close at the exit
    # Ansible forks for each task on each machine. A collection in a fork would copy every page that it looks at.
    os.register_at_fork(after_in_child=gc.freeze)
    runpy.run_path(sys.argv[0], run_name="__main__")
