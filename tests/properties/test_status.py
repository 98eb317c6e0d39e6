"""Every wait explains itself, and a status that is computed again from the same facts is the same."""

from hypothesis import example, given
from hypothesis import strategies as st

from temper.api.base import PAUSED, Status, Wait
from temper.api.cluster_api import CLUSTER_NAME, SKIP_REMEDIATION, Cluster, Machine
from temper.api.infrastructure import Owners, TemperMachine
from temper.api.machine import Phase
from temper.api.node_rollout import NodeRolloutStatus, RolloutPhase
from temper.api.problems import ROUTINE, Problem, Reason
from temper.rules import kstatus, passing, verdicts
from temper.rules.cluster_api import machines as cluster_api
from temper.rules.cluster_api import status as infrastructure_status
from temper.rules.fleet import status as fleet_status
from temper.rules.hosts import status
from temper.rules.machines import progress
from temper.rules.machines import status as machine_status
from temper.rules.verdicts import Moment
from temper.state.fleet_record import MemberFacts, SetFacts
from tests.properties.strategies import (
    PROBLEM,
    T0,
    assert_explained,
    at,
    hosts,
    machines,
    members_in,
    merged,
    notes,
    one,
    operations,
    rosters,
    servers,
)
from tests.unit.builders import MACHINE, class_spec, host, machine
from tests.unit.fleets import frozen, node_set

outages = one(None, None, PROBLEM)


def reported(resource, status_of, outage):
    """The watcher writes a status whenever it differs, so one that followed the clock would never rest."""
    first = status_of(resource, Moment(T0, outage))
    assert status_of(resource.model_copy(update={"status": first}), Moment(at(60), outage)) == first
    assert len({condition.type for condition in first.conditions}) == len(first.conditions)
    assert all(condition.reason for condition in first.conditions)
    assert first.waiting is None or first.condition("Ready").status == "False"
    if first.waiting:
        assert_explained(first.waiting)
    return first


def assert_says_what_to_do(report):
    assert report.waiting or report.condition("Ready").status == "True"
    assert report.waiting is None or report.waiting.remedy or report.waiting.reason in ROUTINE


@given(hosts(), st.none() | servers(), st.booleans(), notes, outages)
def test_a_host_is_available_only_if_nothing_has_it_and_says_why_it_is_not_ready(
    resource, server, exists, note, outage
):
    if server:
        server.note = note
    report = reported(resource, lambda obj, moment: status.host_status(obj, server, exists, moment), outage)
    assert_says_what_to_do(report)
    if report.state == "Available":
        assert not any((server.claim, server.hold, server.adoption, resource.spec.maintenance))
    if server and (server.hold or (server.claim and not exists)):
        assert (report.state, report.condition("Ready").status) == ("Held", "False")


records = st.builds(
    lambda **changes: MACHINE.model_copy(update=changes), bound=st.booleans(), fresh=one(False, False, True), note=notes
)


def in_good_order(server):
    """An operation holds every server whose install is unfinished."""
    return not server.claim or server.operation or (server.install and server.install.state == "Running")


claimed = st.none() | servers().filter(in_good_order)


@given(machines(), st.none() | records, claimed, outages)
def test_a_machine_is_ready_only_on_its_own_idle_healthy_server_and_else_says_why(resource, facts, server, outage):
    report = reported(resource, lambda obj, now: machine_status.machine_status(obj, facts, server, now), outage)
    assert_says_what_to_do(report)
    if report.condition("Ready").status == "True":
        assert (report.phase, resource.deleting, facts.fresh) == (Phase.RUNNING, False, False)
        assert (server.claim.id, server.claim.sickness, server.operation) == (facts.id, None, None)


@given(rosters(4), st.booleans(), one([], [{"name": "update-os"}]), one(None, 1), notes, outages)
def test_a_set_is_ready_only_when_all_its_members_run_and_are_up_to_date(roster, absent, services, seen, note, outage):
    members, resource = members_in(roster), node_set(services=services)
    resource.metadata.generation = 1
    known = {name: MemberFacts() for name in (*(member.name for member in members), *["web-9"] * absent)}
    facts = SetFacts(name="web", id="s", members=known, generation=seen, note=note, wanted=frozen(resource).fingerprint)
    report = reported(resource, lambda obj, now: fleet_status.set_status(obj, facts, members, [], now), outage)
    assert_says_what_to_do(report)
    assert (report.running or 0) <= (report.replicas or 0) <= len(members)
    if report.waiting is None:
        assert (report.running, report.up_to_date, services) == (len(known), len(known), [])


@given(st.lists(one(None, PROBLEM, verdicts.QUEUED), min_size=1, max_size=6))
def test_a_wait_says_since_when_it_has_had_its_reason(history):
    resource, began, changed = machine(), 0, 0
    for tick, problem in enumerate(history):
        began = began if tick and problem == history[tick - 1] else tick
        changed = changed if tick and bool(problem) == bool(history[tick - 1]) else tick
        verdict = verdicts.NotReady(problem) if problem else verdicts.Ready("Running", "")
        resource.status = machine_status.MetalMachineStatus(
            **verdicts.common_status(resource, None, verdict, Moment(at(tick)))
        )
        assert resource.status.condition("Ready").last_transition_time == at(changed)
        assert problem is None or resource.status.waiting.since == at(began)


