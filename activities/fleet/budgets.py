"""Takes and gives back slots of a disruption budget. Its Record is the lock."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import replace
from uuid import uuid4

from activities.nodes.clusters import unless_cluster_is_gone, workload_cluster
from activities.operations.guard import load_server
from activities.runtime.definition import Scope, defn
from temper.api.base import now
from temper.api.core import Node
from temper.api.node_set import NodeSet
from temper.api.problems import Polling, Superseded
from temper.clients.kubernetes import Conflict
from temper.clients.records import RACES
from temper.clients.sets import budget_of, read_members
from temper.rules.fleet.budget import budget_name, has_served, is_down, is_free_for_follow_up, next_hook
from temper.rules.fleet.members import Member
from temper.rules.machines.health import ailments
from temper.rules.machines.repair import cluster_of
from temper.state.fleet_record import BudgetFacts, BudgetRecord, SetFacts, Slot
from temper.state.record import MachineRecord
from temper.state.work import FollowUp, Job, Step


@defn
async def await_slot(scope: Scope, job: Job) -> bool:
    """Returns whether hooks are to run before the machine is disturbed."""
    server = await load_server(scope, job)
    operation, reservation = server.operation, server.machine_record.spec.reservation
    if operation.committed:
        return False
    if reservation and operation.asked_by == reservation.asker:
        return False  # the rollout has seen to both
    forced = operation.forced or server.machine.forced
    return await take_slot(scope, server.machine_record, operation.id, operation.type, forced=forced)


async def take_slot(scope: Scope, record: MachineRecord, occasion: str, purpose: str, *, forced: bool = False) -> bool:
    """A machine that is down already gets its slot at once. It is still noted, in case the machine recovers.

    `record` is stored, with what the caller has changed in it, just before the slot is taken.
    """
    namespace, facts = record.namespace, record.spec
    all_sets = await scope.kube.list_all(NodeSet, namespace)
    node_set = next((each for each in all_sets if each.name == facts.node_set), None)
    if node_set is None:
        return False
    name = facts.budget or budget_name(node_set)
    # Before the machines are read: whoever gave a slot back since then has left a newer Record.
    budgets = await scope.records.list_all(BudgetRecord, namespace)
    found = next((each for each in budgets if each.spec.name == name), None)
    found = found or await scope.records.get(
        BudgetRecord, namespace, name
    )  # the list leaves out one that is unreadable
    everyone = await read_members(scope.kube, namespace)
    asker = next((each for each in everyone if each.facts and each.facts.id == facts.id), None)
    if asker is None or not has_served(asker):
        return False
    known = {each.name for each in all_sets} | {each.facts.id for each in everyone if each.facts}
    slots = [each for each in found.spec.slots if known & {each.id, each.node_set}] if found else []
    own = next((each for each in slots if each.id == facts.id), None)
    if own and own.occasion == occasion and facts.budget:
        await scope.kube.replace(record)
        return not forced and next_hook(node_set, own, "before") is not None

    budget = budget_of(node_set, all_sets, everyone)
    # Slots that were taken before a set changed its group count too.
    grouped = {each.name for each in budget.sets}
    earlier = [slot for each in budgets if each is not found for slot in each.spec.slots if slot.node_set in grouped]
    budget = replace(budget, slots=slots + earlier)
    budget = replace(budget, ailing=() if forced else await _ailing(scope, record, budget.members))
    if not forced and (problem := budget.obstacle(asker)):
        raise Polling.of(problem)
    gently = not forced and not is_down(asker, budget.ailing)
    slot = Slot(
        machine=facts.name,
        id=facts.id,
        node_set=node_set.name,
        domain=asker.domain(*budget.topology_keys),
        occasion=occasion,
        purpose=purpose,
        since=now(),
        hooks=gently or bool(own and own.hooks),
        done=[] if gently else [f"before/{each.name}" for each in node_set.spec.disruption.hooks.before],
    )
    await scope.kube.replace(record.model_copy(update={"spec": facts.model_copy(update={"budget": name})}))
    slots = [*(each for each in slots if each is not own), slot]
    if found:
        await scope.kube.replace(found.model_copy(update={"spec": found.spec.model_copy(update={"slots": slots})}))
    else:
        await scope.records.create(BudgetRecord, namespace, BudgetFacts(name=name, id=str(uuid4()), slots=slots))
    return next_hook(node_set, slot, "before") is not None


async def _ailing(scope: Scope, record: MachineRecord, members: list[Member]) -> set[str]:
    """Of those in the same cluster as the machine that asks."""
    if cluster := cluster_of(record.spec):
        with unless_cluster_is_gone():
            async with workload_cluster(scope, record.namespace, cluster) as kube:
                nodes = {each.name: each for each in await kube.list_all(Node)}
            return {
                each.name
                for each in members
                if each.facts and each.server and cluster_of(each.facts) == cluster
                if ailments(each.facts, each.server, nodes.get(each.facts.node or ""))
            }
    return set()


async def find_slot(scope: Scope, namespace: str, budget: str | None, machine_id: str) -> Slot | None:
    record = await scope.records.get(BudgetRecord, namespace, budget) if budget else None
    return next((each for each in record.spec.slots if each.id == machine_id), None) if record else None


async def change_slot(
    scope: Scope, namespace: str, budget: str, slot: Slot, change: Callable[[Slot], Slot | None]
) -> None:
    """Only while it is still held for the same occasion. None gives it back."""
    for _ in range(RACES):
        if (record := await scope.records.get(BudgetRecord, namespace, budget)) is None:
            return
        if any(each.id == slot.id and each.occasion != slot.occasion for each in record.spec.slots):
            raise Superseded("Another operation has the slot now.")
        changed = record.model_copy(deep=True)
        slots = (change(each) if each.id == slot.id else each for each in changed.spec.slots)
        changed.spec.slots = [each for each in slots if each]
        with contextlib.suppress(Conflict):
            if not changed.spec.slots:
                await scope.kube.delete(record)  # in one write, since nothing would come back for an empty Record
            elif changed != record:
                await scope.kube.replace(changed)
            return
    raise Conflict(f"the Record of the budget {budget} keeps changing", 409)


async def orphan_follow_up(scope: Scope, node_set: NodeSet, facts: SetFacts, members: list[Member]) -> FollowUp | None:
    """The slot of a member that has been deleted or removed. Its last hooks run on one that stays, if there is any."""
    namespace = node_set.namespace
    able = (each for each in members if each.install and is_free_for_follow_up(each) and not is_down(each, ()))
    removed = {member.facts.id for member in members if member.facts and member.is_removed}
    stand_in, known = next(able, None), {each.id for each in facts.members.values()} - removed
    for record in await scope.records.list_all(BudgetRecord, namespace):
        # A machine that the set still knows by its id was not deleted: its Record is on its way, in a move or restore.
        slots = [each for each in record.spec.slots if each.node_set == node_set.name and each.id not in known]
        holders = await asyncio.gather(*(scope.records.get(MachineRecord, namespace, each.machine) for each in slots))
        for slot, holder in zip(slots, holders, strict=True):
            if holder and holder.spec.id == slot.id and slot.id not in removed:
                continue
            if stand_in and next_hook(node_set, slot, "verify", "after"):
                names = {"namespace": namespace, "name": stand_in.name, "site": stand_in.site}
                return FollowUp(step=Step.VERIFY, budget=record.spec.name, subject=slot.id, **names)
            await change_slot(scope, namespace, record.spec.name, slot, lambda _: None)
    return None
