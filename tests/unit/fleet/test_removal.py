"""What becomes of a member that its set no longer wants, and which deletions nobody has asked for."""

from datetime import timedelta

import pytest

from temper.api.base import CONFIRMED, PAUSED, PROTECT, now
from temper.api.cluster_api import Cluster, Machine
from temper.api.core import ConfigMap
from temper.api.infrastructure import Owners, TemperCluster, TemperMachine
from temper.api.problems import Problem
from temper.rules.fleet import membership, removal
from temper.rules.fleet.budget import Budget
from temper.rules.fleet.members import Member
from temper.rules.fleet.membership import approve, proposal_digest, to_approve
from temper.rules.fleet.status import set_status
from temper.rules.hosts.restores import take_in
from temper.rules.machines import cascades
from temper.rules.machines.status import machine_status
from temper.rules.operations import transitions
from temper.rules.verdicts import Moment
from temper.state.claim import Sickness
from temper.state.fleet_record import Fingerprint, MemberFacts, ServicePrint
from temper.state.hold import Hold
from temper.state.operation import Boot, Failure, Grace, Operation
from temper.state.record import HostRecord, Reservation
from tests.unit.builders import class_spec
from tests.unit.fleet.test_membership import changes, known, names, numbered
from tests.unit.fleets import member, node_set

PROBLEM = Problem(reason="JoinTimeout", message="It is late.")
T0 = now()


def power_off(leaving):
    transitions.remove(leaving.server, "web", T0)
    transitions.commit(leaving.server, leaving.operation, T0)
    leaving.operation.fenced = True
    transitions.park(leaving.server, leaving.host, T0)
    return leaving


def removed(name, **more):
    return power_off(member(name, **more))


@pytest.mark.parametrize(
    ("spec", "removes", "deletes"),
    [({}, ["web-1"], []), ({"removalGrace": "0s"}, [], ["web-1"]), ({"deleting": True}, [], ["web-1"])],
)
def test_a_member_gets_its_grace_unless_there_is_none_or_its_set_is_deleted(spec, removes, deletes):
    found = changes(numbered(0, 1), replicas=1, **spec)
    assert (names(found.remove), names(found.delete)) == (removes, deletes)


def test_a_renamed_member_is_removed_and_not_deleted():
    found = changes([member("db")], members={"bd": {}})
    assert (names(found.create), names(found.remove), found.delete) == (["bd"], ["db"], [])


def test_only_a_first_install_that_has_never_booted_goes_at_once():
    installing = Operation(type="Provision", id="o")
    writing, booted = (member(name, operation=installing, state=name.title()) for name in ("writing", "installed"))
    rewritten = member("rewritten", operation=Operation(type="Reprovision", id="o", committed=True), state="Writing")
    rewritten.server.install.earlier = ["first"]
    found = changes([writing, booted])
    assert (names(found.delete), names(found.remove)) == (["writing"], ["installed"])
    found = changes([rewritten])
    assert (found.delete, found.remove, removal.obstacle(rewritten).reason) == ([], [], "AwaitingMachines")


HINDRANCES = {
    "Protected": lambda found: found.machine.metadata.annotations.update({PROTECT: "true"}),
    "Paused": lambda found: found.host.metadata.annotations.update({PAUSED: "true"}),
    "HostHeld": lambda found: setattr(found.server, "hold", Hold(problem=PROBLEM, since=T0)),
    "RollingOut": lambda found: setattr(found.facts, "reservation", Reservation(rollout="r", id="r")),
}


@pytest.mark.parametrize("reason", HINDRANCES)
def test_a_member_that_cannot_be_powered_off_is_not_deleted_instead_but_on_approval(reason):
    stuck = member("web-0")
    HINDRANCES[reason](stuck)
    found = changes([stuck])
    assert (found.remove, found.delete, removal.obstacle(stuck).reason) == ([], [], reason)
    assert names(changes([stuck], known([stuck], approved=["web-0"])).delete) == ["web-0"]


def test_a_member_whose_host_s_record_cannot_be_read_is_not_taken_for_an_empty_one():
    whole = member("web-0")
    assert changes([Member(whole.machine, whole.facts)]).delete == []


def test_a_removed_member_comes_back_before_a_new_one_is_made_and_never_in_place_of_one_that_runs():
    members = [
        removed("web-0", metadata={"annotations": {"temper.metal/priority": "9"}}),
        *numbered(5),
        removed("web-6"),
    ]
    assert names(changes(members, replicas=1).in_grace) == ["web-6", "web-0"]
    found = changes(members, replicas=2)
    assert (names(found.take_back), names(found.in_grace), found.create) == (["web-0"], ["web-6"], [])


