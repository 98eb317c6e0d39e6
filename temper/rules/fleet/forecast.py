"""What Temper would go on to do with a namespace, by the rules that its workflows follow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from pydantic import Field

from temper.api.base import Model, Resource
from temper.api.host import FoundGpu, Hardware
from temper.api.machine import MetalMachine, MetalMachineSpec
from temper.api.machine_class import ErasePolicy, MachineClassSpec
from temper.api.node_rollout import NodeRollout
from temper.api.node_set import MemberSpec, NodeSet
from temper.api.problems import ROUTINE, Waiting
from temper.rules.fleet import drift, membership, removal, rollout_plan, rollout_targets, value_changes
from temper.rules.fleet.inventory import surroundings
from temper.rules.fleet.members import Member, natural_order
from temper.rules.hosts import raid
from temper.rules.hosts.choice import Candidate, Demand, choose_host
from temper.rules.hosts.data_disks import unplaced
from temper.rules.hosts.profiles import profile_of
from temper.rules.hosts.registration import released
from temper.rules.machines.lifecycle import pause_of, restraint
from temper.rules.machines.repair import ERASED
from temper.rules.manifests import merged
from temper.state.claim import Claim
from temper.state.fleet_record import MemberFacts, RolloutPlan, SetFacts, ValueChange
from temper.state.install import Parts
from temper.state.record import HostFacts
from temper.state.revision import Revision


class Fate(StrEnum):
    ERASED = "Erased"
    REINSTALLED = "Reinstalled"
    REMOVED = "Removed"
    KEPT = "Kept"
    INSTALLED = "Installed"
    WAITING = "Waiting"
    POWERED_OFF = "PoweredOff"
    POWERED_ON = "PoweredOn"
    REBOOTED = "Rebooted"
    CONFIGURED = "Configured"
    OUT_OF_DATE = "OutOfDate"
    UP_TO_DATE = "UpToDate"


_UNDONE = {
    Fate.ERASED: (Fate.KEPT, "It is wanted again, and keeps its disk."),
    Fate.REMOVED: (Fate.KEPT, "It is wanted again."),
    Fate.POWERED_OFF: (Fate.POWERED_ON, "Its Host's maintenance ends."),
    Fate.OUT_OF_DATE: (Fate.UP_TO_DATE, "It matches its set and its class again."),
}
_NAMES = {"namespace", "machine", "host", "zone"}


class Effect(Model):
    namespace: str
    machine: str
    effect: Fate
    host: str | None = None
    zone: str | None = None
    destroys_data: bool = False
    detail: str
    held_back: str | None = None
    """What it waits for a person to lift, such as a pause."""
    changes: list[ValueChange] = Field(default_factory=list)


@dataclass(frozen=True)
class SetState:
    node_set: NodeSet
    facts: SetFacts
    revision: Revision | None
    """Absent if an input is at fault."""


@dataclass(frozen=True)
class Fleet:
    members: list[Member]
    """Every machine, whether or not a set has it."""
    pool: list[Candidate]
    sets: list[SetState]
    classes: dict[str, MachineClassSpec]
    pins: dict[str, Parts] = field(default_factory=dict)
    rollouts: list[tuple[NodeRollout, RolloutPlan]] = field(default_factory=list)
    """Those that have not ended."""
    boots_on: dict[str, Sequence[str] | None] = field(default_factory=dict)
    """For each class, where its image boots."""


def news(before: Fleet, after: Fleet) -> list[Effect]:
    """What would happen anyway is left out, unless it has been held back until now."""
    anyway, then = forecast(before), forecast(after)

    def gist(effect: Effect) -> str:
        is_guess = effect.effect in (Fate.INSTALLED, Fate.WAITING)
        return effect.model_dump_json(
            include={"machine", "effect"} if is_guess else None, exclude={"zone", "held_back"}
        )

    known, fates = {gist(effect): effect for effect in anyway}, {(effect.machine, effect.effect) for effect in then}
    leaving = {machine for machine, fate in fates if fate in (Fate.ERASED, Fate.REMOVED)}
    found = [
        effect
        for effect in then
        if (same := known.get(gist(effect))) is None or (same.held_back and not effect.held_back)
    ]
    for effect in anyway:
        if effect.effect in _UNDONE and (effect.machine, effect.effect) not in fates and effect.machine not in leaving:
            fate, detail = _UNDONE[effect.effect]
            found.append(Effect(**effect.model_dump(include=_NAMES), effect=fate, detail=detail))
    return sorted(found, key=lambda effect: (list(Fate).index(effect.effect), natural_order(effect.machine)))


def forecast(fleet: Fleet) -> list[Effect]:
    effects = [_deleted(fleet, member) for member in fleet.members if member.machine.deleting]
    coming = {member.name: member.machine for member in fleet.members if _awaits_server(member)}
    for state in fleet.sets:
        changes = _decide(fleet, state)
        effects += [
            _unwanted(fleet, state, changes, member) for member in fleet.members if member.name in changes.unwanted
        ]
        coming |= {machine.name: machine for machine in changes.create}
        for machine, patch in changes.edit:
            spec = MetalMachineSpec.model_validate(merged(machine.spec.to_json(), patch))
            coming |= {machine.name: machine.model_copy(update={"spec": spec})} if machine.name in coming else {}
    leaving = {effect.machine for effect in effects}
    effects += _installs(fleet, [machine for name, machine in coming.items() if name not in leaving], leaving)
    for member in fleet.members:
        effects += _of_the_installed(fleet, member) if member.install and member.name not in leaving else ()
    return effects + list(_rolled_out(fleet))


def _effect(member: Member, fate: Fate, detail: str, **more: object) -> Effect:
    host = Candidate(member.host, member.server) if member.host else None
    place = {"host": host.host.name, "zone": host.zone or None} if host else {}
    names = {"namespace": member.machine.namespace, "machine": member.name}
    return Effect.model_validate({"effect": fate, "detail": detail} | names | place | more)


def _awaits_server(member: Member) -> bool:
    machine, has_had_one = member.machine, member.facts.bound if member.facts else member.machine.id is not None
    return not (member.server or has_had_one or machine.spec.pre_provisioned or machine.deleting)


def _decide(fleet: Fleet, state: SetState) -> membership.Changes:
    node_set = state.node_set
    if node_set.deleting and node_set.spec.deletion_policy == "Retain":
        return membership.Changes()
    others = [other.node_set for other in fleet.sets if other is not state]
    changes = membership.decide(node_set, state.facts, fleet.members, others)
    if remade := {machine.name for machine in changes.delete} - set(changes.unwanted):  # they had no server yet
        facts = state.facts.model_copy(
            update={"members": state.facts.members | dict.fromkeys(remade, MemberFacts(recreate=True))}
        )
        return membership.decide(
            node_set, facts, [member for member in fleet.members if member.name not in remade], others
        )
    return changes


def _deleted(fleet: Fleet, member: Member, lead: str = "It is deleted", limit: ErasePolicy | None = None) -> Effect:
    snapshot = member.facts.class_snapshot if member.facts else None
    class_spec = fleet.classes.get(member.machine.spec.machine_class, snapshot)
    install = member.server.install if member.server else None
    if install is None or not install.on_disk or class_spec is None:
        return _effect(member, Fate.REMOVED, f"{lead}. No disk is touched.")
    if member.machine.protected or (member.host and member.host.protected):
        return _effect(member, Fate.REMOVED, f"{lead}, but it is protected, so its server is left as it is.")
    policy = limit or member.machine.confirmed_erase or class_spec.erase.on_release
    fate = Fate.REMOVED if policy == "None" else Fate.ERASED
    # Even a disk that is not erased may be written over by the next install.
    held_back = _pause_among(member.machine, member.host)
    return _effect(member, fate, f"{lead}, with {ERASED[policy]}.", destroys_data=True, held_back=held_back)


def _pause_among(*resources: Resource | None) -> str | None:
    return next((pause_of(resource).message for resource in resources if resource and resource.paused), None)


def _unwanted(fleet: Fleet, state: SetState, changes: membership.Changes, member: Member) -> Effect:
    node_set = state.node_set
    if changes.proposal and member.name in changes.proposal.remove:
        lead = f"After `temper set approve {node_set.name}` it is deleted"
    elif membership.gets_grace(node_set, state.facts, member):
        lead = f"It is drained and powered off, and deleted {node_set.spec.removal_grace} later"
    else:
        lead = "It is deleted at once"
    effect = _deleted(fleet, member, lead, state.facts.members[member.name].erase)
    obstacle = removal.obstacle(member) if membership.gets_grace(node_set, state.facts, member) else None
    lasting = obstacle.message if obstacle and obstacle.reason not in ROUTINE else None
    return effect.model_copy(update={"held_back": effect.held_back or _pause_among(node_set) or lasting})


def _installs(fleet: Fleet, machines: list[MetalMachine], leaving: set[str]) -> Iterator[Effect]:
    """Machines claim side by side, so two may get each other's Host."""
    pool = {candidate.host.name: _as_if_registered(candidate) for candidate in fleet.pool}
    reserved = frozenset(machine.spec.host for machine in machines if machine.spec.host)
    sites = frozenset(candidate.host.spec.site for candidate in fleet.pool)
    in_vain: dict[str, str] = {}  # a thousand machines may ask for the same, and the pool only shrinks
    returning = unplaced(machines, (candidate.facts for candidate in pool.values()))
    for machine in sorted(machines, key=lambda machine: natural_order(machine.name)):
        class_spec = fleet.classes.get(machine.spec.machine_class)
        if machine.spec.pre_provisioned:
            yield _effect(Member(machine), Fate.CONFIGURED, "It joins its set, and is not installed.")
        elif class_spec is None or machine.paused or machine.protected:
            why = (
                "It is paused or protected."
                if class_spec
                else f"There is no MachineClass {machine.spec.machine_class}."
            )
            yield _effect(Member(machine), Fate.WAITING, why)
        elif (asked := f"{machine.node_set} {machine.spec}") in in_vain and machine.name not in returning:
            yield _effect(Member(machine), Fate.WAITING, in_vain[asked])
        else:
            boots_on = fleet.boots_on.get(machine.spec.machine_class)
            effect = _install(Demand(machine, class_spec, sites, reserved, boots_on, returning), pool, leaving)
            returning.pop(machine.name, None)
            in_vain |= {asked: effect.detail} if effect.effect == Fate.WAITING else {}
            node_set = next((state.node_set for state in fleet.sets if state.node_set.name == machine.node_set), None)
            yield effect.model_copy(update={"held_back": None if machine.metadata.uid else _pause_among(node_set)})


