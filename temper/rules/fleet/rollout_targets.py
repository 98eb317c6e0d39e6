"""Which machines a rollout changes, and why."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

from temper.api.host_profile import HostProfile
from temper.api.machine_class import MachineClassSpec
from temper.api.node_rollout import NodeRolloutSpec
from temper.api.node_set import NodeSet, ServiceRef
from temper.api.problems import ROUTINE, Problem, Reason
from temper.rules.fleet import hardware, value_changes
from temper.rules.fleet.budget import Budget
from temper.rules.fleet.drift import (
    class_changes,
    class_parts,
    config_changes,
    doubt_about,
    installed_for,
    service_changes,
)
from temper.rules.fleet.installed import awaiting_reading
from temper.rules.fleet.inventory import surroundings
from temper.rules.fleet.members import Member
from temper.rules.fleet.shown import Values
from temper.rules.hosts import raid_layout
from temper.rules.hosts.power import is_left_off
from temper.rules.nodes.drain import listing
from temper.state.fleet_record import (
    Fingerprint,
    KnownValues,
    RolloutTarget,
    ServicePrint,
    ValueChange,
)
from temper.state.install import Parts
from temper.state.revision import Revision

REASONS_KEPT = 4


@dataclass(frozen=True)
class SetView:
    node_set: NodeSet
    revision: Revision
    members: list[Member]
    absent: list[str]
    """Members whose machine does not exist yet."""
    classes: dict[str, MachineClassSpec]
    budget: Budget
    pins: dict[str, Parts] = field(default_factory=dict)
    """By class."""
    remembered: list[KnownValues] = field(default_factory=list)
    profiles: list[HostProfile] = field(default_factory=list)
    """Those of the namespace, for a rollout with `hardware`. Any other has none, and so changes no server."""

    def value_changes(self, member: Member, *, of_class: bool, of_hardware: bool = True) -> list[ValueChange]:
        name = member.machine.spec.machine_class
        class_spec = self.classes.get(name) if of_class else None
        found = value_changes.of_class(member, class_spec, self.pins.get(name, {}), self._known) if class_spec else []
        found += hardware.values_for(member, self.profiles, reinstalls=of_class) if of_hardware else []
        return found + value_changes.of_services(self.revision.fingerprint, member, self._known)

    @cached_property
    def _known(self) -> dict[str, Values]:
        known = {entry.digest: entry.values for entry in self.remembered} | self.revision.shown
        return known | {
            part: shown for spec in self.classes.values() for part, shown in value_changes.class_values(spec).items()
        }

    def class_changes(self, member: Member) -> list[str]:
        return class_changes(member, None, self._class_parts)

    @cached_property
    def _class_parts(self) -> dict[str, Parts]:
        return {name: class_parts(spec) | self.pins.get(name, {}) for name, spec in self.classes.items()}


def services_for(spec: NodeRolloutSpec, node_set: NodeSet) -> list[ServiceRef]:
    return [ServiceRef(name=name) for name in dict.fromkeys(spec.services)] or node_set.spec.services


def is_partial(spec: NodeRolloutSpec) -> bool:
    """Whether a service that passes may still have left some of its tasks undone."""
    return spec.check or bool(spec.tags or spec.skip_tags)


def is_due(spec: NodeRolloutSpec, fingerprint: Fingerprint, service: ServicePrint, member: Member) -> bool:
    forced = spec.force or is_partial(spec) or spec.services or spec.extra_vars or service.all_node_sets
    return bool(
        forced or doubt_about(service, member) or service_changes(fingerprint, service, member, surroundings(member))
    )


def is_to_be_reimaged(spec: NodeRolloutSpec, view: SetView, member: Member) -> bool:
    if spec.disruption != "Reimage":
        return False
    return bool(spec.force or view.class_changes(member) or hardware.raid_for(member, view.profiles))


def gets_hardware(spec: NodeRolloutSpec, view: SetView, member: Member) -> bool:
    """A Reimage only drains a machine that it need not reinstall, and that gives its server no POST."""
    return spec.hardware and (spec.disruption == "Reboot" or is_to_be_reimaged(spec, view, member))


def is_taken(spec: NodeRolloutSpec, view: SetView, services: list[ServicePrint], member: Member) -> bool:
    fingerprint = view.revision.fingerprint
    if spec.disruption == "Reimage":
        return is_to_be_reimaged(spec, view, member) or bool(config_changes(fingerprint, member, surroundings(member)))
    if spec.hardware:
        return spec.force or bool(hardware.changes_for(member, view.profiles))
    return spec.disruption == "Reboot" or any(is_due(spec, fingerprint, service, member) for service in services)


def why_gone(target: RolloutTarget, member: Member | None, node_set: NodeSet | None, *, disruptive: bool) -> str | None:
    if member is None or member.facts is None or member.facts.id != target.id or member.machine.deleting:
        return "it was deleted"
    if member.machine.node_set != target.node_set or node_set is None or node_set.deleting or member.grace:
        return "it is no longer in the set"
    if member.machine.paused and not disruptive:  # it would hold up the others of its batch
        return "it is paused"
    if disruptive and is_left_off(member.facts, member.server):
        return "its server is powered off"
    return "its Host is in maintenance" if member.host and member.host.in_maintenance else None


def why_pass_over(member: Member, *, disruptive: bool) -> str | None:
    """Why the rollout skips a stuck member, which would otherwise hold up the rest of its batch."""
    operation, note = member.operation, member.note
    if member.machine.paused:
        return "it is paused"
    if member.server and member.server.hold:
        return "its Host is Held"
    if operation and operation.failure:
        return "its install has failed"
    reason = note.problem.reason if note and note.problem else None
    if operation and not disruptive and reason and (reason not in ROUTINE or reason == Reason.AWAITING_BUDGET):
        return f"its {operation.type} waits on {reason}"
    return None


def why_left_out(spec: NodeRolloutSpec, member: Member) -> str | None:
    if member.machine.deleting:
        return "it is being deleted"
    if member.host and member.host.in_maintenance:
        return "its Host is in maintenance"
    if spec.disruption != "None" and is_left_off(member.facts, member.server):
        return "its server is powered off"
    if spec.disruption == "Reimage" and member.host and (member.machine.protected or member.host.protected):
        return "it is protected"
    return why_pass_over(member, disruptive=True) or (None if member.install else "it is not running")


def still_coming(spec: NodeRolloutSpec, views: list[SetView]) -> Problem | None:
    """A rollout waits for machines that are on their way up. One that is stuck holds up no other."""

    def is_coming(member: Member) -> bool:
        problem = member.note.problem if member.note else None
        stuck = (problem and problem.reason not in ROUTINE) or member.machine.paused or member.machine.deleting
        waits = member.operation and (member.operation.failure or (member.server and member.server.hold))
        return member.install is None and not stuck and not waits and not (member.facts and member.facts.handled)

    for view in views:
        asked = [member for member in view.members if is_asked_for(spec, member.name)]
        coming = [member.name for member in asked if is_coming(member)] + view.absent
        if coming or (asked and not any(member.install for member in asked)):
            names = listing(coming or [member.name for member in asked])
            message = f"These members of the set {view.node_set.name} are not running yet: {names}."
            return Problem(reason=Reason.AWAITING_MACHINES, message=message, remedy="Each says what it waits for.")
    return None


def still_unread(spec: NodeRolloutSpec, views: list[SetView], sites_read: list[str]) -> Problem | None:
    """Each site must read its roles anew, since one may have been edited just before the rollout was created."""
    for view in views:
        sites = {member.site for member in view.members if member.install and is_asked_for(spec, member.name)}
        for service in view.revision.fingerprint.services:
            if service.installed is not None and (unread := sites - (service.installed.keys() & sites_read)):
                return awaiting_reading(service.name, f"the site {min(unread)}")
    return None


def still_surveyed(spec: NodeRolloutSpec, views: list[SetView]) -> Problem | None:
    asked = [member for view in views for member in view.members if is_asked_for(spec, member.name)]
    return hardware.unread([member for member in asked if not why_left_out(spec, member)], profiles_in(views))


def profiles_in(views: list[SetView]) -> list[HostProfile]:
    return views[0].profiles if views else []


def is_asked_for(spec: NodeRolloutSpec, name: str) -> bool:
    return (
        not spec.limit
        or name in spec.limit
        or any(fnmatchcase(name, pattern) for pattern in spec.limit if "*" in pattern or "?" in pattern)
    )


def target_for(spec: NodeRolloutSpec, view: SetView, member: Member) -> RolloutTarget:
    assert member.facts
    fingerprint, place = view.revision.fingerprint, surroundings(member)
    found = [
        change for service in fingerprint.services for change in service_changes(fingerprint, service, member, place)
    ]
    found += [f"perhaps {installed_for(service)}" for service in fingerprint.services if doubt_about(service, member)]
    if spec.disruption == "Reimage":
        found = view.class_changes(member) + found
    volumes = hardware.raid_for(member, view.profiles) if spec.disruption == "Reimage" else []
    if gets_hardware(spec, view, member):
        found = [one.input for one in hardware.values_for(member, view.profiles, reinstalls=bool(volumes))] + found
    why = list(dict.fromkeys(found))
    why = why if len(why) <= REASONS_KEPT else [*why[:REASONS_KEPT], f"{len(why) - REASONS_KEPT} more"]
    agreed = raid_layout.consent(volumes) if volumes else None
    return RolloutTarget(node_set=view.node_set.name, id=member.facts.id, why=why, raid=agreed)
