"""Requests a member's removal in its Host's Record, and tracks its grace. The machine's workflow does the work."""

from collections.abc import Callable
from functools import partial

from activities.runtime.definition import Scope
from temper.api.base import now
from temper.api.node_set import NodeSet
from temper.api.problems import Problem
from temper.clients.kubernetes import Conflict
from temper.rules.fleet import removal
from temper.rules.fleet.members import Member
from temper.rules.operations import transitions
from temper.state.operation import Grace
from temper.state.record import HostFacts, HostRecord
from temper.state.work import FollowUp, Step


async def begin_removal(scope: Scope, node_set: NodeSet, member: Member, cause: str | None) -> None:
    await _change(scope, member, partial(transitions.remove, node_set=node_set.name, now=now(), cause=cause))


async def take_back(scope: Scope, member: Member) -> None:
    await _change(scope, member, partial(transitions.take_back, now=now()))


async def leave_off(scope: Scope, node_set: NodeSet, member: Member) -> None:
    """For a deleted set that retains its members: calls off a removal that has not begun, or else stops its grace."""
    if member.operation and not member.operation.committed:
        await take_back(scope, member)
    else:
        await follow_grace(scope, node_set, member, removal.set_is_gone(node_set, member.machine))


async def follow_grace(scope: Scope, node_set: NodeSet, member: Member, problem: Problem | None) -> Grace:
    assert member.grace
    grace = removal.follow(member.grace, node_set, problem, now())
    if grace != member.grace:
        await _change(scope, member, lambda server: setattr(server.operation, "grace", grace))
    return grace


def next_power_check(member: Member, grace: Grace) -> FollowUp | None:
    """The next check that the member's server is off. None once the member is to be erased."""
    assert member.facts
    assert member.server
    moment = now()
    if (due := removal.next_power_check(grace, member.server.power, moment)) is None:
        return None
    place = {"namespace": member.machine.namespace, "name": member.name, "site": member.site}
    return FollowUp(
        step=Step.CHECK_OFF, subject=member.facts.id, due_in=max((due - moment).total_seconds(), 0), **place
    )


async def _change(scope: Scope, member: Member, change: Callable[[HostFacts], None]) -> None:
    """Changes the Host's Record, or raises Conflict if it has changed since `member` was read."""
    assert member.server
    record = await scope.records.get(HostRecord, member.machine.namespace, member.server.name)
    if record is None or record.spec != member.server:
        raise Conflict(f"the server of machine {member.name} has just changed", 409)
    change(record.spec)
    await scope.kube.replace(record)
