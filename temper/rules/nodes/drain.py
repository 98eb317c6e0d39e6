"""Which pods a drain evicts, in which order, and what it says of those that will not go."""

import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from temper.api.core import Node
from temper.api.fields import seconds
from temper.api.host import Power
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClassSpec
from temper.api.problems import Problem, Reason
from temper.api.workloads import Budget, Pod
from temper.rules.hosts.identity import namespace_flag
from temper.state.operation import DrainedPod, DrainEnd, Draining
from temper.state.record import HostFacts
from temper.state.traits import Traits

MIRROR = "kubernetes.io/config.mirror"
MAX_LATE_ROUNDS = 3
"""The scheduler may place a pod just after the cordon. One that keeps coming is pinned to the Node."""
LONGEST_TICK = 45
"""Seconds. Between two passes that are further apart, Temper was down, and the rest does not count."""
DEAD_AFTER = 15
"""Seconds. A kubelet that still reports may be NotReady for a moment, as when its runtime restarts."""
NAMED_AT_MOST = 8
QUOTED_AT_MOST = 400
"""Characters for each pod, so that one long refusal leaves room for the others."""
LINGERS_AFTER = timedelta(seconds=30)
"""Past a pod's grace period. Until then its finalizers' controllers may just be at work."""
_DENIAL = re.compile(r"denied (the )?request|failed calling webhook")
_USER = re.compile(r'User "[^"]*"')


@dataclass(frozen=True)
class Load:
    """What is on a Node."""

    pods: list[Pod]
    budgets: list[Budget] = field(default_factory=list)
    attached: frozenset[str] = frozenset()
    """PersistentVolumes."""
    volumes: dict[str, list[str]] = field(default_factory=dict)
    """The PersistentVolumes of each pod, by its UID."""
    ready: dict[str, int] = field(default_factory=dict)
    """How many pods are ready, on any Node, of each workload that has claims here."""
    node_ready: bool = True


@dataclass(frozen=True)
class EvictionPlan:
    evict: list[Pod]
    queued: list[Pod]
    """Each waits for another replica of its workload."""
    leaving: list[Pod]
    detaching: list[str]

    @property
    def finished(self) -> bool:
        return not (self.evict or self.queued or self.leaving or self.detaching)


def stays(pod: Pod) -> bool:
    """Evicting these does nothing: the kubelet or the DaemonSet controller puts them straight back."""
    return MIRROR in pod.metadata.annotations or (pod.controller or {}).get("kind") == "DaemonSet"


def workload_of(pod: Pod) -> str:
    """A Deployment in mid-rollout has two ReplicaSets, whose names differ by the hash."""
    owner = pod.controller or {"kind": "Pod", "name": pod.name}
    name = str(owner["name"]).removesuffix(f"-{pod.metadata.labels.get('pod-template-hash')}")
    return f"{pod.namespace}/{owner['kind']}/{name}"


def take_stock(drain: Draining, load: Load, now: datetime, *, just_cordoned: bool) -> Draining:
    """Notes the time that has passed, the pods that are this drain's to move, and those that have gone."""
    first = just_cordoned or drain.rounds == 0
    known, present = {drained.uid for drained in drain.pods}, {pod.metadata.uid for pod in load.pods}
    newcomers = [
        DrainedPod(uid=uid, name=pod.label, workload=workload_of(pod), volumes=load.volumes.get(uid, []))
        for pod in load.pods
        if (uid := pod.metadata.uid or "") not in known and not stays(pod)
        if first or (drain.rounds <= MAX_LATE_ROUNDS and not pod.tolerates_cordon)
    ]
    spent = drain.spent + min(max((now - drain.ticked).total_seconds(), 0), LONGEST_TICK)
    pods = [
        drained.model_copy(deep=True)
        for drained in (*drain.pods, *newcomers)
        if drained.uid in present or load.attached & set(drained.volumes) or _is_unreplaced(drained, load)
    ]
    for drained in pods:
        if drained.uid in present:
            drained.replicas = max(drained.replicas, load.ready.get(drained.workload, 0))
        elif drained.gone_at is None:
            drained.gone_at = spent
    rounds = 1 if first else drain.rounds + bool(newcomers)
    unready_at = None if load.node_ready else spent if drain.unready_at is None else drain.unready_at
    changes = {"pods": pods, "rounds": rounds, "spent": spent, "ticked": now, "unready_at": unready_at}
    return drain.model_copy(update=changes)


