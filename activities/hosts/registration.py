"""Logs in, pins the server's identity, and reads its hardware. Nothing is booted."""

import asyncio
from datetime import UTC, datetime

from activities.hosts.hands_on import obey
from activities.hosts.ownership import (
    claimant_exists,
    forget_claimant,
    lock_server,
    locked_as,
    own_lock,
    require_sole_lock,
)
from activities.hosts.passwords import begin_rotation, finish_rotation, recover_password
from activities.hosts.proofs import verify_by_keys
from activities.hosts.session import distrust, visit
from activities.hosts.surveys import survey_if_outdated
from activities.runtime.definition import Scope, defn
from activities.runtime.marks import acknowledge, take
from temper.api.base import REQUEST, now
from temper.api.host import BootMethod, Hardware, Host
from temper.api.problems import Blocked, Polling, Reason, Superseded, Waiting
from temper.drivers.bmc import BmcDriver
from temper.drivers.bmc.credentials import Credentials, read_credentials
from temper.drivers.boot import agent_boot_for, choose_method
from temper.rules.hosts import bmc_health, hands_on
from temper.rules.hosts.bootability import with_known_architecture
from temper.rules.hosts.identity import own_facts
from temper.rules.hosts.inventory import with_inspection
from temper.rules.hosts.registration import (
    grant,
    hold_after_sighting,
    new_request,
    other_serial,
    replaced,
    wrong_server,
)
from temper.rules.hosts.restores import may_hold_forgotten_iso
from temper.rules.operations import on_hosts
from temper.state.record import HostRecord
from temper.state.work import HostJob, Ref


@defn
async def register_host(scope: Scope, ref: Ref) -> HostJob | None:
    """Visits the BMC only if its address or Secrets have changed, or a person has decided something.

    Returns the operation that is to run on the free server, if there is one.
    """
    host, record = await asyncio.gather(
        scope.kube.get(Host, ref.namespace, ref.name), scope.records.get(HostRecord, ref.namespace, ref.name)
    )
    if host is None or record is None or not own_facts(host, record.spec) or host.paused:
        raise Superseded("The Host has changed.")
    if (request := new_request(host, record.spec)) and request.action in ("cancel", "confirm-off", "unretire"):
        raise Superseded("A request has come that the step before this one answers.")
    if record.spec.is_retired and not (request or record.spec.operation or REQUEST in host.metadata.annotations):
        return None  # the server and its Secrets may be gone
    try:
        credentials = await read_credentials(scope.kube, host)
        if record.spec.hardware:
            await lock_server(scope, record)
    except Blocked:
        await scope.records.update(record, distrust)
        raise
    if request and request.action == "rotate-password" and not record.spec.is_rotating:
        record = await begin_rotation(scope, host, record, request)
    if record.spec.is_rotating:
        await finish_rotation(scope, host)
        raise Superseded("The BMC's login has to be checked again.")
    if record.spec.access != credentials.version and await recover_password(scope, host, record, credentials):
        raise Superseded("The Secret has changed.")
    if record.spec.access != credentials.version or other_serial(host, record.spec, record.spec.hardware):
        record = await scope.records.update(record, distrust)
    if record.spec.access is None or new_request(host, record.spec):
        record = await _read_server(scope, host, record, credentials)
    if REQUEST in host.metadata.annotations:
        await acknowledge(scope.kube, host)
    if not host.deleting:
        await survey_if_outdated(scope, host, record, credentials)
    if host.deleting and record.spec.claim:
        machine = record.spec.claim.machine
        raise Waiting(Reason.HOST_IN_USE, f"Machine {machine} still has this Host.", "Delete that machine.")
    return on_hosts.job_for(host, record.spec)


