"""A rollout's plan: its targets and batches, under the digest that a person approves."""

from collections.abc import Collection

from temper.api.base import digest
from temper.api.node_rollout import NodeRolloutSpec
from temper.api.problems import Reason, Waiting
from temper.rules.fleet import hardware
from temper.rules.fleet.drift import (
    EXTRA_VARS,
    PINNED,
    as_planned,
    config_changes,
    installed_for,
)
from temper.rules.fleet.inventory import surroundings
from temper.rules.fleet.members import Member
from temper.rules.fleet.rollout_batches import batches_by_target
from temper.rules.fleet.rollout_targets import (
    SetView,
    gets_hardware,
    is_asked_for,
    is_partial,
    profiles_in,
    target_for,
    why_left_out,
)
from temper.rules.nodes.drain import listing
from temper.state.fleet_record import (
    Fingerprint,
    RolloutPlan,
    ValueChange,
)

MAX_TARGETS = 2000
"""So that the rollout's Record stays well within what Kubernetes stores."""
NEEDS_FORCE = "nothing shows that it differs from its class, so only force would reinstall it"


def needs_approval(spec: NodeRolloutSpec) -> bool:
    return spec.disruption in ("Reboot", "Reimage") or spec.plan is not None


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
    profiles = profiles_in(views)
    left_out = {
        name: why
        for name, member in everyone.items()
        if (why := why_left_out(spec, member) or hardware.why_left_out(member, profiles, spec))
    }
    if problem := hardware.fault([member for name, member in everyone.items() if name not in left_out], profiles):
        raise Waiting.of(problem)
    able = {name: [member for member in members if member.name not in left_out] for name, members in asked.items()}
    by_target = list(batches_by_target(spec, views, able))
    batches = [batch for own, _ in by_target for batch in own]
    services = {own[0].place: names for own, names in by_target if own}
    chosen = {name for batch in batches for name in batch.machines}
    if spec.disruption == "Reimage":
        left_out = dict.fromkeys(sorted(everyone.keys() & set(spec.limit) - chosen), NEEDS_FORCE) | left_out
    if len(chosen) > MAX_TARGETS:
        message = f"It would change {len(chosen)} machines, and one rollout takes at most {MAX_TARGETS}."
        raise Waiting(Reason.ROLLOUT_INVALID, message, "Split it by set, or with spec.limit.")
    targets = {
        member.name: target_for(spec, view, member)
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
    changed = [member for view in views for member in able[view.node_set.name] if gets_hardware(spec, view, member)]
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
            member, of_class=spec.disruption == "Reimage", of_hardware=gets_hardware(spec, view, member)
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
