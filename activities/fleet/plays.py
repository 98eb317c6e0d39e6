"""Runs one service over some members, for as long as that is wanted, and records what it did to each."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field

from activities.fleet.play_notes import PlayNotes
from activities.runtime.definition import Scope
from temper.api.base import Json, digest
from temper.api.node_service import NodeServiceSpec
from temper.api.node_set import NodeSet
from temper.api.plays import HostResult, Play, PlayHost, PlayResult
from temper.api.problems import Blocked, Polling, Reason
from temper.clients.kubernetes import KubeError
from temper.drivers.ansible import Executor, executor_for, scan_host_keys
from temper.rules.fleet import drift, installed, inventory
from temper.rules.fleet.members import Member
from temper.state.install import Parts
from temper.state.record import MachineRecord, Pin
from temper.state.revision import FrozenService, Revision
from temper.state.service_record import Reading
from temper.state.work import Progress

CHECK_SECONDS = 2


@dataclass(frozen=True)
class Order:
    id: str
    """The same for every attempt."""
    namespace: str
    service: FrozenService
    revisions: dict[str, Revision]
    """By set. The members of these make up the inventory."""
    everyone: list[Member]
    limit: list[Member]
    extra_vars: Json = field(default_factory=dict)
    tags: list[str] = field(default_factory=list)
    skip_tags: list[str] = field(default_factory=list)
    check: bool = False

    def revision_of(self, member: Member) -> Revision | None:
        return self.revisions.get(member.machine.node_set or "")


def executor(scope: Scope) -> Executor:
    return executor_for(scope.settings, scope.kube)


def _is_barred(scope: Scope, namespace: str) -> bool:
    return scope.settings.ansible_executor == "local" and not scope.settings.trusts(namespace)


async def read_installed(scope: Scope, namespace: str, service: NodeServiceSpec) -> Reading:
    if service.git or not installed.may_use_installed(service):
        return Reading()
    if _is_barred(scope, namespace):
        return Reading(doubt=f"the worker does not trust the namespace {namespace} with its files")
    return await executor(scope).read_installed(service)


async def _content_of(scope: Scope, play: Play) -> str | None:
    return installed.with_image(await read_installed(scope, play.namespace, play.service), play.image).content


@contextlib.asynccontextmanager
async def playing(
    scope: Scope,
    order: Order,
    require_wanted: Callable[[], Awaitable[object]],
    waiting: Progress,
) -> AsyncIterator[PlayResult]:
    """Runs the play, and yields its result. Meanwhile the note of `waiting` names its wait or its task.

    Record the result inside the block: the Job is kept until the block ends, so a retry after a crash finds it.
    """
    if _is_barred(scope, order.namespace):
        message = f"The worker runs plays with its own rights, and does not trust the namespace {order.namespace}."
        raise Polling(Reason.ANSIBLE_UNAVAILABLE, message, "See its --ansible-executor and --trusted-namespaces.")
    play, silent = await _prepare(scope, order)
    result = PlayResult(hosts={})
    if play.limit:
        content = await _content_of(scope, play)
        notes = PlayNotes(scope, waiting)
        running = asyncio.create_task(executor(scope).run(play, notes.tell))
        try:
            while not (await asyncio.wait([running], timeout=CHECK_SECONDS))[0]:
                with contextlib.suppress(KubeError):  # an outage is no reason to stop half-way
                    await require_wanted()
        except Blocked:
            await _end(running)
            await executor(scope).stop(order.namespace, order.id)
            raise
        finally:
            await _end(running)
            await notes.clear()
        result = running.result()
        result.content = content if content == await _content_of(scope, play) else "it changed during the play"
    yield result.model_copy(update={"hosts": result.hosts | silent})
    await executor(scope).stop(order.namespace, order.id)


async def _end(running: asyncio.Task[PlayResult]) -> None:
    running.cancel()
    await asyncio.wait([running])


async def _prepare(scope: Scope, order: Order) -> tuple[Play, dict[str, HostResult]]:
    """Also returns the result of each member that cannot be played on."""
    hosts = {
        member.name: host
        for member in order.everyone
        if (revision := order.revision_of(member)) and (host := inventory.play_host(revision, member))
    }
    faults = await asyncio.gather(*(_pin_keys(scope, member, hosts.get(member.name)) for member in order.limit))
    silent = {
        member.name: HostResult(state="Unreachable", message=fault)
        for member, fault in zip(order.limit, faults, strict=True)
        if fault
    }
    outsiders: dict[str, list[str]] = {}
    for member in order.everyone:
        if member.machine.node_set and member.name not in hosts:
            outsiders.setdefault(member.machine.node_set, []).append(member.name)
    first = next(iter(order.revisions.values()))
    node_set = await scope.kube.get(NodeSet, order.namespace, first.node_set)
    play = Play(
        id=order.id,
        namespace=order.namespace,
        node_set=first.node_set,
        node_set_uid=node_set.metadata.uid if node_set else None,
        service=order.service.spec,
        files=order.service.files,
        checkout=order.service.archive,
        hosts=list(hosts.values()),
        limit=[member.name for member in order.limit if member.name not in silent],
        outsiders=outsiders,
        extra_vars=order.extra_vars,
        tags=order.tags,
        skip_tags=order.skip_tags,
        check=order.check,
        secrets=[secret for frozen in order.revisions.values() for secret in frozen.secrets],
        vault_passwords=sorted({frozen.vault_password for frozen in order.revisions.values() if frozen.vault_password}),
        image=first.ansible.image,
        image_pull_secrets=[ref.name for ref in first.ansible.image_pull_secrets],
    )
    return play, silent


async def _pin_keys(scope: Scope, member: Member, host: PlayHost | None) -> str | None:
    """Scans and pins the SSH host keys of a system that has reported none. Returns why that failed, if it did."""
    if host is None:
        return "Temper knows no address of it."
    if host.host_keys:
        return None
    try:
        pin = Pin(subject=inventory.pin_subject(member), keys=await scan_host_keys(host.address, host.port, host.jump))
    except Polling as error:
        if error.problem.reason != Reason.SSH_UNREACHABLE:
            raise
        return error.problem.message

    def write(record: MachineRecord) -> None:
        if record.spec.pin is None or record.spec.pin.subject != pin.subject:
            record.spec.pin = pin
        host.host_keys = record.spec.pin.keys

    await change_facts(scope, member, write)
    return None


async def change_facts(scope: Scope, member: Member, change: Callable[[MachineRecord], None]) -> None:
    record = await scope.records.get(MachineRecord, member.machine.namespace, member.name)
    if record and member.facts and record.spec.id == member.facts.id:
        await scope.records.update(record, change)


def parts_in(order: Order, member: Member) -> Parts:
    """The input digests to record for the member once the order's service has passed on it."""
    revision = order.revision_of(member)
    assert revision
    service = next(candidate for candidate in revision.fingerprint.services if candidate.name == order.service.name)
    parts = drift.wanted_parts(revision.fingerprint, service, member, inventory.surroundings(member))
    overridden = inventory.overridden_by(revision, member, order.extra_vars)
    return parts | ({drift.EXTRA_VARS: digest(overridden)} if overridden else {})


async def record_applied(scope: Scope, order: Order, member: Member, result: HostResult, content: str | None) -> None:
    parts, name = parts_in(order, member) | ({drift.CONTENT: content} if content else {}), order.service.name
    whole = not (order.tags or order.skip_tags)

    def write(record: MachineRecord) -> None:
        record.spec.applied = drift.after_play(record.spec.applied, name, parts, result, whole=whole)

    if not order.check:
        await change_facts(scope, member, write)
