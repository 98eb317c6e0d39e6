"""Takes a server's permit under its site's limits. They bind all namespaces, so their Record is in Temper's own."""

from collections.abc import Callable
from uuid import uuid4

from activities.operations.guard import Server
from activities.runtime.definition import Scope
from temper.api.base import now
from temper.api.problems import Polling, Problem
from temper.clients.freshness import afresh
from temper.clients.kubernetes import KubeError
from temper.rules.hosts.site_limits import admit_install, admit_power_on, is_installing, renew_power_on
from temper.state.record import HostRecord
from temper.state.site_record import Permit, SiteFacts, SiteRecord


async def take_install_permit(server: Server) -> None:
    if limit := server.scope.settings.max_installs:
        in_service = _is_in_service(server)
        async with server.scope.locks["permits"]:
            record = await _site_record(server)
            over = await _those_over(server.scope, record.spec.installs)
            await _write(
                server, record, lambda site: admit_install(site, _permit(server), limit, over, in_service=in_service)
            )


async def take_power_permit(server: Server) -> None:
    if limit := server.scope.settings.max_power_ons:
        in_service = _is_in_service(server)
        async with server.scope.locks["permits"]:
            record = await _site_record(server)
            await _write(
                server, record, lambda site: admit_power_on(site, _permit(server), limit, in_service=in_service)
            )


async def renew_power_permit(server: Server) -> None:
    if server.scope.settings.max_power_ons:
        async with server.scope.locks["permits"]:
            await _write(server, await _site_record(server), lambda site: renew_power_on(site, _permit(server)))


def _is_in_service(server: Server) -> bool:
    return server.operation.traits.disrupts


def _permit(server: Server) -> Permit:
    return Permit(namespace=server.job.namespace, host=server.job.host, operation=server.operation.id, since=now())


async def _site_record(server: Server) -> SiteRecord:
    records, home, site = server.scope.records, server.scope.settings.own_namespace, server.job.site
    with afresh():  # a permit that is held already is not written again, so no compare-and-swap would confirm it
        found = await records.get(SiteRecord, home, site)
    return found or await records.create(SiteRecord, home, SiteFacts(name=site, id=str(uuid4())))


async def _write(server: Server, record: SiteRecord, ask: Callable[[SiteFacts], Problem | None]) -> None:
    """A refusal is written too, since it may keep the asker a place."""
    answers: list[Problem | None] = []
    with afresh():
        await server.scope.records.update(record, lambda latest: answers.append(ask(latest.spec)))
    if refusal := answers[-1]:
        raise Polling.of(refusal)


async def _those_over(scope: Scope, permits: list[Permit]) -> list[Permit]:
    over = []
    for namespace in {permit.namespace for permit in permits}:
        there = [permit for permit in permits if permit.namespace == namespace]
        try:
            recent = {record.spec.name: record.spec for record in await scope.kube.recent(HostRecord, namespace)}
            for permit in (held for held in there if not is_installing(held, recent.get(held.host), now())):
                with afresh():
                    latest = await scope.records.get(HostRecord, namespace, permit.host)
                over += [] if is_installing(permit, latest.spec if latest else None, now()) else [permit]
        except KubeError as error:
            if error.status != 403:
                raise
            over += there  # Temper no longer serves that namespace
    return over