def _is_unreplaced(pod: DrainedPod, load: Load) -> bool:
    return load.ready.get(pod.workload, pod.replicas) < pod.replicas


def _undetached(pod: DrainedPod, load: Load) -> list[str]:
    """A volume that another pod here still uses cannot detach yet."""
    in_use = {volume for volumes in load.volumes.values() for volume in volumes}
    return sorted(load.attached & set(pod.volumes) - in_use) if pod.gone_at is not None else []


def _is_overdue(drain: Draining, pod: DrainedPod, detach_timeout: float) -> bool:
    return pod.gone_at is not None and drain.spent - pod.gone_at >= detach_timeout


def stuck_volumes(drain: Draining, load: Load, detach_timeout: float) -> list[str]:
    overdue = [pod for pod in drain.pods if _is_overdue(drain, pod, detach_timeout)]
    return sorted({volume for pod in overdue for volume in _undetached(pod, load)})


def plan(drain: Draining, load: Load, detach_timeout: float) -> EvictionPlan:
    ours = {drained.uid: drained for drained in drain.pods}
    pods = sorted((pod for pod in load.pods if pod.metadata.uid in ours), key=lambda pod: pod.label)
    leaving = [pod for pod in pods if pod.deleting]
    gone = [
        drained
        for drained in drain.pods
        if drained.gone_at is not None and not _is_overdue(drain, drained, detach_timeout)
    ]
    awaited = [drained for drained in gone if _undetached(drained, load) or _is_unreplaced(drained, load)]
    busy = {drained.workload for drained in awaited} | {workload_of(pod) for pod in leaving if pod.claims}
    evict, queued = [], []
    for pod in pods:
        if pod.deleting:
            continue
        if pod.claims and workload_of(pod) in busy:
            queued.append(pod)
        else:
            evict.append(pod)
            busy |= {workload_of(pod)} if pod.claims else set()
    return EvictionPlan(
        evict, queued, leaving, sorted({volume for pod in awaited for volume in _undetached(pod, load)})
    )


def ending(
    drain: Draining, step: EvictionPlan, node: Node, host: HostFacts, class_snapshot: MachineClassSpec
) -> DrainEnd | None:
    """A drain that is an operation of its own powers nothing off, so it can only finish or wait."""
    may_fence = host.operation is not None and host.operation.traits.powers_off
    if (
        may_fence
        and not node.ready
        and (host.power == Power.OFF or _may_be_given_up(drain, node, host, class_snapshot))
    ):
        return DrainEnd.DEAD
    if step.finished:
        return DrainEnd.DRAINED
    overdue = drain.spent >= seconds(class_snapshot.drain.timeout)
    return DrainEnd.FORCED if may_fence and overdue and class_snapshot.drain.on_timeout == "Force" else None


def _may_be_given_up(drain: Draining, node: Node, host: HostFacts, class_snapshot: MachineClassSpec) -> bool:
    silent = not any((condition.type, condition.status) == ("Ready", "False") for condition in node.status.conditions)
    failed = bool(host.claim and host.claim.sickness and host.claim.sickness.failed)
    lasting = drain.unready_at is not None and drain.spent - drain.unready_at >= DEAD_AFTER
    return class_snapshot.health.repair != "None" and (silent or failed or lasting)


def still_holds(drain: Draining | None, node: Node) -> bool:
    """Not if the Node has joined since, has been uncordoned, or has come back from the dead."""
    if drain is None or drain.end is None or drain.node not in (None, node.name) or not node.spec.unschedulable:
        return False
    return drain.end != DrainEnd.DEAD or not node.ready


