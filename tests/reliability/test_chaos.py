import os
import random

import pytest

from tests.reliability.chaos_run import play

SEEDS = [int(seed) for seed in os.environ.get("SEED", "").split()] or [random.randrange(10**6)]
STEPS = int(os.environ.get("STEPS") or 100)


@pytest.mark.timeout(0)
@pytest.mark.parametrize("seed", SEEDS)
def test_chaos(own_lab, seed):
    assert play(own_lab, seed, STEPS, patience=600) == []
