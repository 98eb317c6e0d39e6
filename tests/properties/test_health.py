"""A machine is repaired only as its class asks, and is drained only as gently."""

from collections import Counter
from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from temper.api.host import Power
from temper.api.problems import Problem
from temper.rules.machines import health, repair
from temper.rules.nodes import drain
from temper.rules.nodes.drain import MIRROR, Load
from temper.rules.operations import transitions
from temper.state.claim import Sickness
from temper.state.operation import DrainEnd, Draining, Operation
from tests.properties.strategies import PROBLEM, T0, assert_explained, at, hosts, machines, node, one, zones
from tests.unit.builders import CLAIM, MACHINE, class_spec, facts, host, machine
from tests.unit.nodes.test_drain import CLAIM as VOLUME
from tests.unit.nodes.test_drain import budget, pod


def joined(**policy):
    return MACHINE.model_copy(update={"node": "web", "class_snapshot": class_spec(health=policy)})


@given(st.lists(st.tuples(one(10, 10, 10, 1, 3600), one(*["False"] * 4, "Unknown", "True")), min_size=4, max_size=20))
def test_a_machine_fails_exactly_when_it_has_been_seen_unhealthy_for_its_whole_timeout(checks):
    facts_, sickness, clock, watched, failed = joined(unhealthyTimeout="30s"), None, 0, None, False
    for gap, ready in checks:
        clock += gap
        sickness = health.assess(sickness, health.ailments(facts_, facts(), node(ready=ready)), at(clock))
        temper_was_down = gap == 3600
        watched = None if ready == "True" else 0 if watched is None or temper_was_down else watched + gap
        failed = watched is not None and (failed or watched >= 30)
        assert (sickness is not None, bool(sickness and sickness.failed)) == (ready != "True", failed)


@given(
    one("None", "Reboot", "Reimage"), st.integers(1, 3), st.lists(st.tuples(one(1, 40, 600), st.booleans()), min_size=5)
)
def test_repairs_keep_to_the_policy_however_often_a_machine_fails(policy, most, checks):
    facts_, server = joined(repair=policy, maxRepairs=most), facts(claim=CLAIM.model_copy(deep=True))
    now, times, tried = T0, [], []
    for minutes, new_illness in checks:
        now += timedelta(minutes=minutes)
        if new_illness or server.claim.sickness is None:
            server.claim.sickness, tried = Sickness(problem=PROBLEM, since=now, clocks={}, failed=True), []
        remedy = repair.next_repair(machine(), facts_, host(), server, now)
        if isinstance(remedy, Problem):
            assert remedy.remedy
            continue
        assert tried or not times or now - times[-1] >= timedelta(minutes=30)
        transitions.commit(server, transitions.begin(server, remedy, "the class's repair policy", now), now)
        transitions.end(server, "Failed", "", now)
        times, tried = [*times, now], [*tried, remedy]
        assert tried == {"None": [], "Reboot": ["Repair"], "Reimage": ["Repair", "Reprovision"]}[policy][: len(tried)]
        assert sum(now - time < timedelta(days=1) for time in times) <= most


@given(machines(), hosts(), one([], [{"action": "Reboot", "time": T0}]))
def test_a_paused_machine_is_not_repaired_and_a_protected_one_is_not_reinstalled(resource, of_host, tried):
    sickness = {"problem": PROBLEM, "since": T0, "clocks": {}, "failed": True}
    server = facts(claim=CLAIM.to_json() | {"sickness": sickness, "repairs": tried})
    remedy = repair.next_repair(resource, joined(repair="Reimage"), of_host, server, at(60))
    assert isinstance(remedy, Problem) or not (resource.paused or of_host.paused)
    assert remedy != "Reprovision" or not (resource.protected or of_host.protected)


@given(st.lists(st.builds(repair.Peer, zones, st.booleans()), max_size=8), st.integers(0, 99), zones)
def test_an_outage_takes_two_machines_and_a_further_failure_never_ends_it(others, percent, zone):
    peers, facts_ = [repair.Peer("a", False), *others], joined(outagePercent=percent)
    if repair.outage(facts_, host(), peers):
        assert not all(peer.healthy for peer in others)
        assert repair.outage(facts_, host(), [repair.Peer(zone, False), *peers[::-1]])
    else:
        rack = [peer for peer in peers if peer.zone == "a"]
        assert len(rack) == 1 or any(peer.healthy for peer in rack), "a whole rack is down"


