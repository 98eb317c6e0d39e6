"""The clocks of health, the outage breaker, and the steps of repair."""

from datetime import timedelta

import pytest

from temper.api.base import PROTECT, now
from temper.api.core import Node
from temper.rules.machines.health import ailments, assess
from temper.rules.machines.repair import Peer, next_repair, outage, peers_of
from temper.rules.operations.transitions import is_outdated
from temper.state.claim import RepairAttempt
from temper.state.work import Ask
from tests.unit.builders import CLAIM, MACHINE, class_spec, facts, host, install, machine

START = now()


def joined(**health):
    return MACHINE.model_copy(update={"node": "web", "class_snapshot": class_spec(health=health)})


def sick(present, **health):
    listed = [{"type": type_, "status": status} for type_, status in ({"Ready": "True"} | present).items()]
    return ailments(joined(**health), facts(), Node(metadata={"name": "web"}, status={"conditions": listed}))


def watched(found, minutes, sickness=None):
    """Looked at twice a minute."""
    began = sickness.checked if sickness else START
    for number in range(2 * minutes + 1):
        sickness = assess(sickness, found, began + timedelta(seconds=30 * number))
    return sickness


def test_a_machine_fails_once_its_timeout_has_been_watched_through():
    found = sick({"Ready": "Unknown"})
    assert (watched(found, 9).failed, watched(found, 10).failed) == (False, True)
    assert (sick({}), assess(watched(found, 10), [], START)) == ([], None)
    assert ailments(joined(), facts(), None)[0].problem.reason == "NodeGone"


def test_after_a_gap_the_clock_starts_again():
    found = sick({"Ready": "False"})
    resumed = assess(watched(found, 9), found, START + timedelta(hours=1))
    assert (resumed.since, watched(found, 9, resumed).failed) == (START, False)


def test_each_condition_has_its_own_clock():
    slow = {"conditions": [{"type": "DiskPressure", "timeout": "1h"}]}
    full = watched(sick({"DiskPressure": "True"}, **slow), 50)
    assert not watched(sick({"DiskPressure": "True", "Ready": "False"}, **slow), 1, full).failed
    assert sick({"KernelDeadlock": "True"}, **slow) == []


@pytest.mark.parametrize(
    ("zone_a", "zone_b", "place"),
    [
        ("x.", "", None),
        ("x..", "", None),
        ("xx...", "", None),
        ("xx", "....", "zone a"),
        ("x...", "xx", "the cluster"),
        ("x.....", "xx", None),
    ],
)
def test_the_breaker(zone_a, zone_b, place):
    peers = [Peer(zone, mark == ".") for zone, marks in (("a", zone_a), ("b", zone_b)) for mark in marks]
    problem = outage(joined(), host(zone="a"), peers)
    assert (problem and place in problem.message) == (place and True)


def decide(*repairs, on=None, **health):
    """Each repair is an action and its minutes ago. The illness began an hour ago."""
    sickness = watched(sick({"Ready": "False"}), 10)
    moment = START + timedelta(hours=1)
    done = [RepairAttempt(action=action, time=moment - timedelta(minutes=ago)) for action, ago in repairs]
    server = facts(claim=CLAIM.model_copy(update={"sickness": sickness, "repairs": done}))
    due = next_repair(machine(), joined(**health), on or host(), server, moment)
    return due if isinstance(due, str) else due.reason


def test_the_steps_of_repair():
    assert (decide(), decide(repair="Reimage"), decide(repair="None")) == ("Repair", "Repair", "NodeNotReady")
    assert (decide(("Reboot", 30)), decide(("Reboot", 30), repair="Reimage")) == ("RepairsSpent", "Reprovision")
    assert decide(("Reboot", 30), ("Reimage", 10), repair="Reimage") == "RepairsSpent"
    assert decide(("Reboot", 30), repair="Reimage", on=host(annotations={PROTECT: "true"})) == "Protected"


def test_a_reboot_that_helped_is_followed_by_another_within_limits_and_never_by_a_reimage():
    assert decide(("Reboot", 70), repair="Reimage") == "Repair"
    assert decide(("Reboot", 70), repairCooldown="2h") == "RepairCooldown"
    assert decide(("Reboot", 200), ("Reboot", 100), maxRepairs=2) == "RepairsSpent"
    assert decide(("Reboot", 2000), ("Reboot", 100), maxRepairs=2) == "Repair"


def test_a_request_about_an_earlier_state_is_refused():
    server = facts(epoch=7, install=install(since=START))

    def outdated(**made):
        ask = Ask(type="Reprovision", namespace="default", name="web", id="r", by="", **made)
        return is_outdated(ask, server) is not None

    assert [outdated(epoch=7), outdated(time=START)] == [False, False]
    assert [outdated(epoch=6), outdated(time=START - timedelta(days=30))] == [True, True]


@pytest.mark.parametrize(("power_on", "counted"), [(False, 0), (True, 1)])
def test_a_server_that_is_left_off_makes_no_outage(power_on, counted):
    off = facts(claim=CLAIM, install=install(state="Running"), power="Off")
    peer = joined(powerOn=power_on)
    assert len(peers_of(peer, [peer], [off], [host()], [])) == counted
