"""Follows a wait to its root."""

from collections.abc import Iterator

from temper.api.base import Resource, Wait
from temper.api.host import Host
from temper.api.machine import MetalMachine, Phase
from temper.api.machine_class import MachineClass
from temper.api.node_rollout import NodeRollout
from temper.api.node_set import NodeSet
from temper.api.problems import PLANNED, ROUTINE, Problem, Reason
from temper.commands.diagnose.situation import Situation
from temper.rules.cluster_api.machines import failure_domain
from temper.rules.fleet.budget import budget_name
from temper.rules.hosts.choice import mismatch, reported_platforms
from temper.rules.machines import mirror_health
from temper.rules.operations.requests import way_to_withdraw
from temper.rules.verdicts import PAUSED
from temper.state.work import MAIN_QUEUE

_OF_ITS_CLASS = {Reason.CLASS_INVALID, Reason.CLASS_UNCHECKED}
_OF_ITS_HOST = {Reason.HOST_HELD, Reason.HOST_NOT_READY, Reason.MAINTENANCE, Reason.NO_HOST_FITS}
_OF_ITS_ROLLOUT = {Reason.ROLLING_OUT, Reason.ROLLOUT_FAILED}
_OF_OTHERS = {Reason.AWAITING_MACHINES, Reason.AWAITING_BUDGET}
_STANDSTILL = {Reason.ROLLOUT_PAUSED}


def wait_of(resource: Resource) -> Wait | None:
    """Even a Ready resource waits if a request is pending, if it is paused, if Tended is False, or for its mirror."""
    if resource.status and (asked := resource.status.condition("Requested")):
        message, remedy, _ = asked.message.partition(way_to_withdraw(resource))
        return Wait(reason=asked.reason, message=message.strip(), remedy=remedy, since=asked.last_transition_time)
    if resource.status is None or resource.status.waiting:
        return resource.status.waiting if resource.status else None
    for condition in resource.status.conditions:
        if (condition.type, condition.status) == ("Paused", "True"):
            return Wait(**PAUSED.model_dump(), since=condition.last_transition_time)
        if condition.type in ("Tended", mirror_health.CONDITION) and condition.status != "True":
            return Wait(reason=condition.reason, message=condition.message, since=condition.last_transition_time)
    return None


def outages_in(situation: Situation) -> list[Problem]:
    """Outages of Temporal or of all workers. The watcher reports them in the status of whatever waits."""
    found = ((resource.status and resource.status.waiting) or wait_of(resource) for resource in situation.resources)
    waits = {wait.reason: wait for wait in found if wait and is_outage(wait)}
    return [Problem(reason=wait.reason, message=wait.message, remedy=wait.remedy or "") for wait in waits.values()]


def is_outage(wait: Wait | None) -> bool:
    if wait and wait.reason == Reason.NO_WORKER:
        return wait.message.endswith(f" {MAIN_QUEUE}.")  # and not one site's queue
    return wait is not None and wait.reason == Reason.TEMPORAL_UNREACHABLE


def needs_a_person(resource: Resource) -> bool:
    wait = wait_of(resource)
    return wait is not None and (wait.reason not in ROUTINE or wait.reason in _STANDSTILL)


def is_planned(resource: Resource) -> bool:
    wait = wait_of(resource)
    return wait is not None and wait.reason in PLANNED


def chain(situation: Situation, resource: Resource) -> list[Resource]:
    """From the resource to the root of its wait. Of several causes it takes a fault first, and then planned work."""
    links = [resource]
    while wait := wait_of(links[-1]):
        causes = [suspect for suspect in _suspects(situation, links[-1], wait) if suspect and wait_of(suspect)]
        causes = [cause for cause in causes if not any(cause is link for link in links)]
        if not causes:
            break
        links.append(max(causes, key=lambda cause: (needs_a_person(cause), not is_planned(cause))))
    return links


def root_of(situation: Situation, resource: Resource) -> Resource:
    """The end of its chain. Planned work does not excuse a fault that follows from it, such as a lack of servers."""
    links = chain(situation, resource)
    faults = [link for link in links if needs_a_person(link) and not is_planned(link)]
    return faults[-1] if faults and is_planned(links[-1]) else links[-1]


def other_faults(situation: Situation, links: list[Resource]) -> list[Resource]:
    """Beside that chain, what else needs a person among its machines, and their Hosts and classes."""
    first = links[0]
    if isinstance(first, NodeSet | NodeRollout):
        machines = situation.members(first.namespace, set(situation.sets_of(first)))
    elif isinstance(first, Host):
        machines = _claimants(situation, first)
    else:
        machines = [first] if isinstance(first, MetalMachine) else []
    related = [
        other
        for machine in machines
        for other in (
            machine,
            situation.host_of(machine),
            situation.get("MachineClass", machine.namespace, machine.spec.machine_class),
        )
        if other and needs_a_person(other) and not is_outage(wait_of(other))
    ]
    told = set(map(id, links))
    return list({id(other): other for other in related if id(other) not in told}.values())


