"""Which server a replacement gets, and when it waits for one."""

from datetime import timedelta

import pytest

from temper.api.base import PAUSED, PROTECT, SET, now
from temper.api.cluster_api import CLUSTER_NAME, CONTROL_PLANE, DEPLOYMENT_NAME, TOPOLOGY_DEPLOYMENT_NAME, Machine
from temper.api.infrastructure import Owners, TemperMachine
from temper.api.problems import Blocked, Problem
from temper.api.reports import Order
from temper.rules.cluster_api.succession import PATIENCE, Departure, choose_as_successor, held_by_siblings
from temper.rules.hosts import data_disks
from temper.rules.hosts.choice import Candidate, Demand
from temper.state.claim import Claim, KeptData
from temper.state.hold import Hold
from temper.state.operation import Operation
from tests.unit import builders

CEPH, WEB, PLANE = {DEPLOYMENT_NAME: "ceph"}, {DEPLOYMENT_NAME: "web"}, {CONTROL_PLANE: ""}
NOW, LONG = now(), PATIENCE + timedelta(seconds=1)
HOLD = Hold(problem=Problem(reason="NotErased", message="."), since=NOW)
ERASING = Operation(type="Deprovision", id="o", order=Order.model_construct(action="Erase"))


def of(labels, name="new", cluster="c", **owner_spec):
    owner = Machine(metadata={"name": name, "labels": {CLUSTER_NAME: cluster} | labels}, spec=owner_spec)
    made = TemperMachine(metadata={"name": name, "namespace": "default"}, spec={"machineClass": "c"})
    return made.owned_by(Owners(owner))


def spare(name="a-spare", zone="a"):
    return Candidate(builders.host(name, zone), builders.facts(name))


def left_by(machine, name="left", **changes):
    kept = KeptData(owner=data_disks.owner_of(machine), machine=machine.name, disks={"S2": "f"})
    return Candidate(builders.host(name), builders.facts(name, kept=kept, **changes))


def running(machine, name="used", annotations=None, **changes):
    claim = Claim(machine="old", id="old", machine_class="c", owner=data_disks.owner_of(machine))
    install = builders.install(state="Running", disk="S1")
    facts = builders.facts(name, claim=claim, install=install, **changes)
    return Candidate(builders.host(name, annotations=annotations), facts)


def outcome(machine, *pool, leaving=("used",), age=timedelta(), erase="RootDisk", others=()):
    """The Host's name, or the wait."""
    demand = Demand(
        machine, builders.class_spec(), frozenset({"default"}), others={other.name: other for other in others}
    )
    held = held_by_siblings(demand, pool)
    departures = [Departure(candidate, NOW - age, erase) for candidate in held if candidate.host.name in leaving]
    try:
        return choose_as_successor(demand, list(pool), departures, None, NOW).host.name
    except Blocked as blocked:
        return f"{blocked.problem.reason}: {blocked.problem.message} {blocked.problem.remedy}"


@pytest.mark.parametrize("labels", [CEPH, PLANE, {}])
def test_a_replacement_waits_beside_a_spare_and_then_gets_the_server_that_was_left(labels):
    said = outcome(of(labels), spare(), running(of(labels)))
    assert said.startswith("AwaitingPredecessor: Waiting for Host used, whose data disks machine old is leaving.")
    assert f"by {NOW + PATIENCE:%H:%M} UTC" in said
    assert outcome(of(labels), spare(), left_by(of(labels, "old"))) == "left"


def test_a_free_server_with_its_data_is_not_passed_over_for_one_that_is_still_to_come():
    assert outcome(of(CEPH), spare(), running(of(CEPH)), left_by(of(CEPH, "older"))) == "left"


@pytest.mark.parametrize("stranger", [of(WEB), of(PLANE), of({}), of(CEPH, cluster="other")])
def test_another_part_of_the_cluster_neither_waits_for_that_server_nor_gets_it(stranger):
    assert outcome(stranger, spare(), running(of(CEPH))) == "a-spare"
    assert "`temper host take-over left`" in outcome(stranger, left_by(of(CEPH, "old")))


