"""The way back from a rollout: the same work, from the inputs as they are now, on the machines that it reached."""

from temper.api.node_rollout import NodeRolloutSpec
from temper.rules.fleet.members import Member
from temper.state.fleet_record import BatchState, RolloutFacts


def reached(facts: RolloutFacts, members: list[Member]) -> list[str]:
    """A machine that has been made anew under the same name is another one."""
    if facts.plan is None or not facts.started or facts.spec.check:
        return []
    begun = {name for batch in facts.plan.batches if batch.state != BatchState.PLANNED for name in batch.machines}
    targets = facts.plan.targets
    return [
        member.name
        for member in members
        if member.name in begun and member.facts and member.facts.id == targets[member.name].id
    ]


def way_back(spec: NodeRolloutSpec, machines: list[str]) -> NodeRolloutSpec:
    """It goes as cautiously as the rollout did, and forces nothing."""
    dropped: dict[str, object] = {"plan": None, "force": False, "tags": [], "skip_tags": [], "extra_vars": {}}
    return spec.model_copy(update=dropped | {"limit": machines})