def _install(demand: Demand, pool: dict[str, Candidate], leaving: set[str]) -> Effect:
    """Changes `pool`: the Host is claimed."""
    machine = demand.machine
    try:
        chosen = choose_host(demand, list(pool.values()))
    except Waiting:
        try:
            chosen = choose_host(demand, [_once_left(candidate, leaving) for candidate in pool.values()])
        except Waiting as waiting:
            return _effect(Member(machine), Fate.WAITING, waiting.problem.message)
    facts = pool[chosen.host.name].facts
    assert facts
    claim = Claim(machine=machine.name, id="", machine_class=machine.spec.machine_class)
    pool[chosen.host.name] = replace(chosen, facts=facts.model_copy(update={"claim": claim}))
    overwrites = bool(facts.take_over or facts.leftover)
    details = [
        f"From MachineClass {machine.spec.machine_class}",
        *([f"once machine {facts.claim.machine} has left"] if facts.claim else []),
        *["if the new Host passes its checks"] * (not facts.id),
        *["over what is on its root disk"] * overwrites,
    ]
    return _effect(
        Member(machine, host=chosen.host), Fate.INSTALLED, f"{', '.join(details)}.", destroys_data=overwrites
    )


def _as_if_registered(candidate: Candidate) -> Candidate:
    """A Host that is only being created is taken to have all the hardware that is asked for."""
    host = candidate.host
    if candidate.facts or host.id:
        return candidate
    hardware = Hardware(uuid="", serial=host.spec.serial, cpus=2**31, memory="1000Ti", gpus=[FoundGpu()] * 64)
    return Candidate(host, HostFacts(name=host.name, id="", hardware=hardware, access=""), candidate.profiles)


