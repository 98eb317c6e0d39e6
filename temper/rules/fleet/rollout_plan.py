"""Which machines a rollout changes, why, and in what batches."""

import itertools
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

from temper.api.base import digest
from temper.api.fields import share_of
from temper.api.host_profile import HostProfile
from temper.api.machine_class import MachineClassSpec
from temper.api.node_rollout import NodeRolloutSpec
from temper.api.node_set import NodeSet, ServiceRef
from temper.api.problems import ROUTINE, Problem, Reason, Waiting
from temper.rules.fleet import hardware, value_changes
from temper.rules.fleet.budget import Budget
from temper.rules.fleet.drift import (
    EXTRA_VARS,
    PINNED,
    as_planned,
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
    Batch,
    Fingerprint,
    KnownValues,
    RolloutPlan,
    RolloutTarget,
    ServicePrint,
    ValueChange,
)
from temper.state.record import Parts
from temper.state.revision import Revision

ALL_SETS = "*"
MAX_TARGETS = 2000
"""So that the rollout's Record stays well within what Kubernetes stores."""
WIDEST_DISRUPTION = 50
"""So that one wave fits one run of the workflow."""
REASONS_KEPT = 4
NEEDS_FORCE = "nothing shows that it differs from its class, so only force would reinstall it"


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


def needs_approval(spec: NodeRolloutSpec) -> bool:
    return spec.disruption in ("Reboot", "Reimage") or spec.plan is not None


def is_due(spec: NodeRolloutSpec, fingerprint: Fingerprint, service: ServicePrint, member: Member) -> bool:
    forced = spec.force or is_partial(spec) or spec.services or spec.extra_vars or service.all_node_sets
    return bool(
        forced or doubt_about(service, member) or service_changes(fingerprint, service, member, surroundings(member))
    )


def _is_to_be_reimaged(spec: NodeRolloutSpec, view: SetView, member: Member) -> bool:
    if spec.disruption != "Reimage":
        return False
    return bool(spec.force or view.class_changes(member) or hardware.raid_for(member, view.profiles))


def _gets_hardware(spec: NodeRolloutSpec, view: SetView, member: Member) -> bool:
    """A Reimage only drains a machine that it need not reinstall, and that gives its server no POST."""
    return spec.hardware and (spec.disruption == "Reboot" or _is_to_be_reimaged(spec, view, member))


def _is_taken(spec: NodeRolloutSpec, view: SetView, services: list[ServicePrint], member: Member) -> bool:
    fingerprint = view.revision.fingerprint
    if spec.disruption == "Reimage":
        return _is_to_be_reimaged(spec, view, member) or bool(config_changes(fingerprint, member, surroundings(member)))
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


def _why_left_out(spec: NodeRolloutSpec, member: Member) -> str | None:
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
    return hardware.unread([member for member in asked if not _why_left_out(spec, member)], _profiles(views))


def _profiles(views: list[SetView]) -> list[HostProfile]:
    return views[0].profiles if views else []


def is_asked_for(spec: NodeRolloutSpec, name: str) -> bool:
    return (
        not spec.limit
        or name in spec.limit
        or any(fnmatchcase(name, pattern) for pattern in spec.limit if "*" in pattern or "?" in pattern)
    )


