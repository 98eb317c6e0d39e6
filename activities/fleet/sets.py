"""Brings a set's machines, and what its Record says of its inputs, into line with the set."""

import contextlib
from uuid import uuid4

from activities.fleet import removals
from activities.fleet.budgets import orphan_follow_up
from activities.runtime.definition import Scope, defn
from activities.runtime.marks import acknowledge, let_go, mark, stop_if_paused, take, wait_for_pause_of
from temper.api.base import CONFIRMED, REQUEST, now
from temper.api.core import ConfigMap
from temper.api.machine import MetalMachine
from temper.api.machine_class import ErasePolicy
from temper.api.node_set import NodeSet
from temper.api.problems import Problem
from temper.clients import reports, revisions
from temper.clients.cascades import is_swept_away
from temper.clients.kubernetes import Conflict, Unreadable
from temper.clients.pins import read_pins
from temper.clients.sets import read_classes, read_inputs, read_members
from temper.rules.fleet import drift, inventory, membership, removal
from temper.rules.fleet.generated_variables import hosts_file
from temper.rules.fleet.members import Member
from temper.rules.fleet.revisions import all_services, freeze
from temper.rules.fleet.status import hosts_config_map
from temper.rules.fleet.value_changes import class_values, to_remember
from temper.rules.hosts.identity import own_facts
from temper.rules.hosts.registration import REMEMBERED_REQUESTS
from temper.rules.machines.cascades import is_orphaning
from temper.state.fleet_record import MemberFacts, SetFacts, SetRecord
from temper.state.revision import Revision
from temper.state.work import FollowUp, Ref


@defn
async def tend_set(scope: Scope, ref: Ref) -> FollowUp | None:
    """Returns what a member's removal still needs: its last hooks, or a check of its server's power."""
    node_set = await scope.kube.get(NodeSet, ref.namespace, ref.name)
    if node_set is None:
        return None
    stop_if_paused(node_set)
    if (record := await _enrol(scope, node_set)) is None:
        return None
    everyone = await read_members(scope.kube, ref.namespace)
    swept = node_set.deleting and await is_swept_away(scope.kube, node_set)
    retained = swept or (
        node_set.deleting and (node_set.spec.deletion_policy == "Retain" or await _is_orphaning(scope, node_set))
    )
    changes = membership.Changes()
    if not retained:
        record, changes = await _follow_members(scope, node_set, record, everyone)
    members = [
        member for member in everyone if member.machine.node_set == ref.name and member.name in record.spec.members
    ]
    for member in members:
        if retained and member.grace:
            await removals.leave_off(scope, node_set, member)
    if swept:
        await let_go(scope.kube, node_set)  # its Record stays, for when it is applied again
        return None
    power_check = await _follow_graces(scope, node_set, record.spec, changes)
    record = await _follow_inputs(scope, node_set, record, members)
    if not node_set.deleting:
        serving = [member for member in members if not member.is_removed]
        names = (
            name for member in serving for name in inventory.names_of(member, inventory.network_of(node_set, member))
        )
        await reports.publish(scope.kube, node_set, hosts_config_map(node_set), {"hosts": hosts_file(names)})
    follow_up = await orphan_follow_up(scope, node_set, record.spec, members)
    if follow_up is None and node_set.deleting and (retained or not members):
        await _forget(scope, node_set, record)
    if follow_up or (power_check and not power_check.due_in):
        return follow_up or power_check
    if changes.held_up:
        wait_for_pause_of(changes.held_up[0])
    if power_check:
        await scope.records.update(record, _mark_unconverged)
    return power_check


def _mark_unconverged(record: SetRecord) -> None:
    record.spec.note = record.spec.handled = None


async def _is_orphaning(scope: Scope, node_set: NodeSet) -> bool:
    """Whether the set is being deleted with --cascade=orphan, which shows in its hosts ConfigMap's owner reference.

    Members have no owner reference, because the garbage collector would delete them after a restore.
    """
    return is_orphaning(node_set, await scope.kube.get(ConfigMap, node_set.namespace, hosts_config_map(node_set)))


