import os
import random

import pytest

from tests.reliability.storm_run import LEAST_DEAR_SHARE, rage

SEED = int(os.environ.get("SEED") or random.randrange(10**6))
FAULTS = int(os.environ.get("FAULTS") or 5000)


@pytest.mark.timeout(0)
def test_storm(own_lab, tmp_path):
    tally, breaches = rage(own_lab, tmp_path, SEED, FAULTS, patience=600)
    assert breaches == []
    assert tally.missing == [], "these met no fault, or never succeeded"
    assert tally.dear_share >= LEAST_DEAR_SHARE