def plan(spec: NodeRolloutSpec, views: list[SetView]) -> RolloutPlan:
    if spec.hardware and spec.disruption not in ("Reboot", "Reimage"):  # the CLI plans without the API server
        raise Waiting(
            Reason.ROLLOUT_INVALID,
            f"hardware cannot go with {spec.disruption}.",
            "Use the disruption Reboot or Reimage.",
        )
    asked = {
        view.node_set.name: [member for member in view.members if is_asked_for(spec, member.name)] for view in views
    }
    everyone = {member.name: member for members in asked.values() for member in members}
    if spec.limit and not everyone:
        message = f"No member of {listing(spec.node_sets)} matches the limit {listing(spec.limit)}."
        raise Waiting(Reason.ROLLOUT_INVALID, message, "Correct spec.limit.")
    profiles = _profiles(views)
    left_out = {
        name: why
        for name, member in everyone.items()
        if (why := _why_left_out(spec, member) or hardware.why_left_out(member, profiles, spec))
    }
    if problem := hardware.fault([member for name, member in everyone.items() if name not in left_out], profiles):
        raise Waiting.of(problem)
    able = {name: [member for member in members if member.name not in left_out] for name, members in asked.items()}
    by_target = list(_batches_by_target(spec, views, able))
    batches = [batch for own, _ in by_target for batch in own]
    services = {own[0].place: names for own, names in by_target if own}
    chosen = {name for batch in batches for name in batch.machines}
    if spec.disruption == "Reimage":
        left_out = dict.fromkeys(sorted(everyone.keys() & set(spec.limit) - chosen), NEEDS_FORCE) | left_out
    if len(chosen) > MAX_TARGETS:
        message = f"It would change {len(chosen)} machines, and one rollout takes at most {MAX_TARGETS}."
        raise Waiting(Reason.ROLLOUT_INVALID, message, "Split it by set, or with spec.limit.")
    targets = {
        member.name: _target(spec, view, member)
        for view in views
        for member in able[view.node_set.name]
        if member.name in chosen
    }
    # An epoch moves with every operation, so a plan that has rebooted or reinstalled a machine never matches again.
    states = [
        (member.install, member.server and member.server.epoch) for name, member in everyone.items() if name in chosen
    ]
    classes = {
        name: as_planned(class_spec, view.pins.get(name, {}).get(PINNED))
        for view in views
        for name, class_spec in view.classes.items()
        if spec.disruption == "Reimage"
    }
    asked_for = spec.model_dump(exclude={"plan"}, exclude_defaults=True)
    changed = [member for view in views for member in able[view.node_set.name] if _gets_hardware(spec, view, member)]
    changes = {member.name: own for member in changed if (own := hardware.changes_for(member, profiles))}
    for name, own in changes.items():
        targets[name].hardware = digest(own)
        targets[name].checked_against = hardware.checked_against(everyone[name].host, everyone[name].server)
    agreed = [asked_for, states, [view.revision.fingerprint for view in views], classes, batches, services]
    agreed += [changes, [targets[name].checked_against for name in changes]] if changes else []
    volumes = {name: target.raid for name, target in targets.items() if target.raid}
    name = digest(*agreed, *([volumes] if volumes else []))
    return RolloutPlan(
        digest=name,
        targets=targets,
        batches=batches,
        services=services,
        left_out=left_out,
        classes=classes,
        hardware={digest(own): own for own in changes.values()},
    )


def values_changed(spec: NodeRolloutSpec, views: list[SetView], plan: RolloutPlan) -> dict[str, list[ValueChange]]:
    """By target."""
    return {
        member.name: view.value_changes(
            member, of_class=spec.disruption == "Reimage", of_hardware=_gets_hardware(spec, view, member)
        )
        for view in views
        for member in view.members
        if member.name in plan.targets
    }


def summary(spec: NodeRolloutSpec, plan: RolloutPlan) -> str:
    def count(names: Collection[str]) -> str:
        return f"{len(names)} machine{'s' * (len(names) != 1)}"

    if spec.disruption == "Reimage":
        others = plan.targets.keys() - plan.disrupted
        said = f"It would ERASE and reinstall {count(plan.disrupted)}{f', and configure {len(others)}' * bool(others)}."
        raid = [name for name, target in plan.targets.items() if target.raid]
        return said + f" On {count(raid)} it would change RAID, and ERASE every drive that this takes." * bool(raid)
    if spec.hardware:
        return f"It would drain and reboot {count(plan.targets)}, to change BIOS settings or firmware."
    verb = {"None": "configure", "Drain": "drain and configure", "Reboot": "configure and reboot"}
    return f"It would {'check' if spec.check else verb[spec.disruption]} {count(plan.targets)}."


def is_rolled_out(spec: NodeRolloutSpec, fingerprint: Fingerprint, members: list[Member]) -> bool:
    """Whether a successful rollout's revision becomes the one for new members: a machine must be up to date with it."""
    if is_partial(spec) or spec.services:
        return False
    running = [member for member in members if member.install]
    not_frozen = {EXTRA_VARS, *map(installed_for, fingerprint.services)}
    current = [set(config_changes(fingerprint, member, surroundings(member))) <= not_frozen for member in running]
    return any(current) and (all(current) or not spec.limit)


