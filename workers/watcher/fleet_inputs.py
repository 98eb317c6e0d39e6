"""What the workflows of sets and rollouts depend on, and what a set adds to that of a machine."""

from temper.api.base import PRIORITY
from temper.api.core import ConfigMap, Secret
from temper.api.host_profile import HostProfile
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClass
from temper.api.node_rollout import NodeRollout
from temper.api.node_service import NodeService
from temper.api.node_set import NodeSet, ServiceRef
from temper.rules.fleet import removal
from temper.rules.fleet.budget import budget_name
from temper.rules.fleet.drift import has_release
from temper.rules.fleet.inventory import surroundings
from temper.rules.fleet.members import Member
from temper.rules.fleet.membership import usefulness
from temper.rules.fleet.registry_mirrors import MACHINE_CONFIG_NAME, MachineConfig
from temper.rules.fleet.revisions import all_services, sources_of
from temper.rules.fleet.rollout_progress import has_failed, holds
from temper.rules.fleet.rollout_targets import services_for
from temper.rules.fleet.status import hosts_config_map
from temper.state.class_record import ClassRecord
from temper.state.fleet_record import BatchState, BudgetRecord, RolloutFacts, RolloutRecord, SetFacts, SetRecord
from temper.state.record import MachineFacts, MachineRecord
from temper.state.service_record import ServiceRecord
from workers.watcher.view import View


def of_set(view: View, node_set: NodeSet, facts: SetFacts) -> object:
    namespace, members = node_set.namespace, view.members(node_set.namespace, node_set.name)
    given = [
        (other.name, {name: member.pre_provisioned for name, member in other.spec.members.items()})
        for other in view.all(NodeSet, namespace)
    ]
    slots = [
        (slot.id, (holder := view.record(MachineRecord, namespace, slot.machine)) and holder.spec.id)
        for budget in view.all(BudgetRecord, namespace)
        for slot in budget.spec.slots
        if slot.node_set == node_set.name
    ]
    return (
        _of_inputs(view, node_set, all_services(node_set)),
        [_of_member(member, facts) for member in members],
        _of_classes(view, namespace, members),
        _of_pins(view, namespace, members),
        # Another machine, or another set, may have a name or an address that this one wants.
        facts.member_faults and ([(other.name, other.spec) for other in view.all(MetalMachine, namespace)], given),
        [name for name, known in facts.members.items() if known.id is None],
        [slot for slot, holder in slots if slot != holder],
        facts.retired,
        has_release(facts, [member for member in members if member.name in facts.members]),
        _version(view.get(ConfigMap, namespace, hosts_config_map(node_set))),
    )


def _of_member(member: Member, of_set: SetFacts) -> object:
    machine, facts = member.machine, member.facts
    order = bool(of_set.unwanted or member.grace) and (
        (machine.metadata.annotations.get(PRIORITY), usefulness(member, of_set)),
        (member.name in of_set.unwanted or member.grace) and _of_removal(member),
    )
    own = machine.metadata.uid, machine.metadata.generation, machine.deleting, machine.paused
    return own, order, facts and (facts.id, facts.addresses), surroundings(member)


def _of_removal(member: Member) -> object:
    """The last hooks of a removal need the power-off, and the grace a server that stays off."""
    power = member.is_removed and member.server and member.server.power
    return (
        removal.obstacle(member),
        member.grace is not None,
        member.is_removed,
        power,
        member.server and member.server.epoch,
    )


def _version(found: ConfigMap | Secret | MachineConfig | None) -> object:
    return found and (found.metadata.uid, found.metadata.resource_version)


def _of_inputs(view: View, node_set: NodeSet, refs: list[ServiceRef]) -> object:
    namespace, registries = node_set.namespace, node_set.spec.registries
    services = {ref.name: found.spec for ref in refs if (found := view.get(NodeService, namespace, ref.name))}
    sources = [_version(view.source(namespace, source)) for source in sources_of(node_set, services.values())]
    mirrors = registries and registries.open_shift and view.get(MachineConfig, "", MACHINE_CONFIG_NAME)
    readings = [read.spec for name in services if (read := view.record(ServiceRecord, namespace, name))]
    faults = [found.fault for name in services if (found := view.get(NodeService, namespace, name)) and found.fault]
    return services, sources, _version(mirrors or None), *readings, *faults


def _of_classes(view: View, namespace: str, members: list[Member]) -> object:
    names = sorted({member.machine.spec.machine_class for member in members})
    return [(found := view.get(MachineClass, namespace, name)) and (found.fault or found.spec) for name in names]


