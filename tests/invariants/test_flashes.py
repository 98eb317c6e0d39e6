"""An ask covers only the flashes of its own operation."""

import pytest

from tests.invariants import check_invariants
from tests.invariants.test_checker import WAITING, Story, ready

ROLLOUT = {"nodeSets": ["set"], "disruption": "Reboot", "plan": "agreed"}


def flash(story, around="{}", version="2"):
    story.deeds("a", around.format("fetched flash flashed"), component="BIOS", version=version)


def unasked(story):
    return sum("was flashed" in breach.what for breach in check_invariants(story.seen))


def in_a_set():
    story = Story()
    story.put("NodeSet", "set", spec={"replicas": 1})
    return story.install("a", labels={"temper.metal/set": "set"})


def test_a_configure_covers_no_flash_once_it_has_ended():
    story = Story()
    story.request("Host", "a", "configure")
    story.put("Host", "a", status=ready("False", state="Configuring", waiting=WAITING))
    flash(story, "{} agent off")
    story.put("Host", "a", status=ready(state="Available"))
    assert unasked(story) == 0
    flash(story, version="3")
    assert unasked(story) == 1


def test_nor_if_status_never_showed_it():
    story = Story()
    story.request("Host", "a", "configure")
    flash(story, "{} agent off")
    assert unasked(story) == 0
    flash(story, version="3")
    assert unasked(story) == 1


def test_a_rollout_covers_no_flash_once_its_machine_is_back():
    story = in_a_set()
    story.put("NodeRollout", "one", spec=ROLLOUT | {"hardware": True})
    story.phase("a", "Rebooting")
    flash(story, "off {} boot")
    story.comes_up("a")
    assert unasked(story) == 0
    flash(story, version="3")
    assert unasked(story) == 1


@pytest.mark.parametrize("hardware", [True, False])
def test_an_earlier_hardware_rollout_lends_nothing_to_a_plain_one(hardware):
    story = in_a_set()
    story.put("NodeRollout", "one", spec=ROLLOUT | {"hardware": True})
    story.put("NodeRollout", "one", status={"finished": "yes"})
    story.put("NodeRollout", "two", spec=ROLLOUT | {"hardware": hardware, "plan": "another"})
    flash(story, "off {} boot")
    assert unasked(story) == (not hardware)
