"""The decisions of a drain."""

from datetime import timedelta

import pytest

from temper.api.base import now
from temper.api.core import Node
from temper.api.workloads import Budget, Pod
from temper.rules.nodes.drain import (
    LONGEST_TICK,
    MAX_LATE_ROUNDS,
    MIRROR,
    Load,
    ending,
    forecast,
    never_allows,
    obstacle,
    plan,
    take_stock,
)
from temper.state.operation import DrainEnd, Draining, Operation
from tests.unit.builders import class_spec, facts

START = now()
CLAIM = {"name": "data", "persistentVolumeClaim": {"claimName": "c"}}


def pod(name, owner=None, labels=None, annotations=None, phase="Running", **spec):
    owners = [{"kind": owner[0], "name": owner[1], "controller": True}] if owner else None
    metadata = {"name": name, "namespace": "n", "uid": name, "ownerReferences": owners}
    metadata |= {"labels": labels or {"app": "a"}, "annotations": annotations or {}}
    return Pod(metadata=metadata, spec=spec, status={"phase": phase})


def budget(name="b", spec=None, **status):
    metadata = {"name": name, "namespace": "n", "generation": 1}
    spec = {"selector": {"matchLabels": {"app": "a"}}} | (spec or {})
    return Budget(metadata=metadata, spec=spec, status={"observedGeneration": 1} | status)


def assess(load, drain=None, after=0, just_cordoned=False):
    drain = drain or Draining(node="web", ticked=START)
    drain = take_stock(drain, load, drain.ticked + timedelta(seconds=after), just_cordoned=just_cordoned)
    return drain, plan(drain, load, detach_timeout=30)


def names(pods):
    return [pod.name for pod in pods]


def test_only_mirror_and_daemon_pods_stay():
    pods = [
        pod("mirror", annotations={MIRROR: "x"}),
        pod("daemon", owner=("DaemonSet", "d")),
        pod("bare"),
        pod("finished", phase="Succeeded"),
        pod("scratch", volumes=[{"name": "s", "emptyDir": {}}]),
    ]
    assert names(assess(Load(pods))[1].evict) == ["bare", "finished", "scratch"]


def test_one_replica_with_volumes_goes_at_a_time_even_in_mid_rollout():
    replicas = [
        pod(f"db-{hash_}", owner=("ReplicaSet", f"db-{hash_}"), labels={"pod-template-hash": hash_}, volumes=[CLAIM])
        for hash_ in ("new", "old")
    ]
    step = assess(Load([*replicas, pod("other", volumes=[CLAIM])]))[1]
    assert (names(step.evict), names(step.queued)) == (["db-new", "other"], ["db-old"])


def test_a_volume_that_a_remaining_pod_shares_is_not_waited_for():
    first, second = (pod(name, owner=("StatefulSet", "db"), volumes=[CLAIM]) for name in "ab")
    drain, _ = assess(Load([first, second], attached=frozenset(["v"]), volumes={"a": ["v"], "b": ["v"]}))
    drain, step = assess(Load([second], attached=frozenset(["v"]), volumes={"b": ["v"]}), drain)
    assert names(step.evict) == ["b"]
    drain, step = assess(Load([], attached=frozenset(["v"])), drain)
    assert (step.finished, step.detaching) == (False, ["v"])
    assert assess(Load([], attached=frozenset(["v"])), drain, after=30)[1].finished


def test_pods_that_keep_coming_do_not_keep_it_going():
    drain, _ = assess(Load([pod("first")]))
    assert assess(Load([pod("tolerant", tolerations=[{}])]), drain)[1].finished
    for number in range(MAX_LATE_ROUNDS):
        drain, step = assess(Load([pod(f"pinned-{number}")]), drain)
        assert len(step.evict) == 1
    assert assess(Load([pod("pinned")]), drain)[1].finished
    assert not assess(Load([pod("placed-while-uncordoned")]), drain, just_cordoned=True)[1].finished


def test_the_timeout_counts_this_drain_alone_and_not_an_outage():
    forcing = class_spec(drain={"timeout": "1m", "onTimeout": "Force"})
    node = Node(metadata={"name": "web"}, status={"conditions": [{"type": "Ready", "status": "True"}]})

    def end(drain, type_="Deprovision"):
        return ending(drain, step, node, facts(operation=Operation(type=type_, id="o")), forcing)

    drain, step = assess(Load([pod("p")]), after=86_400)
    assert (drain.spent, end(drain)) == (LONGEST_TICK, None)
    drain, _ = assess(Load([pod("p")]), drain, after=20)
    assert (end(drain), end(drain, "Drain")) == (DrainEnd.FORCED, None)


