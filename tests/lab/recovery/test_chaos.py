"""A short run of `make chaos`, from a seed whose schedule has most kinds of step."""

import pytest

from tests.reliability.chaos_run import play


@pytest.mark.core
def test_a_short_run_of_chaos_comes_to_rest_with_no_breach(own_lab):
    assert play(own_lab, seed=1999, steps=23, patience=300) == []
