"""Retirement, power by hand, the audit trail, and what previews and plans say."""

import json

from hypothesis import example, given
from hypothesis import strategies as st

from temper.api.host import Power, Request
from temper.api.node_rollout import NodeRolloutSpec
from temper.api.reports import OrderResult
from temper.api.signatures import annotation_value, key_for
from temper.rules import manifests, trail
from temper.rules.fleet import drift, forecast, rollout_progress, shown, undo, value_changes
from temper.rules.fleet.inventory import surroundings
from temper.rules.hosts import choice, erase_certificate, hands_on, retirement
from temper.rules.hosts.registration import released
from temper.state.fleet_record import (
    Batch,
    BatchState,
    KnownValues,
    MemberFacts,
    RolloutFacts,
    RolloutPlan,
    RolloutTarget,
    SetFacts,
)
from temper.state.operation import Grace, Operation
from temper.state.record import Entry
from tests.properties.strategies import HOLD, T0, assert_explained, hosts, members_in, one, powers, rosters, servers
from tests.unit.builders import CLAIM, class_spec, disk, facts, host, report
from tests.unit.fleets import frozen, member, node_set

REMOVAL = Operation(type="Removal", id="o", committed=True, parked=True, grace=Grace(node_set="web"))

keys = st.sampled_from("abc")
values = st.recursive(
    st.integers(0, 2) | st.text(max_size=300), lambda inner: st.dictionaries(keys, inner, min_size=1), max_leaves=4
)
maps = st.dictionaries(keys, values)


@given(hosts(), servers(), powers, one(6, 7), one(None, HOLD))
@example(host(), facts(epoch=7, claim=CLAIM), Power.ON, 7, None)
@example(host(), facts(epoch=7, claim=CLAIM), Power.ON, 7, HOLD)
def test_a_retirement_keeps_machines_away_and_erases_once_but_never_through_a_later_hold(
    resource, server, power, epoch, hold
):
    before = server.model_copy(deep=True)
    request = Request(id="bye", action="retire", uid="uid", epoch=epoch)
    retirement.begin(request, resource, server, power, T0, claimant_exists=True)
    if server.retirement is None:
        assert server == before
        return
    assert (epoch, resource.paused, resource.protected) == (before.epoch, False, False)
    if before.claim:
        assert server.operation == before.operation
        assert_explained(retirement.wait(resource, server.model_copy(update={"operation": None})))
        server = released(server).model_copy(update={"hold": hold, "power": Power.OFF})
        retirement.follow(resource, server, T0)
    assert choice.obstacle(resource, server)
    assert (server.own_operation is not None and server.operation.secure) == (not (before.claim and hold))
    server.operation = server.hold = None
    retirement.follow(resource, server, T0)
    assert server.operation is None


@given(hosts(), servers(), one("power-on", "power-off"))
def test_no_machine_in_service_has_its_power_switched_by_hand(resource, server, action):
    if hands_on.refusal(action, resource, server) is None:
        assert not resource.paused
        assert server.operation.parked if server.claim else server.operation is None
        assert action == "power-off" or (resource.in_maintenance and not server.hold)


@given(st.lists(st.tuples(one("Local", "USB", "SAN", "Virtual"), st.booleans()), max_size=4))
def test_a_certificate_claims_only_the_erases_that_were_reported(listed):
    disks = [disk(serial=f"S{number}", attachment=attachment) for number, (attachment, _) in enumerate(listed)]
    erased = [found.path for found, (how, is_erased) in zip(disks, listed, strict=True) if is_erased and how == "Local"]
    result = OrderResult(order="o", erased=dict.fromkeys(erased, "Overwrite"), blank=erased)
    certified = erase_certificate.certified_disks(report(*disks), result)
    assert [found.path for found in certified if found.method] == erased
    assert [found.path for found in certified if found.verification.startswith("Passed")] == erased
    assert len(certified) == sum(attachment != "Virtual" for attachment, _ in listed)


@given(st.integers(0, 70), st.text(max_size=700), one("uid", "another"))
def test_a_trail_keeps_its_latest_fifty_and_each_signature_once(earlier, what, uid):
    server, resource = facts(trail=[Entry(time=T0, what="Earlier.")] * min(earlier, 50)), host()
    signed = resource.model_copy(update={"metadata": resource.metadata.model_copy(update={"uid": uid})})
    resource.metadata.annotations = {key_for("1"): annotation_value("ada", signed, what, T0), key_for("2"): what}
    for _ in range(2):
        for entry in trail.unnoted(resource, server, T0):
            trail.add(server, entry)
    assert [entry.by for entry in server.trail if entry.by] == ["ada"] * (uid == "uid")
    assert len(server.trail) == min(earlier + (uid == "uid"), 50)
    assert all(entry.what.isprintable() for entry in server.trail)


@given(maps, maps, maps)
def test_a_manifest_replaces_what_the_last_one_set_and_leaves_what_others_did(last, wanted, theirs):
    metadata = {"annotations": {manifests.LAST_APPLIED: json.dumps({"spec": {"vars": last}})}}
    live = {"kind": "NodeSet", "metadata": metadata, "spec": {"vars": last, "theirs": theirs}}
    after = manifests.applied(live, {"metadata": {}, "spec": {"vars": wanted}})
    assert after["spec"] == {"vars": wanted, "theirs": theirs}
    assert bool(manifests.differences(live, after)) == (last != wanted)


