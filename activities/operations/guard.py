"""The checks that every step of an operation makes anew.

A replayed result may be stale, and an attempt that timed out may still be running. So no step trusts
what its workflow tells it, beyond which machine and which epoch it acts for.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from activities.runtime.definition import Scope
from temper.api.base import FINALIZER, now
from temper.api.host import Host
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClassSpec
from temper.api.problems import Held, HeldForRootDisk, Problem, Reason, Superseded, Waiting
from temper.clients.freshness import require_fresh
from temper.clients.machines import read_machine
from temper.rules.hosts.booting import is_ours
from temper.rules.hosts.disks import CURED_BY_EDIT
from temper.rules.hosts.identity import cancelling_command, own_facts
from temper.rules.hosts.registration import new_request
from temper.rules.hosts.restores import is_in_doubt
from temper.rules.machines.lifecycle import abandonment, restraint
from temper.rules.machines.progress import note_next_step
from temper.rules.network.nic_choice import with_named
from temper.rules.operations.on_hosts import is_void
from temper.rules.operations.transitions import CANCELLED, is_cancelled, withdrawal
from temper.state.hold import Hold
from temper.state.install import Install, InstallState
from temper.state.operation import Operation
from temper.state.record import HostFacts, HostRecord, MachineRecord
from temper.state.work import HostJob, Job, Step, Task


async def load_task(scope: Scope, task: Task) -> tuple[MetalMachine, MachineRecord]:
    machine, record = await read_machine(scope.kube, task.namespace, task.name, task.kind)
    if machine is None or record is None or record.spec.id != task.id or not own_facts(machine, record.spec):
        raise Superseded("The machine or its Record is gone.")
    if machine.paused:
        raise Superseded("The machine is paused.")
    if machine.deleting != task.traits.deletes_machine:
        raise Superseded("The machine is being deleted." if machine.deleting else "The machine is wanted.")
    if not machine.deleting and (machine.id is None or FINALIZER not in machine.metadata.finalizers):
        raise Superseded("The machine was replaced, and needs its id and finalizer back.")
    if machine.metadata.generation != record.spec.generation:
        raise Superseded("The machine has been edited.")
    return machine, record


@dataclass
class Server:
    """A server that an operation holds."""

    scope: Scope
    job: HostJob
    host: Host
    record: HostRecord

    @property
    def facts(self) -> HostFacts:
        return self.record.spec

    @property
    def operation(self) -> Operation:
        return operation_of(self.job, self.facts)

    async def reloaded(self, *, even_if_held: bool = False) -> "Server":
        """As it is now, if the operation may still act on it."""
        return await load_free_server(self.scope, self.job, even_if_held=even_if_held)

    async def update(self, change: Callable[[HostFacts, Operation], None]) -> None:
        """Changes the Host's Record, as long as this operation still holds it."""

        def write(record: HostRecord) -> None:
            before = record.spec.model_copy(deep=True)
            change(record.spec, operation_of(self.job, record.spec))
            if record.spec != before:
                note_next_step(record.spec, now())

        self.record = await self.scope.records.update(self.record, write)

    async def hold(self, problem: Problem, named: dict[str, str] | None = None) -> None:
        require_fresh()
        generation = self.host.metadata.generation if problem.reason in CURED_BY_EDIT else None

        def put_on_hold(facts: HostFacts, _: Operation) -> None:
            facts.hold = facts.hold or Hold(problem=problem, since=now(), generation=generation, named=named or {})

        await self.update(put_on_hold)


@dataclass
class ClaimedServer(Server):
    """The same, with the machine that the operation is for."""

    job: Job
    machine: MetalMachine
    machine_record: MachineRecord

    @property
    def install(self) -> Install:
        return install_of(self.facts)

    @property
    def class_snapshot(self) -> MachineClassSpec:
        assert self.machine_record.spec.class_snapshot, "it is stored before the claim"
        return self.machine_record.spec.class_snapshot

    @property
    def host_with_nics(self) -> Host:
        """With those that rules have named for the machine."""
        return with_named(self.host, self.class_snapshot, self.machine_record.spec.named_nics)

    async def reloaded(self, *, even_if_held: bool = False) -> "ClaimedServer":
        return await load_server(self.scope, self.job, even_if_held=even_if_held)


def operation_of(job: HostJob, facts: HostFacts) -> Operation:
    claimant, machine = facts.claim.id if facts.claim else None, job.id if isinstance(job, Job) else None
    if facts.epoch != job.epoch or facts.operation is None or claimant != machine:
        raise Superseded("This operation no longer holds the server.")
    if facts.operation.type != job.type:  # after a restore an epoch can come round again
        raise Superseded("Another operation holds the server.")
    return facts.operation