async def _enrol(scope: Scope, node_set: NodeSet) -> SetRecord | None:
    record = await scope.records.get(SetRecord, node_set.namespace, node_set.name)
    if record is None or not own_facts(node_set, record.spec):
        if node_set.deleting:
            await let_go(scope.kube, node_set)
        if node_set.deleting or node_set.id:
            return None  # in the middle of a restore
        record = await scope.records.create(
            SetRecord, node_set.namespace, SetFacts(name=node_set.name, id=str(uuid4()))
        )
    await mark(scope.kube, node_set, record.spec.id)

    def obey(record: SetRecord) -> None:
        facts, command = record.spec, node_set.command
        if command and command.action == "Approve" and command.id not in facts.requests:
            facts.requests = [*facts.requests, command.id][-REMEMBERED_REQUESTS:]
            membership.approve(facts, command.approves)

    await take(scope.kube, node_set)
    record = await scope.records.update(record, obey)
    if REQUEST in node_set.metadata.annotations:
        await acknowledge(scope.kube, node_set)
    return record


async def _follow_members(
    scope: Scope, node_set: NodeSet, record: SetRecord, everyone: list[Member]
) -> tuple[SetRecord, membership.Changes]:
    others = [other for other in await scope.kube.list_all(NodeSet, node_set.namespace) if other.name != node_set.name]
    changes = membership.decide(node_set, record.spec, everyone, others)
    # A move takes a machine and its Record away in any order, and must not look like a deletion.
    ids = {
        member.name: member.facts.id if member.facts else member.machine.id
        for member in everyone
        if not member.machine.deleting
    }
    present, before = {member.name for member in everyone if not member.machine.paused}, record.spec
    deleted = [member.machine for member in everyone if member.machine.deleting and member.name in before.members]
    if deleted and await is_swept_away(scope.kube, deleted[0]):
        present -= {machine.name for machine in deleted}  # they keep their places
    facts = before.model_copy(deep=True)
    facts.members = {name: facts.members.get(name, MemberFacts()) for name in changes.names}
    for name in present.intersection(facts.members):
        facts.members[name].id, facts.members[name].recreate = ids.get(name), False
    facts.unwanted, facts.proposal, facts.member_faults = changes.unwanted, changes.proposal, changes.faults[:50]
    facts.approved = [name for name in facts.approved if name in changes.unwanted]
    facts.restored &= bool(changes.unwanted or changes.proposal)
    unwanted = [member for member in everyone if member.name in changes.unwanted]
    membership.note_erases(facts, changes, everyone, await _erase_policies(scope, node_set.namespace, unwanted))
    membership.note_causes(node_set, facts, changes, now())
    if facts != before:  # first, so that a machine is never made or deleted without the Record knowing of it
        record = await scope.kube.replace(record.model_copy(update={"spec": facts}))

    for machine in changes.create:
        with contextlib.suppress(Conflict):
            await scope.kube.create(machine)
    for machine, patch in changes.edit:
        await scope.kube.patch(machine, {"spec": patch})
    for machine in changes.delete:
        await _delete(scope, node_set, facts, machine, if_unchanged=False)
    for member in changes.remove:
        await _require_unchanged(scope, node_set)
        await removals.begin_removal(scope, node_set, member, facts.members[member.name].cause)
    for member in changes.take_back:
        await _require_unchanged(scope, node_set)
        await removals.take_back(scope, member)
    return record, changes


async def _erase_policies(scope: Scope, namespace: str, members: list[Member]) -> dict[str, ErasePolicy]:
    with contextlib.suppress(Unreadable):  # note_erases then uses each machine's class snapshot
        classes = await read_classes(scope.kube, namespace, members)
        return {name: class_spec.erase.on_release for name, class_spec in classes.items()}
    return {}


async def _follow_graces(
    scope: Scope, node_set: NodeSet, facts: SetFacts, changes: membership.Changes
) -> FollowUp | None:
    """Deletes the members whose grace is over. Returns the earliest power check that another member is due."""
    power_checks = []
    for member in changes.in_grace:
        held_back = changes.proposal and member.name in changes.proposal.remove
        problem = removal.awaits_approval(node_set) if held_back else removal.obstacle(member)
        grace = await removals.follow_grace(scope, node_set, member, problem)
        if problem:
            continue
        if power_check := removals.next_power_check(member, grace):
            power_checks.append(power_check)
        else:
            # Only if unchanged: a person may just have taken its label off.
            await _delete(scope, node_set, facts, member.machine, if_unchanged=True)
    return min(power_checks, key=lambda power_check: power_check.due_in, default=None)