@pytest.mark.parametrize(
    ("found", "never"),
    [
        (budget(spec={"maxUnavailable": 0}), True),
        (budget(spec={"minAvailable": "100%"}), True),
        (budget(expectedPods=2, desiredHealthy=2, currentHealthy=2), True),
        (budget(expectedPods=3, desiredHealthy=2, currentHealthy=2), False),
        (budget(expectedPods=2, desiredHealthy=2, observedGeneration=0), False),
    ],
)
def test_a_budget_that_can_never_allow(found, never):
    assert never_allows(found) == never


def test_a_forecast_spends_the_budget_as_it_goes():
    pods = [pod("a"), pod("b"), pod("c", phase="Succeeded")]
    lines = forecast(Load(pods, [budget(disruptionsAllowed=1)]))
    assert [line.action for line in lines] == ["evicted", "blocked", "evicted"]
    (line,) = forecast(Load(pods[:1], [budget(name, disruptionsAllowed=5) for name in "xy"]))
    assert (line.action, "x and y" in line.notes[0]) == ("blocked", True)


def test_the_next_replica_with_volumes_waits_until_the_last_has_been_replaced():
    first, second = (pod(name, owner=("StatefulSet", "db"), volumes=[CLAIM]) for name in "ab")
    drain, _ = assess(Load([first, second], ready={"n/StatefulSet/db": 3}))
    drain, step = assess(Load([second], ready={"n/StatefulSet/db": 2}), drain)
    assert (step.evict, names(step.queued)) == ([], ["b"])
    assert names(assess(Load([second], ready={"n/StatefulSet/db": 3}), drain)[1].evict) == ["b"]
    assert names(assess(Load([second], ready={"n/StatefulSet/db": 2}), drain, after=30)[1].evict) == ["b"]


def test_a_node_that_flickers_is_not_taken_for_dead():
    def end(status, after, drain=None):
        node = Node(metadata={"name": "web"}, status={"conditions": [{"type": "Ready", "status": status}]})
        drain, step = assess(Load([pod("p")], node_ready=node.ready), drain, after=after)
        return drain, ending(drain, step, node, facts(operation=Operation(type="Reboot", id="o")), class_spec())

    drain, verdict = end("False", 0)
    assert verdict is None
    assert end("False", 20, drain)[1] == DrainEnd.DEAD
    assert end("False", 20, end("True", 10, drain)[0])[1] is None
    assert end("Unknown", 0)[1] == DrainEnd.DEAD  # Kubernetes has waited already


@pytest.mark.parametrize(
    ("refusal", "says"),
    [
        ("Cannot evict pod as it would violate the pod's disruption budget.", "PodDisruptionBudget b needs"),
        ('admission webhook "cleaner" denied the request: see its PodDisruptionBudget', "see its PodDisruptionBudget"),
        ('Internal error occurred: failed calling webhook "cleaner": connection refused', "connection refused"),
        ('pods "web" is forbidden: User "from-a-secret" cannot create resource', "Temper cannot create resource"),
    ],
)
def test_a_refused_eviction_is_put_down_to_its_true_cause(refusal, says):
    load = Load([pod("web")], [budget()])
    problem = obstacle(*assess(load), load, {"n/web": refusal}, 7200, "")
    assert (problem.reason, says in problem.message) == ("DrainBlocked", True)
    assert ("budget" in problem.remedy) == ("needs" in says)


@pytest.mark.parametrize(
    ("finalizers", "node_ready", "after", "reason", "says"),
    [
        ([], True, 0, "AwaitingPods", "its grace period ends at"),
        ([], False, 0, "AwaitingPods", "its Node is not Ready"),
        (["example.com/backup"], True, 0, "AwaitingPods", "finalizer example.com/backup"),
        (["example.com/backup"], True, 31, "DrainBlocked", "finalizer example.com/backup"),
    ],
)
def test_an_evicted_pod_is_named_with_what_keeps_it(finalizers, node_ready, after, reason, says):
    load = Load([leaving := pod("web")], node_ready=node_ready)
    leaving.metadata.deletion_timestamp, leaving.metadata.finalizers = START, finalizers
    problem = obstacle(*assess(load, after=after), load, {}, 7200, "")
    assert (problem.reason, says in problem.message) == (reason, True)
