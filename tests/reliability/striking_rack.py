"""The lab's rack, whose agents are struck. Usage: FOLDER, then the rack's own argument.

A step is a place in the agent's code from which it writes, runs a program or calls the gateway. `<server>.log` in
FOLDER gets a line for each. While FOLDER has a file named for the server, with a fault and a step in it, the agent
meets that fault just before that step. The file is then removed.
"""

import asyncio
import contextlib
import functools
import sys
import traceback
from pathlib import Path

from temper.agent import main as agent
from temper.lab.folder import Folder
from temper.lab.rack import main as rack
from temper.lab.rack.metal import Cable, Disk, Metal, PowerCut

EFFECTS = ((Disk, "write"), (Disk, "zero"), (Metal, "run"), (Metal, "set_boot_entries"), (Cable, "open"))
AGENT = str(Path(agent.__file__).parent)


class Crash(BaseException):
    """No `except` in the agent catches it."""


def _present_step():
    frames = [frame for frame in traceback.extract_stack() if frame.filename.startswith(AGENT)]
    return "/".join(f"{frame.name}:{frame.lineno}" for frame in frames)


def _struck(effect, folder, loop):
    @functools.wraps(effect)
    def attempt(self, *arguments, **options):
        server = getattr(self, "_metal", self).server
        orders, step = folder / server.name, _present_step()
        if step.startswith("run:"):  # the firmware and the installed system read disks too, some with its code
            with orders.with_suffix(".log").open("a") as log:
                print(step, file=log)
            fault, _, before = (orders.read_text() if orders.exists() else "").partition(" ")
            if before == step:
                orders.unlink()
                if fault == "crash":
                    raise Crash
                asyncio.run_coroutine_threadsafe(server.power_off("button"), loop).result()
                raise PowerCut
        return effect(self, *arguments, **options)

    return attempt


def _restarting(run):
    """As in the ISO, where a crashed agent starts over in the same boot."""

    def until_done(platform, link):
        while True:
            with contextlib.suppress(Crash):
                return run(platform, link)

    return until_done


async def serve(orders, lab):
    for owner, name in EFFECTS:
        setattr(owner, name, _struck(getattr(owner, name), orders, asyncio.get_running_loop()))
    agent.run = _restarting(agent.run)
    await rack.serve(Folder(lab))


if __name__ == "__main__":
    asyncio.run(serve(*map(Path, sys.argv[1:])))