@given(values, values)
def test_values_that_differ_never_look_the_same_and_a_secret_never_shows(old, new):
    assert (shown.text_of(old) == shown.text_of(new)) == (json.dumps(old) == json.dumps(new))
    assert shown.text_of(old).isprintable()
    assert set(shown.shown({"key": old}, secret=True).values()) == {shown.MASK}


@given(maps, maps, st.booleans())
def test_a_plan_names_each_variable_that_changes_and_only_those(old, new, secret_changes):
    def revision(variables, password):
        ansible = {"vars": variables, "varsFrom": [{"secretRef": {"name": "db"}}]}
        of = node_set(services=[{"name": "base"}], ansible=ansible)
        return frozen(of, services={"base": {}}, secrets={"db": {"password": password}})

    before, after, machine = revision(old, "MARKER"), revision(new, "MARKER" + "2" * secret_changes), member("web-0")
    (service,) = before.fingerprint.services
    machine.facts.applied = {"base": drift.wanted_parts(before.fingerprint, service, machine, surroundings(machine))}
    others = {f"other-{number}": {"text": "x" * 9000} for number in range(9)}
    earlier = [KnownValues(digest=part, values=known) for part, known in before.shown.items()]
    remembered = value_changes.to_remember(earlier, others, [machine])
    known = {entry.digest: entry.values for entry in remembered} | after.shown
    changes = value_changes.of_services(after.fingerprint, machine, known)
    had, has = dict(shown.flattened(old)), dict(shown.flattened(new))
    expected = {name for name in had | has if had.get(name) != has.get(name)} | ({None} if secret_changes else set())
    assert {change.name for change in changes} == expected
    assert "MARKER" not in str([changes, remembered])
    assert len(str(remembered)) < 2 * value_changes.REMEMBERED_BYTES


@given(rosters(), st.integers(0, 8), st.integers(0, 3))
def test_a_preview_of_a_scaling_loses_no_member_and_gives_no_host_twice(roster, replicas, spare):
    members = [member for member in members_in(roster) if not member.machine.deleting]
    known = SetFacts(name="web", id="s", members={member.name: MemberFacts(id=member.name) for member in members})
    pool = [choice.Candidate(host(f"spare-{number}"), facts(f"spare-{number}")) for number in range(spare)]

    def fleet(count):
        return forecast.Fleet(
            members, pool, [forecast.SetState(node_set(replicas=count), known, None)], {"c": class_spec()}
        )

    effects = forecast.news(fleet(len(members)), fleet(replicas))
    fates = [effect.effect for effect in effects]
    assert fates.count("Erased") + fates.count("Removed") == max(len(members) - replicas, 0)
    assert fates.count("Installed") + fates.count("Waiting") == max(replicas - len(members), 0)
    assert len({effect.host for effect in effects if effect.effect == "Installed"}) == min(
        max(replicas - len(members), 0), spare
    )
    assert all(effect.destroys_data for effect in effects if effect.effect == "Erased")


@given(one("set", "machine", "host", "maintenance"), st.booleans())
def test_an_erase_that_is_held_back_is_shown_and_again_when_it_is_let_go_but_not_when_it_is_stopped(brake, lifted):
    def fleet(replicas, *, braked):
        of, removed = node_set(replicas=replicas), member("web-0", operation=REMOVAL.model_copy())
        removed.server.install.disk = "S1"
        paused = {"set": of, "machine": removed.machine, "host": removed.host}.get(brake)
        if braked and paused:
            paused.metadata.annotations["temper.metal/paused"] = "true"
        removed.host.spec.maintenance = braked and not paused
        known = SetFacts(name="web", id="s", members={"web-0": MemberFacts(id="web-0")})
        return forecast.Fleet([removed], [], [forecast.SetState(of, known, None)], {"c": class_spec()})

    def erases(before, after):
        return [bool(effect.held_back) for effect in forecast.news(before, after) if effect.destroys_data]

    assert erases(fleet(1, braked=True), fleet(0, braked=True)) == [True]
    assert erases(fleet(0, braked=lifted), fleet(0, braked=not lifted)) == [False] * lifted


@given(st.lists(st.tuples(st.booleans(), one("Pending", "Skipped"), st.booleans()), max_size=5), st.booleans())
def test_an_undo_takes_no_machine_that_the_rollout_did_not_reach_and_forces_nothing(listed, force):
    members = [member(f"web-{number}") for number in range(len(listed))]
    plan = RolloutPlan(digest="d", targets={}, batches=[], services={})
    spec = NodeRolloutSpec(node_sets=["web"], disruption="Reimage", force=force, plan="d")
    rollout, expected = RolloutFacts(name="r", id="r", spec=spec, plan=plan, started=T0), []
    for number, (got_its_slot, state, is_same) in enumerate(listed):
        name = members[number].name
        rollout.plan.targets[name] = RolloutTarget(node_set="web", id=name if is_same else "gone", state=state)
        rollout.plan.batches.append(
            Batch(stage=0, lane="web", wave=0, site="s", machines=[name], state=BatchState.BEGUN)
        )
        if got_its_slot:
            rollout_progress.mark_done(rollout, number, rollout_progress.SLOT)
        expected += [name] * (got_its_slot and state == "Pending" and is_same)
    assert undo.reached(rollout, members) == expected
    assert undo.way_back(spec, expected) == NodeRolloutSpec(node_sets=["web"], disruption="Reimage", limit=expected)
