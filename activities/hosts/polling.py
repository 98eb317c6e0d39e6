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
class _Way:
    host: Host
    credentials: Credentials
    read_at: float


_ways: dict[Ref, _Way] = {}
"""So that a reading costs Kubernetes one request and not four. The Record says whether a way is still the right one."""


@defn
async def poll_power(scope: Scope, round_: PowerRound) -> list[Ref] | None:
    """Returns the Hosts that could not be read."""
    slots = asyncio.Semaphore(BMCS_AT_ONCE)
    unread = []
    for ref in [ref for ref, way in _ways.items() if time.monotonic() - way.read_at > KEPT_SECONDS]:
        del _ways[ref]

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
    if record is None or not is_polled(record.spec) or (way := await _way_to(scope, ref, record)) is None:
        return
    facts, host = record.spec, way.host
    assert facts.hardware
    try:
        async with visit(scope, host, record, way.credentials) as bmc:
            same_server, power = bmc.uuid == facts.hardware.uuid, bmc.power
    except Polling:
        await scope.records.update(record, distrust)  # the Host's workflow reports it, and alone keeps trying
        raise
    if power in UP and not (
        facts.claim or facts.hold
    ):  # whether that calls for a hold depends on the spec as it is now
        host = await scope.kube.get(Host, ref.namespace, ref.name) or host

    def note(record: HostRecord) -> None:
        latest = record.spec
        if (latest.epoch, latest.power) == (facts.epoch, facts.power) and is_polled(
            latest
        ):  # else another knows better
            note_reading(host, latest, power, now())

    await scope.records.update(record, note if same_server else distrust)


async def _way_to(scope: Scope, ref: Ref, record: HostRecord) -> _Way | None:
    """Only one that the Host's own workflow has checked, so a wrong password is never tried twice."""
    way = _ways.get(ref)
    if way is None or way.credentials.version != record.spec.access:
        host = await scope.kube.get(Host, ref.namespace, ref.name)
        if host is None or not own_facts(host, record.spec):
            return None
        way = _ways[ref] = _Way(host, await read_credentials(scope, host), time.monotonic())
    return way if way.credentials.version == record.spec.access else None
