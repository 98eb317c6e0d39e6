"""What tending a set still does when its type is going, or one of its inputs cannot be read."""

import asyncio
from dataclasses import fields
from unittest.mock import AsyncMock, Mock

import pytest
from temporalio.testing import ActivityEnvironment

from activities.fleet import sets
from activities.runtime import definition
from activities.runtime.definition import Scope
from temper.api.base import now
from temper.clients.reading import UnreadableSpec
from temper.rules.operations import transitions
from temper.state.fleet_record import SetRecord
from temper.state.record import HostRecord
from temper.state.work import Ref
from tests.unit.fleet.test_membership import known
from tests.unit.fleet.test_removal import removed
from tests.unit.fleets import inputs, member, node_set


def record_of(members, **more):
    return SetRecord(metadata={"name": "set.web"}, spec=known(members, **more))


def test_a_set_that_goes_with_its_type_calls_off_its_removals_and_offers_no_approval(monkeypatch):
    members, scope = [member("web-0"), removed("web-1")], AsyncMock()
    transitions.remove(members[0].server, "web", now())
    servers = {found.name: HostRecord(metadata={"name": found.name}, spec=found.server) for found in members}
    scope.kube.get.return_value = node_set(deleting=True, deletionPolicy="Delete")
    scope.records.get.side_effect = lambda _model, _namespace, name: servers[name]
    for name, answer in {"_enrol": record_of(members), "read_members": members, "is_swept_away": True}.items():
        monkeypatch.setattr(sets, name, AsyncMock(return_value=answer))
    parts = {part.name: getattr(scope, part.name) for part in fields(Scope)}
    monkeypatch.setattr(Scope, "records", scope.records)
    monkeypatch.setattr(definition, "SCOPE", Mock(get=lambda: Scope(**parts)))
    asyncio.run(ActivityEnvironment().run(sets.tend_set, Ref(kind="NodeSet", namespace="default", name="web")))
    assert servers["web-0"].spec.operation is None
    assert servers["web-1"].spec.operation.grace.obstacle.reason == "Removed"
    scope.kube.delete.assert_not_called()


@pytest.mark.parametrize("reader", ["read_inputs", "read_classes"])
def test_an_unreadable_service_or_class_is_a_fault_of_the_inputs(monkeypatch, reader):
    record, scope = record_of([]), AsyncMock()
    scope.records.update.side_effect = lambda record, write: write(record)
    for name, answer in {"read_inputs": inputs(), "read_classes": {}, "read_pins": {}}.items():
        monkeypatch.setattr(sets, name, AsyncMock(return_value=answer))
    getattr(sets, reader).side_effect = UnreadableSpec("an object")
    asyncio.run(sets._follow_inputs(scope, node_set(), record, []))
    assert [fault.reason for fault in record.spec.input_faults] == ["SpecUnreadable"]