def way_out(machine: MetalMachine, traits: Traits) -> str:
    target = machine.name + namespace_flag(machine)
    if traits.deletes_machine:
        return f"`temper machine delete {target} --force` powers the server off, and then removes the pods."
    return traits.out_of_drain or f"`temper machine cancel {target}` puts all back."


def way_around(machine: MetalMachine, traits: Traits) -> str:
    """Where it is the Node itself that cannot be told or reached."""
    if traits.deletes_machine:
        return f"`temper machine delete {machine.name}{namespace_flag(machine)} --force` goes on with no drain."
    return way_out(machine, traits)


def seconds_to_next_deadline(drain: Draining, timeout: float, detach_timeout: float) -> float:
    deadlines = [timeout, *(pod.gone_at + detach_timeout for pod in drain.pods if pod.gone_at is not None)]
    deadlines += [] if drain.unready_at is None else [drain.unready_at + DEAD_AFTER]
    return min((deadline - drain.spent for deadline in deadlines if deadline > drain.spent), default=float("inf"))


def never_allows(budget: Budget) -> bool:
    """It allows nothing even with every pod healthy."""
    spec, status = budget.spec, budget.status
    current = status.observed_generation == budget.metadata.generation
    return (
        spec.max_unavailable in (0, "0%")
        or spec.min_available == "100%"
        or (current and 0 < status.expected_pods <= status.desired_healthy)
    )


def budget_objection(pod: Pod, budgets: list[Budget]) -> str | None:
    covering = [budget for budget in budgets if budget.covers(pod)]
    if len(covering) > 1:
        names = " and ".join(budget.name for budget in covering)
        return f"PodDisruptionBudgets {names} all cover it, and so can never allow an eviction"
    if not covering:
        return None
    (budget,) = covering
    if never_allows(budget):
        return f"PodDisruptionBudget {budget.name} can never allow an eviction"
    status = budget.status
    return f"PodDisruptionBudget {budget.name} needs {status.desired_healthy} healthy, and has {status.current_healthy}"


def listing(names: list[str]) -> str:
    more = f" and {len(names) - NAMED_AT_MOST} more" if len(names) > NAMED_AT_MOST else ""
    return ", ".join(names[:NAMED_AT_MOST]) + more


def stuck_note(drain: Draining) -> str:
    return f"These volumes did not detach in time: {listing(drain.stuck)}." if drain.stuck else ""


def is_denial(message: str) -> bool:
    """By an admission policy or a webhook, which may answer with any HTTP status."""
    return _DENIAL.search(message) is not None


def _budgets_word(pod: Pod, refusal: str, budgets: list[Budget]) -> str | None:
    """The API server's own refusal does not say which budget it means."""
    is_budgets = not is_denial(refusal) and ("disruption budget" in refusal or "PodDisruptionBudget" in refusal)
    return budget_objection(pod, budgets) if is_budgets else None


def _quoted(refusal: str) -> str:
    return _USER.sub("Temper", refusal)[:QUOTED_AT_MOST].rstrip(".")  # the user's name may come from a Secret


def _ending(pod: Pod, load: Load) -> str:
    """An evicted pod, with what keeps it."""
    finalizers, deadline = pod.metadata.finalizers, pod.metadata.deletion_timestamp
    causes = [f"it has the finalizer {' and '.join(finalizers)}"] if finalizers else []
    if not load.node_ready:
        causes.append("its Node is not Ready, so no kubelet may end it")
    elif deadline and not finalizers:
        causes.append(f"its grace period ends at {deadline:%Y-%m-%d %H:%M:%SZ}")
    return f"{pod.label} ({_quoted('; '.join(causes))})" if causes else pod.label


