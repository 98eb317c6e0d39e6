"""The way back from a rollout: the same work, from the inputs as they are now, on the machines that it reached."""

from temper.api.base import digest
from temper.api.node_rollout import NodeRolloutSpec
from temper.rules.fleet.drift import PINNED, as_planned
from temper.rules.fleet.members import Member
from temper.rules.fleet.rollout_targets import SetView
from temper.rules.hosts.setup import wanted_by
from temper.state.fleet_record import RolloutFacts


def reached(facts: RolloutFacts, members: list[Member]) -> list[str]:
    """A machine that has been made anew under the same name is another one."""
    if facts.plan is None or not facts.started or facts.spec.check:
        return []
    targets = facts.plan.targets
    begun = {name for name, target in targets.items() if target.reached or target.state in ("Succeeded", "Failed")}
    return [
        member.name
        for member in members
        if member.name in begun and member.facts and member.facts.id == targets[member.name].id
    ]


def inputs_digest(spec: NodeRolloutSpec, views: list[SetView]) -> str:
    classes = [
        {name: as_planned(class_spec, view.pins.get(name, {}).get(PINNED)) for name, class_spec in view.classes.items()}
        for view in views
        if spec.disruption == "Reimage"
    ]
    profiles = [wanted_by(profile) for view in views[:1] for profile in view.profiles]
    raid = [profile.spec.raid for view in views[:1] for profile in view.profiles if profile.spec.raid]
    return digest([view.revision.fingerprint for view in views], classes, spec.extra_vars, *profiles, *raid)


def way_back(spec: NodeRolloutSpec, machines: list[str]) -> NodeRolloutSpec:
    """It goes as cautiously as the rollout did, and forces nothing."""
    dropped: dict[str, object] = {"plan": None, "force": False, "tags": [], "skip_tags": [], "extra_vars": {}}
    return spec.model_copy(update=dropped | {"limit": machines})
