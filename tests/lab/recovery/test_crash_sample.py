"""A sample of the crash matrix, in which each fault meets one scenario. With `--full-size`, each meets two."""

import itertools
import os
import random

import pytest

from tests.reliability.crash_run import FAULTS, Run, start_striking_worker
from tests.reliability.life import SCENARIOS

ALWAYS = ("Provision", "Deprovision")
"""The others need them, to get a machine or to be rid of it."""


def draw(seed, size):
    """A fault for each of so many scenarios."""
    rng = random.Random(seed)
    faults = rng.sample(list(FAULTS), len(FAULTS))
    others = rng.sample([scenario for scenario in SCENARIOS if scenario not in ALWAYS], size - len(ALWAYS))
    return dict(zip(sorted([*ALWAYS, *others], key=SCENARIOS.index), itertools.cycle(faults)))


@pytest.mark.timeout(1200)
@pytest.mark.usual_image
def test_a_seeded_sample_of_the_crash_matrix(world, tmp_path, full_size):
    faults = draw(int(os.environ.get("SEED", "8")), len(SCENARIOS if full_size else FAULTS))
    print(faults)
    run = Run(world, tmp_path, faults)
    try:
        start_striking_worker(world.lab, tmp_path)
        run.live()
    finally:
        world.lab.stop("worker", kill=True)
    if run.failure:
        raise run.failure
    assert run.breaches == []
    assert [scenario for scenario in faults if not run.activities(scenario)] == [], "these were never struck"
