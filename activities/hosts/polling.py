"""Reads the power of servers that no operation is working on. It writes only what has changed."""

import asyncio
import time
from dataclasses import dataclass

from activities.hosts.session import Credentials, distrust, read_credentials, visit
from activities.runtime.definition import Scope, defn
from temper.api.base import now
from temper.api.host import Host
from temper.api.problems import Blocked, Polling
from temper.clients.kubernetes import KubeError, Unreadable
from temper.rules.hosts.identity import own_facts
from temper.rules.hosts.power import UP, is_polled, note_reading
from temper.state.record import HostRecord
from temper.state.work import PowerRound, Ref

BMCS_AT_ONCE = 50
KEPT_SECONDS = 900


@dataclass(frozen=True)
class _CachedAccess:
    host: Host
    credentials: Credentials
    read_at: float


_cache: dict[Ref, _CachedAccess] = {}
"""Saves reading the Host and its Secrets at each poll. An entry is valid while the Record has its version."""


@defn
async def poll_power(scope: Scope, round_: PowerRound) -> list[Ref] | None:
    """Returns the Hosts that could not be read."""
    slots = asyncio.Semaphore(BMCS_AT_ONCE)
    unread = []
    for ref in [ref for ref, cached in _cache.items() if time.monotonic() - cached.read_at > KEPT_SECONDS]:
        del _cache[ref]

    async def poll(ref: Ref) -> None:
        async with slots:
            try:
                await _poll(scope, ref)
            except (Blocked, KubeError, Unreadable):
                unread.append(ref)

    await asyncio.gather(*map(poll, round_.hosts))
    return unread


async def _poll(scope: Scope, ref: Ref) -> None:
    record = await scope.records.get(HostRecord, ref.namespace, ref.name)
    if record is None or not is_polled(record.spec) or (cached := await _checked_access(scope, ref, record)) is None:
        return
    facts, host = record.spec, cached.host
    assert facts.hardware
    try:
        async with visit(scope, host, record, cached.credentials) as bmc:
            same_server, power = bmc.uuid == facts.hardware.uuid, bmc.power
    except Polling:
        await scope.records.update(record, distrust)  # so that only the Host's workflow reports and retries
        raise
    # Whether a free server that is on must be held depends on the Host's spec, and the cached one may be old.
    if power in UP and not (facts.claim or facts.hold):
        host = await scope.kube.get(Host, ref.namespace, ref.name) or host

    def note(record: HostRecord) -> None:
        latest = record.spec
        # If the Record has changed since the BMC was read, its writer knows more than this reading does.
        if (latest.epoch, latest.power) == (facts.epoch, facts.power) and is_polled(latest):
            note_reading(host, latest, power, now())

    await scope.records.update(record, note if same_server else distrust)


async def _checked_access(scope: Scope, ref: Ref, record: HostRecord) -> _CachedAccess | None:
    """Only credentials that the Host's workflow has checked, so a wrong password is never tried twice."""
    cached = _cache.get(ref)
    if cached is None or cached.credentials.version != record.spec.access:
        host = await scope.kube.get(Host, ref.namespace, ref.name)
        if host is None or not own_facts(host, record.spec):
            return None
        cached = _cache[ref] = _CachedAccess(host, await read_credentials(scope, host), time.monotonic())
    return cached if cached.credentials.version == record.spec.access else None
