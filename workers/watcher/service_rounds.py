"""Has the sites' workers read the roles and playbooks that services name, since a disk cannot be watched."""

import asyncio
import contextlib
import time
from collections import defaultdict
from datetime import timedelta

from temporalio.exceptions import WorkflowAlreadyStartedError

from temper.api.host import DEFAULT_SITE, Host
from temper.api.node_service import NodeService
from temper.api.node_set import NodeSet
from temper.clients import search
from temper.clients.temporal import TEMPORAL_ERRORS, Connection
from temper.rules.fleet.installed import may_use_installed
from temper.rules.fleet.revisions import all_services
from temper.state.fleet_record import RolloutRecord
from temper.state.search import Attribute
from temper.state.service_record import ServiceRound
from temper.state.work import MAIN_QUEUE
from workers.watcher.cache import Cache
from workers.watcher.survey import RPC_TIMEOUT
from workers.watcher.view import View

SCAN_SECONDS = 1
ROUND_SECONDS = 20
ROUND_TIMEOUT = timedelta(minutes=10)


class ServiceRounds:
    def __init__(self, cache: Cache, temporal: Connection) -> None:
        self._cache = cache
        self._temporal = temporal
        self._changed = asyncio.Event()
        cache.listeners.append(lambda ref: self._changed.set() if ref.kind.startswith("Node") else None)

    async def run(self) -> None:
        """A round that differs from the last, as for a new service or rollout, does not wait for its time."""
        started: dict[str, float] = {}
        while True:
            await self._cache.until_current()
            self._changed.clear()
            rounds, now = self._rounds(), time.monotonic()
            started = {key: at for key, at in started.items() if key in rounds and now < at + ROUND_SECONDS}
            for key, round_ in rounds.items():
                if key not in started and await self._start(round_):
                    started[key] = now
            await asyncio.sleep(SCAN_SECONDS)
            if len(started) == len(rounds):
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(started.values(), default=now) + ROUND_SECONDS - time.monotonic()):
                        await self._changed.wait()

    def _rounds(self) -> dict[str, ServiceRound]:
        """By all that a round's result depends on, but the disk."""
        services: defaultdict[str, list[NodeService]] = defaultdict(list)
        for service in self._cache.everywhere(NodeService):
            if may_use_installed(service.spec):
                services[service.namespace].append(service)
        return {
            f"{round_} {[(service.metadata.uid, service.metadata.generation) for service in own]}": round_
            for namespace, own in services.items()
            for round_ in _rounds_of(self._cache.glance(), namespace, sorted(service.name for service in own))
        }

    async def _start(self, round_: ServiceRound) -> bool:
        try:
            await self._temporal.client.start_workflow(
                "ReadServices",
                round_,
                id=f"services/{round_.site}/{round_.namespace}",
                task_queue=MAIN_QUEUE,
                execution_timeout=ROUND_TIMEOUT,
                static_summary=f"Reading the roles and playbooks of {round_.namespace} at site {round_.site}",
                search_attributes=search.typed({Attribute.SITE: round_.site}),
                rpc_timeout=RPC_TIMEOUT,
            )
        except (WorkflowAlreadyStartedError, *TEMPORAL_ERRORS):
            return False
        return True


def _rounds_of(view: View, namespace: str, services: list[str]) -> list[ServiceRound]:
    """A service is read where it is to run; or, while nothing uses it, wherever the namespace has Hosts."""
    rollouts = [record.spec for record in view.all(RolloutRecord, namespace) if not record.spec.outcome]
    used_at: defaultdict[str, set[str]] = defaultdict(set)
    for node_set in view.all(NodeSet, namespace):
        names = {ref.name for ref in all_services(node_set)}
        names.update(*(rollout.spec.services for rollout in rollouts if node_set.name in rollout.spec.node_sets))
        if names.intersection(services):
            own = {member.site for member in view.members(namespace, node_set.name) if member.install}
            for name in names:
                used_at[name] |= own
    anywhere = {host.spec.site for host in view.all(Host, namespace)} or {DEFAULT_SITE}
    sites = {name: sorted(used_at[name] or anywhere) for name in services}
    return [
        ServiceRound(
            site=site,
            namespace=namespace,
            services={name: read_at for name, read_at in sites.items() if site in read_at},
            rollouts={
                rollout.name: rollout.id
                for rollout in rollouts
                if not rollout.started and site not in rollout.sites_read
            },
        )
        for site in sorted(set().union(*sites.values()))
    ]
