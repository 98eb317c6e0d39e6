"""Has the sites' workers read every BMC now and then, and knows how those readings are going."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime

from temporalio.client import WorkflowFailureError
from temporalio.common import WorkflowIDConflictPolicy

from temper.api.base import now
from temper.api.fields import seconds
from temper.api.host import Host
from temper.api.machine_class import MachineClass
from temper.api.problems import Problem, Reason
from temper.clients import search
from temper.clients.temporal import TEMPORAL_ERRORS, Connection
from temper.rules.hosts.power import Readings, is_polled
from temper.state.record import HostRecord, MachineRecord
from temper.state.search import Attribute
from temper.state.work import MAIN_QUEUE, Outcome, PowerRound, Ref
from workers.watcher.cache import Cache
from workers.watcher.survey import NO_TEMPORAL, NO_WORKER, RPC_TIMEOUT, workers_keep_up
from workers.watcher.view import View

SCAN_SECONDS = 1
HOSTS_IN_A_ROUND = 100
PATIENCE_SECONDS = 12
"""Then it asks whether a round is only slow, or has no worker."""
UNREAD = Problem(reason=Reason.BMC_ERROR, message="The last try to read it failed.", remedy="Run `temper doctor`.")


class Poller:
    """One short workflow for each hundred Hosts of a site that share an interval, spread over that interval."""

    def __init__(self, cache: Cache, temporal: Connection, usual_interval: str) -> None:
        self._cache = cache
        self._temporal = temporal
        self._usual = usual_interval
        self._rounds: dict[str, asyncio.Task[None]] = {}
        self._last: dict[Ref, datetime] = {}
        self._problems: dict[Ref, Problem | None] = {}
        self.on_change: Callable[[Ref], None] = lambda _: None

    def readings_of(self, view: View, ref: Ref) -> Readings | None:
        record = view.record(HostRecord, ref.namespace, ref.name) if ref.kind == "Host" else None
        if record is None:
            return None
        return Readings(
            self._interval(view, record), ref in self._problems, self._last.get(ref), self._problems.get(ref)
        )

    def _interval(self, view: View, record: HostRecord) -> str:
        claim = record.spec.claim
        machine = view.record(MachineRecord, record.namespace, claim.machine if claim else None)
        return (
            machine.spec.class_snapshot.health.power_poll_interval
            if machine and machine.spec.class_snapshot
            else self._usual
        )

    async def run(self) -> None:
        """Rounds fall due by the clock, so a restart of the watcher neither adds one nor puts one off."""
        in_use, before, is_first = set[str](), time.time(), True
        async with asyncio.TaskGroup() as tasks:
            while True:
                await asyncio.sleep(SCAN_SECONDS)
                await self._cache.until_current()
                of_classes = {found.spec.health.power_poll_interval for found in self._cache.everywhere(MachineClass)}
                present = time.time()
                due = {one for one in {self._usual, *of_classes, *in_use} if _turn(one, before) != _turn(one, present)}
                before = present
                if due or is_first:  # a scan reads every Host
                    groups = self._scan()
                    in_use = {interval for _, interval in groups}
                    for (site, interval), hosts in groups.items():
                        if interval in due:
                            self._begin(tasks, site, interval, hosts)
                        elif is_first:  # the watcher before took the rest of this interval's rounds with it
                            self._begin(tasks, site, interval, hosts, late=present % _length(interval))
                is_first = False

    def _scan(self) -> dict[tuple[str, str], list[Ref]]:
        groups, view, present = defaultdict(list), self._cache.glance(), set()
        for host in self._cache.everywhere(Host):
            present.add(ref := Ref(kind="Host", namespace=host.namespace, name=host.name))
            record = view.record(HostRecord, host.namespace, host.name)
            if record and is_polled(record.spec) and not host.paused:
                groups[host.spec.site, self._interval(view, record)].append(ref)
        for gone in self._problems.keys() - present:
            del self._problems[gone]
            self._last.pop(gone, None)
        return groups

    def _begin(self, tasks: asyncio.TaskGroup, site: str, interval: str, hosts: list[Ref], late: float = 0) -> None:
        """`late`: the seconds of the interval that are over. Their rounds are left out."""
        self._rounds = {id_: task for id_, task in self._rounds.items() if not task.done()}
        hosts.sort(key=lambda ref: (ref.namespace, ref.name))  # so that each keeps its place in the interval
        for first in range(0, len(hosts), HOSTS_IN_A_ROUND):
            delay = seconds(interval) * first / len(hosts) - late
            if delay >= 0 and (id_ := f"power/{site}/{interval}/{first // HOSTS_IN_A_ROUND}") not in self._rounds:
                round_ = PowerRound(site=site, hosts=hosts[first : first + HOSTS_IN_A_ROUND])
                self._rounds[id_] = tasks.create_task(self._read(id_, round_, delay))

    async def _read(self, id_: str, round_: PowerRound, delay: float) -> None:
        await asyncio.sleep(delay)
        try:
            outcome = await self._carry_out(id_, round_)
        except TEMPORAL_ERRORS:
            outcome = Outcome(problem=NO_TEMPORAL)
        except WorkflowFailureError:  # a person has ended it, and the next makes up for that
            return
        unread = set(outcome.value or ())
        for ref in round_.hosts:
            if ref not in unread:
                self._note(ref, outcome.problem)
            elif (record := self._cache.glance().record(HostRecord, ref.namespace, ref.name)) and record.spec.access:
                self._note(ref, UNREAD)  # otherwise the Host's own workflow reports the BMC, until it answers

    async def _carry_out(self, id_: str, round_: PowerRound) -> Outcome[list[Ref] | None]:
        handle = await self._temporal.client.start_workflow(
            "PollPower",
            round_,
            id=id_,
            task_queue=MAIN_QUEUE,
            result_type=Outcome[list[Ref] | None],
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            static_summary=f"Reading the power of {len(round_.hosts)} servers at site {round_.site}",
            search_attributes=search.typed({Attribute.SITE: round_.site}),
            rpc_timeout=RPC_TIMEOUT,
        )
        while True:
            with contextlib.suppress(TimeoutError):
                # A worker of the release before returns nothing.
                return await asyncio.wait_for(handle.result(), PATIENCE_SECONDS) or Outcome()
            if not await workers_keep_up(self._temporal.client):
                for ref in round_.hosts:
                    self._note(ref, NO_WORKER)

    def _note(self, ref: Ref, problem: Problem | None) -> None:
        news = ref not in self._problems or self._problems[ref] != problem
        self._problems[ref] = problem
        if problem is None:
            self._last[ref] = now()
        if news:
            self.on_change(ref)


def _turn(interval: str, clock: float) -> float:
    return clock // _length(interval)


def _length(interval: str) -> float:
    return max(seconds(interval), SCAN_SECONDS)