def _of_pins(view: View, namespace: str, members: list[Member]) -> object:
    names = sorted({member.machine.spec.machine_class for member in members})
    records = (view.record(ClassRecord, namespace, name) for name in names)
    return [record and record.spec.verdict and record.spec.verdict.pinned for record in records]


def of_rollout(view: View, rollout: NodeRollout, facts: RolloutFacts) -> object:
    namespace = rollout.namespace
    if facts.outcome:
        return facts.outcome
    if not facts.started:
        return [*(_of_planned_set(view, rollout, name) for name in rollout.spec.node_sets), *facts.sites_read]
    assert facts.plan
    batches = [batch for batch in facts.plan.batches if BatchState.PLANNED < batch.state < BatchState.DONE]
    members = [
        (member, batch.disruptive)
        for batch in batches
        for name in batch.machines
        if (member := view.member(namespace, name))
    ]
    disrupted = [member for member, disruptive in members if disruptive]
    return (
        (facts.cancelled, facts.paused, facts.resumed_after, has_failed(facts)),
        [found for member, disruptive in members if (found := _of_target(member, facts, disruptive=disruptive))],
        (_of_classes(view, namespace, disrupted), _of_pins(view, namespace, disrupted)),
        [
            (found := view.get(NodeSet, namespace, name)) and (found.paused, found.deleting)
            for name in facts.spec.node_sets
        ],
        [_slots(view, namespace, name) for name in facts.spec.node_sets if disrupted],
    )


def _of_planned_set(view: View, rollout: NodeRollout, name: str) -> object:
    namespace = rollout.namespace
    node_set, record = view.get(NodeSet, namespace, name), view.record(SetRecord, namespace, name)
    if node_set is None or record is None:
        return None
    members = view.members(namespace, name)
    return (
        (node_set.metadata.generation, node_set.paused, record.spec.generation, record.spec.members),
        _of_inputs(view, node_set, services_for(rollout.spec, node_set)),
        (_of_classes(view, namespace, members), _of_pins(view, namespace, members)),
        [
            (_standing(member), member.install, member.facts and (member.facts.applied, member.facts.handled is None))
            for member in members
        ],
        *([_of_hardware(view, namespace, members)] if rollout.spec.hardware else []),
    )


def _of_hardware(view: View, namespace: str, members: list[Member]) -> object:
    return [(profile.spec, profile.fault) for profile in view.all(HostProfile, namespace)], [
        (host.metadata.labels, host.spec, server.survey, server.hardware, server.note and server.note.problem)
        for member in members
        if (host := member.host) and (server := member.server)
    ]


def _of_target(member: Member, rollout: RolloutFacts, *, disruptive: bool) -> object:
    """Nothing, for a machine that is only being configured: a large batch must not wake its own workflow."""
    facts = member.facts
    foreign = facts and facts.reservation and facts.reservation.id != rollout.id and facts.reservation
    if facts and (disruptive or foreign or facts.configuring or member.operation):
        return _standing(member), foreign, facts.configuring, facts.fresh, facts.budget
    return None


def _standing(member: Member) -> object:
    machine, host, server = member.machine, member.host, member.server
    sickness = server.claim.sickness if server and server.claim else None
    return (
        (machine.name, machine.deleting, machine.paused, machine.protected, machine.node_set),
        host and (host.paused, host.protected, host.in_maintenance),
        server and (server.epoch, server.hold, server.operation and server.operation.failure),
        sickness and sickness.failed,
        member.note and member.note.problem,
    )


def _slots(view: View, namespace: str, set_name: str | None) -> object:
    node_set = view.get(NodeSet, namespace, set_name) if set_name else None
    if node_set is None:
        return None
    budget = view.record(BudgetRecord, namespace, budget_name(node_set))
    return node_set.spec.disruption, budget and [slot.id for slot in budget.spec.slots]


def of_membership(view: View, machine: MetalMachine, facts: MachineFacts, *, awaits_slot: bool) -> object:
    namespace, name, reservation = machine.namespace, machine.node_set, facts.reservation
    holder = view.record(RolloutRecord, namespace, reservation.rollout) if reservation else None
    reserved = reservation and holds(holder.spec if holder else None, reservation, machine.name)
    follow_up = None
    if name and (facts.fresh or facts.budget):
        node_set, record = view.get(NodeSet, namespace, name), view.record(SetRecord, namespace, name)
        hooks = node_set and facts.budget and _of_inputs(view, node_set, all_services(node_set))
        follow_up = node_set and (node_set.metadata.generation, node_set.paused), record and record.spec.revision, hooks
    return name, reserved, facts.fresh, facts.budget, follow_up, awaits_slot and _slots(view, namespace, name)
