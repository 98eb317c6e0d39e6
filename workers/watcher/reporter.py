"""Keeps each resource's status equal to what its Records say, and posts an Event when its `Ready` changes."""

import asyncio
import contextlib
import time

import structlog

from temper.api.base import Condition, Json, Kind, Resource, Status, digest, now
from temper.api.cluster_api import MANAGED_BY
from temper.api.host import Host
from temper.api.host_profile import HostProfile
from temper.api.infrastructure import TemperCluster, TemperMachine, TemperMachineTemplate
from temper.api.machine import MetalMachine, MetalMachineStatus
from temper.api.machine_class import MachineClass
from temper.api.node_rollout import NodeRollout
from temper.api.node_service import NodeService
from temper.api.node_set import NodeSet
from temper.api.problems import ROUTINE, Problem, Reason, unreadable_spec
from temper.api.subnet import Subnet
from temper.clients.kubernetes import Conflict, Kube, KubeError, path_of
from temper.rules.fleet.revisions import all_sources_of, missing
from temper.rules.fleet.status import rollout_status, service_status, set_status
from temper.rules.hosts.profile_status import profile_status
from temper.rules.hosts.status import class_status, host_status, subnet_status
from temper.rules.kstatus import with_progress
from temper.rules.machines import mirror_health
from temper.rules.machines.status import NodeSight, machine_status
from temper.rules.passing import SHORT_DELAY, delay_of
from temper.rules.verdicts import Moment, NotReady, common_status
from temper.runtime.logs import subject_of
from temper.state.class_record import ClassRecord
from temper.state.fleet_record import RolloutRecord, SetRecord
from temper.state.record import HostRecord, MachineRecord
from temper.state.service_record import ServiceRecord
from temper.state.work import Ref
from workers.watcher.cache import Cache
from workers.watcher.cluster_api import cluster_report, machine_report, template_report
from workers.watcher.poller import Poller
from workers.watcher.started import StartedByHand
from workers.watcher.view import NotSeenYet, View
from workers.watcher.waker import Waker
from workers.watcher.work_queue import REST_FOR_EACH_LISTED, WorkQueue

log = structlog.get_logger()

EVENT = Kind("Event", "events", "v1")
# Each kind has a watch of its own, so for a moment a Record and its object may seem to have lost each other.
ABSENCES = (Reason.RECORD_MISSING, Reason.MACHINE_MISSING)
ABSENCE_SECONDS = 1.5
SILENCE_SECONDS = 600


