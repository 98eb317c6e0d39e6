"""The order of a deletion's steps, and how its workflow ends."""

import pytest

from activities.hosts.orders import await_result, order_erase
from activities.machines.releases import hold_unerased, take_server
from activities.nodes.drain import begin_drain, drain_node
from activities.nodes.fencing import power_off_machine
from activities.runtime.progress import note_progress
from temper.api.problems import Expecting, Reason, Waiting

RELEASE = ["release_server", "forget_machine"]


@pytest.fixture
def delete(temporal, job_of):
    def start(**changes):
        temporal.script(take_server, job := job_of("Deprovision", **changes))
        return temporal.start("Deprovision", job)

    return start


def test_the_power_off_waits_for_the_drain_and_all_that_is_taken_waits_for_the_power_off(temporal, delete):
    temporal.script(begin_drain, True)
    temporal.script(drain_node, Waiting(Reason.PAUSED, "It is paused."))
    temporal.script(power_off_machine, False)
    run = delete()
    temporal.until_called(note_progress)
    assert temporal.steps() == ["take_server", "begin_drain", "drain_node"]

    temporal.script(drain_node, None)
    temporal.wake(run)  # which must reach the child
    assert temporal.result(run) == "The machine is gone."
    taking = ["release_workloads", "put_away_agent", "remove_node", "release_addresses"]
    assert temporal.steps()[3:] == ["drain_node", "power_off_machine", *taking, *RELEASE]


def test_an_abandoned_server_keeps_its_node_and_its_addresses(temporal, delete):
    temporal.result(delete(abandoned=True, touched=False))
    assert temporal.steps() == ["take_server", *RELEASE]


def test_an_agent_that_never_calls_fails_the_workflow_once_the_machine_is_gone(temporal, delete):
    temporal.script(power_off_machine, True)
    temporal.script(order_erase, Expecting(Reason.AWAITING_AGENT, "The agent has not called."))
    assert temporal.failure(delete(timeout=1)).type == "NotErased"
    assert [failure["problem"]["reason"] for failure in temporal.arguments(hold_unerased)] == ["JoinTimeout"]
    assert (temporal.arguments(await_result), temporal.steps()[-2:]) == ([], RELEASE)
