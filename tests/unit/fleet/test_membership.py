"""Which machines a set makes and deletes, and who may be disturbed."""

import pytest

from temper.api.base import PRIORITY, ZONE, now
from temper.rules.fleet.budget import Budget
from temper.rules.fleet.membership import approve, decide, proposal_digest
from temper.state.fleet_record import MemberFacts, SetFacts, Slot
from temper.state.operation import Operation
from tests.unit.fleets import member, node_set

DELETING = {"deletionTimestamp": now()}


def known(members, **changes):
    return SetFacts(
        name="web", id="s", members={machine.name: MemberFacts(id=machine.name) for machine in members}, **changes
    )


def changes(machines, facts=None, **spec):
    return decide(node_set(**spec), facts or known(machines), machines, [])


def names(machines):
    return [machine.name for machine in machines]


def numbered(*numbers):
    return [member(f"web-{number}") for number in numbers]


def test_gaps_are_filled_lowest_first_and_settings_make_no_member():
    found = changes(numbered(1, 10), replicas=4, members={"web-7": {}, "db": {}})
    assert (names(found.create), found.delete) == (["web-0", "web-2", "db"], [])


def test_a_member_that_is_being_deleted_keeps_its_number_until_it_has_gone():
    found = changes([member("web-0", metadata=DELETING), member("web-1")], replicas=2)
    assert (found.create, found.delete) == ([], [])


def test_scale_down_takes_low_priority_then_what_is_not_running_then_high_numbers():
    members = [
        *numbered(0, 2, 10, 11, 12, 13),
        member("web-1", operation=Operation(type="Provision", id="o"), state="Writing"),
        member("web-3", metadata={"annotations": {PRIORITY: "1"}}),
        member("web-14", metadata={"annotations": {PRIORITY: "4"}}),
        member("web-15", metadata={"annotations": {PRIORITY: "high"}}),
    ]
    found = changes(members, replicas=6)
    assert found.unwanted == ["web-3", "web-1", "web-15", "web-13"]
    assert (names(found.remove), names(found.delete)) == (["web-3"], ["web-1"])  # one serves, and one never has


@pytest.mark.parametrize(("size", "replicas", "asks"), [(2, 0, False), (6, 3, False), (5, 2, True), (3, 0, True)])
def test_removing_most_of_a_set_waits_for_a_person(size, replicas, asks):
    found = changes(numbered(*range(size)), replicas=replicas)
    assert (found.proposal is not None, found.remove == [], found.delete) == (asks, asks, [])


def test_an_approval_covers_only_the_machines_that_were_shown():
    members = numbered(*range(5))
    facts = known(members, proposal=changes(members, replicas=2).proposal)
    approve(facts, "another")
    assert facts.approved == []
    approve(facts, proposal_digest(facts.proposal))
    assert names(changes(members, facts, replicas=2).delete) == ["web-4"]
    assert changes(members, facts, replicas=1).delete == []


def test_a_machine_that_the_set_never_had_is_not_deleted_and_one_that_vanished_is_not_made():
    assert changes(numbered(0, 1), known([]), replicas=1).delete == []
    found = changes([], known(numbered(0)), replicas=1)
    assert (found.create, found.proposal.recreate) == ([], ["web-0"])


def test_of_two_sets_that_ask_for_one_address_just_one_gets_it():
    def asking(name, address):
        return node_set(name, members={f"{name}-db": {"preProvisioned": {"address": address}}})

    a, b = asking("a", "2001:db8::1"), asking("b", "2001:db8:0::1")
    b.metadata.creation_timestamp = a.metadata.creation_timestamp
    assert [len(decide(one, known([]), [], [other]).create) for one, other in ((a, b), (b, a))] == [1, 0]


def slot(name, domain="a"):
    return Slot(machine=name, id=name, node_set="web", domain=domain, occasion="o", purpose="Reboot", since=now())


def may_go(asker, members, slots=(), ailing=(), sets=(), **disruption):
    budget = Budget([node_set(disruption=disruption), *sets], members, list(slots), ailing)
    return budget.obstacle(next(candidate for candidate in members if candidate.name == asker)) is None


def test_machines_that_are_down_count_and_need_no_slot():
    members = numbered(0, 1, 2)
    assert not may_go("web-0", members, ailing={"web-1"})
    assert may_go("web-1", members, [slot("web-0")], ailing={"web-1"})
    assert may_go("web-0", members, [slot("web-1")], ailing={"web-1"}, maxUnavailable=2)


def test_one_that_waits_for_its_slot_or_has_never_run_does_not_count():
    waiting = member("web-1", operation=Operation(type="Reboot", id="o"))
    new = member("web-2", operation=Operation(type="Provision", id="o"), state="Installed")
    assert may_go("web-0", [member("web-0"), waiting, new])
    waiting.operation.committed = True
    assert not may_go("web-0", [member("web-0"), waiting, new])


def test_one_domain_goes_at_a_time_under_the_strictest_limit_of_a_group():
    members = [member(f"web-{number}", zone) for number, zone in enumerate("aabbbbbbb")]
    assert may_go("web-1", members, [slot("web-0")], maxUnavailable="25%", topologyKey=ZONE)
    assert not may_go("web-2", members, [slot("web-0")], maxUnavailable="25%", topologyKey=ZONE)
    assert not may_go("web-1", members, [slot("web-0")], maxUnavailable="22%")
    assert not may_go("web-1", members, [slot("web-0")], sets=[node_set("db")], maxUnavailable=5)
    assert may_go("web-1", members, maxUnavailable="1%")


def test_a_removal_that_waits_does_not_approve_itself_when_new_members_come():
    old, new = numbered(0, 1, 2, 3), [member(name) for name in "abcd"]
    spec = {"members": {name: {} for name in "abcd"}}
    first = changes(old, **spec)
    later = changes(old + new, known(old + new, proposal=first.proposal, unwanted=first.unwanted), **spec)
    assert (later.proposal, later.delete) == (first.proposal, [])


def test_those_that_were_chosen_to_go_stay_chosen():
    rebooting = member("web-0", operation=Operation(type="Reboot", id="o"))
    members = [rebooting, *numbered(1, 2, 3)]
    assert changes(members, known(members, unwanted=["web-3", "web-2"]), replicas=2).unwanted == ["web-3", "web-2"]


def test_a_group_keeps_to_the_topology_key_of_each_of_its_sets():
    members = numbered(0, 1, 2)
    for machine, feed in zip(members, "xxy", strict=True):
        machine.host.metadata.labels["feed"] = feed
    by_feed = node_set("db", disruption={"maxUnavailable": 3, "topologyKey": "feed"})
    group = {"ailing": {"web-0"}, "sets": [by_feed], "maxUnavailable": 3, "topologyKey": ZONE}
    assert may_go("web-1", members, **group)
    assert not may_go("web-2", members, **group)