class Reporter:
    def __init__(self, cache: Cache, kube: Kube, waker: Waker, poller: Poller, started: StartedByHand) -> None:
        self._cache = cache
        self._kube = kube
        self._waker = waker
        self._poller = poller
        self._started = started
        self.work_queue = WorkQueue(self._report, (KubeError,), cache.until_current)
        self._absent_since: dict[Ref, float] = {}
        self._held_since: dict[Ref, float] = {}
        self._reporting_mirrors: set[Ref] = set()
        self._overwritten: dict[Ref, str | None] = {}
        cache.listeners.append(self.work_queue.add)
        waker.on_outage_change = poller.on_change = started.on_change = self.work_queue.add

    async def run(self) -> None:
        await asyncio.gather(self.work_queue.run(), self._notice_silence())

    async def _notice_silence(self) -> None:
        """A system that stops reporting on its mirror changes no Record."""
        while True:
            await asyncio.sleep(SILENCE_SECONDS)
            while self._reporting_mirrors:
                self.work_queue.add(self._reporting_mirrors.pop())

    async def _report(self, ref: Ref) -> None:
        if not self._cache.is_whole(ref.namespace):
            self.work_queue.add_later(ref)
            return
        view = self._cache.view(self.work_queue.add, ref)
        resource, overwritten = view.resource(ref), self._overwritten.pop(ref, None)
        if resource is None or (isinstance(resource, TemperCluster) and MANAGED_BY in resource.metadata.annotations):
            self._cache.forget(self.work_queue.add, ref)
            self._absent_since.pop(ref, None)
            self._held_since.pop(ref, None)
            return
        if overwritten and overwritten == resource.metadata.resource_version:
            # The last write is not back from the watch yet, so another would be refused.
            self.work_queue.add_later(ref, SHORT_DELAY)
            return
        try:
            outage = view.unreadable_record(ref) or self._waker.outage_of(ref)
            moment = Moment(now(), outage, self._started.of(ref), self._poller.readings_of(view, ref))
            status = with_progress(_status_of(view, resource, moment), resource.status, moment)
        except NotSeenYet:
            return
        except Exception as error:  # it is this object's to tell, and not only the log's
            log.exception("cannot work out a status", **subject_of(ref))
            status = _halted(resource, _internal_error(type(error).__name__), Moment(now()))
        self.work_queue.rest(ref, view.objects_listed * REST_FOR_EACH_LISTED)
        if status.condition(mirror_health.CONDITION):
            self._reporting_mirrors.add(ref)
        if self._too_early_to_say(ref, status):
            self.work_queue.add_later(ref)
        elif not self._may_pass(ref, resource, status):
            try:
                await self._write(ref, resource, status)
            except KubeError as error:
                if error.status not in (413, 422) and "too large" not in str(error):
                    raise
                log.warning("a status was refused", **subject_of(ref), error=str(error))
                problem = _internal_error("Kubernetes refuses the status as too large or invalid")
                await self._write(ref, resource, _halted(resource, problem, Moment(now())))

    async def _write(self, ref: Ref, resource: Resource, status: Status) -> None:
        if status != resource.status:
            await self._announce(resource, status)  # first: once the status is written, nothing would retry it
            with contextlib.suppress(Conflict):  # the newer version is on its way here
                await self._kube.replace_status(resource, status.to_json())
                self._overwritten[ref] = resource.metadata.resource_version
                _log_change(ref, resource.status, status)
                self.work_queue.rest(ref, self._waker.breathing_space)

    def _too_early_to_say(self, ref: Ref, status: Status) -> bool:
        if status.waiting is None or status.waiting.reason not in ABSENCES:
            self._absent_since.pop(ref, None)
            return False
        return time.monotonic() - self._absent_since.setdefault(ref, time.monotonic()) < ABSENCE_SECONDS

    def _may_pass(self, ref: Ref, resource: Resource, status: Status) -> bool:
        """Holds back news of routine progress for a moment, so that quick steps share one write."""
        if status != resource.status and (delay := delay_of(resource.status, status)):
            since = self._held_since.setdefault(ref, time.monotonic())
            if (left := since + delay - time.monotonic()) > 0:
                # An object has one timer, and the next status may have the shorter delay.
                self.work_queue.add_later(ref, min(left, SHORT_DELAY))
                return True
        self._held_since.pop(ref, None)
        return False

    async def _announce(self, resource: Resource, status: Status) -> None:
        ready, before = (status.condition("Ready"), resource.status.condition("Ready") if resource.status else None)
        assert ready
        news = before is None or (before.reason, before.message) != (ready.reason, ready.message)
        progress_only = before is not None and before.reason == ready.reason == Reason.IMAGE_FETCHING
        progress_only |= ready.reason in (Reason.QUEUED, Reason.IN_PROGRESS) or delay_of(resource.status, status) > 0
        if news and not progress_only:
            try:
                await self._kube.request("POST", path_of(EVENT, resource.namespace), _event(resource, ready))
            except KubeError as error:
                if error.status not in (403, 404, 409, 422):  # its namespace is going, or it is posted or refused
                    raise


def _log_change(ref: Ref, before: Status | None, status: Status) -> None:
    def gist(status: Status | None) -> Json:
        ready, wait = (status.condition("Ready"), status.waiting) if status else (None, None)
        return {"reason": ready.reason if ready else None, "step": wait.step if wait else None}

    if gist(status) != gist(before):
        host = {"host": status.host} if isinstance(status, MetalMachineStatus) and status.host else {}
        log.info("status changed", **subject_of(ref), **host, workflow=ref.workflow_id, **gist(status))


