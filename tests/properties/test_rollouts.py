"""A rollout disturbs only what its plan names, once, within the budget; and it always ends."""

from collections import Counter, defaultdict

from hypothesis import given
from hypothesis import strategies as st

from temper.api.base import ZONE
from temper.api.commands import Command
from temper.api.node_rollout import NodeRollout, NodeRolloutSpec, RolloutPhase
from temper.api.plays import HostResult, PlayResult
from temper.rules.fleet import rollout_batches, rollout_plan, rollout_progress, rollout_targets, status
from temper.rules.fleet.budget import Budget
from temper.rules.verdicts import Moment
from temper.state.fleet_record import RolloutFacts
from tests.properties.strategies import T0, assert_explained, decided, members_in, one, rosters, zones
from tests.unit.builders import class_spec
from tests.unit.fleets import frozen, node_set

specs = st.builds(
    lambda **given: NodeRolloutSpec(node_sets=["web"], force=given["disruption"] == "Reimage", **given),
    disruption=one("None", "Drain", "Reboot", "Reimage"),
    batches=one([], [1], [1, "50%"], [3, 1]),
    limit=one([], [], ["web-?"], ["web-0", "web-2"]),
    max_failures=one(0, 1),
    unreachable_retries=one(0, 1),
)


def view_of(members, services=("motd",), **disruption):
    of = node_set(services=[{"name": service} for service in services], disruption=disruption)
    revision = frozen(of, services={"motd": {}})
    return rollout_targets.SetView(of, revision, members, [], {"c": class_spec()}, Budget([of], members, []))


def plan_for(spec, members, services=("motd",), **disruption):
    return rollout_plan.plan(spec, [view_of(members, services, **disruption)])


@given(specs, rosters(8), one(1, 2, 5), one(None, ZONE))
def test_a_plan_accounts_for_every_machine_and_no_wave_is_over_the_budget(spec, roster, limit, key):
    members = members_in(roster)
    plan = plan_for(spec, members, maxUnavailable=limit, topologyKey=key)
    asked = {member.name for member in members if len(spec.limit) < 2 or member.name in spec.limit}
    assert sorted([*plan.targets, *plan.left_out]) == sorted(asked)
    assert sorted(name for batch in plan.batches for name in batch.machines) == sorted(plan.targets)
    state = {member.name: pair for member, pair in zip(members, roster, strict=True)}
    spared = {"paused", "held", "deleting", "new", "failed", *["protected"] * (spec.disruption == "Reimage")}
    assert not spared & {state[name][0] for name in plan.targets}
    waves = defaultdict(list)
    for batch in plan.batches:
        waves[batch.wave] += [state[name][1] for name in batch.machines] if spec.disruption != "None" else []
    assert all(len(wave) <= limit and (key is None or len(set(wave)) <= 1) for wave in waves.values())


def healthy(listed):
    return members_in([("well", zone) for zone in listed])


@given(specs, st.lists(zones, min_size=1, max_size=6))
def test_waves_are_numbered_in_order_and_a_machine_that_is_disturbed_has_a_batch_to_itself(spec, listed):
    spec, view = spec.model_copy(update={"force": True}), view_of(members := healthy(listed), maxUnavailable=2)
    ((batches, _),) = rollout_batches.batches_by_target(spec, [view], {view.node_set.name: members})
    waves = [batch.wave for batch in batches]
    assert (sorted(waves), set(waves)) == (waves, set(range(waves[-1] + 1)))
    assert spec.disruption == "None" or all(batch.disruptive and len(batch.machines) == 1 for batch in batches)


@given(specs, st.lists(zones, min_size=1, max_size=3), one("rebooted", "reinstalled", "replaced by a protected one"))
def test_an_approval_matches_the_same_plan_again_and_none_after_a_target_has_changed(spec, listed, change):
    spec, members = spec.model_copy(update={"disruption": "Reimage", "force": True}), healthy(listed)
    approved = plan_for(spec, members).digest
    assert plan_for(spec.model_copy(update={"plan": approved}), healthy(listed)).digest == approved
    if change == "rebooted":
        members[0].server.epoch += 1
    elif change == "reinstalled":
        members[0].server.install.id = "another"
    else:
        members[0] = members_in([("protected", "a")])[0]
    assert plan_for(spec, members).digest != approved


