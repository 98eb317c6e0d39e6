"""What only a site's worker can tell `temper doctor`. Nothing here commands a server."""

import asyncio

from activities.hosts.session import visit
from activities.runtime.definition import Scope, defn
from temper.api.host import Host
from temper.api.problems import Blocked, Failed, Reason
from temper.drivers.bmc.credentials import read_credentials
from temper.drivers.boot import choose_method
from temper.rules.hosts.identity import own_facts
from temper.rules.hosts.registration import wrong_server
from temper.state.examination import BmcSight, SiteSight
from temper.state.record import HostRecord
from temper.state.work import Ref


@defn
async def answer(scope: Scope, site: str) -> None:
    """Does nothing: its completion shows that the site's task queue has a worker."""


@defn
async def examine_site(scope: Scope, site: str) -> SiteSight:
    sight = SiteSight(clock=-await scope.kube.clock_offset(), gateway_url=scope.settings.gateway_url)
    try:
        sight.gateway_clock = sight.clock + await scope.gateway.clock_offset()
    except Blocked as error:
        sight.gateway_problem = error.problem
    return sight


@defn
async def examine_bmc(scope: Scope, ref: Ref) -> BmcSight:
    host, record = await asyncio.gather(
        scope.kube.get(Host, ref.namespace, ref.name), scope.records.get(HostRecord, ref.namespace, ref.name)
    )
    unregistered = Failed(Reason.HOST_NOT_READY, f"Host {ref.name} is not registered.", "`temper why` says why.")
    if host is None or record is None or not own_facts(host, record.spec):
        raise unregistered
    credentials = await read_credentials(scope.kube, host)
    was_refused = record.spec.refused_login == credentials.login_version  # `visit` says so, and does not try it again
    if record.spec.access != credentials.version and not was_refused:
        # Only the Host's workflow tries credentials that are new. It has made these same checks, or is about to.
        if (note := record.spec.note) and note.problem:
            raise Failed.of(note.problem)
        if record.spec.hardware:
            raise Failed(Reason.HOST_NOT_READY, f"The BMC of Host {ref.name} is being checked.", "Ask again shortly.")
        raise unregistered
    async with visit(scope, host, record, credentials) as bmc:
        if (pinned := record.spec.hardware) and bmc.uuid != pinned.uuid:
            raise Failed.of(wrong_server(host, pinned, bmc.uuid))
        await choose_method(host, bmc, scope.gateway)
        server = " ".join(filter(None, (pinned.manufacturer, pinned.model, pinned.serial))) if pinned else ""
        return BmcSight(server=server or bmc.uuid, power=bmc.power, doubts=bmc.doubts())
