"""How operations on an installed machine begin and end."""

from temper.api.base import now
from temper.api.problems import Problem
from temper.rules.hosts.power import ends_off
from temper.rules.operations.transitions import begin, commit, end, follow_host
from temper.state.claim import Claim
from temper.state.hold import TakeOver
from temper.state.install import Install
from temper.state.operation import Failure, Operation
from tests.unit.builders import class_spec, facts, host


def server(operation=None, **install):
    claim = Claim(machine="web", id="m", machine_class="c")
    return facts(claim=claim, operation=operation, install=Install(id="i", since=now(), **install))


def failed_install():
    failure = Failure(step="Writing", problem=Problem(reason="WriteFailed", message="No."), since=now())
    return Operation(type="Provision", id="first", failure=failure)


def test_a_failed_install_stays_failed_when_the_reprovision_over_it_is_called_off():
    found = server(failed_install(), state="Writing")
    begin(found, "Reprovision", "a person", now())
    end(found, "Failed", "It was cancelled.", now())
    assert found.operation.id == "first"
    assert found.operation.failure

    commit(found, begin(found, "Reprovision", "a person", now()), now())
    end(found, "Successful", "The machine is running.", now())
    assert found.operation is None


def test_a_take_over_waits_for_the_end_of_a_maintenance():
    resource = host(maintenance=True)
    resource.metadata.uid = "u"
    found = server(Operation(type="Maintenance", id="o", committed=True), state="Running", unconfirmed=True)
    found.take_over = TakeOver(uid="u", running=True)
    follow_host(found, resource, class_spec(), now())
    assert found.operation.type == "Maintenance"


def test_an_attempt_that_wakes_after_its_retrys_power_off_does_not_take_that_for_a_persons():
    found = server(state="Running")
    found.power, operation = "On", begin(found, "Repair", "the class's repair policy", now())
    commit(found, operation, now())
    found.power = "Off"
    commit(found, operation, now())
    assert not ends_off(operation, "Off", class_spec().health)
