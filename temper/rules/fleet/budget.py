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
from temper.state.install import InstallState

HookTime = Literal["before", "verify", "after"]


def budget_name(node_set: NodeSet) -> str:
    group = node_set.spec.disruption.group
    return f"group.{group}" if group else f"set.{node_set.name}"


def has_served(member: Member) -> bool:
    """Whether the budget counts the member: not before it has first come up, nor after its set has removed it."""
    if member.is_removed:
        return False
    if member.facts is None:  # an id means that its Record is lost or unreadable, and then nothing says that it is up
        return member.machine.id is not None and not member.machine.deleting
    install = member.server.install if member.server else None
    if install is None:
        return member.facts.bound or member.install is not None
    return install.state in (InstallState.RUNNING, InstallState.ERASED) or bool(install.earlier)


def is_down(member: Member, ailing: Collection[str]) -> bool:
    """`ailing`: members whose Nodes are unhealthy now. A Record may lag, and health is not checked in an operation."""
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
        return min(share_of(node_set.spec.disruption.max_unavailable, size) for node_set in self.sets)

    @property
    def topology_keys(self) -> list[str]:
        return sorted({key for node_set in self.sets if (key := node_set.spec.disruption.topology_key)})

    def obstacle(self, asker: Member) -> Problem | None:
        if is_down(asker, self.ailing) or any(slot.machine == asker.name for slot in self.slots):
            return None
        keys = self.topology_keys
        out = {member.name: (member.domain(*keys), "down") for member in self.members if is_down(member, self.ailing)}
        out |= {slot.machine: (slot.domain, slot.purpose) for slot in self.slots}
        remedy = "It goes on when they are back and verified. `kubectl get metalmachines` says what each waits for."
        if len(out) >= self.limit:
            names = listing([f"{name} ({why})" for name, (_, why) in sorted(out.items())])
            message = f"The disruption budget allows {self.limit} unavailable, and has {names}."
            return Problem(reason=Reason.AWAITING_BUDGET, message=message, remedy=remedy)
        if elsewhere := {name: entry for name, entry in out.items() if keys and entry[0] != asker.domain(*keys)}:
            names = listing([f"{name} ({why}, in {at or 'none'})" for name, (at, why) in sorted(elsewhere.items())])
            message = f"Only one {' and one '.join(keys)} is disturbed at a time, and another has {names}."
            return Problem(reason=Reason.AWAITING_BUDGET, message=message, remedy=remedy)
        return None


def next_hook(node_set: NodeSet, slot: Slot, *times: HookTime) -> str | None:
    """The first hook that has yet to pass, in the form `verify/<service>`."""
    hooks = node_set.spec.disruption.hooks
    due = (f"{time}/{ref.name}" for time in times for ref in getattr(hooks, time))
    return next((hook for hook in due if hook not in slot.done), None) if slot.hooks else None