def temper_machine(lacks, paused=False):
    owner = Machine(
        metadata={"name": "web", "labels": {} if lacks == "label" else {CLUSTER_NAME: "k"}},
        spec={"bootstrap": {"dataSecretName": None if lacks == "data" else "data"}},
    )
    cluster = Cluster(
        metadata={"name": "k"}, spec={"paused": paused}, status={"infrastructureReady": lacks != "infrastructure"}
    )
    resource = TemperMachine(
        metadata={"name": "web", "namespace": "default"}, spec={"machineClass": "c", "providerID": MACHINE.provider_id}
    )
    return resource.owned_by(Owners(None if lacks == "owner" else owner, None if lacks == "cluster" else cluster))


lacking = one(None, None, "owner", "label", "cluster", "infrastructure", "data")


@given(lacking, one(False, False, True), records, claimed, one(None, "web"), outages)
def test_cluster_api_is_told_of_a_machine_only_once_its_node_is_there(lacks, paused, facts, server, node, outage):
    facts.kind, facts.node, has_secret = "TemperMachine", node, lacks != "data"

    def status_of(resource, moment):
        plain = machine_status.machine_status(resource, facts, server, moment)
        return infrastructure_status.temper_machine_status(
            resource, plain, facts, server, host(), moment, has_secret=has_secret
        )

    report = reported(temper_machine(lacks, paused), status_of, outage)
    assert report.ready == report.initialization.provisioned == bool(node)
    assert report.condition("Ready").status == "False", "nothing has been seen of its Node"
    assert (report.condition("Paused").status == "True") == (paused and lacks != "cluster")
    assert report.failure_reason is None or server.hold or server.operation.failure


@given(lacking, one("None", "Reboot", "Reimage"))
def test_an_install_waits_for_all_that_cluster_api_provides_and_temper_leaves_repairs_to_it(lacks, repair):
    resource, wanted = temper_machine(lacks), class_spec(health={"repair": repair})
    problem = cluster_api.gate(resource, has_secret=lacks != "data")
    assert bool(problem and problem.remedy) == bool(lacks)
    assert cluster_api.class_snapshot_for(resource, wanted, None).health.repair == "None"
    assert cluster_api.class_snapshot_for(machine(), wanted, None) == wanted


@given(st.booleans(), st.lists(st.tuples(st.booleans(), st.none() | operations()), max_size=3))
def test_marks_for_cluster_api_are_taken_back_and_a_persons_own_never_are(by_a_person, history):
    first_host = host(annotations={PAUSED: "true"} if by_a_person else {})
    first_owner = Machine(metadata={"name": "web", "annotations": {SKIP_REMEDIATION: ""} if by_a_person else {}})
    its_host, owner = first_host, first_owner
    for paused, operation in [*history, (False, None)]:
        patch = cluster_api.pass_on_pause(temper_machine(None, paused), its_host)
        its_host = type(its_host).model_validate(merged(its_host.to_json(), patch or {}))
        owner = Machine.model_validate(merged(owner.to_json(), cluster_api.shield(owner, operation) or {}))
        assert its_host.paused == (paused or by_a_person)
    assert (its_host, owner) == (first_host, first_owner)


@given(servers())
def test_an_install_s_note_explains_its_wait_and_keeps_its_time_while_the_step_lasts(server):
    progress.note_next_step(server, T0)
    first = server.model_copy(deep=True)
    progress.note_next_step(server, at(60))
    assert server == first
    if note := server.operation and server.operation.note:
        assert server.operation.installs
        assert server.operation.failure is None
        assert note.problem is None or (note.problem.reason in ROUTINE and note.problem.remedy)


@given(machines(), st.none() | servers(), st.none() | servers(), notes, outages)
def test_a_status_is_held_back_only_between_two_routine_waits(resource, earlier, later, note, outage):
    facts = MACHINE.model_copy(update={"note": note})
    before = machine_status.machine_status(resource, MACHINE, earlier, Moment(T0))
    after = machine_status.machine_status(resource, facts, later, Moment(T0, outage))
    if delay := passing.delay_of(before, after):
        assert {before.waiting.reason, after.waiting.reason} <= ROUTINE
        if resource.deleting or delay > passing.SHORT_DELAY:
            assert after.waiting.reason in (Reason.QUEUED, Reason.IN_PROGRESS)
            assert after.last_operation.type == before.last_operation.type


@given(st.sampled_from(Reason), st.sampled_from(RolloutPhase), st.integers(0, 1))
@example(Reason.IN_PROGRESS, RolloutPhase.RUNNING, 0)
@example(Reason.IN_PROGRESS, RolloutPhase.RUNNING, 1)
def test_a_rollout_s_status_is_held_back_only_from_one_step_to_the_next(reason, phase, failed):
    def status(reason, phase, failed):
        return NodeRolloutStatus(phase=phase, failed=failed, waiting=Wait(reason=reason, message="", since=T0))

    running = (Reason.IN_PROGRESS, RolloutPhase.RUNNING, 0)
    now = (reason, phase, failed)
    assert bool(passing.delay_of(status(*running), status(*now))) == (now == running)


@given(st.lists(st.none() | st.sampled_from(Reason), min_size=1, max_size=4))
def test_an_object_is_never_both_reconciling_and_stalled_and_neither_once_it_is_ready(reasons):
    resource = host()
    for second, reason in enumerate(reasons):
        verdict = verdicts.NotReady(Problem(reason=reason, message="Why.")) if reason else verdicts.Ready("Ready", "")
        plain = Status(**verdicts.common_status(resource, None, verdict, Moment(at(second))))
        resource.status = kstatus.with_progress(plain, resource.status, Moment(at(second)))
        assert kstatus.with_progress(resource.status, resource.status, Moment(at(60))) == resource.status
        shown = [name for name in ("Reconciling", "Stalled") if resource.status.condition(name)]
        assert len(shown) == (reason is not None and reason not in kstatus.ASKED_FOR)
        assert reason not in ROUTINE or shown != ["Stalled"]