def _once_left(candidate: Candidate, leaving: set[str]) -> Candidate:
    facts = candidate.facts
    return (
        replace(candidate, facts=released(facts))
        if facts and facts.claim and facts.claim.machine in leaving
        else candidate
    )


def _of_the_installed(fleet: Fleet, member: Member) -> Iterator[Effect]:
    name, claim = member.machine.spec.machine_class, member.server.claim if member.server else None
    class_spec = fleet.classes.get(name)
    if member.host and member.host.in_maintenance:
        yield _effect(member, Fate.POWERED_OFF, "It is drained and powered off, for its Host's maintenance.")
    elif class_spec and class_spec.health.repair == "Reimage" and claim and claim.sickness and claim.sickness.failed:
        problem = restraint(member.machine, member.host, destructive=True) if member.host else None
        detail, held_back = "It is Failed, and its class may repair it so.", problem.message if problem else None
        yield _effect(member, Fate.REINSTALLED, detail, destroys_data=True, held_back=held_back)

    state = next((state for state in fleet.sets if state.node_set.name == member.machine.node_set), None)
    state = state if state and not state.node_set.deleting else None
    spec = state.node_set.spec if state else None
    wanted = (spec.members.get(member.name) or MemberSpec()).machine_class or spec.machine_class if spec else None
    pin, known = fleet.pins.get(name, {}), {entry.digest: entry.values for entry in state.facts.values} if state else {}
    why = drift.class_changes(member, wanted, {name: drift.class_parts(class_spec) | pin} if class_spec else {})
    changes = (
        value_changes.of_class(member, class_spec, pin, known | value_changes.class_values(class_spec))
        if class_spec
        else []
    )
    if state and state.revision:
        why += drift.config_changes(state.revision.fingerprint, member, surroundings(member))
        changes += value_changes.of_services(state.revision.fingerprint, member, known | state.revision.shown)
    elif state:
        why.append("an input of its set, which is missing or invalid")
    if why:
        yield _effect(member, Fate.OUT_OF_DATE, f"What differs: {', '.join(why)}.", changes=changes)


