"""Brings a set's machines, and what its Record says of its inputs, into line with the set."""

import contextlib
from uuid import uuid4

from activities.definition import Scope, defn
from activities.kubernetes.budgets import orphan_chore
from activities.kubernetes.marks import acknowledge, let_go, mark, stop_if_paused, take, wait_for_pause_of
from temper.api.base import REQUEST
from temper.api.fleet_record import MemberFacts, SetFacts, SetRecord
from temper.api.machine import MetalMachine
from temper.api.node_set import NodeSet
from temper.api.problems import Problem
from temper.api.revision import Revision
from temper.api.work import Chore, Ref
from temper.clients import reports, revisions
from temper.clients.kubernetes import Conflict
from temper.clients.sets import read_classes, read_inputs, read_members
from temper.rules import drift, inventory, membership
from temper.rules.fleet_status import hosts_config_map
from temper.rules.generated_variables import hosts_file
from temper.rules.identity import own_facts
from temper.rules.members import Member
from temper.rules.registration import REMEMBERED_REQUESTS
from temper.rules.revisions import all_services, freeze


@defn
async def tend_set(scope: Scope, ref: Ref) -> Chore | None:
    """Returns the hooks, if any, that a member's removal still calls for."""
    node_set = await scope.kube.get(NodeSet, ref.namespace, ref.name)
    if node_set is None:
        return None
    stop_if_paused(node_set)
    if (record := await _enrol(scope, node_set)) is None:
        return None
    everyone = await read_members(scope.kube, ref.namespace)
    retained = node_set.deleting and node_set.spec.deletion_policy == "Retain"
    held_up: list[MetalMachine] = []
    if not retained:
        record, held_up = await _follow_members(scope, node_set, record, everyone)
    members = [each for each in everyone if each.machine.node_set == ref.name and each.name in record.spec.members]
    record = await _follow_inputs(scope, node_set, record, members)
    if not node_set.deleting:
        names = (name for each in members for name in inventory.names_of(each, inventory.network_of(node_set, each)))
        await reports.publish(scope.kube, node_set, hosts_config_map(node_set), {"hosts": hosts_file(names)})
    chore = await orphan_chore(scope, node_set, record.spec, members)
    if chore is None and node_set.deleting and (retained or not members):
        await _forget(scope, node_set, record)
    if chore is None and held_up:
        wait_for_pause_of(held_up[0])
    return chore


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
) -> tuple[SetRecord, list[MetalMachine]]:
    """Also returns the members whose pause keeps them from following."""
    others = [each for each in await scope.kube.list_all(NodeSet, node_set.namespace) if each.name != node_set.name]
    changes = membership.decide(node_set, record.spec, everyone, others)
    # A move takes a machine and its Record away in any order, and must not look like a deletion.
    ids = {
        each.name: each.facts.id if each.facts else each.machine.id for each in everyone if not each.machine.deleting
    }
    present, before = {each.name for each in everyone if not each.machine.paused}, record.spec
    facts = before.model_copy(deep=True)
    facts.members = {name: facts.members.get(name, MemberFacts()) for name in changes.names}
    for name in present.intersection(facts.members):
        facts.members[name].id = ids.get(name)
    facts.unwanted, facts.proposal, facts.member_faults = changes.unwanted, changes.proposal, changes.faults[:50]
    facts.approved = [name for name in facts.approved if name in changes.unwanted]
    facts.restored &= bool(changes.unwanted or changes.proposal)
    if facts != before:  # first, so that a machine is never made or deleted without the Record knowing of it
        record = await scope.kube.replace(record.model_copy(update={"spec": facts}))

    for machine in changes.create:
        with contextlib.suppress(Conflict):
            await scope.kube.create(machine)
    for machine, patch in changes.edit:
        await scope.kube.patch(machine, {"spec": patch})
    for machine in changes.delete:
        await _require_unchanged(scope, node_set)
        await scope.kube.delete(machine, if_unchanged=False)
    return record, changes.held_up


async def _require_unchanged(scope: Scope, node_set: NodeSet) -> None:
    """This attempt may be an old one, and the set scaled up again since."""
    latest = await scope.kube.get(NodeSet, node_set.namespace, node_set.name)
    seen = (node_set.metadata.uid, node_set.metadata.generation, False)
    if latest is None or (latest.metadata.uid, latest.metadata.generation, latest.paused) != seen:
        raise Conflict(f"NodeSet {node_set.name} has changed", 409)


async def _follow_inputs(scope: Scope, node_set: NodeSet, record: SetRecord, members: list[Member]) -> SetRecord:
    spec = node_set.spec
    inputs = await read_inputs(scope.kube, node_set, all_services(node_set))
    with_hooks, revision = freeze(node_set, all_services(node_set), inputs), freeze(node_set, spec.services, inputs)
    faults: list[Problem] = [] if isinstance(with_hooks, Revision) else with_hooks
    classes = await read_classes(scope.kube, node_set.namespace, members)
    for stored in (retired := record.spec.retired):
        await revisions.delete(scope.kube, node_set.namespace, stored)

    def write(record: SetRecord) -> None:
        facts, subnets = record.spec, []
        facts.generation, facts.input_faults = node_set.metadata.generation, faults[:50]
        facts.classes = {name: drift.class_parts(recipe) for name, recipe in classes.items()}
        facts.retired = [each for each in facts.retired if each not in retired]
        for member in (each for each in members if each.name in facts.members):
            network = inventory.network_of(node_set, member)
            facts.members[member.name].surroundings = inventory.surroundings(member)
            subnets += [each.spec for each in member.subnets if each.spec.network == network]
        facts.nameservers = sorted({server for each in subnets for server in each.nameservers})
        facts.search_domains = sorted({each.domain for each in subnets if each.domain})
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


async def leave_set(scope: Scope, namespace: str, node_set: str | None, machine: str) -> None:
    """Tells the set that this machine was deleted, and not lost, so that it may make another."""

    def write(record: SetRecord) -> None:
        if machine in record.spec.members:
            record.spec.members[machine].id = None

    if node_set and (record := await scope.records.get(SetRecord, namespace, node_set)):
        await scope.records.update(record, write)
