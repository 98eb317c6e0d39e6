"""The checker catches a start of a server that a person powered off, even if some open ask allows a boot."""

import pytest

from tests.invariants import check_invariants
from tests.invariants.test_checker import WAITING, Story, ready


def maintenance(story, wanted):
    story.put("Host", "a", spec={"bmc": {"address": "https://localhost:1"}, "maintenance": wanted})


def rollout(story):
    story.put("NodeRollout", "rollout", spec={"nodeSets": ["set"], "disruption": "Reboot", "plan": "agreed"})


SIDE_EFFECTS = {
    "a repair": (lambda story: None, "boot"),
    "a reimage": (lambda story: None, "agent write install off boot"),
    "a rollout": (rollout, "boot"),
    "the end of maintenance": (lambda story: (maintenance(story, True), maintenance(story, False)), "boot"),
}


def running(**health):
    story = Story(health={"unhealthyTimeout": "5s", "repair": "Reimage"} | health)
    story.put("NodeSet", "set", spec={"replicas": 1})
    return story.install("a", labels={"temper.metal/set": "set"})


def complaints(story):
    return [breach.what.rpartition(", ")[2] for breach in check_invariants(story.seen)]


@pytest.mark.parametrize("case", SIDE_EFFECTS)
@pytest.mark.parametrize("power_on", [False, True])
def test_only_the_class_lets_a_side_effect_start_it(case, power_on):
    cause, deeds = SIDE_EFFECTS[case]
    story = running(powerOn=power_on, repair="Reimage" if case in ("a repair", "a reimage") else "None")
    story.deeds("a", "off", by="button")
    cause(story)
    story.deeds("a", deeds)
    assert complaints(story) == ([] if power_on else ["after a person powered it off"])


def test_a_person_s_command_starts_it():
    story = running()
    story.deeds("a", "off", by="button")
    story.request("MetalMachine", "a", "Reboot")
    story.deeds("a", "boot")
    assert complaints(story) == []


def test_a_power_cut_in_a_rollout_s_boot_restarts_that_boot():
    story = running(repair="None")
    rollout(story)
    story.deeds("a", "off boot")
    story.deeds("a", "off", by="button")
    story.deeds("a", "boot")
    assert complaints(story) == []


def test_maintenance_that_powered_it_off_powers_it_on_whatever_a_technician_did_meanwhile():
    story = running(repair="None")
    maintenance(story, True)
    story.deeds("a", "off")
    story.put("MetalMachine", "a", status=ready("False", host="a", waiting=WAITING | {"reason": "Maintenance"}))
    story.deeds("a", "boot off", by="button")
    maintenance(story, False)
    story.deeds("a", "boot")
    assert complaints(story) == []


@pytest.mark.parametrize(("action", "deeds"), [("erase", "agent"), ("retire", "agent"), ("power-on", "boot")])
def test_so_does_a_command_for_the_host(action, deeds):
    story = Story()
    story.deeds("a", "boot off", by="button")
    story.request("Host", "a", action)
    story.deeds("a", deeds)
    assert complaints(story) == []


@pytest.mark.parametrize("action", ["retire", "inspect"])
def test_but_one_that_asks_only_for_the_agent_does_not_excuse_a_repair(action):
    story = running(repair="Reboot")
    story.deeds("a", "off", by="button")
    story.request("Host", "a", action)
    story.deeds("a", "boot")
    assert complaints(story) == ["after a person powered it off"]