def obstacle(
    drain: Draining, step: EvictionPlan, load: Load, refused: dict[str, str], timeout: float, way_out: str
) -> Problem:
    """`refused` has the words with which each pod's eviction was turned down."""
    refusals = [(pod, refused[pod.label]) for pod in step.evict if pod.label in refused]
    by_budget = {pod.label: word for pod, said in refusals if (word := _budgets_word(pod, said, load.budgets))}
    blocked = [f"{pod.label} ({by_budget.get(pod.label) or _quoted(said)})" for pod, said in refusals]
    going = sorted(_ending(pod, load) for pod in (*step.evict, *step.leaving) if pod.label not in refused)
    lingering = any(
        pod.metadata.finalizers and drain.ticked - (pod.metadata.deletion_timestamp or drain.ticked) > LINGERS_AFTER
        for pod in step.leaving
    )
    overdue = drain.spent >= timeout
    sentences = [
        f"The drain of Node {drain.node} has taken longer than its timeout." if overdue else "",
        f"Node {drain.node} cannot evict {listing(blocked)}." if blocked else "",
        f"Waiting for these pods to end: {listing(going)}." if going else "",
        f"Waiting for these volumes to detach: {listing(step.detaching)}." if step.detaching else "",
        f"Next, each once the last replica is replaced: {listing([pod.label for pod in step.queued])}."
        if step.queued
        else "",
        stuck_note(drain),
    ]
    by_others = len(refusals) > len(by_budget)
    is_blocked = blocked or overdue or lingering
    reason = Reason.DRAIN_BLOCKED if is_blocked else Reason.VOLUME_STUCK if drain.stuck else Reason.AWAITING_PODS
    remedies = [
        "Relax the budget, or give the workload room elsewhere." if by_budget else "",
        "Do as the refusal says, or change the policy, webhook or role behind it." if by_others else "",
        "Look at the controller that is to remove the finalizer." if lingering else "",
    ]
    remedy = " ".join(remedies).strip() or "If this lasts, look at them."
    return Problem(reason=reason, message=" ".join(sentences), remedy=f"{remedy} {way_out}")


@dataclass(frozen=True)
class Forecast:
    pod: str
    action: str
    notes: list[str]


def forecast(load: Load) -> list[Forecast]:
    """What a drain would do now. Each eviction uses up one disruption of its budget."""
    allowed = {(budget.namespace, budget.name): budget.status.disruptions_allowed for budget in load.budgets}
    lines = []
    for pod in sorted(load.pods, key=lambda pod: pod.label):
        if stays(pod):
            lines.append(
                Forecast(pod.label, "left", ["DaemonSet" if MIRROR not in pod.metadata.annotations else "mirror pod"])
            )
            continue
        # The Eviction API asks no budget about a pod that is not running.
        exempt = pod.deleting or pod.status.phase in ("Pending", "Succeeded", "Failed")
        covering = [] if exempt else [budget for budget in load.budgets if budget.covers(pod)]
        blocked = len(covering) > 1 or any(allowed[budget.namespace, budget.name] <= 0 for budget in covering)
        for budget in covering:
            allowed[budget.namespace, budget.name] -= 1
        notes = [_would_block(pod, covering)] if blocked else []
        lines.append(Forecast(pod.label, "blocked" if blocked else "evicted", notes + _losses(pod)))
    return lines


def _would_block(pod: Pod, covering: list[Budget]) -> str:
    if len(covering) == 1 and covering[0].status.disruptions_allowed > 0:
        return f"PodDisruptionBudget {covering[0].name} allows it once an earlier pod is replaced"
    return budget_objection(pod, covering) or ""


def _losses(pod: Pod) -> list[str]:
    notes = [] if pod.controller else ["no controller will recreate it"]
    for volume in pod.spec.volumes:
        if "emptyDir" in volume or "ephemeral" in volume:
            notes.append(f"loses the {'emptyDir' if 'emptyDir' in volume else 'ephemeral volume'} {volume['name']}")
        elif "hostPath" in volume:
            notes.append(f"leaves behind the hostPath {volume['hostPath']['path']}")
    return notes