def install_of(facts: HostFacts) -> Install:
    if facts.install is None:
        raise Superseded("No install is recorded.")
    return facts.install


async def _read_host(scope: Scope, job: HostJob) -> tuple[Host | None, HostRecord | None]:
    return await asyncio.gather(
        scope.kube.get(Host, job.namespace, job.host), scope.records.get(HostRecord, job.namespace, job.host)
    )


def _still_owned(
    scope: Scope, job: HostJob, host: Host | None, record: HostRecord | None, even_if_held: bool
) -> Server:
    if host is None or record is None or not own_facts(host, record.spec) or host.spec.site != job.site:
        raise Superseded("The Host has moved or gone.")
    operation_of(job, record.spec)
    if record.spec.hold and not even_if_held:
        raise Held.of(record.spec.hold.problem)
    return Server(scope, job, host, record)


async def load_free_server(scope: Scope, job: HostJob, *, even_if_held: bool = False) -> Server:
    """For an operation that needs no machine. It makes way for its parent, the Host's workflow, if that has work."""
    server = _still_owned(scope, job, *await _read_host(scope, job), even_if_held)
    host, facts = server.host, server.facts
    if host.paused or facts.access is None or new_request(host, facts) or is_void(host, facts):
        raise Superseded("The Host is paused, or must be checked first.")
    if host.protected and server.operation.destroys_data and not (Step.ERASE in server.operation.done or even_if_held):
        remedy = f"Remove its annotation temper.metal/protect, or run `{cancelling_command(host)}`."
        raise Waiting(Reason.PROTECTED, f"Host {host.name} is protected.", remedy)
    return server


async def load_server(scope: Scope, job: Job, *, even_if_held: bool = False) -> ClaimedServer:
    (machine, machine_record), found = await asyncio.gather(load_task(scope, job), _read_host(scope, job))
    server = _still_owned(scope, job, *found, even_if_held)
    host, facts, operation = server.host, server.facts, server.operation
    is_being_checked = facts.access is None and not (facts.note and facts.note.problem)
    if is_in_doubt(facts) and is_being_checked and not even_if_held:
        raise host_not_ready(host, facts)  # its check may find another install, whose Node must not be drained
    if job.traits.deletes_machine:
        if (machine.protected or host.protected) and job.touched:
            raise Superseded("The server has been protected.")
        if abandonment(machine) not in (None, operation.abandoned) and (is_ours(facts) or operation.media):
            raise Superseded("The server has been given up.")
    elif facts.adoption:
        raise Superseded("The server is to be adopted.")
    elif new_request(host, facts):
        raise host_not_ready(host, facts)
    elif is_cancelled(machine, operation):
        raise Superseded(CANCELLED)
    elif (
        not host.paused
        and (class_snapshot := machine_record.spec.class_snapshot)
        and (why := withdrawal(operation, host, class_snapshot))
    ):
        raise Superseded(why)
    writing = operation.installs and (facts.awaits_install or install_of(facts).state == InstallState.WRITING)
    if problem := restraint(machine, host, destructive=writing):
        raise Waiting.of(problem)
    return ClaimedServer(scope, job, host, server.record, machine, machine_record)


@contextlib.asynccontextmanager
async def owning(scope: Scope, job: Job, *, even_if_held: bool = False) -> AsyncIterator[ClaimedServer]:
    server = await load_server(scope, job, even_if_held=even_if_held)
    async with _recording_holds(server):
        yield server


@contextlib.asynccontextmanager
async def owning_free(scope: Scope, job: HostJob, *, even_if_held: bool = False) -> AsyncIterator[Server]:
    server = await load_free_server(scope, job, even_if_held=even_if_held)
    async with _recording_holds(server):
        yield server


@contextlib.asynccontextmanager
async def _recording_holds(server: Server) -> AsyncIterator[None]:
    """`Held`, raised within, is recorded on the Host before it ends the step."""
    try:
        yield
    except Held as held:
        await server.hold(held.problem, held.named if isinstance(held, HeldForRootDisk) else None)
        raise


def host_not_ready(host: Host, facts: HostFacts) -> Waiting:
    cause = facts.note.problem if facts.note else None
    if cause is None or cause.reason == Reason.HOST_IN_USE:
        return Waiting(Reason.HOST_NOT_READY, f"Host {host.name} has changed, and its BMC is being checked.")
    return Waiting(cause.reason, f"Host {host.name} is not ready. {cause.message}", cause.remedy)