def carry_out(facts, number, states, disturbed):
    """As the workflow does, with each step recorded twice, as after a lost reply."""
    batch = facts.plan.batches[number]
    if batch.disruptive and rollout_progress.in_play(facts, number) and rollout_progress.is_at_work(facts, number):
        disturbed.update(batch.machines)
        for step in (rollout_progress.SLOT, rollout_progress.OUT, rollout_progress.REBOOTED):
            rollout_progress.mark_done(facts, number, step)
    passed = set()
    for service in facts.plan.services[batch.place]:
        while service not in batch.done and rollout_progress.is_at_work(facts, number):
            playing = batch.unreachable or rollout_progress.in_play(facts, number)
            result = PlayResult(hosts={name: HostResult(state=next(states, "Ok")) for name in playing})
            passed |= {(name, batch.place, service) for name, outcome in result.hosts.items() if outcome.state == "Ok"}
            rollout_progress.after_play(facts, number, service, result)
    for _ in range(2):
        rollout_progress.end_batch(facts, number, T0)
    return passed


@given(
    specs,
    st.lists(zones, min_size=2, max_size=5),
    one(["motd"], ["motd", "known-hosts", "update-os"]),
    st.lists(one("Ok", "Ok", "Ok", "Failed", "Unreachable", "NotReached"), max_size=8),
    st.lists(one(None, None, "Pause", "Resume", "Cancel"), max_size=3),
)
def test_a_rollout_ends_and_calls_a_machine_done_only_if_all_its_services_passed(
    spec, listed, services, states, orders
):
    plan = plan_for(spec, healthy(listed), services, maxUnavailable=2)
    facts = RolloutFacts(name="r", id="r", spec=spec, plan=plan, started=T0)
    rollout, states = NodeRollout(metadata={"name": "r", "namespace": "default"}, spec=spec), iter(states)
    passed, disturbed = set(), Counter()
    for order_number, action in enumerate([*orders, *["Resume"] * len(plan.batches)]):
        if action:
            rollout_progress.obey(facts, Command(id=str(order_number), action=action, uid="u"))
        for target in rollout_progress.targets_now(facts):
            stopped = facts.paused or facts.cancelled or len(facts.failures) > spec.max_failures
            wave = decided(rollout_progress.begin_wave, rollout, facts, target, T0) or []
            assert not (wave and stopped)
            assert not wave or rollout_progress.begin_wave(rollout, facts, target, T0) == wave
            passed = passed.union(*(carry_out(facts, number, states, disturbed) for number in wave))
    assert rollout_progress.targets_now(facts) == []
    assert set(disturbed.values()) <= {1}
    done = {name for name, progress in plan.targets.items() if progress.state == "Succeeded"}
    due = {
        (name, at.place, service) for at in plan.batches for name in at.machines for service in plan.services[at.place]
    }
    assert {(name, service) for name, _, service in due} == {
        (name, service) for name in plan.targets for service in services
    }
    assert done == plan.targets.keys() - {name for name, _, _ in due - passed}

    facts.outcome = rollout_progress.outcome(facts)
    assert facts.outcome != RolloutPhase.SUCCEEDED or len(plan.targets) - len(done) <= spec.max_failures
    retry = rollout_progress.remainder(facts)
    assert (retry is None) == (done == set(plan.targets))
    assert retry is None or (retry.limit and done.isdisjoint(retry.limit)), "without a limit it would take them all"
    if waiting := status.rollout_status(rollout, facts, Moment(T0)).waiting:
        assert_explained(waiting)
        assert "temper rollout retry" in waiting.remedy
