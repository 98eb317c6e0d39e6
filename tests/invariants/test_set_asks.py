"""What a change of a set asks for, and what an orphaning or the removal of a type or a namespace does not."""

import pytest

from tests.invariants.observations import ByHand, Promise
from tests.invariants.test_checker import in_a_set

ERASE = "agent write erase off"
DELETED = {"deletionTimestamp": None}


def with_a_removed_member(grace="1h"):
    story = in_a_set()
    story.put("NodeSet", "set", spec={"replicas": 2, "removalGrace": grace})
    story.deeds("c", "off")
    story.phase("set-2", "Removed", "c")
    return story


def test_a_set_that_is_one_too_large_asks_for_one_power_off():
    story = with_a_removed_member()
    assert story.verdict() == set()
    story.phase("set-1", "Running", "b")
    story.deeds("b", "off")
    assert story.verdict() == {Promise.ASKED}


@pytest.mark.parametrize(
    ("grace", "approved", "asked"), [("1h", False, False), ("1h", True, True), ("9s", False, True)]
)
def test_a_removed_member_is_erased_only_after_its_grace_or_an_approval(grace, approved, asked):
    story = with_a_removed_member(grace)
    if approved:
        story.request("NodeSet", "set", "Approve")
    story.delete("set-2")
    story.deeds("c", ERASE)
    assert story.verdict() == (set() if asked else {Promise.ASKED})


@pytest.mark.parametrize(
    ("replicas", "deeds", "asked"), [(3, "boot", True), (2, "boot", False), (3, "agent write install", False)]
)
def test_a_removed_member_that_is_wanted_again_gets_one_boot_and_no_write(replicas, deeds, asked):
    story = with_a_removed_member()
    story.put("NodeSet", "set", spec={"replicas": replicas})
    story.deeds("c", deeds)
    assert story.verdict() == (set() if asked else {Promise.ASKED})


def test_a_removed_member_takes_no_room_in_the_budget():
    story = with_a_removed_member()
    story.request("MetalMachine", "set-0", "Reboot")
    story.deeds("a", "off")
    assert story.verdict() == set()


@pytest.mark.parametrize(("replicas", "verdict"), [(2, set()), (3, {Promise.BUDGET})])
def test_a_member_that_was_off_already_leaves_the_budget_if_its_set_has_removed_it(replicas, verdict):
    story = in_a_set()
    story.request("MetalMachine", "set-2", "Reprovision")
    story.deeds("c", "off")
    story.put("NodeSet", "set", spec={"replicas": replicas})
    story.phase("set-2", "Removed", "c")
    story.request("MetalMachine", "set-0", "Reboot")
    story.deeds("a", "off")
    assert story.verdict() == verdict


def orphan(story):
    story.put("NodeSet", "set", DELETED | {"finalizers": ["orphan"]})
    story.put("NodeSet", "set", {"finalizers": []})


def remove_type(story, plural):
    story.put("CustomResourceDefinition", f"{plural}.temper.metal", DELETED)
    story.put("NodeSet", "set", DELETED)


CASCADES = {
    "deleting the set": (lambda story: story.put("NodeSet", "set", DELETED), True),
    "orphaning": (orphan, False),
    "a deletion after orphaning": (lambda story: (orphan(story), story.add(ByHand, "set-0")), True),
    "the machine's type": (lambda story: remove_type(story, "metalmachines"), False),
    "the set's type": (lambda story: remove_type(story, "nodesets"), False),
    "the namespace": (lambda story: (story.put("Namespace", "ns", DELETED), story.add(ByHand, "set-0")), False),
}


@pytest.mark.parametrize("case", CASCADES)
def test_a_cascading_deletion_is_no_ask(case):
    story, (cause, asked) = in_a_set(), CASCADES[case]
    cause(story)
    story.delete("set-0")
    story.deeds("a", f"off {ERASE}")
    assert story.verdict() == (set() if asked else {Promise.ASKED})
