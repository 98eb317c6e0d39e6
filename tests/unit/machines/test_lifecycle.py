"""What a deletion leaves behind, when a Failed machine goes on, and whose a Record is."""

import pytest

from temper.api.base import REQUEST, now
from temper.api.host import Power, Request
from temper.api.problems import Problem
from temper.rules.hosts.choice import obstacle
from temper.rules.hosts.registration import grant, hold_after_edit
from temper.rules.hosts.status import host_status
from temper.rules.machines.classes import class_snapshot_after_edit
from temper.rules.machines.lifecycle import after_deletion, came_up_late, may_hand_over
from temper.rules.machines.status import machine_status
from temper.rules.verdicts import Moment
from temper.state.hold import Hold
from temper.state.operation import Boot, Failure, Operation
from tests.unit.builders import CLAIM, MACHINE, UUID, class_spec, facts, host, install, machine, report

ADOPT = Request(id="1", action="adopt", uid="uid")
FIRST_BOOT = {"bootId": "b", "systemUuid": UUID, "addresses": [], "sshHostKeys": []}


def hold(reason, generation=None):
    return Hold(problem=Problem(reason=reason, message="Why."), since=now(), generation=generation)


def deleting(**changes):
    return facts(claim=CLAIM, operation=Operation(type="Deprovision", id="o"), **changes)


def failed(reason, **installed):
    failure = Failure(step="", problem=Problem(reason=reason, message=""), since=now())
    operation = Operation(type="Provision", id="o", boot=Boot(source="Disk", number=1), failure=failure)
    return facts(claim=CLAIM, operation=operation, install=install(state="Installed", **installed))


@pytest.mark.parametrize("action", ["adopt", "take-over"])
def test_no_request_lifts_a_hold_in_the_middle_of_a_deletion(action):
    held = deleting(hold=hold("NotErased"), install=install(disk="S1"))
    granted = grant(Request(id="1", action=action, uid="uid"), host(), held, Power.OFF, now(), claimant_exists=True)
    assert after_deletion(host(), granted, class_spec(), now()).hold.problem.reason == "NotErased"


@pytest.mark.parametrize("installed", [install(adopted=True), install()])
def test_after_a_deletion_an_edit_no_longer_lifts_a_hold(installed):
    started = deleting(hold=hold("RootDiskUnclear", generation=1), install=installed)
    started.claim = CLAIM.model_copy(update={"started": True})
    edited = host()
    edited.metadata.generation = 2
    remaining = hold_after_edit(edited, after_deletion(host(), started, class_spec(), now()))
    assert "take-over" in remaining.problem.remedy


def test_the_log_of_a_failed_erase_outlives_the_deletion():
    held = deleting(hold=hold("NotErased"), install=install(disk="S1"))
    held.operation.log = ["9s Failed: Input/output error"]
    after = after_deletion(host(), held, class_spec(), now())
    assert host_status(host(), after, False, Moment(now())).agent_log == held.operation.log


def test_a_request_that_is_still_on_its_way_stops_an_install():
    asked = host(annotations={REQUEST: ADOPT.model_dump_json()})
    installing = facts(claim=CLAIM, operation=Operation(type="Provision", id="o"))
    assert (obstacle(host(), facts()), may_hand_over(machine(), host(), installing)) == (None, True)
    assert obstacle(asked, facts())
    assert not may_hand_over(machine(), asked, installing)


def test_a_failed_machine_goes_on_only_if_that_can_help():
    assert came_up_late(failed("JoinTimeout", first_boot=FIRST_BOOT), node_ready=True)
    assert came_up_late(failed("JoinTimeout", adopted=True), node_ready=True)
    assert not came_up_late(failed("JoinTimeout", adopted=True), node_ready=False)
    assert not came_up_late(failed("JoinTimeout"), node_ready=True)
    assert not came_up_late(failed("TooManyBoots", first_boot=FIRST_BOOT), node_ready=True)


def test_a_replaced_server_is_waited_for_as_an_agent_whatever_its_old_node_shows():
    replaced = failed("JoinTimeout", first_boot=FIRST_BOOT, unconfirmed=True)
    replaced.operation.type = "Maintenance"
    assert not came_up_late(replaced, node_ready=True)
    replaced.operation.agent = report()
    assert came_up_late(replaced, node_ready=False)


def test_a_failed_machine_that_was_adopted_is_not_told_to_start_over():
    def remedy(**installed):
        return machine_status(machine(), MACHINE, failed("JoinTimeout", **installed), Moment(now())).waiting.remedy

    assert "starts over" in remedy()
    assert "starts over" not in remedy(adopted=True)
    assert "temper.metal/protect" in remedy(adopted=True)


def test_a_machine_keeps_the_cluster_that_its_node_is_in():
    joined = MACHINE.model_copy(
        update={"node": "web", "class_snapshot": class_spec(kubernetes={"cluster": {"local": True}})}
    )
    edited = class_spec(kubernetes={"cluster": {"kubeconfigSecret": {"name": "typo"}}}, erase={"onRelease": "None"})
    kept = class_snapshot_after_edit(joined, edited)
    assert (kept.kubernetes.cluster.local, kept.erase.on_release) == (True, "None")


def test_a_different_machine_does_not_inherit_a_record_by_its_name():
    running = facts(claim=CLAIM, install=install(state="Running"))
    assert machine_status(machine(), MACHINE, running, Moment(now())).phase == "Running"
    assert machine_status(machine(host="other"), MACHINE, running, Moment(now())).waiting.reason == "RecordMissing"


def test_a_deletion_that_waits_for_someone_else_says_so():
    leaving = machine()
    leaving.metadata.deletion_timestamp, leaving.metadata.finalizers = now(), ["example.com/backup"]
    assert "example.com/backup" in machine_status(leaving, None, None, Moment(now())).waiting.message
