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
        return False  # the rollout has taken the slot and run the hooks
    forced = operation.forced or server.machine.forced
    return await take_slot(scope, server.machine_record, operation.id, operation.type, forced=forced)


async def take_slot(scope: Scope, record: MachineRecord, occasion: str, purpose: str, *, forced: bool = False) -> bool:
    """Takes a slot of the budget or waits for one, and returns whether `before` hooks are due.

    A machine that is already down gets its slot at once. The slot is still recorded, in case the machine recovers.
    `record` is stored, with the caller's changes, just before the slot is taken.
    """
    namespace, facts = record.namespace, record.spec
    all_sets = await scope.kube.list_all(NodeSet, namespace)
    node_set = next((candidate for candidate in all_sets if candidate.name == facts.node_set), None)
    if node_set is None:
        return False
    name = facts.budget or budget_name(node_set)
    # Read before the machines, so that the write below conflicts if a slot is given back in between.
    budgets = await scope.records.list_all(BudgetRecord, namespace)
    found = next((stored for stored in budgets if stored.spec.name == name), None)
    found = found or await scope.records.get(
        BudgetRecord, namespace, name
    )  # the list leaves out one that is unreadable
    everyone = await read_members(scope.kube, namespace)
    asker = next((member for member in everyone if member.facts and member.facts.id == facts.id), None)
    if asker is None or not has_served(asker):
        return False
    known = {other.name for other in all_sets} | {member.facts.id for member in everyone if member.facts}
    slots = [taken for taken in found.spec.slots if known & {taken.id, taken.node_set}] if found else []
    own = next((taken for taken in slots if taken.id == facts.id), None)
    if own and own.occasion == occasion and facts.budget:
        await scope.kube.replace(record)
        return not forced and next_hook(node_set, own, "before") is not None

    budget = budget_of(node_set, all_sets, everyone)
    # Slots that were taken before a set changed its group count too.
    grouped = {grouped_set.name for grouped_set in budget.sets}
    earlier = [
        slot for stored in budgets if stored is not found for slot in stored.spec.slots if slot.node_set in grouped
    ]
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
        done=[] if gently else [f"before/{hook.name}" for hook in node_set.spec.disruption.hooks.before],
    )
    await scope.kube.replace(record.model_copy(update={"spec": facts.model_copy(update={"budget": name})}))
    slots = [*(taken for taken in slots if taken is not own), slot]
    if found:
        await scope.kube.replace(found.model_copy(update={"spec": found.spec.model_copy(update={"slots": slots})}))
    else:
        await scope.records.create(BudgetRecord, namespace, BudgetFacts(name=name, id=str(uuid4()), slots=slots))
    return next_hook(node_set, slot, "before") is not None


async def _ailing(scope: Scope, record: MachineRecord, members: list[Member]) -> set[str]:
    """The names of the members whose Nodes are unhealthy, among those in the same cluster as `record`'s machine."""
    if cluster := cluster_of(record.spec):
        with unless_cluster_is_gone():
            async with workload_cluster(scope, record.namespace, cluster) as kube:
                nodes = {node.name: node for node in await kube.list_all(Node)}
            return {
                member.name
                for member in members
                if member.facts and member.server and cluster_of(member.facts) == cluster
                if ailments(member.facts, member.server, nodes.get(member.facts.node or ""))
            }
    return set()


async def find_slot(scope: Scope, namespace: str, budget: str | None, machine_id: str) -> Slot | None:
    record = await scope.records.get(BudgetRecord, namespace, budget) if budget else None
    return next((slot for slot in record.spec.slots if slot.id == machine_id), None) if record else None


async def change_slot(
    scope: Scope, namespace: str, budget: str, slot: Slot, change: Callable[[Slot], Slot | None]
) -> None:
    """Applies `change` to the slot, unless another operation has taken it over. A result of None frees the slot."""
    for _ in range(RACES):
        if (record := await scope.records.get(BudgetRecord, namespace, budget)) is None:
            return
        if any(
            stored_slot.id == slot.id and stored_slot.occasion != slot.occasion for stored_slot in record.spec.slots
        ):
            raise Superseded("Another operation has the slot now.")
        changed = record.model_copy(deep=True)
        slots = (
            change(stored_slot) if stored_slot.id == slot.id else stored_slot for stored_slot in changed.spec.slots
        )
        changed.spec.slots = [kept for kept in slots if kept]
        with contextlib.suppress(Conflict):
            if not changed.spec.slots:
                await scope.kube.delete(record)  # in one write: after a crash nothing would delete an empty Record
            elif changed != record:
                await scope.kube.replace(changed)
            return
    raise Conflict(f"the Record of the budget {budget} keeps changing", 409)


async def orphan_follow_up(scope: Scope, node_set: NodeSet, facts: SetFacts, members: list[Member]) -> FollowUp | None:
    """Frees the slots of deleted or removed members, once their last hooks have run on a remaining member, if any."""
    namespace = node_set.namespace
    able = (
        member for member in members if member.install and is_free_for_follow_up(member) and not is_down(member, ())
    )
    removed = {member.facts.id for member in members if member.facts and member.is_removed}
    stand_in, known = next(able, None), {known_member.id for known_member in facts.members.values()} - removed
    for record in await scope.records.list_all(BudgetRecord, namespace):
        # A machine that the set still knows by its id was not deleted: its Record is on its way, in a move or restore.
        slots = [held for held in record.spec.slots if held.node_set == node_set.name and held.id not in known]
        holders = await asyncio.gather(*(scope.records.get(MachineRecord, namespace, held.machine) for held in slots))
        for slot, holder in zip(slots, holders, strict=True):
            if holder and holder.spec.id == slot.id and slot.id not in removed:
                continue
            if stand_in and next_hook(node_set, slot, "verify", "after"):
                names = {"namespace": namespace, "name": stand_in.name, "site": stand_in.site}
                return FollowUp(step=Step.VERIFY, budget=record.spec.name, subject=slot.id, **names)
            await change_slot(scope, namespace, record.spec.name, slot, lambda _: None)
    return None
