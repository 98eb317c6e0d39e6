"""What a member still needs after an operation, however that ended: its configuration, and its last hooks."""

from activities.fleet.budgets import change_slot, find_slot
from activities.runtime.definition import Scope, defn
from activities.runtime.marks import stop_if_paused, wait_for_pause_of
from activities.runtime.progress import note_end_of_pause
from temper.api.problems import Superseded, Waiting
from temper.clients import revisions
from temper.clients.sets import read_member, read_set
from temper.rules.fleet.budget import is_down, is_free_for_follow_up, next_hook
from temper.rules.fleet.drift import has_had
from temper.rules.machines.lifecycle import awaits_rollout
from temper.state.record import MachineRecord
from temper.state.work import FollowUp, Progress, Ref, Step


@defn
async def next_follow_up(scope: Scope, ref: Ref) -> FollowUp | None:
    if follow_up := await _due(scope, ref):
        await note_end_of_pause(scope, Progress(ref=ref))
    return follow_up


async def _due(scope: Scope, ref: Ref) -> FollowUp | None:
    record = await scope.records.get(MachineRecord, ref.namespace, ref.name)
    member = await read_member(scope.kube, ref.namespace, ref.name)
    if record is None or member is None:
        return None
    stop_if_paused(member.machine)
    if not is_free_for_follow_up(member):
        return None
    facts = record.spec
    node_set, set_facts = await read_set(scope.kube, ref.namespace, member.machine.node_set)
    if is_down(member, ()) or member.install is None or (node_set and set_facts is None):
        return None
    if node_set:
        wait_for_pause_of(node_set)
    place = {"namespace": ref.namespace, "name": ref.name, "site": member.site, "subject": facts.id}

    if facts.fresh:
        if set_facts and set_facts.revision:
            revision = await revisions.load(scope.kube, ref.namespace, set_facts.revision)
            if not all(has_had(member, service.name) for service in revision.services):
                return FollowUp(step=Step.CONFIGURE, **place)
        elif node_set and facts.service_failure:
            raise Waiting.of(awaits_rollout(facts.service_failure, node_set))
        facts.fresh, facts.configuring, facts.service_failure = False, False, None
        await scope.kube.replace(record)
        raise Superseded("The machine is configured, and its Node is to be uncordoned.")

    if facts.budget:
        if slot := await find_slot(scope, ref.namespace, facts.budget, facts.id):
            if node_set and next_hook(node_set, slot, "verify", "after"):
                return FollowUp(step=Step.VERIFY, budget=facts.budget, **place)
            await change_slot(scope, ref.namespace, facts.budget, slot, lambda _: None)
        facts.budget = None
        await scope.kube.replace(record)
    return None
