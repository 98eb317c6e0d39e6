"""Steps 1 and 2 of an install: a valid class, and a server of the machine's own."""

import asyncio
from dataclasses import replace
from uuid import uuid4

from activities.cluster_api.succession import departures_for
from activities.machines.classes import usable_class
from activities.operations.guard import load_task
from activities.runtime.definition import Scope, cached, defn
from temper.api.base import now
from temper.api.fields import seconds
from temper.api.host import Host
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClass, MachineClassSpec
from temper.api.problems import Reason, Superseded, Waiting
from temper.clients.cache import Listing
from temper.clients.freshness import afresh, require_fresh
from temper.clients.kubernetes import Conflict
from temper.clients.machines import of_both_kinds
from temper.clients.profiles import read_profiles
from temper.rules.cluster_api.succession import choose_as_successor
from temper.rules.hosts.booting import is_ours
from temper.rules.hosts.choice import Candidate, Demand, is_offered_to
from temper.rules.hosts.data_disks import owner_of, unplaced
from temper.rules.hosts.identity import holds_claim, own_facts
from temper.rules.hosts.install_ids import new_install_id
from temper.rules.images.pins import boots_on
from temper.state.claim import Claim
from temper.state.install import Install, InstallState
from temper.state.operation import Note, Operation
from temper.state.record import HostFacts, HostRecord, MachineFacts, MachineRecord
from temper.state.work import Job, Step, Task


@defn
@cached
async def await_class(scope: Scope, task: Task) -> None:
    machine, record = await load_task(scope, task)
    if not record.spec.bound:  # an install that has begun goes on whatever becomes of its class
        await usable_class(scope, machine)


@defn
@cached
async def claim_server(scope: Scope, task: Task) -> Job:
    """Finds the claim that an earlier attempt made, or makes one."""
    machine, record = await load_task(scope, task)
    host_record = await claimed_record(scope, record)
    if host_record is None:
        record, host_record = await _claim(scope, machine, record)
    host = await scope.kube.get(Host, task.namespace, host_record.spec.name)
    if host is None or not own_facts(host, host_record.spec):
        raise Waiting(Reason.HOST_LOST, f"Host {host_record.spec.name} is gone.", "Apply it again.")
    if host_record.spec.adoption:
        record = await _choose(scope, record, host.name, record.spec.class_snapshot, bound=True)
    host_record = await scope.records.update(host_record, lambda latest: _go_on(task, latest.spec))
    return job_for(task, record, host.spec.site, host_record.spec)


async def claimed_record(scope: Scope, record: MachineRecord) -> HostRecord | None:
    chosen = record.spec.host
    host_record = await scope.records.get(HostRecord, record.namespace, chosen) if chosen else None
    return host_record if host_record and holds_claim(record.spec, host_record.spec) else None


def job_for(task: Task, record: MachineRecord, site: str, host: HostFacts) -> Job:
    assert record.spec.class_snapshot, "it is stored before the claim"
    timeout = seconds(record.spec.class_snapshot.health.join_timeout)
    touched = is_ours(host) or bool(host.operation and host.operation.media)
    abandoned = host.operation is not None and host.operation.abandoned == "Abandon"
    return Job(
        **task.model_dump(),
        abandoned=abandoned,
        host=host.name,
        site=site,
        epoch=host.epoch,
        timeout=timeout,
        touched=touched,
        in_a_set=record.spec.node_set is not None,
    )


async def _claim(scope: Scope, machine: MetalMachine, record: MachineRecord) -> tuple[MachineRecord, HostRecord]:
    with afresh(MachineClass):  # it may have been edited just before the machine was created
        class_snapshot, verdict = await usable_class(scope, machine)
    demand = Demand(machine, class_snapshot, frozenset(verdict.images), boots_on=boots_on(verdict))
    async with scope.locks[f"claims in {machine.namespace}"]:
        return await _claim_best(scope, demand, record)