def _rolled_out(fleet: Fleet) -> Iterator[Effect]:
    for rollout, plan in fleet.rollouts:
        spec, has_started = rollout.spec, rollout.status is not None and rollout.status.started is not None
        is_agreed = has_started or spec.plan == plan.digest or not rollout_plan.needs_approval(spec)
        detail = f"By the rollout {rollout.name}{'' if is_agreed else ', once that is approved'}."
        sets = [state.node_set for state in fleet.sets if state.node_set.name in spec.node_sets]
        due = {name for name, target in plan.targets.items() if target.state == "Pending" and not spec.check}
        disturbed = {"Reimage": Fate.REINSTALLED, "Reboot": Fate.REBOOTED}.get(spec.disruption, Fate.CONFIGURED)
        disrupted = plan.disrupted
        unread = set() if has_started else _with_unread_raid(fleet, rollout, plan)
        for member in (member for member in fleet.members if member.name in due or member.name in unread):
            fate, said = disturbed if member.name in disrupted and member.server else Fate.CONFIGURED, detail
            if member.name in unread:
                fate, said = Fate.REINSTALLED, f"{detail} Its RAID may differ, and the drives that takes be ERASED."
            elif plan.targets[member.name].raid:
                said = f"{detail} Its RAID is changed, and every drive that this takes is ERASED."
            held_back = _pause_among(rollout, *sets, member.machine, member.host)
            yield _effect(member, fate, said, destroys_data=fate == Fate.REINSTALLED, held_back=held_back)


def _with_unread_raid(fleet: Fleet, rollout: NodeRollout, plan: RolloutPlan) -> set[str]:
    """No BMC is read for a profile until that is applied, so these machines are not in the plan yet."""
    spec, profiles = rollout.spec, fleet.pool[0].profiles if fleet.pool else ()
    if not spec.hardware or spec.disruption != "Reimage" or spec.check:
        return set()
    return {
        member.name
        for member in fleet.members
        if member.machine.node_set in spec.node_sets and rollout_targets.is_asked_for(spec, member.name)
        if member.name not in plan.left_out and member.host and member.server
        if raid.may_turn_out_to_change(member.host, member.server, profile_of(member.host, profiles))
    }