def _target(spec: NodeRolloutSpec, view: SetView, member: Member) -> RolloutTarget:
    assert member.facts
    fingerprint, place = view.revision.fingerprint, surroundings(member)
    found = [
        change for service in fingerprint.services for change in service_changes(fingerprint, service, member, place)
    ]
    found += [f"perhaps {installed_for(service)}" for service in fingerprint.services if doubt_about(service, member)]
    if spec.disruption == "Reimage":
        found = view.class_changes(member) + found
    volumes = hardware.raid_for(member, view.profiles) if spec.disruption == "Reimage" else []
    if _gets_hardware(spec, view, member):
        found = [one.input for one in hardware.values_for(member, view.profiles, reinstalls=bool(volumes))] + found
    why = list(dict.fromkeys(found))
    why = why if len(why) <= REASONS_KEPT else [*why[:REASONS_KEPT], f"{len(why) - REASONS_KEPT} more"]
    agreed = raid_layout.consent(volumes) if volumes else None
    return RolloutTarget(node_set=view.node_set.name, id=member.facts.id, why=why, raid=agreed)


def _batches_by_target(
    spec: NodeRolloutSpec, views: list[SetView], able: dict[str, list[Member]]
) -> Iterator[tuple[list[Batch], list[str]]]:
    """Yields the batches and the service names of each stage of each target (a set, or all sets).

    A service for all sets is a stage of its own, between what each set lists before it and after it.
    """
    shared = list(
        dict.fromkeys(
            service.name for view in views for service in view.revision.fingerprint.services if service.all_node_sets
        )
    )
    for view in views:
        services = view.revision.fingerprint.services
        stages: dict[int, list[ServicePrint]] = {}
        if spec.disruption == "None":
            stage = 0
            for service in services:
                if service.all_node_sets:
                    stage = max(stage, 2 * shared.index(service.name) + 2)
                else:
                    stages.setdefault(stage, []).append(service)
        else:
            stages[0] = services  # a machine is disturbed once, and must be whole before it comes back
        for stage, listed in stages.items():
            yield (
                list(_batches_of(spec, view, stage, listed, able[view.node_set.name])),
                [service.name for service in listed],
            )
    for index, name in enumerate(shared):
        members = [member for view in views if view.revision.service(name) for member in able[view.node_set.name]]
        yield list(_by_site(members, stage=2 * index + 1, target=ALL_SETS, wave=0)), [name]


def _batches_of(
    spec: NodeRolloutSpec, view: SetView, stage: int, services: list[ServicePrint], members: list[Member]
) -> Iterator[Batch]:
    due = [member for member in members if _is_taken(spec, view, services, member)]
    place = {"stage": stage, "target": view.node_set.name}
    for wave, together in enumerate(_waves(spec, view.budget, due)):
        if spec.disruption == "None":
            yield from _by_site(together, wave=wave, **place)
        else:  # each on its own, so that none holds a slot while another waits for one
            for member in together:
                spared = spec.disruption == "Reimage" and not _is_to_be_reimaged(spec, view, member)
                yield from _by_site([member], wave=wave, disruptive=True, only_drained=spared or None, **place)


def _waves(spec: NodeRolloutSpec, budget: Budget, members: list[Member]) -> Iterator[list[Member]]:
    asked = [share_of(amount, len(members)) for amount in spec.batches] or [len(members)]
    sizes = itertools.chain(asked, itertools.repeat(asked[-1]))
    disruptive = spec.disruption != "None"
    keys, widest = (budget.topology_keys, min(budget.limit, WIDEST_DISRUPTION)) if disruptive else ([], len(members))
    by_domain = sorted(members, key=lambda member: member.domain(*keys))
    for _, domain in itertools.groupby(by_domain, key=lambda member: member.domain(*keys)):
        left = list(domain)
        while left:
            size = min(next(sizes), widest)
            yield left[:size]
            left = left[size:]


def _by_site(members: list[Member], **fields: object) -> Iterator[Batch]:
    for site in dict.fromkeys(member.site for member in members):
        yield Batch.model_validate(
            {"site": site, "machines": [member.name for member in members if member.site == site], **fields}
        )
