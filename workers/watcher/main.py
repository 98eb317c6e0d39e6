"""Starts the watcher."""

import asyncio
import functools

import structlog

from temper.api.base import digest
from temper.clients import temporal
from temper.clients.kubernetes import Kube
from temper.runtime import process, traces
from temper.runtime.health import HEALTH, vital
from temper.runtime.settings import WatcherSettings
from workers.watcher.cache import Cache
from workers.watcher.clusters import Clusters
from workers.watcher.election import Election
from workers.watcher.farewell import Farewell
from workers.watcher.metrics import FleetMetrics, StepTimer
from workers.watcher.needs_person import PersonWaits
from workers.watcher.poller import Poller
from workers.watcher.reporter import Reporter
from workers.watcher.service_rounds import ServiceRounds
from workers.watcher.started import StartedByHand
from workers.watcher.waker import Waker

log = structlog.get_logger()


async def serve(settings: WatcherSettings) -> None:
    tracing = traces.interceptors("temper-watcher", settings.otlp_endpoint)
    async with await Kube.connect() as kube:
        # Status is kept, and can say why nothing moves, while Temporal is down.
        connection = await temporal.connect(settings, patient=False, interceptors=tracing)
        work = functools.partial(_work, settings, kube, connection)
        election = Election(kube, settings.own_namespace, _lease_of(settings))
        HEALTH.ready = settings.leader_elect  # one that stands by must not hold up the replacement of the leader
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(vital(connection.keep_renewed()))
            await (election.run(work) if settings.leader_elect else work())


def _lease_of(settings: WatcherSettings) -> str:
    """Watchers that act on different objects do not stand in for each other."""
    scope = settings.served_namespaces, settings.namespace, settings.watch_filter
    return f"temper-watcher-{digest(scope)[:8]}" if any(scope) else "temper-watcher"


async def _work(settings: WatcherSettings, kube: Kube, connection: temporal.Connection) -> None:
    cache = Cache(kube, settings)
    waker = Waker(cache, connection, settings.own_namespace)
    poller, started = Poller(cache, connection, settings.power_poll_interval), StartedByHand(cache, connection)
    reporter = Reporter(cache, kube, waker, poller, started)
    metrics = FleetMetrics(cache, {"signals": waker.work_queue, "status": reporter.work_queue}, _lease_of(settings))
    StepTimer(cache)
    loops = [
        waker.run(),
        ServiceRounds(cache, connection).run(),
        reporter.run(),
        Clusters(cache, kube, settings.destinations()).run(),
        poller.run(),
        started.run(),
        PersonWaits(cache, connection, _lease_of(settings)).run(),
        Farewell(cache, kube).run(),
    ]
    with metrics.served():
        async with asyncio.TaskGroup() as tasks:
            for loop in (*loops, *(informer.run() for informer in cache.informers)):
                tasks.create_task(vital(loop))
            await cache.until_current()
            HEALTH.ready = metrics.has_listed = True
            log.info("ready")


def main() -> None:
    process.run("temper-watcher", WatcherSettings, serve)
