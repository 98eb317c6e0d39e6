"""A root disk that a rule chooses is as safe as one that is named by its serial."""

import asyncio
from types import SimpleNamespace

import pytest

from activities.operations import guard
from temper.api.base import now
from temper.api.host import Power, Request
from temper.api.part_rules import RootDiskRule
from temper.api.problems import Blocked, Held, Problem, Reason, Waiting
from temper.api.reports import Inventory
from temper.rules.hosts.disks import disk_to_write
from temper.rules.hosts.inventory import note_report
from temper.rules.hosts.registration import grant
from temper.rules.hosts.root_rule import misfit, require_some_disk, rule_for
from temper.state.claim import KeptData
from temper.state.hold import Hold, TakeOver
from temper.state.operation import Operation
from tests.unit.builders import CLAIM, UUID, class_spec, disk, facts, host, install, profile, report

SMALLEST = RootDiskRule(pick="Smallest")
AGAIN = {"earlier": ["before"], "disk": "ROOT"}
IN_ADVANCE = TakeOver(uid="uid", running=False, since=now())
NAMED = IN_ADVANCE.model_copy(update={"named": {"A": "Unknown/None"}})


def small(serial="A", state="Blank", stamp=None, **changes):
    return disk(state, stamp, serial, size=2**38, **changes)


def large(serial="B", state="Blank", stamp=None):
    return disk(state, stamp, serial)


def outcome(disks, rule=SMALLEST, server=None, **of_install):
    try:
        return disk_to_write(host(), facts(**server or {}), install(**of_install), report(*disks), rule).serial
    except Blocked as stop:
        return stop.problem.reason


@pytest.mark.parametrize(
    ("disks", "rule", "expected"),
    [
        ([large(), small()], {"pick": "Smallest"}, "A"),
        ([large(), small()], {"pick": "Largest"}, "B"),
        ([large(), small(rotational=True)], {"pick": "Smallest", "rotational": False}, "B"),
        ([large(), small(model="BOSS")], {"model": "BOSS"}, "A"),
        ([large(), small(attachment="USB")], {"pick": "Smallest"}, "B"),
        ([large(), small()], {}, "RootDiskUnclear"),
        ([large(state="Unknown"), small()], {}, "RootDiskUnclear"),
        ([large()], {"model": "BOSS", "pick": "Smallest"}, "RootDiskUnclear"),
        ([large(), small(state="Unknown")], {"pick": "Smallest"}, "UnknownDiskContent"),
    ],
)
def test_the_rule_points_to_one_disk_or_nothing_is_written(disks, rule, expected):
    assert outcome(disks, RootDiskRule(**rule)) == expected


def test_of_equal_disks_it_takes_the_first_blank_one_and_never_guesses_among_data():
    assert outcome([small("B"), small("A")]) == "A"
    assert outcome([small("A", "Unknown"), small("B")], server={"take_over": NAMED}) == "B"
    assert outcome([small("A", "Unknown"), small("B", "Unknown")], server={"take_over": NAMED}) == "RootDiskUnclear"


def test_the_root_disk_stays_so_when_a_smaller_one_is_added():
    assert outcome([small(), large("ROOT", "Installed", "before")], **AGAIN) == "ROOT"
    assert outcome([small(), large("ROOT", "Installed", "left")], server={"leftover": "left"}) == "ROOT"
    assert outcome([small(), large("ROOT")], disk="ROOT") == "ROOT"


def test_a_data_disk_does_not_take_the_place_of_a_dead_root_disk():
    data = [large("A", "Unknown")]
    assert outcome(data, server={"take_over": NAMED}, **AGAIN) == "RootDiskUnclear"
    for kept in (KeptData(), KeptData(disks={"A": "Unknown/None"})):
        assert outcome(data, server={"kept": kept, "take_over": NAMED}) == "RootDiskUnclear"
    assert outcome([*data, small("NEW")], **AGAIN) == "NEW"


def test_a_take_over_counts_only_once_a_hold_has_named_the_disk():
    disks = [small(state="Unknown"), large()]
    assert outcome(disks, server={"take_over": IN_ADVANCE}) == "UnknownDiskContent"
    assert outcome(disks, server={"take_over": NAMED}) == "A"


def installing(disks):
    return facts(claim=CLAIM, install=install(), operation=Operation(type="Provision", id="o", agent=report(*disks)))


def hold_for_the_root_disk(server):
    """As the step that orders the write does."""

    async def update(change):
        change(server, server.operation)

    async def decide():
        holder = guard.Server(None, None, host(), SimpleNamespace(spec=server))
        holder.update = update
        async with guard._recording_holds(holder):
            disk_to_write(host(), server, server.install, server.operation.agent, SMALLEST)

    with pytest.raises(Held):
        asyncio.run(decide())


def taken_over(server):
    request = Request(id="r", action="take-over", uid="uid")
    return grant(request, host(), server, Power.ON, now(), claimant_exists=True)


def test_a_take_over_does_not_follow_an_edited_rule_to_a_disk_that_no_hold_named():
    disks = [small(state="Unknown"), large(state="Unknown")]
    hold_for_the_root_disk(server := installing(disks))
    word = {"take_over": taken_over(server).take_over}
    assert outcome(disks, RootDiskRule(pick="Largest"), word) == "UnknownDiskContent"
    assert outcome(disks, SMALLEST, word) == "A"


@pytest.mark.parametrize("reason", [Reason.BOOT_MAC_MISSING, Reason.DUPLICATE_INSTALL])
@pytest.mark.parametrize("named_before", [False, True])
def test_the_answer_to_another_hold_neither_gives_up_a_root_disk_nor_takes_that_back(reason, named_before):
    disks = [small(state="Unknown"), large()]
    server = installing(disks)
    if named_before:
        hold_for_the_root_disk(server)
        server = taken_over(server)
    server.operation.agent, server.hold = report(*disks), Hold(problem=Problem(reason=reason, message="m"), since=now())
    expected = "A" if named_before else "UnknownDiskContent"
    assert outcome(disks, server={"take_over": taken_over(server).take_over}) == expected


def test_no_rule_says_which_disk_an_adopted_system_is_on():
    disks = [small(state="Unknown"), large(state="Unknown")]
    assert outcome(disks, over_adopted=True, earlier=["adopted"]) == "RootDiskUnclear"


def test_the_host_comes_first_and_then_its_profile():
    spec, profiles = class_spec(rootDisk={"model": "class"}), [profile(rootDisk={"model": "profile"})]
    assert rule_for(host(), spec, []).model == "class"
    assert rule_for(host(), spec, profiles).model == "profile"
    assert rule_for(host(rootDisk={"rotational": False}), spec, profiles) is None


def test_a_rule_that_matches_nothing_is_named_before_a_drain():
    server = facts(hardware={"uuid": UUID, "inspected": now(), "disks": [{"size": 1}, {"size": 2}]})
    require_some_disk(host(), server, RootDiskRule())
    with pytest.raises(Waiting, match="none of the 2 disks"):
        require_some_disk(host(), server, RootDiskRule(model="typo"))


@pytest.mark.parametrize("written", ["WDC  WDS500", "WDC WDS500"])
def test_a_model_with_two_spaces_is_the_same_to_the_claim_and_to_the_install(written):
    disks, server, rule = [small(model="WDC  WDS500"), large()], facts(), RootDiskRule(model=written)
    note_report(server, report(*disks).model_copy(update={"inventory": Inventory()}), now())
    assert misfit(host(), rule, server.hardware.disks) is None
    assert misfit(host(rootDisk={"model": written}), None, server.hardware.disks) is None
    assert outcome(disks, rule) == "A"
