"""A Host's arrival and departure. Neither touches its server."""

import asyncio
from uuid import uuid4

from activities.hosts.ownership import (
    claimant_exists,
    forget_claimant,
    login_is_gone,
    note_retirement_on_lock,
    unlock_server,
)
from activities.nodes.membership import release_remains
from activities.runtime.definition import Scope, defn
from activities.runtime.marks import let_go, mark, stop_if_paused, take
from temper.api.base import now
from temper.api.host import Host
from temper.api.machine_class import MachineClass
from temper.clients.cascades import is_swept_away
from temper.clients.profiles import profiles_if_allowed
from temper.rules.hosts import retirement
from temper.rules.hosts.identity import own_facts, record_missing
from temper.rules.hosts.registration import hold_after_edit, new_request, released, remember_request
from temper.rules.hosts.root_rule import ends_hold
from temper.rules.operations import on_hosts
from temper.state.hold import Hold
from temper.state.record import HostFacts, HostRecord
from temper.state.work import Ref


@defn
async def enrol_host(scope: Scope, ref: Ref) -> str | None:
    """Gives the Host its Record, or takes it away. Returns the site if its BMC is to be looked at."""
    host, record = await asyncio.gather(
        scope.kube.get_or_stand_in(Host, ref.namespace, ref.name),
        scope.records.get(HostRecord, ref.namespace, ref.name),
    )
    if host is None:
        return None
    stop_if_paused(host)
    if record is None or not own_facts(host, record.spec):
        if host.deleting:
            await let_go(scope.kube, host)
            return None
        if record or (host.id and not host.request):
            return None  # in the middle of a restore
        hold = Hold(problem=record_missing(host, None), since=now()) if host.id else None
        facts = HostFacts(name=host.name, id=host.id or str(uuid4()), hold=hold)
        record = await scope.records.create(HostRecord, host.namespace, facts)

    if host.deleting and await is_swept_away(scope.kube, host):
        await let_go(scope.kube, host)  # its Record stays, for when it is applied again
        return None
    record = await _follow_retirement(scope, host, await _stop_unwanted_operation(scope, host, record))
    in_use = await claimant_exists(scope, record)
    if host.deleting and not in_use and not record.spec.own_operation:
        await _remove(scope, host, record)
        return None
    await mark(scope.kube, host, record.spec.id)

    facts = record.spec.model_copy(update={"hold": hold_after_edit(host, record.spec)})
    if await _has_got_a_rule(scope, host, facts):
        facts.hold = None
    if (request := new_request(host, facts)) and request.action == "confirm-off":  # here, since it needs no BMC
        await take(scope.kube, host)
        for machine in facts.remains:
            await release_remains(scope, host.namespace, machine)
        facts.remains = []
        remember_request(facts, request.id)
    if facts.claim and not in_use and facts.install is None:
        facts = released(facts)  # made by an attempt that had been given up, and never acted on
    if facts != record.spec:
        await scope.kube.replace(record.model_copy(update={"spec": facts}))
    return host.spec.site


async def _has_got_a_rule(scope: Scope, host: Host, facts: HostFacts) -> bool:
    if not (facts.hold and facts.claim):
        return False
    found = await scope.kube.get_or_stand_in(MachineClass, host.namespace, facts.claim.machine_class)
    profiles = await profiles_if_allowed(scope.kube, host.namespace)  # the install reads them again, and may wait
    return found is not None and ends_hold(host, facts, found.spec, profiles)


async def _stop_unwanted_operation(scope: Scope, host: Host, record: HostRecord) -> HostRecord:
    """Here, since it needs no BMC: so a person can always end an operation, and a deletion can always finish."""
    facts, request = record.spec.model_copy(deep=True), new_request(host, record.spec)
    if request and request.action == "cancel":
        await take(scope.kube, host)
        remember_request(facts, request.id)
        if facts.own_operation and request.epoch == facts.epoch:
            on_hosts.cancel(host, facts, now())
    if on_hosts.is_void(host, facts):
        on_hosts.drop(host, facts, "The Host has been deleted and applied again.", now())
    if facts.own_operation and facts.hold and facts.access is None:
        on_hosts.fail(host, facts, now())
    if facts.own_operation and host.deleting and await login_is_gone(scope, host):
        on_hosts.drop(host, facts, "A Secret that the BMC needs was deleted.", now())
    return record if facts == record.spec else await scope.kube.replace(record.model_copy(update={"spec": facts}))


async def _follow_retirement(scope: Scope, host: Host, record: HostRecord) -> HostRecord:
    """Before a deletion of the Host, which so waits for the erase."""
    facts, request = record.spec.model_copy(deep=True), new_request(host, record.spec)
    if request and request.action == "unretire":  # here, since the BMC may be gone
        await take(scope.kube, host)
        remember_request(facts, request.id)
        retirement.undo(facts)
    retirement.follow(host, facts, now())
    if record.spec.retirement:  # first, or a crash could leave an undone retirement on the lock
        await note_retirement_on_lock(scope, record, facts.retirement)
    return record if facts == record.spec else await scope.kube.replace(record.model_copy(update={"spec": facts}))


async def _remove(scope: Scope, host: Host, record: HostRecord) -> None:
    await forget_claimant(scope, record)
    await unlock_server(scope, record)
    await scope.kube.delete(record)  # only if unchanged, so a machine that claims it just now wins
    await let_go(scope.kube, host)
