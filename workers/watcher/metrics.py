"""The fleet's metrics, from the watcher's cache. Only an object that needs a person has a series of its own."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime

from prometheus_client import REGISTRY, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from temper.api.base import Resource, now
from temper.api.host import Host, HostState
from temper.api.machine import MetalMachine, Phase
from temper.api.problems import ROUTINE, Reason
from temper.commands.diagnose.causes import wait_of
from temper.commands.diagnose.overview import in_trouble
from temper.commands.diagnose.situation import KINDS, Situation, label
from temper.rules.machines.progress import note_of
from temper.state.fleet_record import BudgetRecord, RolloutRecord
from temper.state.kinds import RECORD_OF
from temper.state.record import HostRecord, MachineRecord
from temper.state.work import Ref, Step
from workers.watcher.cache import Cache
from workers.watcher.routing import server_of
from workers.watcher.view import View
from workers.watcher.work_queue import WorkQueue

STEP_SECONDS = Histogram(
    "temper_step_duration_seconds",
    "How long the steps of operations took, with their waits.",
    ["step"],
    buckets=(1, 3, 10, 30, 60, 120, 300, 600, 1200, 1800, 3600, 10800),
)
_STEPS = {step.value: STEP_SECONDS.labels(step.value) for step in Step}


class FleetMetrics(Collector):
    """Counts the cached objects at each scrape."""

    def __init__(self, cache: Cache, queues: Mapping[str, WorkQueue], scope: str) -> None:
        """Watchers of one `scope` see the same objects, so their counts are not to be added up."""
        self._cache = cache
        self._queues = queues
        self._scope = scope
        self.has_listed = False
        """The fleet is not counted before the first listing is complete, since the counts would be too low."""

    @contextlib.contextmanager
    def served(self) -> Iterator[None]:
        REGISTRY.register(self)
        try:
            yield
        finally:
            REGISTRY.unregister(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        stale = sum(not informer.current.is_set() for informer in self._cache.informers)
        yield GaugeMetricFamily("temper_watcher_stale_watches", "Watches of Kubernetes that are not current.", stale)
        lag = GaugeMetricFamily("temper_watcher_lag_seconds", "The age of the oldest change in hand.", labels=["work"])
        for work, work_queue in self._queues.items():
            lag.add_metric([work], work_queue.lag())
        yield lag
        if self.has_listed:
            cache, moment = self._cache, now()
            resources = cache.resources()
            yield from census(resources, self._scope, moment)
            listed = [resource for resource in resources if resource.KIND.name in KINDS]
            yield troubles(Situation(listed, cache.everywhere(BudgetRecord), cache.everywhere(RolloutRecord)), moment)


def troubles(situation: Situation, moment: datetime) -> GaugeMetricFamily:
    family = GaugeMetricFamily(
        "temper_needs_a_person_seconds",
        "How long each object has waited that `temper status` lists as needing a person.",
        labels=["namespace", "object", "zone", "set", "reason"],
    )
    for resource in in_trouble(situation):
        if wait := wait_of(resource):
            place = [situation.zone_of(resource), ",".join(situation.sets_of(resource))]
            waited = (moment - wait.since).total_seconds()
            family.add_metric([resource.namespace, label(resource), *place, wait.reason], waited)
    return family


def census(resources: Iterable[Resource], scope: str, moment: datetime) -> list[GaugeMetricFamily]:
    phases: Counter[Phase] = Counter()
    states: Counter[HostState] = Counter()
    waiting: Counter[str] = Counter()
    earliest: dict[str, datetime] = {}
    for resource in resources:
        if isinstance(resource, MetalMachine):
            phases[(resource.status.phase if resource.status else None) or Phase.PENDING] += 1
        elif isinstance(resource, Host):
            states[(resource.status.state if resource.status else None) or HostState.REGISTERING] += 1
        if wait := wait_of(resource):
            waiting[wait.reason] += 1
            earliest[wait.reason] = min(wait.since, earliest.get(wait.reason, moment))

    machines = GaugeMetricFamily("temper_machines", "Machines, by phase.", labels=["scope", "phase"])
    for phase in Phase:
        machines.add_metric([scope, phase.value], phases[phase])
    hosts = GaugeMetricFamily("temper_hosts", "Hosts, by state.", labels=["scope", "state"])
    for state in HostState:
        hosts.add_metric([scope, state.value], states[state])
    by_reason = ["scope", "reason", "routine"]
    waits = GaugeMetricFamily("temper_waiting", "Objects that wait, by reason.", labels=by_reason)
    longest = GaugeMetricFamily("temper_longest_wait_seconds", "The longest wait for each reason.", labels=by_reason)
    for reason in Reason:
        labels = [scope, reason.value, str(reason in ROUTINE).lower()]
        waits.add_metric(labels, waiting[reason])
        longest.add_metric(labels, (moment - earliest.get(reason, moment)).total_seconds())
    return [machines, hosts, waits, longest]


class StepTimer:
    """Times the steps in the Records' notes by the watcher's own clock, and only those that it sees begin and end."""

    def __init__(self, cache: Cache, clock: Callable[[], float] = time.monotonic) -> None:
        self._cache = cache
        self._clock = clock
        self._steps: dict[Ref, tuple[str, float | None]] = {}
        cache.listeners.append(self._on_change)

    def _on_change(self, ref: Ref) -> None:
        view = self._cache.glance()
        self._time(view, ref)
        server = view.record(HostRecord, ref.namespace, ref.name) if ref.kind == "Host" else None
        claimant = server.spec.claim.machine if server and server.spec.claim else None
        if machine := view.record(MachineRecord, ref.namespace, claimant):  # its install's step is in that Record
            self._time(view, Ref(kind=machine.spec.kind, namespace=ref.namespace, name=machine.spec.name))

    def _time(self, view: View, ref: Ref) -> None:
        model, server = RECORD_OF.get(ref.kind), server_of(view, ref)
        record = view.record(model, ref.namespace, ref.name) if model else None
        note = (
            note_of(record.spec, server.operation if server else None)
            if record and record.spec.kind == ref.kind
            else None
        )
        step = note.step if note else None
        before, began = self._steps.get(ref, (None, None))
        if step == before:
            return
        # What a fresh listing shows may have happened at any time since the watch broke.
        moment = self._clock() if self._cache.is_current(ref.namespace) else None
        if before in _STEPS and began is not None and moment is not None:
            _STEPS[before].observe(moment - began)
        if step:
            self._steps[ref] = step, moment
        else:
            del self._steps[ref]