def test_removed_members_count_neither_in_the_budget_nor_towards_a_bulk_removal():
    members = [*numbered(0, 1, 2), removed("web-3"), removed("web-4")]
    budget = Budget([node_set(disruption={"maxUnavailable": "50%"})], members, [], ailing={"web-3", "web-4"})
    assert (budget.limit, budget.obstacle(members[0])) == (1, None)
    found = changes(members, replicas=2)
    assert (found.proposal, names(found.remove)) == (None, ["web-2"])
    transitions.begin(members[3].server, "Deprovision", "its deletion", T0)
    assert budget.obstacle(members[0]) is None


def test_an_approval_ends_the_grace_of_those_that_were_shown():
    members = [*numbered(0), removed("web-1")]
    facts = known(members, unwanted=["web-1"])
    approve(facts, proposal_digest(to_approve(facts)))
    assert (names(changes(members, facts, replicas=1).delete), to_approve(facts)) == (["web-1"], None)


def test_a_lost_member_is_made_anew_under_its_own_name():
    facts = known(numbered(0, 4))
    facts.proposal = changes([], facts, replicas=2).proposal
    approve(facts, proposal_digest(facts.proposal))
    assert names(changes([], facts, replicas=2).create) == ["web-0", "web-4"]


def test_the_least_useful_goes_first():
    def having(name, *services, **more):
        return member(name, applied={service: {"install": f"{name}-1"} for service in services}, **more)

    members = [
        member("web-0", operation=Operation(type="Provision", id="o"), state="Writing"),
        member("web-1", operation=Operation(type="Provision", id="o"), state="Installed"),
        having("web-2", "a", "b"),
        having("web-3", "a", fresh=True),
        having("web-4"),
        having("web-5", "a", "b", operation=Operation(type="Reboot", id="o")),
        having("web-6", "a"),
        having("web-7", "a", "b"),
    ]
    members[2].server.claim.sickness = Sickness(problem=PROBLEM, since=T0, clocks={})
    wanted = Fingerprint(services=[ServicePrint(name=name, parts={}) for name in "ab"])
    assert changes(members, known(members, wanted=wanted), replicas=0).unwanted == names(members)


def test_a_removal_calls_off_a_reprovision_that_has_not_begun():
    waiting = member("web-0", operation=Operation(type="Reprovision", id="o"))
    transitions.remove(waiting.server, "web", T0)
    transitions.take_back(waiting.server, T0)
    assert waiting.operation is None


def test_a_failed_install_goes_on_once_its_machine_is_wanted_again():
    failure, boot = Failure(step="Joining", problem=PROBLEM, since=T0), Boot(source="Disk", number=5)
    failed = removed(
        "web-0", operation=Operation(type="Provision", id="o", failure=failure, boot=boot), state="Installed"
    )
    transitions.take_back(failed.server, T0)
    transitions.park(failed.server, failed.host, T0)
    assert (failed.operation.id, failed.operation.failure, failed.operation.boot.number) == ("o", None, 0)


@pytest.mark.parametrize(("maintenance", "wanted"), [(True, True), (False, False), (False, True)])
def test_a_server_stays_off_while_either_its_host_or_its_set_says_so(maintenance, wanted):
    off = member("web-0", operation=Operation(type="Maintenance", id="o", committed=True, parked=True))
    transitions.remove(off.server, "web", T0)
    off.host.spec.maintenance = maintenance
    if wanted:
        transitions.take_back(off.server, T0)
    transitions.follow_host(off.server, off.host, class_spec(), T0)
    assert off.operation.parked == (maintenance or not wanted)


def test_the_grace_of_a_restored_record_begins_anew():
    server, long_ago = removed("web-0").server, T0 - timedelta(days=9)
    server.uid, server.operation.grace = "before", Grace(node_set="web", off_since=long_ago, erase_at=long_ago)
    take_in(record := HostRecord(metadata={"name": "host.web-0", "uid": "after"}, spec=server))
    assert record.spec.operation.grace == Grace(node_set="web")


def test_a_class_edit_does_not_widen_the_erase_of_a_member_until_it_has_been_wanted_again():
    members = numbered(0, 1)
    facts = known(members)

    def noted(replicas, policy):
        membership.note_erases(facts, changes(members, facts, replicas=replicas), members, {"c": policy})
        return [facts.members[name].erase for name in names(members)]

    assert noted(1, "RootDisk") == noted(1, "AllDisks") == [None, "RootDisk"]
    assert membership.erase_to_confirm(facts, members[1].machine) == "RootDisk"
    assert (noted(2, "AllDisks"), noted(1, "AllDisks")) == ([None, None], [None, "AllDisks"])
    for narrower in ("None", "LeftAlone"):
        members[1].machine.metadata.annotations[CONFIRMED] = narrower
        assert membership.erase_to_confirm(facts, members[1].machine) is None