async def _claim_best(scope: Scope, demand: Demand, record: MachineRecord) -> tuple[MachineRecord, HostRecord]:
    machine = demand.machine
    chosen = await _best_host(scope, demand, record.spec)
    with afresh(Host):  # the claim's compare-and-swap confirms only the Record
        host, claimed = await asyncio.gather(
            scope.kube.get(Host, machine.namespace, chosen.host.name),
            scope.records.get(HostRecord, machine.namespace, chosen.host.name),
        )
    if claimed and holds_claim(record.spec, claimed.spec):  # by an earlier attempt, after this one first looked
        return await _choose(scope, record, claimed.spec.name, demand.class_snapshot), claimed
    if host is None or claimed is None or not chosen.is_still(Candidate(host, claimed.spec)):
        raise Conflict(f"Host {chosen.host.name} has changed", 409)

    # The choice first, so that whoever comes after a crash finds this claim instead of making a second.
    record = await _choose(scope, record, host.name, demand.class_snapshot)
    claimed.spec.claim = Claim(
        machine=machine.name, id=record.spec.id, machine_class=machine.spec.machine_class, owner=owner_of(machine)
    )
    claimed.spec.epoch += 1
    claimed.spec.operation = Operation(type="Provision", id=str(uuid4()), since=now())
    claimed.spec.operation.note = Note(step=Step.CHECK_SERVER, since=now())
    return record, await scope.kube.replace(claimed)


async def _best_host(scope: Scope, demand: Demand, facts: MachineFacts) -> Candidate:
    machine, namespace = demand.machine, demand.machine.namespace
    listing: Listing = scope.kube.recent
    if any(is_offered_to(machine, host_record.spec) for host_record in await listing(HostRecord, namespace)):
        require_fresh()  # were its Host overlooked, the machine would install on another
        listing = scope.kube.list_of
    hosts, host_records, machines = await asyncio.gather(
        listing(Host, namespace), listing(HostRecord, namespace), of_both_kinds(lambda model: listing(model, namespace))
    )
    found = {host_record.spec.name: host_record.spec for host_record in host_records}
    pool = [Candidate(host, own_facts(host, found.get(host.name))) for host in hosts]
    for candidate in pool:
        if holds_claim(facts, found.get(candidate.host.name)):
            return candidate
    if offered := next(
        (candidate for candidate in pool if is_offered_to(machine, candidate.facts) and not candidate.host.deleting),
        None,
    ):
        return offered
    if facts.bound:
        message = "The machine has lost its server, and the Host that it was to adopt is gone too."
        raise Waiting(Reason.HOST_LOST, message, "Apply that Host again, or delete the machine.")
    reserved = frozenset(other.spec.host for other in machines if other.spec.host and not other.deleting)
    profiles = await read_profiles(scope.kube, namespace)  # only now, so that an adoption does not wait for them
    pool = [replace(candidate, profiles=profiles) for candidate in pool]
    demand = replace(demand, reserved=reserved, others=unplaced(machines, found.values()))
    return choose_as_successor(demand, pool, await departures_for(scope, demand, pool, machines), facts.host, now())


async def _choose(
    scope: Scope, record: MachineRecord, host: str, class_snapshot: MachineClassSpec | None, *, bound: bool = False
) -> MachineRecord:
    facts = record.spec.model_copy(
        update={"host": host, "class_snapshot": class_snapshot, "bound": bound or record.spec.bound}
    )
    return await scope.kube.replace(record.model_copy(update={"spec": facts}))


def _go_on(task: Task, facts: HostFacts) -> None:
    operation = facts.operation
    if operation is None or operation.type != task.type or facts.claim is None or facts.claim.id != task.id:
        raise Superseded("There is no install to go on with.")
    operation.failure = None
    if facts.adoption:
        facts.install = Install(id=new_install_id(), state=InstallState.INSTALLED, since=now(), adopted=True)
        facts.epoch += 1  # what was decided before the adoption is void
        facts.adoption = facts.kept = operation.agent = operation.order = operation.result = None
