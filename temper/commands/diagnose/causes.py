"""Follows a wait to its root."""

from collections.abc import Iterator

from temper.api.base import Resource, Wait
from temper.api.host import Host
from temper.api.machine import MetalMachine, Phase
from temper.api.machine_class import MachineClass
from temper.api.node_rollout import NodeRollout
from temper.api.node_set import NodeSet
from temper.api.problems import ROUTINE, Problem, Reason
from temper.commands.diagnose.scene import Scene
from temper.rules.fleet.budget import budget_name
from temper.rules.hosts.choice import mismatch
from temper.rules.operations.requests import way_to_withdraw
from temper.rules.verdicts import PAUSED
from temper.state.fleet_record import BatchState
from temper.state.work import MAIN_QUEUE

_OF_ITS_CLASS = {Reason.CLASS_INVALID, Reason.CLASS_UNCHECKED}
_OF_ITS_HOST = {Reason.HOST_HELD, Reason.HOST_NOT_READY, Reason.MAINTENANCE, Reason.NO_HOST_FITS}
_OF_ITS_ROLLOUT = {Reason.ROLLING_OUT, Reason.ROLLOUT_FAILED}
_OF_OTHERS = {Reason.AWAITING_MACHINES, Reason.AWAITING_BUDGET}
_STANDSTILL = {Reason.ROLLOUT_PAUSED}


def wait_of(resource: Resource) -> Wait | None:
    """One that is Ready still waits for a person if it is paused, or Temper cannot look after it."""
    if resource.status and (asked := resource.status.condition("Requested")):
        message, remedy, _ = asked.message.partition(way_to_withdraw(resource))
        return Wait(reason=asked.reason, message=message.strip(), remedy=remedy, since=asked.last_transition_time)
    if resource.status is None or resource.status.waiting:
        return resource.status.waiting if resource.status else None
    for each in resource.status.conditions:
        if (each.type, each.status) == ("Paused", "True"):
            return Wait(**PAUSED.model_dump(), since=each.last_transition_time)
        if (each.type, each.status) == ("Tended", "False"):
            return Wait(reason=each.reason, message=each.message, since=each.last_transition_time)
    return None


def outages_in(scene: Scene) -> list[Problem]:
    """That Temporal or all workers are down, which the watcher reports on whatever waits for them."""
    found = ((each.status and each.status.waiting) or wait_of(each) for each in scene.resources)
    waits = {each.reason: each for each in found if each and is_outage(each)}
    return [Problem(reason=each.reason, message=each.message, remedy=each.remedy or "") for each in waits.values()]


def is_outage(wait: Wait | None) -> bool:
    if wait and wait.reason == Reason.NO_WORKER:
        return wait.message.endswith(f" {MAIN_QUEUE}.")  # and not one site's queue
    return wait is not None and wait.reason == Reason.TEMPORAL_UNREACHABLE


def needs_a_person(resource: Resource) -> bool:
    wait = wait_of(resource)
    return wait is not None and (wait.reason not in ROUTINE or wait.reason in _STANDSTILL)


def chain(scene: Scene, resource: Resource) -> list[Resource]:
    """From the resource to the root of its wait. Of several causes it takes one that needs a person, if any does."""
    links = [resource]
    while wait := wait_of(links[-1]):
        causes = [each for each in _suspects(scene, links[-1], wait) if each and wait_of(each)]
        causes = [each for each in causes if not any(each is link for link in links)]
        if not causes:
            break
        links.append(max(causes, key=needs_a_person))
    return links


def _suspects(scene: Scene, resource: Resource, wait: Wait) -> Iterator[Resource | None]:
    namespace = resource.namespace

    def passes_on(other: Resource | None) -> Resource | None:
        """A wait that only repeats another object's has that one's reason."""
        theirs = wait_of(other) if other else None
        return other if theirs and (wait.reason in _OF_OTHERS or theirs.reason == wait.reason) else None

    match resource:
        case MetalMachine():
            host = scene.host_of(resource)
            yield host if wait.reason in _OF_ITS_HOST else passes_on(host)
            if wait.reason == Reason.NO_HOST_FITS and not resource.spec.host:
                yield _would_fit(scene, resource)
            if wait.reason in _OF_ITS_CLASS:
                yield scene.get("MachineClass", namespace, resource.spec.machine_class)
            if wait.reason in _OF_ITS_ROLLOUT:
                rollouts = (each for each in scene.resources if isinstance(each, NodeRollout))
                yield from (each for each in rollouts if resource.name in _in_its_batches(scene, each, namespace))
            if wait.reason == Reason.AWAITING_BUDGET:
                yield from _in_the_way(scene, resource)
        case Host() if wait.reason == Reason.HOST_IN_USE:
            claimant = resource.status.machine if resource.status else None
            yield from (scene.get(kind, namespace, claimant) for kind in ("MetalMachine", "TemperMachine"))
        case NodeSet() if wait.reason in _OF_ITS_ROLLOUT:
            for past in (resource.status.rollouts or [])[:1] if resource.status else ():
                yield scene.get("NodeRollout", namespace, past.name)
        case NodeSet():
            yield from map(passes_on, _members(scene, namespace, {resource.name}))
        case NodeRollout():
            members = _members(scene, namespace, set(resource.spec.node_sets))
            batched = _in_its_batches(scene, resource, namespace)
            if wait.reason == Reason.AWAITING_BUDGET:
                yield from (other for each in members if each.name in batched for other in _in_the_way(scene, each))
            else:
                started = resource.status and resource.status.started
                yield from (passes_on(each) for each in members if each.name in batched or not started)


def _would_fit(scene: Scene, machine: MetalMachine) -> Host | None:
    """A Host that it could have, once a person has seen to that."""
    class_snapshot = scene.get("MachineClass", machine.namespace, machine.spec.machine_class)
    if not isinstance(class_snapshot, MachineClass):
        return None
    spare = scene.spare_hosts.get(machine.namespace, ())
    return next((each.host for each in spare if not mismatch(machine, class_snapshot.spec, each)), None)


def _members(scene: Scene, namespace: str, sets: set[str]) -> list[MetalMachine]:
    machines = (each for each in scene.resources if isinstance(each, MetalMachine))
    return [each for each in machines if each.namespace == namespace and each.node_set in sets]


def _in_its_batches(scene: Scene, rollout: NodeRollout, namespace: str) -> set[str]:
    own = (each.spec for each in scene.rollouts if (each.namespace, each.spec.name) == (namespace, rollout.name))
    batches = [batch for each in own if each.plan and rollout.namespace == namespace for batch in each.plan.batches]
    return {name for batch in batches if BatchState.PLANNED < batch.state < BatchState.DONE for name in batch.machines}


def _in_the_way(scene: Scene, machine: MetalMachine) -> Iterator[Resource | None]:
    """The members of its budget that hold a slot, or else are not Running and wait for no slot themselves."""
    sets = [each for each in scene.resources if isinstance(each, NodeSet) and each.namespace == machine.namespace]
    own = next((budget_name(each) for each in sets if each.name == machine.node_set), None)
    budgets = (each.spec for each in scene.budgets if (each.namespace, each.spec.name) == (machine.namespace, own))
    holders = {slot.machine for each in budgets for slot in each.slots}
    for member in _members(scene, machine.namespace, {each.name for each in sets if budget_name(each) == own}):
        wait = wait_of(member)
        is_down = member.status and member.status.phase in (Phase.UNKNOWN, Phase.FAILED)
        if member.name in holders or (is_down and wait and wait.reason != Reason.AWAITING_BUDGET):
            yield member
