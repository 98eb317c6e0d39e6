"""One operation at a time holds a server, and every deletion can finish."""

from hypothesis import given
from hypothesis import strategies as st

from temper.rules.machines import lifecycle
from temper.rules.operations import transitions
from temper.state.operation import Operation
from temper.state.work import Ask, StepFailure
from tests.properties.strategies import HOLD, PROBLEM, T0, assert_explained, at, hosts, machines, one, servers
from tests.properties.strategies import operations as any_operation
from tests.unit.builders import CLAIM, MACHINE, class_spec, facts, host, install, machine

asked = one("Reprovision", "Reboot", "Retry", "Drain")
CLASS_SPEC = class_spec()
NODE = MACHINE.model_copy(update={"node": "web", "bound": True})


@given(asked, machines(), hosts(), one(None, HOLD), st.none() | any_operation())
def test_a_request_is_granted_only_on_a_server_that_nothing_restrains(type_, asking, resource, hold, operation):
    server = facts(claim=CLAIM, install=install(state="Running"), hold=hold, operation=operation)
    if problem := transitions.refusal(type_, asking, NODE, resource, server):
        assert_explained(problem)
        return
    assert not any((asking.deleting, asking.paused, resource.paused, resource.spec.maintenance, hold))
    assert operation is None or operation.failure
    assert type_ != "Reprovision" or not (asking.protected or resource.protected)


@given(st.lists(asked | one("commit", "fail", "finish", "cancel", "maintenance", "no maintenance"), min_size=4))
def test_the_epoch_moves_whenever_the_server_changes_hands_and_voids_every_earlier_request(events):
    server = facts(claim=CLAIM.model_copy(deep=True), install=install(state="Running", since=T0))
    resource, granted = host(), []
    for number, event in enumerate(events):
        operation, epoch, now = server.operation, server.epoch, at(number)
        if "maintenance" in event:
            resource = host(maintenance=event == "maintenance")
            transitions.follow_host(server, resource, CLASS_SPEC, now)
        elif event.istitle() and not transitions.refusal(event, machine(), NODE, resource, server):
            granted.append(Ask(type=event, namespace="default", name="web", id=str(number), by="me", epoch=epoch))
            transitions.grant(granted[-1], server, now)
        elif operation and not operation.failure:
            if event == "commit":
                transitions.commit(server, operation, now)
            elif event == "fail":
                transitions.fail(operation, StepFailure.model_construct(step="Powering off", problem=PROBLEM), now)
            elif event == "finish" or (event == "cancel" and not transitions.why_not_cancel(machine(), operation)):
                assert event == "finish" or not operation.committed
                transitions.end(server, "Successful", "", now)
        assert server.epoch > epoch if server.operation is not operation else server.epoch >= epoch
        assert all(transitions.is_outdated(request, server) for request in granted)


@given(servers(), hosts(), one("None", "Reboot", "Reimage"), st.booleans())
def test_following_the_host_begins_only_what_was_asked_for_and_only_once(server, resource, repair, replaced):
    if server.install and server.install.state == "Running":
        server.install.unconfirmed = replaced
    before, policy = server.model_copy(deep=True), class_spec(health={"repair": repair})
    transitions.follow_host(server, resource, policy, T0)
    if server.operation and server.operation.id != "operation":
        assert not before.hold
        assert {
            "Provision": before.adoption,
            "Reprovision": before.take_over and before.take_over.uid == "uid",
            "Maintenance": resource.spec.maintenance,
            "Reboot": before.install.unconfirmed,
        }[server.operation.type]
    once = server.model_copy(deep=True)
    transitions.follow_host(server, resource, policy, at(1))
    assert server == once


@given(machines(), st.none() | servers(), st.booleans(), st.booleans())
def test_a_deletion_always_goes_ahead_and_a_lost_record_begins_no_install(resource, server, bound, offered):
    due = lifecycle.next_operation(resource, MACHINE.model_copy(update={"bound": bound}), server, offered=offered)
    assert (due == "Deprovision") == resource.deleting
    if due and not resource.deleting and (server and server.claim):
        assert (due, server.hold) == (server.operation.type, None), "it only goes on with what the Record holds"
    elif due and not resource.deleting:
        assert offered or not bound


@given(
    machines(), hosts(), one("Provision", "Reprovision", "Deprovision", "Reboot"), st.booleans(), one(None, None, HOLD)
)
def test_no_order_reaches_a_server_that_is_paused_protected_or_held(asking, resource, type_, deleting, hold):
    operation, asking.metadata.deletion_timestamp = Operation(type=type_, id="o"), T0 if deleting else None
    if lifecycle.may_hand_over(asking, resource, facts(claim=CLAIM, operation=operation, hold=hold)):
        assert not any((asking.paused, resource.paused, hold))
        destroys = operation.type in ("Provision", "Reprovision", "Deprovision")
        assert not (destroys and (asking.protected or resource.protected))
        assert (operation.type == "Deprovision") == asking.deleting


@given(servers(), one(None, 1), one("None", "RootDisk"))
def test_a_deletion_frees_the_claim_and_hides_neither_a_hold_nor_data_that_is_left(server, generation, erase):
    if server.hold:
        server.hold.generation = generation
    after = lifecycle.after_deletion(host(), server, class_spec(erase={"onRelease": erase}), T0)
    assert (after.claim, after.install, after.operation) == (None, None, None)
    assert after.epoch > server.epoch
    assert bool(after.hold) == bool(server.hold)
    assert not (after.hold and after.leftover), "a Held server's data is not to be written over"
    if server.install and server.install.disk and server.install.state != "Erased":
        assert after.hold or after.leftover == server.install.id
