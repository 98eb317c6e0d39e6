"""A sample of the crash matrix: each scenario meets one fault, and each fault at least one scenario."""

import itertools
import os
import random

import pytest

from tests.reliability.crash_run import FAULTS, Run, start_striking_worker
from tests.reliability.life import SCENARIOS


@pytest.mark.timeout(1200)
def test_a_seeded_sample_of_the_crash_matrix(own_lab, tmp_path):
    shuffled = random.Random(int(os.environ.get("SEED", "1"))).sample(list(FAULTS), len(FAULTS))
    faults = dict(zip(SCENARIOS, itertools.cycle(shuffled)))
    print(faults)
    with own_lab(1) as lab:
        start_striking_worker(lab, tmp_path)
        run = Run(lab, tmp_path, "sample", faults, "lab-0")
        run.live()
    if run.failure:
        raise run.failure
    assert run.breaches == []
    assert [scenario for scenario in SCENARIOS if not run.activities(scenario)] == [], "these were never struck"
