"""A system that can read the marker of another owner's machine is a breach."""

import pytest

from tests.invariants import check_invariants
from tests.invariants.observations import Deed, Promise
from tests.invariants.test_checker import Story

IN_A_SET = {"labels": {"temper.metal/set": "db"}}


@pytest.mark.parametrize(
    ("writer", "reader", "word", "leaks"),
    [
        ({}, {}, None, False),
        (IN_A_SET, IN_A_SET, None, False),
        (IN_A_SET, {}, None, True),
        (IN_A_SET, {"labels": {"temper.metal/set": "web"}}, None, True),
        ({"namespace": "other"}, {}, None, True),
        (IN_A_SET, {}, "Erase", True),
        (IN_A_SET, {}, "Keep", False),
    ],
)
def test_a_marker_is_read_only_by_its_owner_s_machines(writer, reader, word, leaks):
    story = Story()
    story.create("first", "a", **writer)
    if word:
        story.request("Host", "a", "take-over", dataDisks=word)
    story.create("second", "a", **reader)
    story.add(Deed, "a", "system", name="second", markers=("first",))
    assert any(breach.promise == Promise.NO_LEAK for breach in check_invariants(story.seen)) == leaks
