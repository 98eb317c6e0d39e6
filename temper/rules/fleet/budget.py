"""The disruption budget: who may be made unavailable now."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from temper.api.fields import share_of
from temper.api.node_set import NodeSet
from temper.api.problems import Problem, Reason
from temper.rules.fleet.members import Member
from temper.rules.nodes.drain import listing
from temper.state.fleet_record import Slot
from temper.state.record import InstallState

HookTime = Literal["before", "verify", "after"]


def budget_name(node_set: NodeSet) -> str:
    group = node_set.spec.disruption.group
    return f"group.{group}" if group else f"set.{node_set.name}"


def has_served(member: Member) -> bool:
    """A machine that has yet to come up for the first time is not missed, and nor is one that its set has removed."""
    if member.is_removed:
        return False
    if member.facts is None:  # an id means that its Record is lost or unreadable, and then nothing says that it is up
        return member.machine.id is not None and not member.machine.deleting
    install = member.server.install if member.server else None
    if install is None:
        return member.facts.bound or member.install is not None
    return install.state in (InstallState.RUNNING, InstallState.ERASED) or bool(install.earlier)


def is_down(member: Member, ailing: Collection[str]) -> bool:
    """`ailing` comes from the Nodes themselves: health is not judged in mid-operation, and a Record may lag."""
    if not has_served(member):
        return False
    operation, claim = member.operation, member.server.claim if member.server else None
    interrupted = operation is not None and (operation.committed or operation.failure is not None)
    return member.install is None or interrupted or member.name in ailing or bool(claim and claim.sickness)


def is_free_for_follow_up(member: Member) -> bool:
    busy = member.machine.deleting or member.machine.paused or member.operation
    return not busy and member.facts is not None and member.facts.reservation is None


@dataclass(frozen=True)
class Budget:
    sets: list[NodeSet]
    members: list[Member]
    slots: list[Slot]
    ailing: Collection[str] = ()

    @property
    def limit(self) -> int:
        size = sum(not member.is_removed for member in self.members)
        return min(share_of(each.spec.disruption.max_unavailable, size) for each in self.sets)

    @property
    def topology_keys(self) -> list[str]:
        return sorted({key for each in self.sets if (key := each.spec.disruption.topology_key)})

    def obstacle(self, asker: Member) -> Problem | None:
        if is_down(asker, self.ailing) or any(each.machine == asker.name for each in self.slots):
            return None
        keys = self.topology_keys
        out = {each.name: (each.domain(*keys), "down") for each in self.members if is_down(each, self.ailing)}
        out |= {each.machine: (each.domain, each.purpose) for each in self.slots}
        remedy = "It goes on when they are back and verified. `kubectl get metalmachines` says what each waits for."
        if len(out) >= self.limit:
            names = listing([f"{name} ({why})" for name, (_, why) in sorted(out.items())])
            message = f"The disruption budget allows {self.limit} unavailable, and has {names}."
            return Problem(reason=Reason.AWAITING_BUDGET, message=message, remedy=remedy)
        if elsewhere := {name: each for name, each in out.items() if keys and each[0] != asker.domain(*keys)}:
            names = listing([f"{name} ({why}, in {at or 'none'})" for name, (at, why) in sorted(elsewhere.items())])
            message = f"Only one {' and one '.join(keys)} is disturbed at a time, and another has {names}."
            return Problem(reason=Reason.AWAITING_BUDGET, message=message, remedy=remedy)
        return None


def next_hook(node_set: NodeSet, slot: Slot, *times: HookTime) -> str | None:
    """As `verify/<service>`."""
    hooks = node_set.spec.disruption.hooks
    due = (f"{time}/{ref.name}" for time in times for ref in getattr(hooks, time))
    return next((hook for hook in due if hook not in slot.done), None) if slot.hooks else None