def _suspects(situation: Situation, resource: Resource, wait: Wait) -> Iterator[Resource | None]:
    namespace = resource.namespace

    def passes_on(other: Resource | None) -> Resource | None:
        """A wait that only repeats another object's has that one's reason."""
        theirs = wait_of(other) if other else None
        return other if theirs and (wait.reason in _OF_OTHERS or theirs.reason == wait.reason) else None

    match resource:
        case MetalMachine():
            host = situation.host_of(resource)
            yield host if wait.reason in _OF_ITS_HOST else passes_on(host)
            if wait.reason == Reason.NO_HOST_FITS and not resource.spec.host:
                yield _would_fit(situation, resource)
            if wait.reason in _OF_ITS_CLASS:
                yield situation.get("MachineClass", namespace, resource.spec.machine_class)
            if wait.reason in _OF_ITS_ROLLOUT:
                rollouts = situation.all(NodeRollout, namespace)
                yield from (rollout for rollout in rollouts if resource.name in _in_its_batches(situation, rollout))
            if wait.reason == Reason.AWAITING_BUDGET:
                yield from _in_the_way(situation, resource)
        case Host() if wait.reason in (Reason.HOST_IN_USE, Reason.RETIRING):
            yield from _claimants(situation, resource)
        case NodeSet() if wait.reason in _OF_ITS_ROLLOUT:
            for past in (resource.status.rollouts or [])[:1] if resource.status else ():
                yield situation.get("NodeRollout", namespace, past.name)
        case NodeSet():
            yield from map(passes_on, situation.members(namespace, {resource.name}))
        case NodeRollout():
            members = situation.members(namespace, set(resource.spec.node_sets))
            batched = _in_its_batches(situation, resource)
            if wait.reason == Reason.AWAITING_BUDGET:
                yield from (
                    other for member in members if member.name in batched for other in _in_the_way(situation, member)
                )
            else:
                started = resource.status and resource.status.started
                yield from (passes_on(member) for member in members if member.name in batched or not started)


def _claimants(situation: Situation, host: Host) -> list[MetalMachine]:
    """Its status gives the machine's name, and not its kind."""
    name = host.status.machine if host.status else None
    found = (situation.get(kind, host.namespace, name) for kind in ("MetalMachine", "TemperMachine"))
    return [machine for machine in found if isinstance(machine, MetalMachine)]


def _would_fit(situation: Situation, machine: MetalMachine) -> Host | None:
    """A spare Host that would fit the machine, once a person has ended that Host's wait."""
    machine_class = situation.get("MachineClass", machine.namespace, machine.spec.machine_class)
    if not isinstance(machine_class, MachineClass):
        return None
    spec = machine.spec
    demand = (machine.namespace, spec.machine_class, repr(spec.host_selector), spec.site, failure_domain(machine))
    if demand not in situation.fitting:
        spare = situation.spare_hosts.get(machine.namespace, ())
        wanted = (machine, machine_class.spec, reported_platforms(machine_class))
        fitting = (candidate.host for candidate in spare if not mismatch(*wanted, candidate))
        situation.fitting[demand] = next(fitting, None)
    return situation.fitting[demand]


def _in_its_batches(situation: Situation, rollout: NodeRollout) -> set[str]:
    return situation.in_batches.get((rollout.namespace, rollout.name), set())


def _in_the_way(situation: Situation, machine: MetalMachine) -> list[MetalMachine]:
    """The members of its budget that hold a slot, or else are not Running and wait for no slot themselves."""
    namespace, own = machine.namespace, situation.get("NodeSet", machine.namespace, machine.node_set)
    if not isinstance(own, NodeSet):
        return []
    name = budget_name(own)
    if (namespace, name) not in situation.in_the_way:
        budgets = (
            record.spec for record in situation.budgets if (record.namespace, record.spec.name) == (namespace, name)
        )
        holders = {slot.machine for budget in budgets for slot in budget.slots}
        sharing = {node_set.name for node_set in situation.all(NodeSet, namespace) if budget_name(node_set) == name}
        situation.in_the_way[namespace, name] = [
            member for member in situation.members(namespace, sharing) if member.name in holders or _is_down(member)
        ]
    return situation.in_the_way[namespace, name]


def _is_down(machine: MetalMachine) -> bool:
    wait, phase = wait_of(machine), machine.status and machine.status.phase
    return phase in (Phase.UNKNOWN, Phase.FAILED) and wait is not None and wait.reason != Reason.AWAITING_BUDGET
