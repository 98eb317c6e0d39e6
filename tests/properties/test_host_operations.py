"""An operation that needs no machine begins only on a free server that is off, and never ends unnoticed."""

from hypothesis import example, given
from hypothesis import strategies as st

from temper.api.base import Metadata
from temper.api.host import Hardware, Power, Request
from temper.api.problems import Problem
from temper.rules.hosts import choice, registration, restores
from temper.rules.operations import on_hosts
from temper.state.hold import Hold
from temper.state.record import HostRecord
from tests.properties.strategies import T0, assert_explained, hosts, one, powers, servers
from tests.unit.builders import facts, host


def erase(epoch=7):
    return Request(id="erase", action="erase", uid="uid", epoch=epoch)


@given(hosts(), servers(), powers, one(6, 7))
@example(host(), facts(epoch=7), Power.OFF, 6)
@example(host(), facts(epoch=7), Power.ON, 7)
@example(host(), facts(epoch=7), Power.OFF, 7)
def test_it_begins_only_on_what_the_person_saw_and_keeps_machines_away(resource, server, power, epoch):
    before = server.model_copy(deep=True)
    on_hosts.begin(erase(epoch), resource, server, power, T0)
    is_free = not (before.claim or before.adoption or resource.paused or resource.protected)
    if is_free and power == Power.OFF and epoch == before.epoch:
        assert server.own_operation
        assert choice.obstacle(resource, server)
        assert not on_hosts.is_void(resource, server)
        applied_again = resource.model_copy(update={"metadata": Metadata(name="h", uid="another")})
        assert on_hosts.is_void(applied_again, server)
    else:
        assert server == before


@given(
    st.sampled_from(["dropped", "restored", "replaced"]),
    one(None, Hold(problem=Problem(reason="WrongServer", message="No."), since=T0)),
)
def test_one_that_is_cut_short_leaves_its_host_held(how, hold):
    server = facts(epoch=7, uid="before")
    on_hosts.begin(erase(), host(), server, Power.OFF, T0)
    server.hold = hold
    record = HostRecord(metadata=Metadata(name="host.h", namespace="default", uid="after"), spec=server)
    if how == "dropped":
        on_hosts.drop(record, record.spec, "It was cancelled.", T0)
    elif how == "replaced":
        record.spec = registration.replaced(host(), record.spec, Hardware(uuid="another"), T0)
    else:
        restores.take_in(record)
    assert (record.spec.operation, record.spec.last.state) == (None, "Failed")
    assert record.spec.hold.problem.reason == "NotErased"
    assert_explained(record.spec.hold.problem)
