"""temper-worker: runs the workflows and the main queue's activities, and serves one site."""

import asyncio
import contextlib
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from importlib.metadata import version
from types import ModuleType
from typing import Any

import structlog
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from activities.fleet import (
    batches,
    budgets,
    firmware,
    follow_up,
    hooks,
    readings,
    removal_power,
    reservations,
    rollouts,
    services,
    sets,
)
from activities.hosts import (
    configure,
    erase,
    examination,
    free_servers,
    inspection,
    orders,
    polling,
    power,
    raid,
    registration,
    setup,
)
from activities.hosts import enrolment as host_enrolment
from activities.images import cache
from activities.machines import claims, classes, health, outcomes, releases
from activities.machines import enrolment as machine_enrolment
from activities.network import addresses, subnets
from activities.nodes import drain, fencing, membership
from activities.operations import transitions
from activities.runtime import convergence, progress, trail
from activities.runtime.definition import SCOPE, Scope
from temper.api.core import Node
from temper.clients import search, temporal
from temper.clients.cache import NAMESPACED, CachedKube
from temper.clients.gateway import Gateway
from temper.clients.ledger import LedgerClient
from temper.clients.store import GuardedKube, Store
from temper.drivers.bmc import Sessions
from temper.runtime import open_files, process, traces
from temper.runtime.health import HEALTH, vital
from temper.runtime.settings import WorkerSettings
from temper.state.ledger import LEDGER_QUEUE
from temper.state.record import Record
from temper.state.work import MAIN_QUEUE, ansible_queue, site_queue
from workers import slots
from workers.consoles.service import Consoles
from workers.liveness import Liveness
from workers.upgrade import end_workflows_of_other_releases
from workflows.fleet.node_set import NodeSetWorkflow
from workflows.fleet.rollout import NodeRolloutWorkflow, Rollout
from workflows.fleet.service_round import ReadServices
from workflows.hosts.configure import Configure
from workflows.hosts.doctor import Doctor
from workflows.hosts.erase import Erase
from workflows.hosts.host import HostWorkflow
from workflows.hosts.inspection import BurnIn, Inspect
from workflows.hosts.power_round import PollPower
from workflows.machines.deprovision import Deprovision
from workflows.machines.machine import MachineWorkflow, TemperMachineWorkflow
from workflows.machines.machine_class import MachineClassWorkflow
from workflows.machines.provision import Provision
from workflows.machines.reprovision import Reprovision
from workflows.machines.restart import Maintenance, Reboot, Removal, Repair, Retry
from workflows.network.subnet import SubnetWorkflow
from workflows.nodes.drain import Drain
from workflows.runtime import upgrades
from workflows.runtime.ledger import LedgerWorkflow
from workflows.runtime.needs_person import NeedsPerson

log = structlog.get_logger()

WORKFLOWS = [
    *(HostWorkflow, MachineClassWorkflow, MachineWorkflow, TemperMachineWorkflow, SubnetWorkflow, PollPower),
    *(NodeSetWorkflow, NodeRolloutWorkflow, Rollout, ReadServices, Doctor, NeedsPerson),
    *(Provision, Reprovision, Deprovision, Drain, Reboot, Repair, Maintenance, Removal, Retry, Erase),
    *(Inspect, BurnIn, Configure),
]
MAIN_MODULES = (
    *(host_enrolment, orders, erase, free_servers, inspection),
    *(machine_enrolment, claims, classes, health, outcomes, releases),
    *(drain, membership, addresses, subnets, cache),
    *(batches, budgets, follow_up, reservations, rollouts, sets),
    *(configure, setup, raid, firmware),
    *(transitions, progress, convergence, trail),
)
SITE_MODULES = (
    erase,
    examination,
    free_servers,
    inspection,
    polling,
    power,
    registration,
    fencing,
    cache,
    removal_power,
    configure,
    setup,
    raid,
    firmware,
)
ANSIBLE_MODULES = (hooks, readings, services)
SWEEP_SECONDS = 30
GRACE = timedelta(seconds=5)
HEARTBEAT_EVERY = timedelta(seconds=3)  # the default, four fifths of the timeout, is too late for a busy worker


def _activities(*modules: ModuleType) -> list[Callable[..., Any]]:
    found = {
        member
        for module in modules
        for member in vars(module).values()
        if hasattr(member, "__temporal_activity_definition")
    }
    return list(found)