def test_data_that_an_earlier_release_kept_for_the_cluster_goes_to_any_part_of_it():
    left = left_by(of({}, "old"))
    assert outcome(of(CEPH), spare(), left) == "left"
    assert data_disks.is_as_its_owner_left_it(left.facts.kept, data_disks.owner_of(of(CEPH)), [])


def test_a_cluster_class_s_deployment_is_known_by_its_name_in_the_topology():
    old, new = (of({DEPLOYMENT_NAME: f"c-ceph-{suffix}", TOPOLOGY_DEPLOYMENT_NAME: "ceph"}) for suffix in "xy")
    assert outcome(new, spare(), left := left_by(old)) == "left"
    assert data_disks.whose(left.facts.kept, "default") == "MachineDeployment ceph of Cluster c"


def test_a_deletion_that_stands_still_is_given_up_on_and_a_long_erase_is_not():
    assert outcome(of(CEPH), spare(), running(of(CEPH)), age=LONG) == "a-spare"
    assert "If the erase fails" in outcome(of(CEPH), spare(), running(of(CEPH), operation=ERASING), age=LONG)
    paused = running(of(CEPH), annotations={PAUSED: "true"})
    assert outcome(of(CEPH), spare(), paused).startswith("AwaitingPredecessor")


def test_no_wait_for_a_server_that_will_not_come_or_will_bring_no_data():
    one_disk = builders.facts().hardware.model_copy(update={"inspected": NOW, "disks": [builders.disk()]})
    for changes in ({"hold": HOLD}, {"annotations": {PROTECT: "true"}}, {"hardware": one_disk}):
        assert outcome(of(CEPH), spare(), running(of(CEPH), **changes)) == "a-spare"
    assert outcome(of(CEPH), spare(), running(of(CEPH)), erase="AllDisks") == "a-spare"
    assert outcome(of(CEPH), spare(), left_by(of(CEPH, "old"), hold=HOLD)) == "a-spare"
    assert outcome(of(CEPH, failureDomain="b"), spare(zone="b"), running(of(CEPH))) == "a-spare"


@pytest.mark.parametrize(("count", "said"), [(2, "a-spare"), (3, "AwaitingPredecessor")])
def test_a_mirror_s_second_half_is_no_data_disk_to_wait_for(count, said):
    hardware = builders.facts().hardware.model_copy(update={"inspected": NOW, "disks": [builders.disk()] * count})
    leaving = running(of(CEPH), hardware=hardware)
    leaving.facts.install.mirrored, leaving.host.spec.root_disk.serial = True, "S1"
    assert outcome(of(CEPH), spare(), leaving).startswith(said)


def test_a_surge_takes_a_spare_and_without_one_says_how_to_go_on():
    assert outcome(of(CEPH), spare(), running(of(CEPH)), leaving=()) == "a-spare"
    assert "set maxSurge to 0" in outcome(of(CEPH), running(of(CEPH)), leaving=())
    assert "maxSurge" not in outcome(of(WEB), running(of(CEPH)), leaving=())
    assert "maxSurge" not in outcome(of(CEPH), running(of(CEPH)), erase="AllDisks")


def member(name, **spec):
    made = builders.machine(**spec)
    made.metadata.name, made.metadata.labels = name, {SET: "db"}
    return made


def test_a_member_of_a_set_leaves_another_member_s_data_to_that_one():
    first, second = member("db-0"), member("db-1")
    assert outcome(first, spare("z"), left_by(second), others=[first, second]) == "z"
    assert "1 kept for machine db-1" in outcome(first, left_by(second), others=[first, second])
    assert outcome(second, spare(), left_by(second), others=[first, second]) == "left"
    assert outcome(first, spare(), left_by(second), others=[first]) == "left"
    assert outcome(first, spare(), left_by(second), others=[first, member("db-1", site="far")]) == "left"


def test_only_cluster_api_s_machines_wait_since_any_other_comes_back_under_its_own_name():
    assert outcome(member("db-0"), spare(), running(member("db-1"))) == "a-spare"
