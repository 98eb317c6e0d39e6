"""`temper status` against `kubectl get hosts -o json`, over Hosts that each have a running machine."""

import itertools
import sysconfig
from pathlib import Path

from benchmarks.copies import add_copies, install_model
from benchmarks.rig import rig
from benchmarks.versus.timing import Seconds, run, timed


async def measure(folder: Path, sizes: list[int], repeats: int) -> dict[int, list[Seconds]]:
    """By the number of Hosts. `sizes` must rise."""
    async with rig(folder, 1) as lab:
        model, found, variables = await install_model(lab), {}, lab.lab.environment()
        temper = (f"{sysconfig.get_path('scripts')}/temper", "status")
        kubectl = (folder / "bin/kubectl", f"--cache-dir={folder / 'data/kubectl'}", "get", "hosts", "-o", "json")

        async def both() -> Seconds:
            return Seconds(await timed(run(*temper, **variables)), await timed(run(*kubectl, **variables)))

        await both()  # kubectl fills its cache of the API's kinds
        for present, hosts in itertools.pairwise([1, *sizes]):
            await add_copies(lab, model, range(present, hosts))
            found[hosts] = [await both() for _ in range(repeats)]
        return found