@pytest.mark.parametrize("serving", [(0, 2, 3), (1, 2, 3)])
def test_a_set_that_is_applied_again_takes_up_the_machines_that_serve(serving):
    off = [removed("web-1")] if 0 in serving else []
    found = changes([*numbered(*serving), *off], known([]), replicas=3)
    assert (found.names, found.create, found.take_back) == (names(numbered(*serving)), [], [])


def test_members_that_went_with_their_type_are_made_anew_before_one_that_was_removed():
    facts = known([], unwanted=["web-1"])
    facts.members = {f"web-{number}": MemberFacts(recreate=True) for number in range(4)}
    assert names(changes([], facts, replicas=3).create) == ["web-0", "web-2", "web-3"]


def test_a_removed_member_is_known_as_such_while_it_goes_with_its_type():
    members = [member(f"web-{number}", metadata={"deletionTimestamp": T0}) for number in range(4)]
    facts = known(members)
    facts.members["web-1"].erase = "RootDisk"
    membership.note_erases(facts, changes(members, facts, replicas=3), members, {})
    assert changes([], facts, replicas=3).proposal.recreate == ["web-0", "web-2", "web-3"]


@pytest.mark.parametrize("type_", ["Removal", "Reboot", "Maintenance"])
@pytest.mark.parametrize(("was_off", "booted"), [(False, False), (True, False), (False, True)])
def test_a_removal_does_not_take_temper_s_own_power_off_for_a_person_s(type_, was_off, booted):
    boot = Boot(source="Disk", number=1, accepted=booted)
    off = member("web-0", operation=Operation(type=type_, id="o", committed=True, found_off=was_off, boot=boot))
    off.server.power = "Off"
    assert power_off(off).operation.found_off == (was_off or booted)


def running_grace():
    return Grace(node_set="web", looked=T0, off_since=T0, erase_at=T0 + timedelta(hours=1))


def test_a_grace_whose_end_was_overslept_begins_anew():
    assert removal.follow(running_grace(), node_set(), None, T0 + timedelta(minutes=61)) == running_grace()
    assert removal.follow(running_grace(), node_set(), None, T0 + timedelta(hours=2)) == Grace(node_set="web")


def test_a_grace_that_is_cut_short_ends_at_once_and_is_not_taken_for_overslept():
    shorter, edited = node_set(removalGrace="10m"), T0 + timedelta(minutes=50)
    grace = removal.follow(running_grace(), shorter, None, edited)
    assert removal.follow(grace, shorter, None, edited + timedelta(seconds=5)).erase_at == edited


@pytest.mark.parametrize("paused", [None, "machine", "host", "set"])
def test_no_status_gives_an_erase_time_during_a_pause(paused):
    off, web = removed("web-0"), node_set()
    off.operation.grace = running_grace()
    if paused:
        {"machine": off.machine, "host": off.host, "set": web}[paused].metadata.annotations[PAUSED] = "true"
    of_set = set_status(web, known([off], generation=1), [off], [], Moment(T0))
    assert (of_set.removed[0].erase_at is None, "erased at" in of_set.model_dump_json()) == (bool(paused), not paused)
    own = machine_status(off.machine, off.facts, off.server, Moment(T0), above=(off.host, web))
    assert (own.erase_at is None, "erased at" in own.model_dump_json()) == (bool(paused), not paused)


def owned(model, api_version, kind, uid="owner", **more):
    references = [{"apiVersion": api_version, "kind": kind, "name": "o", "uid": uid}]
    return model(metadata={"name": "n", "ownerReferences": references}, **more)


def test_a_cluster_that_has_let_go_of_its_infrastructure_is_orphaning():
    cluster = Cluster(metadata={"name": "c", "uid": "owner", "deletionTimestamp": T0})
    machine = owned(TemperMachine, Machine.KIND.api_version, "Machine", spec={"machineClass": "c"})
    kept = owned(TemperCluster, Cluster.KIND.api_version, "Cluster", spec={})
    stripped = TemperCluster(metadata={"name": "c"}, spec={})
    found = [
        bool(cascades.orphaning_owner(machine, None, Owners(None, cluster, infrastructure), None))
        for infrastructure in (kept, stripped)
    ]
    assert found == [False, True]


def test_the_types_above_a_machine_include_those_of_owners_that_temper_cannot_read():
    machine = owned(TemperMachine, "cluster.x-k8s.io/v1beta1", "Machine", spec={"machineClass": "c"})
    owner = owned(Machine, "cluster.x-k8s.io/v1beta1", "MachineSet")
    owner.metadata.labels["cluster.x-k8s.io/deployment-name"] = "workers"
    kinds = {kind for _, kind in cascades.owner_types(machine, owner)}
    assert kinds == {"Machine", "MachineSet", "MachineDeployment", "Cluster"}
    assert cascades.owner_types(owned(ConfigMap, "v1", "Secret")) == set()
