"""Which machines a set creates, edits, removes and deletes."""

import itertools
import re
from dataclasses import dataclass, field
from datetime import datetime

from pydantic import ValidationError

from temper.api.base import CONFIRMED, FINALIZER, PRIORITY, SET, Json, Metadata, Resource, digest
from temper.api.fields import ip_or_name, seconds, share_of
from temper.api.machine import LEFT_ALONE, MetalMachine, MetalMachineSpec, Phase
from temper.api.machine_class import ErasePolicy
from temper.api.node_set import MemberSpec, NodeSet
from temper.api.problems import Problem, Reason
from temper.rules import trail
from temper.rules.fleet import removal
from temper.rules.fleet.budget import has_served
from temper.rules.fleet.drift import config_changes, has_had
from temper.rules.fleet.members import Member, natural_order
from temper.rules.hosts.erasure import at_most
from temper.rules.hosts.identity import namespace_flag
from temper.rules.nodes.drain import listing
from temper.state.fleet_record import MemberFacts, Proposal, SetFacts
from temper.state.record import Entry

USUAL_PRIORITY = 3
HOST_NAME = re.compile(r"(?=.{1,63}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_EDITABLE = ("preProvisioned", "hostSelector", "site", "addresses")


@dataclass
class Changes:
    names: list[str] = field(default_factory=list)
    """All members from now on, with those that are still to go."""
    create: list[MetalMachine] = field(default_factory=list)
    edit: list[tuple[MetalMachine, Json]] = field(default_factory=list)
    delete: list[MetalMachine] = field(default_factory=list)
    remove: list[Member] = field(default_factory=list)
    """To be drained and powered off."""
    in_grace: list[Member] = field(default_factory=list)
    """Off, and to be deleted when their grace is over."""
    take_back: list[Member] = field(default_factory=list)
    held_up: list[Resource] = field(default_factory=list)
    """Paused machines and Hosts, which keep a member from following the set."""
    wanted: list[str] = field(default_factory=list)
    unwanted: list[str] = field(default_factory=list)
    proposal: Proposal | None = None
    faults: list[Problem] = field(default_factory=list)


def number_of(node_set: NodeSet, name: str) -> int | None:
    found = re.fullmatch(rf"{re.escape(node_set.name)}-(0|[1-9][0-9]*)", name)
    return int(found[1]) if found else None


def decide(node_set: NodeSet, facts: SetFacts, everyone: list[Member], other_sets: list[NodeSet]) -> Changes:
    """`everyone`: all machines of the namespace. One that the set never wanted is never deleted, whatever its label."""
    present = {member.name: member for member in everyone}
    ours = [member for member in everyone if member.machine.node_set == node_set.name and member.name in facts.members]
    wanted = [] if node_set.deleting else _wanted(node_set, facts, ours, present)
    changes, lost = Changes(wanted=wanted), []
    for name in wanted:
        member = present.get(name)
        if member and member.grace and member.machine.node_set == node_set.name and not member.machine.deleting:
            _append_unless_paused(member, changes.take_back, changes)
        spec = _machine_spec(node_set, name, member, everyone, other_sets)
        if isinstance(spec, str):
            changes.faults.append(_fault(f"Member {name} {spec}"))
        elif member and member.machine.paused:
            _add_spec_changes(node_set, member, spec, withheld := Changes())
            changes.held_up += [member.machine] if withheld.edit or withheld.delete else []
        elif member:
            _add_spec_changes(node_set, member, spec, changes)
        elif name in facts.members and facts.members[name].id:
            lost.append(name)
        else:
            metadata = Metadata(name=name, namespace=node_set.namespace, labels={SET: node_set.name})
            changes.create.append(MetalMachine(metadata=metadata, spec=spec))
    joining = [name for name in wanted if name in present and present[name].machine.node_set == node_set.name]
    names = {*(member.name for member in ours), *(machine.name for machine in changes.create), *joining, *lost}
    changes.names = sorted(names, key=natural_order)

    unwanted = [member for member in ours if member.name not in wanted and not member.machine.deleting]
    unwanted.sort(key=lambda member: _removal_order(member, facts))
    changes.unwanted = [member.name for member in unwanted]
    held_back = [] if node_set.deleting or not _is_bulk(unwanted, ours, facts) else changes.unwanted
    if not held_back:
        _add_removals(node_set, facts, unwanted, ours, changes)
    for member in unwanted:
        if member.is_removed and member.machine not in changes.delete:
            _append_unless_paused(member, changes.in_grace, changes)
    changes.proposal = Proposal(remove=held_back, recreate=lost) if held_back or lost else None
    return changes


def _paused(member: Member) -> list[Resource]:
    return [resource for resource in (member.machine, member.host) if resource and resource.paused]


def _append_unless_paused(member: Member, due: list[Member], changes: Changes) -> None:
    """Appends the member to `due`. If its machine or Host is paused, adds that to `changes.held_up` instead."""
    changes.held_up += _paused(member)
    if not _paused(member):
        due.append(member)


def _wanted(node_set: NodeSet, facts: SetFacts, ours: list[Member], present: dict[str, Member]) -> list[str]:
    """A member that is being deleted keeps its place until it has gone, so that its number is the next to be used."""

    def is_numbered(name: str) -> bool:
        return number_of(node_set, name) is not None

    # Members that were chosen for removal stay chosen, even if another member stops Running for a while.
    chosen = set() if facts.proposal and facts.proposal.remove else set(facts.unwanted)
    staying = [member for member in ours if not member.machine.deleting]
    staying.sort(
        key=lambda member: (
            not member.is_removed,
            member.grace is None,
            member.name not in chosen,
            _removal_order(member, facts),
        ),
        reverse=True,
    )
    leaving = sorted((member.name for member in ours if member.machine.deleting), key=natural_order)
    absent = [name for name in facts.members if name not in present]
    taken = {member.name for member in ours} | {
        name for name in absent if facts.members[name].id or facts.members[name].recreate
    }
    missing = [*sorted(taken.intersection(absent), key=natural_order), *leaving]
    # One that is being deleted drops out of `unwanted`, but what was noted of its erase stays.
    given_up = {name for name in missing if name in facts.unwanted or facts.members[name].erase}
    labelled = [member for member in present.values() if member.machine.node_set == node_set.name]
    left_behind = [member for member in labelled if member.name not in facts.members and not member.machine.deleting]
    left_behind.sort(key=lambda member: natural_order(member.name))
    taken |= {member.name for member in left_behind}
    held = [
        *(member.name for member in staying if not member.grace),
        *(name for name in missing if name not in present and name not in given_up),
        *(member.name for member in left_behind if not member.grace),
        *(member.name for member in (*staying, *left_behind) if member.grace),
        *(name for name in leaving if name not in given_up),
        *(name for name in missing if name in given_up),
    ]
    unused = itertools.filterfalse(taken.__contains__, (f"{node_set.name}-{number}" for number in itertools.count()))
    numbered = itertools.islice(itertools.chain(filter(is_numbered, held), unused), node_set.spec.replicas)
    return [*numbered, *itertools.filterfalse(is_numbered, node_set.spec.members)]


def _removal_order(member: Member, facts: SetFacts) -> tuple[int, tuple[bool, ...], int]:
    """A sort key: the member with the lowest is removed first."""
    try:
        priority = int(member.machine.metadata.annotations.get(PRIORITY, USUAL_PRIORITY))
    except ValueError:
        priority = USUAL_PRIORITY
    return priority, usefulness(member, facts), -natural_order(member.name)[1]


def usefulness(member: Member, facts: SetFacts) -> tuple[bool, ...]:
    """A sort key. Lasting traits outrank passing ones: a rebooting member is worth more than an unconfigured one."""
    own, operation, claim = member.facts, member.operation, member.server.claim if member.server else None
    had = [has_had(member, service.name) for service in facts.wanted.services] if facts.wanted else []
    surroundings = facts.members.get(member.name, MemberFacts()).surroundings
    return (
        removal.has_data(member),
        member.install is not None or has_served(member),
        not (claim and claim.sickness) and not (operation and operation.failure),
        own is not None and not own.fresh,
        any(had),
        member.phase == Phase.RUNNING,
        all(had),
        not (facts.wanted and config_changes(facts.wanted, member, surroundings)),
    )


def _machine_spec(
    node_set: NodeSet, name: str, member: Member | None, everyone: list[Member], other_sets: list[NodeSet]
) -> MetalMachineSpec | str:
    """The spec for the member's machine, or the end of a sentence that says what is wrong with the member."""
    spec, own = node_set.spec, node_set.spec.members.get(name) or MemberSpec()
    if not HOST_NAME.fullmatch(name):
        return "needs a name that can be a host name: at most 63 lower-case letters, digits, dashes and dots."
    if member and (owner := member.machine.node_set) != node_set.name:
        join = f"`kubectl label metalmachine {name} {SET}={node_set.name}{namespace_flag(node_set)}` makes it a member."
        return f"is a machine of the set {owner}." if owner else f"has the name of a machine outside the set. {join}"
    if own.pre_provisioned:
        if own.host or own.machine_class or own.addresses:
            return "is preProvisioned, and so can have no host, machineClass or addresses."
        if rival := _rival(node_set, name, own.pre_provisioned.address, everyone, other_sets):
            return f"has the address {own.pre_provisioned.address}, which is that of {rival}."
        return MetalMachineSpec(pre_provisioned=own.pre_provisioned, site=spec.site)
    try:
        return MetalMachineSpec(
            machine_class=own.machine_class or spec.machine_class or "",
            host=own.host,
            host_selector=spec.host_selector,
            site=spec.site,
            addresses=own.addresses,
        )
    except ValidationError:
        return "needs a machineClass, its own or the set's, or preProvisioned."


def _rival(node_set: NodeSet, name: str, address: str, everyone: list[Member], other_sets: list[NodeSet]) -> str | None:
    """Who has a better claim to the address: a machine that has it, or else the oldest set's member that wants it."""
    wanted = ip_or_name(address)
    holders = [member.name for member in everyone if wanted in map(ip_or_name, _addresses(member))]
    if holders:
        return None if name in holders else f"machine {holders[0]}"
    _, first_set, first = min(
        (candidate.metadata.creation_timestamp, candidate.name, other)
        for candidate in (node_set, *other_sets)
        for other, settings in candidate.spec.members.items()
        if settings.pre_provisioned and ip_or_name(settings.pre_provisioned.address) == wanted
        if HOST_NAME.fullmatch(other)
    )
    return None if (first_set, first) == (node_set.name, name) else f"member {first} of the set {first_set}"


def _addresses(member: Member) -> list[str]:
    if given := member.machine.spec.pre_provisioned:
        return [given.address]
    return [entry.address for entry in member.facts.addresses if entry.type == "InternalIP"] if member.facts else []


def _add_spec_changes(node_set: NodeSet, member: Member, spec: MetalMachineSpec, changes: Changes) -> None:
    """Adds to `changes` the edit or deletion that brings the member's machine to `spec`, or a fault if none can."""
    machine, has = member.machine, member.machine.spec
    if machine.deleting:
        return
    if (has.machine_class, has.host) == (spec.machine_class, spec.host):
        before, after = has.to_json(), spec.to_json()
        if any(before.get(key) != after.get(key) for key in _EDITABLE):
            changes.edit.append((machine, _merge_patch(before, after)))
    elif member.facts and not member.facts.bound and member.server is None:
        changes.delete.append(machine)  # it has no server yet, so making it anew costs nothing
    elif spec.pre_provisioned or spec.host not in (None, member.server and member.server.name):
        message = f"Member {member.name} is on another server than the set now gives it."
        cure = f"`temper machine delete {member.name}{namespace_flag(node_set)}` erases it, and the set makes it anew."
        changes.faults.append(_fault(f"{message} {cure}"))


def _merge_patch(before: Json, after: Json) -> Json:
    changed = {
        key: _merge_patch(before[key], value) if isinstance(before.get(key), dict) else value
        for key, value in after.items()
    }
    return dict.fromkeys(before) | changed


def _is_bulk(unwanted: list[Member], ours: list[Member], facts: SetFacts) -> bool:
    """Whether the removal needs approval. Unhealthy and rebooting machines count too, since they hold data."""

    def count(members: list[Member]) -> int:
        staying = (member for member in members if not member.machine.deleting and member.grace is None)
        return sum(bool(member.facts and member.facts.bound) for member in staying)

    names = {member.name for member in unwanted}
    # A removal that awaits approval keeps waiting, even if new members have made it a smaller share of the set.
    waited = facts.proposal is not None and bool(facts.proposal.remove) and len(names) >= len(facts.proposal.remove)
    is_most = count(unwanted) > 2 and 2 * count(unwanted) > count(ours)
    return not names <= set(facts.approved) and (waited or is_most or facts.restored)


def gets_grace(node_set: NodeSet, facts: SetFacts, member: Member) -> bool:
    waived = node_set.deleting or not seconds(node_set.spec.removal_grace) or member.name in facts.approved
    return not waived and removal.has_data(member)


def _add_removals(
    node_set: NodeSet, facts: SetFacts, unwanted: list[Member], ours: list[Member], changes: Changes
) -> None:
    """Adds unwanted members to `changes`: of those in service, only as many as the budget allows at one time."""

    def is_going(member: Member) -> bool:
        return bool(member.grace) or (member.machine.deleting and FINALIZER in member.machine.metadata.finalizers)

    counted = [member for member in ours if not member.is_removed]
    room = share_of(node_set.spec.disruption.max_unavailable, len(counted)) - sum(map(is_going, counted))
    for member in unwanted:
        takes_room = bool(member.server and member.install and not member.grace)
        if takes_room and room <= 0:
            continue
        if not gets_grace(node_set, facts, member):
            changes.delete.append(member.machine)
            room -= takes_room
        elif (problem := removal.obstacle(member)) is None and not member.grace:
            changes.remove.append(member)
            room -= takes_room
        elif problem and member.grace and member.operation and not member.operation.committed:
            _append_unless_paused(member, changes.take_back, changes)  # it has been protected, say, while it still runs
        elif not member.is_removed:
            changes.held_up += _paused(member)


def note_erases(facts: SetFacts, changes: Changes, everyone: list[Member], policies: dict[str, ErasePolicy]) -> None:
    """Changes `facts`: fixes each unwanted member's erase policy, and clears that of each wanted one.

    `policies` has the `onRelease` of each class that can be read.
    """
    for name in facts.members.keys() & changes.wanted:
        facts.members[name].erase = None
    for member in everyone:
        if member.name in changes.unwanted and (known := facts.members[member.name]).erase is None:
            class_snapshot = member.facts.class_snapshot if member.facts else None
            known.erase = policies.get(
                member.machine.spec.machine_class, class_snapshot.erase.on_release if class_snapshot else None
            )


def note_causes(node_set: NodeSet, facts: SetFacts, changes: Changes, now: datetime) -> None:
    """Changes `facts`: enters a scaling in the trail, and notes why each unwanted member is so."""
    before, facts.replicas = facts.replicas, node_set.spec.replicas
    scaled = f"scaled from {before} to {facts.replicas} replicas" if before not in (None, facts.replicas) else None
    if scaled:
        trail.add(facts, Entry(time=now, what=f"{scaled.capitalize()}."))
    for name in facts.members.keys() & changes.wanted:
        facts.members[name].cause = None
    for name in changes.unwanted:
        unlisted = "no longer among its members"
        edit = (scaled or f"has {facts.replicas} replicas") if number_of(node_set, name) is not None else unlisted
        facts.members[name].cause = facts.members[name].cause or ("deleted" if node_set.deleting else edit)


def erase_to_confirm(facts: SetFacts, machine: MetalMachine) -> ErasePolicy | None:
    """What to write on a machine before deleting it. None if it bears that already, or a person has confirmed less."""
    noted = facts.members.get(machine.name, MemberFacts()).erase
    if noted is None or machine.metadata.annotations.get(CONFIRMED) == LEFT_ALONE:
        return None
    return None if at_most(noted, machine.confirmed_erase) == machine.confirmed_erase else noted


def _fault(message: str) -> Problem:
    return Problem(reason=Reason.MEMBER_INVALID, message=message)


def proposal_digest(proposal: Proposal) -> str:
    return digest(sorted(proposal.remove), sorted(proposal.recreate))


def describe(proposal: Proposal) -> str:
    erasure = f"These machines would be deleted and erased: {listing(proposal.remove)}."
    absence = f"These members went without being deleted, as in the middle of a restore: {listing(proposal.recreate)}."
    return " ".join([erasure] * bool(proposal.remove) + [absence] * bool(proposal.recreate))


def to_approve(facts: SetFacts) -> Proposal | None:
    """What waits for a person, or else the members that only wait for their grace."""
    waiting = not set(facts.unwanted) <= set(facts.approved)
    return facts.proposal or (Proposal(remove=facts.unwanted) if waiting else None)


def approve(facts: SetFacts, seen: str) -> None:
    """Changes `facts` to approve the pending proposal, if `seen` is its digest."""
    if (proposal := to_approve(facts)) and proposal_digest(proposal) == seen:
        facts.approved, facts.proposal = proposal.remove or facts.approved, None
        facts.members |= {name: MemberFacts(recreate=True) for name in proposal.recreate}