async def _delete(
    scope: Scope, node_set: NodeSet, facts: SetFacts, machine: MetalMachine, *, if_unchanged: bool
) -> None:
    await _require_unchanged(scope, node_set)
    if policy := membership.erase_to_confirm(facts, machine):
        await scope.kube.patch(machine, {"metadata": {"annotations": {CONFIRMED: policy}}})
        marked = await scope.kube.get_or_stand_in(MetalMachine, machine.namespace, machine.name)
        seen = (machine.metadata.uid, machine.node_set, machine.paused, machine.protected)
        if marked is None or (marked.metadata.uid, marked.node_set, marked.paused, marked.protected) != seen:
            raise Conflict(f"machine {machine.name} has just changed", 409)
        machine = marked
        await _require_unchanged(scope, node_set)
    await scope.kube.delete(machine, if_unchanged=if_unchanged)


async def _require_unchanged(scope: Scope, node_set: NodeSet) -> None:
    """Guards against a stale attempt: the set may have been scaled up again, or paused, since it was read."""
    latest = await scope.kube.get(NodeSet, node_set.namespace, node_set.name)
    seen = (node_set.metadata.uid, node_set.metadata.generation, False)
    if latest is None or (latest.metadata.uid, latest.metadata.generation, latest.paused) != seen:
        raise Conflict(f"NodeSet {node_set.name} has changed", 409)


async def _follow_inputs(scope: Scope, node_set: NodeSet, record: SetRecord, members: list[Member]) -> SetRecord:
    spec = node_set.spec
    with_hooks: Revision | list[Problem]
    revision: Revision | list[Problem]
    try:
        inputs = await read_inputs(scope.kube, node_set, all_services(node_set))
        with_hooks, revision = freeze(node_set, all_services(node_set), inputs), freeze(node_set, spec.services, inputs)
    except Unreadable as error:
        with_hooks = revision = [error.problem]
    faults: list[Problem] = [] if isinstance(with_hooks, Revision) else with_hooks
    values = dict(revision.shown) if isinstance(revision, Revision) else {}
    try:
        classes = await read_classes(scope.kube, node_set.namespace, members)
    except Unreadable as error:
        faults, class_parts = [error.problem, *faults], record.spec.classes
    else:
        pins = await read_pins(scope.kube, node_set.namespace, classes)
        class_parts = {name: drift.class_parts(class_spec) | pins[name] for name, class_spec in classes.items()}
        values |= {part: shown for class_spec in classes.values() for part, shown in class_values(class_spec).items()}
    for stored in (retired := record.spec.retired):
        await revisions.delete(scope.kube, node_set.namespace, stored)

    def write(record: SetRecord) -> None:
        facts, subnets = record.spec, []
        facts.generation, facts.input_faults = node_set.metadata.generation, faults[:50]
        facts.classes, facts.values = class_parts, to_remember(facts.values, values, members)
        facts.retired = [old for old in facts.retired if old not in retired]
        for member in (listed for listed in members if listed.name in facts.members):
            network = inventory.network_of(node_set, member)
            facts.members[member.name].surroundings = inventory.surroundings(member)
            subnets += [subnet.spec for subnet in member.subnets if subnet.spec.network == network]
        facts.nameservers = sorted({server for spec in subnets for server in spec.nameservers})
        facts.search_domains = sorted({spec.domain for spec in subnets if spec.domain})
        facts.wanted = revision.fingerprint if isinstance(revision, Revision) else None
        if isinstance(revision, Revision) and drift.has_release(facts, members):
            facts.deployed = revision.release

    return await scope.records.update(record, write)


async def _forget(scope: Scope, node_set: NodeSet, record: SetRecord) -> None:
    """Machines that stay keep their label, so that the same set can take them up again."""
    if record.spec.revision:
        await revisions.delete(scope.kube, node_set.namespace, record.spec.revision)
    await scope.kube.delete(record)
    await let_go(scope.kube, node_set)


async def leave_set(
    scope: Scope, namespace: str, node_set: str | None, machine: str, *, recreate: bool = False
) -> None:
    """Tells the set that this machine was deleted, and not lost, so that it may make another."""

    def write(record: SetRecord) -> None:
        if machine in record.spec.members:
            record.spec.members[machine].id, record.spec.members[machine].recreate = None, recreate

    if node_set and (record := await scope.records.get(SetRecord, namespace, node_set)):
        await scope.records.update(record, write)