async def serve(settings: WorkerSettings) -> None:
    # A visit to a BMC takes a thread, which outlives its activity if that is cancelled. They start on demand.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2 * slots.IN_ALL))
    open_files.allow_most()
    tracing, liveness = traces.interceptors("temper-worker", settings.otlp_endpoint), Liveness()
    sessions = Sessions(settings.destinations())
    gateway = Gateway(settings.gateway_url, settings.gateway_ca_file, settings.signer(), settings.replicas_of_gateway)
    async with gateway, await GuardedKube.connect() as kube, await CachedKube.connect() as unguarded:
        home, served = settings.own_namespace, settings.served_namespaces
        kube.keep_to(served and [*served, home])
        unguarded.cache = kube.cache
        kube.cache.follow(kube, NAMESPACED, served)
        kube.cache.follow(kube, [Record], served and [home])
        kube.cache.follow(kube, [Node] if settings.allow_local_cluster else [], [])
        connection = await temporal.connect(settings, patient=True, interceptors=tracing)
        kube.store = store = Store(unguarded, LedgerClient(connection, home), home, served)
        scope = Scope(settings, kube, gateway, sessions, store)
        consoles = Consoles(scope)
        SCOPE.set(replace(scope, watch_console=consoles.watch))
        client = connection.client
        await search.register(client)
        await end_workflows_of_other_releases(client)
        workers = _workers(client, settings.site, sessions, liveness)
        try:
            async with contextlib.AsyncExitStack() as running:
                for worker in workers:
                    await running.enter_async_context(worker)
                HEALTH.ready = True
                log.info("ready", site=settings.site)
                await _attend(connection, workers, liveness, sessions, kube, consoles)
        finally:
            await asyncio.to_thread(sessions.close)


def _workers(client: Client, site: str, sessions: Sessions, liveness: Liveness) -> list[Worker]:
    new_worker = functools.partial(
        Worker,
        client,
        build_id=version("temper-metal"),  # or the SDK would make one, by reading and hashing every loaded module
        # The sandbox would import the workflows' modules anew for each run. `make lint` keeps them deterministic.
        workflow_runner=UnsandboxedWorkflowRunner(),
        interceptors=[liveness],
        graceful_shutdown_timeout=GRACE,
        max_heartbeat_throttle_interval=HEARTBEAT_EVERY,
    )
    return [
        new_worker(
            task_queue=MAIN_QUEUE,
            workflows=WORKFLOWS,
            interceptors=[liveness, upgrades.HistoryFormat()],
            workflow_failure_exception_types=upgrades.ENDS_A_WORKFLOW,
            activities=_activities(*MAIN_MODULES),
            # A worker runs its local activities first, so in a burst the others would time out before they began.
            no_remote_activities=True,
            # How long a dead worker's workflows wait before another takes them.
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=8),
            # They all share one interpreter. More at once would only time out together, and be replayed.
            max_concurrent_workflow_tasks=10,
        ),
        new_worker(
            task_queue=MAIN_QUEUE,
            activities=_activities(*MAIN_MODULES),
            max_concurrent_activities=1000,  # each drain that is held up waits inside one
        ),
        new_worker(
            task_queue=site_queue(site),
            activities=_activities(*SITE_MODULES),
            tuner=slots.SiteSlots(sessions.stalled).tuner(),
        ),
        new_worker(task_queue=ansible_queue(site), activities=[*_activities(*ANSIBLE_MODULES), examination.answer]),
        new_worker(
            task_queue=LEDGER_QUEUE,
            workflows=[LedgerWorkflow],
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        ),
    ]


async def _attend(
    connection: temporal.Connection,
    workers: list[Worker],
    liveness: Liveness,
    sessions: Sessions,
    kube: GuardedKube,
    consoles: Consoles,
) -> None:
    def hand_over(client: Client) -> None:
        for worker in workers:
            worker.client = client

    liveness.follow(workers)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(vital(connection.keep_renewed(hand_over)))
        tasks.create_task(vital(liveness.run(connection)))
        tasks.create_task(vital(kube.store.run()))
        tasks.create_task(vital(kube.cache.run()))
        tasks.create_task(vital(consoles.run()))
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            sessions.close_unused()
            await search.register(connection.client)  # Temporal may have been wiped


def main() -> None:
    process.run("temper-worker", WorkerSettings, serve)
