"""A set never has more machines out than its budget allows, and removes none that it was not asked to."""

from dataclasses import replace
from datetime import timedelta

from hypothesis import example, given
from hypothesis import strategies as st

from temper.api.base import ZONE
from temper.api.core import ConfigMap
from temper.rules.fleet import membership, removal
from temper.rules.fleet.budget import Budget
from temper.rules.fleet.members import Member, members_of
from temper.rules.machines import cascades
from temper.state.fleet_record import MemberFacts, SetFacts, Slot
from temper.state.operation import Grace
from tests.properties.strategies import T0, assert_explained, member_in, members_in, one, rosters
from tests.unit.fleets import member, node_set

DOWN = ("sick", "rebooting", "failed")
amounts = one(1, 1, 2, 3, "50%", "100%")


def allowed(amount, total):
    return amount if isinstance(amount, int) else max(total * int(amount[:-1]) // 100, 1)


@given(rosters(8), st.lists(amounts, min_size=1, max_size=2), one(None, ZONE), st.lists(st.integers(0, 7), min_size=3))
def test_no_healthy_machine_gets_a_slot_beyond_the_budget_or_in_a_second_zone(roster, limits, key, askers):
    everyone, slots = members_in(roster), {}
    sets = [
        node_set(f"s{n}", disruption={"maxUnavailable": limit, "topologyKey": key}) for n, limit in enumerate(limits)
    ]
    down = {f"web-{number}": zone for number, (condition, zone) in enumerate(roster) if condition in DOWN}
    for index in askers:
        asker = everyone[index % len(everyone)]
        if slots.pop(asker.name, None):
            continue
        problem = Budget(sets, everyone, list(slots.values())).obstacle(asker)
        assert problem == Budget(sets[::-1], everyone[::-1], list(slots.values())[::-1]).obstacle(asker)
        out = down | {slot.machine: slot.domain for slot in slots.values()} | {asker.name: asker.domain(ZONE)}
        fits = len(out) <= min(allowed(limit, len(everyone)) for limit in limits)
        assert (problem is None) == (asker.name in down or (fits and (key is None or len(set(out.values())) == 1)))
        if problem:
            assert_explained(problem)
        else:
            known = {"id": asker.name, "node_set": "web", "occasion": "o", "purpose": "Reboot", "since": T0}
            slots[asker.name] = Slot(machine=asker.name, domain=asker.domain(ZONE), **known)


@example([("sick", "a")], 1, "machine", 0)
@given(rosters(4), amounts, one("Host", "machine"), st.integers(0, 3))
def test_a_record_that_is_lost_or_unreadable_never_makes_room_in_the_budget(roster, limit, whose, number):
    everyone, sets = members_in([("well", "a"), *roster]), [node_set(disruption={"maxUnavailable": limit})]
    lost = everyone[1 + number % len(roster)]
    left = [
        Member(member.machine, member.facts if whose == "Host" else None) if member is lost else member
        for member in everyone
    ]
    if Budget(sets, everyone, []).obstacle(everyone[0]):
        assert Budget(sets, left, []).obstacle(everyone[0])


@given(rosters(4), st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), max_size=3))
def test_a_server_is_one_members_at_most_whichever_records_name_it(roster, choices):
    everyone = members_in(roster)
    for number, chosen in choices:
        everyone[number % len(everyone)].facts.host = f"web-{chosen}"
    parts = [[getattr(member, part) for member in everyone] for part in ("machine", "facts", "server", "host")]
    joined = members_of(*parts)
    assert joined == members_of(*(items[::-1] for items in parts))
    assert [member.name for member in joined] == [member.name for member in everyone]
    assert all(member.server.claim.id == member.facts.id for member in joined if member.server)


def record_of(everyone, **more):
    return SetFacts(
        name="web", id="s", members={member.name: MemberFacts(id=member.name) for member in everyone}, **more
    )


