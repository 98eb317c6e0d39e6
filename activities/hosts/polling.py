"""Reads the power of servers that no operation is working on. It writes only what has changed."""

import asyncio

from activities.hosts.session import distrust, visit
from activities.hosts.surveys import survey_now_and_then
from activities.runtime.definition import Scope, defn
from temper.api.base import now
from temper.api.host import Host
from temper.api.problems import Blocked, Polling
from temper.clients.freshness import afresh, cached_first
from temper.clients.kubernetes import KubeError, Unreadable
from temper.drivers.bmc.credentials import read_credentials
from temper.rules.hosts import bmc_health
from temper.rules.hosts.identity import own_facts
from temper.rules.hosts.power import UP, is_polled, note_reading
from temper.state.record import HostRecord
from temper.state.work import PowerRound, Ref

BMCS_AT_ONCE = 50


@defn
async def poll_power(scope: Scope, round_: PowerRound) -> list[Ref] | None:
    """Returns the Hosts that could not be read."""
    slots = asyncio.Semaphore(BMCS_AT_ONCE)
    unread = []

    async def poll(ref: Ref) -> None:
        async with slots:
            try:
                await cached_first(lambda: _poll(scope, ref))
            except (Blocked, KubeError, Unreadable):
                unread.append(ref)

    await asyncio.gather(*map(poll, round_.hosts))
    return unread


async def _poll(scope: Scope, ref: Ref) -> None:
    record = await scope.records.get(HostRecord, ref.namespace, ref.name)
    host = await scope.kube.get(Host, ref.namespace, ref.name)
    if record is None or host is None or not own_facts(host, record.spec) or not is_polled(record.spec):
        return
    facts, credentials = record.spec, await read_credentials(scope.kube, host)
    if credentials.version != facts.access:  # only the Host's workflow tries a login that is new
        return
    assert facts.hardware
    try:
        async with visit(scope, host, record, credentials) as bmc:
            same_server, power = bmc.uuid == facts.hardware.uuid, bmc.power
            health = facts.bmc_health
            if same_server and bmc_health.has_changed(health, bmc.health):
                health = bmc_health.health_of(bmc.health, await asyncio.to_thread(bmc.critical_events))
            await survey_now_and_then(scope, host, record, bmc)
    except Polling:
        with afresh():
            await scope.records.update(record, distrust)  # so that only the Host's workflow reports and retries
        raise
    # Whether a free server that is on must be held depends on the Host's spec, and the cached one may be old.
    if power in UP and not (facts.claim or facts.hold):
        with afresh():
            host = await scope.kube.get(Host, ref.namespace, ref.name) or host

    def note(record: HostRecord) -> None:
        latest = record.spec
        # If the Record has changed since the BMC was read, its writer knows more than this reading does.
        if (latest.epoch, latest.power) == (facts.epoch, facts.power) and is_polled(latest):
            note_reading(host, latest, power, now())
            latest.bmc_health = health if latest.bmc_health == facts.bmc_health else latest.bmc_health

    with afresh():
        await scope.records.update(record, note if same_server else distrust)