KINDS = {
    "daemon": {"owner": ("DaemonSet", "d")},
    "mirror": {"annotations": {MIRROR: "x"}},
    "bare": {},
    "stateless": {"owner": ("ReplicaSet", "r")},
    "db": {"owner": ("StatefulSet", "db"), "volumes": [VOLUME]},
    "queue": {"owner": ("StatefulSet", "queue"), "volumes": [VOLUME]},
}
loads = st.lists(one("db", *KINDS), max_size=6).map(
    lambda kinds: [pod(f"{kind}-{number}", **KINDS[kind]) for number, kind in enumerate(kinds)]
)


def kind_of(pod):
    return pod.name.partition("-")[0]


@given(loads, st.lists(one("ends", "lingers", "is refused"), max_size=6), st.booleans())
def test_a_drain_moves_all_that_can_move_and_one_replica_with_volumes_at_a_time(pods, fates, volumes_stick):
    state, fates = Draining(node="web", ticked=T0), iter(fates)
    attached = {pod.name for pod in pods if pod.claims}
    for tick in range(60):
        load = Load(pods, attached=frozenset(attached), volumes={pod.name: [pod.name] for pod in pods if pod.claims})
        state = drain.take_stock(state, load, at(20 * tick), just_cordoned=tick == 0)
        step = drain.plan(state, load, detach_timeout=30)
        assert step == drain.plan(state, Load(pods[::-1], attached=load.attached, volumes=load.volumes), 30)
        if step.finished:
            break
        assert_explained(drain.obstacle(state, step, load, {}, 7200, ""))
        assert not {"daemon", "mirror"} & set(map(kind_of, step.evict))
        moving = [kind_of(pod) for pod in (*step.evict, *step.leaving) if pod.claims]
        assert max(Counter([*moving, *(name.partition("-")[0] for name in step.detaching)]).values(), default=1) == 1
        attached &= attached if volumes_stick else {pod.name for pod in pods}
        fate = next(fates, "ends")
        for evicted in step.evict if fate != "is refused" else ():
            evicted.metadata.deletion_timestamp = T0
        pods = [pod for pod in pods if not (pod.deleting and fate == "ends")]
    assert step.finished
    assert set(map(kind_of, pods)) <= {"daemon", "mirror"}


@given(
    one("Drain", "Reboot", "Deprovision"),
    one("True", "False", "Unknown"),
    one(Power.ON, Power.OFF),
    one("Wait", "Force"),
    one("None", "Reboot"),
    one([], [1], [86400], [40] * 3),
)
def test_pods_are_given_up_only_on_a_dead_node_or_by_policy_and_never_for_tempers_own_downtime(
    type_, ready, power, on_timeout, policy, gaps
):
    load, state = Load([pod("p")], node_ready=ready == "True"), Draining(ticked=T0)
    for gap in (0, *gaps):
        state = drain.take_stock(state, load, state.ticked + timedelta(seconds=gap), just_cordoned=False)
    server = facts(power=power, operation=Operation(type=type_, id="o"))
    wanted = class_spec(drain={"timeout": "2m", "onTimeout": on_timeout}, health={"repair": policy})
    end = drain.ending(state, drain.plan(state, load, 30), node(ready=ready), server, wanted)
    assert end != DrainEnd.DRAINED
    assert end is None or type_ != "Drain"
    assert end != DrainEnd.FORCED or (on_timeout, len(gaps)) == ("Force", 3)
    assert end != DrainEnd.DEAD or (ready != "True" and (power == Power.OFF or policy != "None"))


@given(loads, st.integers(0, 3))
def test_a_forecast_spends_no_more_disruptions_than_a_budget_has_and_explains_the_rest(pods, allowed):
    lines = drain.forecast(Load(pods, budgets=[budget(disruptionsAllowed=allowed)]))
    movable = sum(kind_of(pod) not in ("daemon", "mirror") for pod in pods)
    assert sorted(line.pod for line in lines) == sorted(pod.label for pod in pods)
    assert sum(line.action == "evicted" for line in lines) == min(allowed, movable)
    assert all("PodDisruptionBudget b " in line.notes[0] for line in lines if line.action == "blocked")