@example([("deleting", "a"), ("well", "a"), ("well", "a")], 1, 1, False, "0s")
@example([("deleting", "a"), ("deleting", "a")], 2, 1, False, "0s")
@given(rosters(8), st.integers(0, 8), amounts, st.booleans(), one("0s", "1h"))
def test_a_set_deletes_only_its_surplus_within_its_budget_and_most_of_it_only_on_approval(
    roster, replicas, limit, restored, grace
):
    ours, wanted = members_in(roster), node_set(replicas=replicas, disruption={"maxUnavailable": limit})
    wanted.spec.removal_grace = grace
    strangers = [member("web-90"), member("db-0", of="db")]
    changes = membership.decide(wanted, record_of(ours, restored=restored), [*ours, *strangers], [])
    staying = [member for member in ours if not member.machine.deleting]
    going = [member for member in staying if member.machine in changes.delete]
    assert len(going) == len(changes.delete)
    assert grace == "0s" or not any(member.install for member in going), "what has run is not erased at once"
    going += changes.remove
    assert len(changes.unwanted) == max(len(staying) - replicas, 0)
    assert {member.name for member in going} <= set(changes.unwanted)
    room = allowed(limit, len(ours)) - (len(ours) - len(staying))
    assert sum(member.install is not None for member in going) <= max(room, 0)
    if restored or (len(changes.unwanted) > 2 and 2 * len(changes.unwanted) > len(staying)):
        assert not going
        assert not changes.unwanted or changes.proposal.remove == changes.unwanted
    again = membership.decide(wanted, record_of(ours, restored=restored), [*strangers, *ours[::-1]], [])
    assert replace(again, edit=[]) == replace(changes, edit=[])


@given(rosters(), st.integers(0, 6), st.sets(st.integers(0, 5), min_size=1))
def test_a_member_that_went_without_being_deleted_is_not_made_anew_unasked(roster, replicas, gone):
    everyone = members_in(roster)
    lost = {f"web-{number}" for number in gone} & {member.name for member in everyone}
    present = [member for member in everyone if member.name not in lost]
    changes = membership.decide(node_set(replicas=replicas), record_of(everyone), present, [])
    assert not {machine.name for machine in changes.create} & {member.name for member in everyone}
    assert len(changes.create) == max(replicas - len(everyone), 0), "nor is another made in its place"


@given(rosters(), st.integers(0, 6), amounts)
def test_a_set_comes_to_rest_at_its_size(roster, replicas, limit):
    everyone, wanted = members_in(roster), node_set(replicas=replicas, disruption={"maxUnavailable": limit})
    facts = record_of(everyone)
    for _ in range(10):
        changes = membership.decide(wanted, facts, everyone, [])
        facts.proposal, facts.unwanted = changes.proposal, changes.unwanted
        if proposal := membership.to_approve(facts):
            membership.approve(facts, "the digest of another proposal")
            assert membership.to_approve(facts)
            membership.approve(facts, membership.proposal_digest(proposal))
        everyone = [member for member in everyone if not (member.machine.deleting or member.machine in changes.delete)]
        everyone += [member_in("well", machine.name) for machine in changes.create]
        facts.members = record_of(everyone).members
    assert (len(everyone), changes.create, changes.delete, changes.proposal) == (replicas, [], [], None)


@given(st.lists(st.tuples(st.integers(1, 90), one("Off", "Off", "Off", "On", "hindered")), max_size=12))
def test_a_member_is_erased_only_when_every_reading_of_a_whole_grace_and_one_just_now_found_it_off(moments):
    wanted, grace, now, off_since = node_set(removalGrace="1m"), Grace(node_set="web"), T0, None
    for pause, state in moments:
        now += timedelta(seconds=pause)
        grace = removal.follow(grace, wanted, removal.awaits_approval(wanted) if state == "hindered" else None, now)
        off_since = None if state == "hindered" else off_since
        if state != "hindered" and (due := removal.next_power_check(grace, "Off", now)) and due <= now:
            grace = removal.after_power_check(grace, None if state == "Off" else removal.powered_on("h"), now)
            grace, off_since = removal.follow(grace, wanted, None, now), (off_since or now) if state == "Off" else None
        erased = removal.next_power_check(grace, "Off", now) is None
        assert erased == (off_since is not None and now - off_since >= timedelta(minutes=1))
        if erased:
            assert (state, grace.looked) == ("Off", now)
            return


@given(st.booleans(), st.booleans(), one(None, [], ["set"], ["earlier"], ["another", "set"]))
def test_a_deleted_owner_is_orphaning_from_the_finalizer_until_after_its_dependent_has_lost_it(deleting, seen, owners):
    owner = node_set(deleting=deleting)
    owner.metadata.uid, owner.metadata.finalizers = "set", ["orphan"] * seen
    references = [{"uid": uid} for uid in owners or []] or None
    dependent = None if owners is None else ConfigMap(metadata={"name": "c", "ownerReferences": references})
    assert cascades.is_orphaning(owner, dependent) == (deleting and (seen or owners in ([], ["earlier"])))