async def _read_server(scope: Scope, host: Host, record: HostRecord, credentials: Credentials) -> HostRecord:
    epoch, pinned, request = record.spec.epoch, record.spec.hardware, new_request(host, record.spec)
    async with visit(scope, host, record, credentials) as bmc:
        is_replaced = request is not None and request.action == "replace" and record.spec.retirement is None
        if pinned and bmc.uuid != pinned.uuid and not is_replaced:
            raise Polling.of(wrong_server(host, pinned, bmc.uuid))
        hardware = await asyncio.to_thread(bmc.hardware)
        if problem := other_serial(host, record.spec, hardware):
            raise Polling.of(problem)
        method, former = await _boot_method(scope, host, record, bmc), record.spec.boot_method
        is_same = pinned and bmc.uuid == pinned.uuid  # in another server, one of Temper's ISOs may be in use
        if is_same and not host.spec.bmc.is_ipmi and (method != former or may_hold_forgotten_iso(record.spec)):
            await asyncio.to_thread(agent_boot_for(former, bmc, scope.gateway).detach_forgotten)
        by_hand = request if request and request.action in hands_on.ACTIONS else None
        refusal = await obey(scope, host, record.spec, by_hand, bmc) if by_hand else record.spec.refusal
        power, health, console_ports = bmc.power, record.spec.bmc_health, record.spec.console_ports
        if not by_hand:  # whoever switches a server's power or LED is waiting
            if not (is_same and pinned and pinned.inspected):
                hardware = await asyncio.to_thread(bmc.with_parts, hardware)
            health = bmc_health.health_of(bmc.health, await asyncio.to_thread(bmc.critical_events))
            console_ports = await asyncio.to_thread(bmc.console_ports)

    if request:
        await take(scope.kube, host)
    if pinned and hardware.uuid != pinned.uuid:
        hardware.uuid = await locked_as(scope, record, hardware) or hardware.uuid
        record = await _take_identity(scope, host, record, hardware)

    def seek(record: HostRecord) -> None:
        if record.spec.hardware is None:
            record.spec.sought = hardware.uuid

    record = await scope.records.update(record, seek)
    if record.spec.epoch != epoch or record.spec.sought != hardware.uuid:
        raise Superseded("The Record changed while the BMC was being read.")
    lock = await lock_server(scope, record)
    if pinned is None:
        await require_sole_lock(scope, record, hardware)

    hardware = with_inspection(with_known_architecture(hardware, record.spec.hardware), record.spec.hardware)
    facts = record.spec.model_copy(
        update={"hardware": hardware, "power": power, "access": credentials.version, "refused_login": None}
    )
    facts.untrusted, facts.refusal, facts.boot_method = None, refusal, method
    facts.refused_spares = []
    facts.bmc_health, facts.console_ports = health, console_ports
    facts.kept = facts.kept if pinned else lock.kept
    if facts.claim is None:
        facts.retirement = facts.retirement or lock.retirement
    if is_replaced and facts.install and pinned and pinned.uuid == hardware.uuid:
        # A second `replace` is a person's word that this BMC lists fewer NICs than the last. The agent checks them.
        facts.install = facts.install.model_copy(update={"former_macs": []})
    if request := new_request(host, facts):
        await forget_claimant(scope, record)
        in_use = await claimant_exists(scope, record)
        facts = grant(request, host, facts, power, datetime.now(UTC), claimant_exists=in_use)
    if not (by_hand and host.in_maintenance):
        facts.hold = hold_after_sighting(host, facts, power, now())
    await verify_by_keys(host, facts)
    if scope.store and facts.hold and not record.spec.hold:
        await scope.store.retain_addresses_of(host.namespace, host.name)
    return await scope.kube.replace(record.model_copy(update={"spec": facts}))


async def _boot_method(scope: Scope, host: Host, record: HostRecord, bmc: BmcDriver) -> BootMethod:
    try:
        return await choose_method(host, bmc, scope.gateway)
    except Polling:
        if record.spec.claim is None:
            raise
        # A machine must stay deletable, even if a licence has lapsed.
        return host.spec.boot.method or ("Network" if host.spec.bmc.is_ipmi else record.spec.boot_method)


async def _take_identity(scope: Scope, host: Host, record: HostRecord, hardware: Hardware) -> HostRecord:
    """The new lock comes first: if another Host owns that server, this one stays as it is."""
    old_lock, renewed = (
        await own_lock(scope, record),
        record.model_copy(update={"spec": replaced(host, record.spec, hardware, now())}),
    )
    await lock_server(scope, renewed)
    record = await scope.kube.replace(renewed)
    if old_lock:
        await scope.kube.delete(old_lock)
    return record