def _status_of(view: View, resource: Resource, moment: Moment) -> Status:
    namespace, name = resource.namespace, resource.name
    if resource.fault and not resource.deleting:
        return _halted(resource, unreadable_spec(resource.fault), moment)
    match resource:
        case Host():
            host = view.record(HostRecord, namespace, name)
            is_claimed, profiles = bool(host and view.claimant_exists(host)), view.all(HostProfile, namespace)
            return host_status(resource, host.spec if host else None, is_claimed, moment, profiles)
        case HostProfile():
            return profile_status(resource, view.candidates(namespace), moment)
        case MachineClass():
            record = view.record(ClassRecord, namespace, name)
            return class_status(resource, record.spec if record else None, moment)
        case Subnet():
            return subnet_status(resource, view.address_book(namespace), moment)
        case MetalMachine():
            machine = view.record(MachineRecord, namespace, name)
            host = view.record(HostRecord, namespace, machine.spec.host if machine else None)
            node = _node_sight(view, machine, host) if machine and host else None
            above = (
                view.get(Host, namespace, host.spec.name) if host else None,
                view.get(NodeSet, namespace, resource.node_set) if resource.node_set else None,
            )
            plain = machine_status(
                resource, machine.spec if machine else None, host.spec if host else None, moment, node, above
            )
            return machine_report(view, resource, plain, moment) if isinstance(resource, TemperMachine) else plain
        case TemperCluster():
            return cluster_report(view, resource, moment)
        case TemperMachineTemplate():
            return template_report(view, resource, moment)
        case NodeSet():
            of_set, rollouts = view.record(SetRecord, namespace, name), view.all(RolloutRecord, namespace)
            members, runs = view.members(namespace, name), [rollout.spec for rollout in rollouts]
            return set_status(resource, of_set.spec if of_set else None, members, runs, moment)
        case NodeService():
            sources = all_sources_of(resource.spec)
            lacking = [file for file in sources if not (file.optional or view.source(namespace, file))]
            read = view.record(ServiceRecord, namespace, name)
            faults = [missing(absent, namespace) for absent in lacking]
            return service_status(resource, read.spec if read else None, faults, moment)
        case NodeRollout():
            run = view.record(RolloutRecord, namespace, name)
            return rollout_status(resource, run.spec if run else None, moment)
    raise AssertionError(f"{resource.KIND.name} has no status")


def _halted(resource: Resource, problem: Problem, moment: Moment) -> Status:
    """All else stays as it was last reported."""
    common = common_status(resource, None, NotReady(problem), moment)
    common["conditions"] = [condition for condition in common["conditions"] if condition.type == "Ready"]
    common["observed_generation"] = common["conditions"][0].observed_generation = resource.metadata.generation
    return with_progress((resource.status or Status()).model_copy(update=common), resource.status, moment)


def _internal_error(what: str) -> Problem:
    return Problem(
        reason=Reason.INTERNAL_ERROR,
        message=f"The watcher met an error that it did not expect ({what}) in this object or its Record.",
        remedy="The watcher's log has the details; please report it.",
    )


def _node_sight(view: View, machine: MachineRecord, host: HostRecord) -> NodeSight | None:
    cluster = view.cluster_of(machine.namespace, machine.spec)
    if cluster is None or machine.spec.node is None:
        return None
    if (reached := view.reaches(cluster)) is None:
        raise NotSeenYet
    return NodeSight(view.node_of(machine.namespace, machine.spec, host.spec), reached)


def _event(resource: Resource, ready: Condition) -> Json:
    metadata, timestamp = resource.metadata, now().isoformat()
    before = resource.status.condition("Ready") if resource.status else None
    change = digest(metadata.uid, before, ready.reason, ready.message)  # the same however often it is computed
    return {
        "metadata": {"name": f"{resource.name[:200].rstrip('.-')}.{change}"},
        "involvedObject": {
            "apiVersion": resource.KIND.api_version,
            "kind": resource.KIND.name,
            "namespace": resource.namespace,
            "name": resource.name,
            "uid": metadata.uid,
        },
        "type": "Normal" if ready.status == "True" or ready.reason in ROUTINE else "Warning",
        "reason": ready.reason,
        "message": ready.message,
        "source": {"component": "temper"},
        "firstTimestamp": timestamp,
        "lastTimestamp": timestamp,
        "count": 1,
    }
