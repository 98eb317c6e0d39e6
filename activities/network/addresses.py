"""Leases a machine's addresses, and gives them back."""

import asyncio
from dataclasses import dataclass

from activities.machines.classes import usable_class
from activities.network.address_pools import pooled_addresses, release_claims
from activities.operations.guard import ClaimedServer, owning
from activities.runtime.definition import Scope, cached, defn
from temper.api.base import Json, Metadata
from temper.api.host_profile import HostProfile
from temper.api.machine import Address
from temper.api.machine_class import MachineClassSpec
from temper.api.problems import Superseded
from temper.api.subnet import AddressLease, AddressLeaseSpec, LeaseState, Subnet
from temper.clients.cache import Listing
from temper.clients.freshness import afresh, require_fresh
from temper.clients.kubernetes import Conflict
from temper.clients.machines import of_both_kinds
from temper.clients.profiles import read_profiles
from temper.rules.cluster_api.machines import pools_of, without_pools
from temper.rules.hosts.booting import may_restart_agent
from temper.rules.hosts.profiles import require_clear
from temper.rules.network import nic_choice
from temper.rules.network.addresses import AddressBook, Assignment, assign, may_release, present_addresses
from temper.rules.network.network_config import network_config
from temper.rules.network.new_board import fields_of
from temper.rules.network.nics import macs_were_corrected
from temper.state.install import InstallState
from temper.state.operation import Operation
from temper.state.record import HostFacts, MachineRecord, NamedNics
from temper.state.subnet_record import SubnetRecord
from temper.state.work import Job


@dataclass(frozen=True)
class AddressPlan:
    assignments: list[Assignment]
    network: Json | None
    own_leases: list[AddressLease]
    named_nics: NamedNics | None

    @property
    def addresses(self) -> dict[str, str]:
        """Maps each address to its network."""
        return {str(assignment.address): assignment.subnet.spec.network for assignment in self.assignments}


@defn
@cached
async def lease_addresses(scope: Scope, job: Job) -> None:
    """Creates the leases as Reserved, records the addresses in the machine's Record, and then binds the leases.

    No server has been told of a Reserved lease, so one that a crash leaves behind is safe to remove.
    """

    def outdate(_: HostFacts, operation: Operation) -> None:
        if operation.boot and operation.agent is None:
            operation.boot.outdated = True

    async with owning(scope, job) as server:
        if server.facts.awaits_install:
            await _make_network(server)
        elif await network_is_outdated(server):  # otherwise the machine keeps what it has
            await server.update(outdate)  # first, since afterwards nothing shows what the agent was given
            await _make_network(server)


async def network_is_outdated(server: ClaimedServer) -> bool:
    """Of an install that has begun: a MAC was corrected, or NICs are known now for which the agent needed DHCP."""
    machine = server.machine_record.spec
    if macs_were_corrected(server.host_with_nics, server.facts, machine.network):
        return True
    needs_dhcp = machine.named_nics and machine.named_nics.pending and server.install.state == InstallState.WRITING
    if not (needs_dhcp and may_restart_agent(server.operation)):
        return False
    named = _named_nics(server, server.class_snapshot, await read_profiles(server.scope.kube, server.job.namespace))
    return named is None or not named.pending


async def name_reported_nics(server: ClaimedServer, profiles: list[HostProfile]) -> None:
    """The agent's report has the last word on which NICs the rules mean, and may be the first to show them."""
    if _named_nics(server, server.class_snapshot, profiles) != server.machine_record.spec.named_nics:
        await _make_network(server)


async def _make_network(server: ClaimedServer) -> None:
    scope, record = server.scope, server.machine_record
    class_snapshot, _ = await usable_class(scope, server.machine)
    plan, leases = await _reserve_under_lock(server, class_snapshot)
    facts = record.spec.model_copy(update={"network": plan.network, "named_nics": plan.named_nics})
    facts.leased, facts.mac_fields = plan.addresses, fields_of(server.host, plan.network)
    facts.addresses = [Address(type="InternalIP", address=address) for address in facts.leased]
    server.machine_record = await scope.kube.replace(record.model_copy(update={"spec": facts}))
    for lease in leases:
        await _set_state(scope, lease, LeaseState.BOUND)
    for unwanted in (own for own in plan.own_leases if own not in leases):
        await scope.kube.delete(unwanted)


def _named_nics(server: ClaimedServer, class_spec: MachineClassSpec, profiles: list[HostProfile]) -> NamedNics | None:
    host, before = server.host, server.machine_record.spec.named_nics
    require_clear(host, profiles)
    rules, reported = nic_choice.rules_for(host, class_spec, profiles), server.operation.agent is not None
    return nic_choice.name_nics(host, server.facts.hardware, class_spec, rules, before, reported=reported)


async def _reserve_under_lock(
    server: ClaimedServer, class_snapshot: MachineClassSpec
) -> tuple[AddressPlan, list[AddressLease]]:
    scope, job = server.scope, server.job
    async with scope.locks[f"leases in {job.namespace}"]:
        plan, pooled = await planned(server, class_snapshot), {pool.network for pool in pools_of(server.machine)}
        own = {lease.name: lease for lease in plan.own_leases}
        return plan, [
            own.get(AddressLease.name_for(str(assignment.address))) or await _reserve(scope, job, assignment)
            for assignment in plan.assignments
            if assignment.subnet.spec.network not in pooled
        ]


async def lease_present_addresses(server: ClaimedServer, seen: list[str]) -> None:
    """Leases the addresses that an adopted server already has. They are in use, so the leases start as Bound."""
    require_fresh()
    scope, job = server.scope, server.job
    async with scope.locks[f"leases in {job.namespace}"]:
        book = await _address_book(scope, job.namespace, scope.kube.list_of)
        leases = {lease.name: lease for lease in book.leases}
        for assignment in present_addresses(book, server.machine, job.id, server.host, seen):
            lease = _lease(job, assignment, LeaseState.BOUND)
            if (earlier := leases.get(lease.name)) is None:
                await scope.kube.create(lease)
            elif earlier.spec != lease.spec:
                await scope.kube.replace(earlier.model_copy(update={"spec": lease.spec}))
            leases[lease.name] = lease
    own = {lease.spec.address: lease.spec.network for lease in leases.values() if lease.spec.machine_id == job.id}

    def remember(record: MachineRecord) -> None:
        record.spec.leased |= own
        known = dict.fromkeys([*seen, *record.spec.leased])
        record.spec.addresses = [
            Address(type="InternalIP", address=address) for address in known
        ] or record.spec.addresses

    server.machine_record = await scope.records.update(server.machine_record, remember)
    await enter_in_ledger(server)


async def enter_in_ledger(server: ClaimedServer) -> None:
    """Records the machine's addresses outside etcd, so that a restore of an older snapshot cannot give them away."""
    scope, job = server.scope, server.job
    if scope.store and server.machine_record.spec.leased:
        names = map(AddressLease.name_for, server.machine_record.spec.leased)
        leases = await asyncio.gather(*(scope.kube.get(AddressLease, job.namespace, name) for name in names))
        own = [lease.spec for lease in leases if lease and lease.spec.machine_id == job.id]
        await scope.store.note_given(job.namespace, job.host, own)


async def planned(server: ClaimedServer, class_snapshot: MachineClassSpec) -> AddressPlan:
    """The machine's addresses and network configuration. Waits if it cannot have its addresses."""
    book = AddressBook([], {}, [], [], [])
    if class_snapshot.networks or server.machine_record.spec.leased:
        book = await _address_book(server.scope, server.job.namespace, server.scope.kube.recent)
    assignments = assign(
        book, server.machine, server.job.id, server.host, without_pools(server.machine, class_snapshot)
    )
    assignments += await pooled_addresses(server.scope, book, server.machine, server.job.id, class_snapshot)
    own = [lease for lease in book.leases if lease.spec.machine_id == server.job.id]
    named = _named_nics(server, class_snapshot, await read_profiles(server.scope.kube, server.job.namespace))
    network = network_config(nic_choice.with_named(server.host, class_snapshot, named), class_snapshot, assignments)
    # With no network the agent asks DHCP on every NIC. Its report then shows which ones the machine is to use.
    return AddressPlan(assignments, None if named and named.pending else network, own, named)


def _lease(job: Job, assignment: Assignment, state: LeaseState) -> AddressLease:
    address, subnet = str(assignment.address), assignment.subnet
    spec = AddressLeaseSpec(
        address=address,
        subnet=subnet.name,
        network=subnet.spec.network,
        machine=job.name,
        machine_id=job.id,
        state=state,
    )
    metadata = Metadata(name=AddressLease.name_for(address), namespace=job.namespace)
    return AddressLease(metadata=metadata, spec=spec)


async def _reserve(scope: Scope, job: Job, assignment: Assignment) -> AddressLease:
    subnet, lease = assignment.subnet, _lease(job, assignment, LeaseState.RESERVED)
    try:
        lease = await scope.kube.create(lease)
    except Conflict:
        with afresh():
            await scope.kube.get(AddressLease, job.namespace, lease.name)  # so that the next try's list has it
        raise
    # A Subnet counts its leases after it is marked for deletion. So either it sees this one, or this sees the mark.
    with afresh():
        latest = await scope.kube.get(Subnet, job.namespace, subnet.name)
    if latest is None or latest.deleting:
        await scope.kube.delete(lease)
        raise Superseded(f"Subnet {subnet.name} is being deleted.")
    if latest.spec != subnet.spec:
        await scope.kube.delete(lease)
        raise Superseded(f"Subnet {subnet.name} has just been edited.")
    return lease


async def _address_book(scope: Scope, namespace: str, listing: Listing) -> AddressBook:
    subnets, subnet_records, leases, machines, machine_records = await asyncio.gather(
        scope.kube.list_all(Subnet, namespace),
        listing(SubnetRecord, namespace),
        listing(AddressLease, namespace),
        of_both_kinds(lambda model: listing(model, namespace)),
        listing(MachineRecord, namespace),
    )
    subnet_facts = {record.spec.name: record.spec for record in subnet_records}
    return AddressBook(subnets, subnet_facts, leases, machines, [record.spec for record in machine_records])


@defn
async def release_addresses(scope: Scope, job: Job) -> None:
    async with owning(scope, job, even_if_held=True) as server:
        if may_release(server.facts, bound=server.machine_record.spec.bound):
            await leave_leases(scope, job.namespace, job.id, in_use=False)
            await release_claims(scope, job.kind, job.namespace, job.id)
            if scope.store and server.machine_record.spec.leased:
                await scope.store.note_released(job.id)


async def leave_leases(scope: Scope, namespace: str, machine_id: str, *, in_use: bool) -> None:
    """Deletes a machine's leases. With `in_use`, a running server may have the bound ones, which become Retained."""
    for lease in await scope.kube.list_all(AddressLease, namespace):
        if lease.spec.machine_id != machine_id:
            continue
        if in_use and lease.spec.state != LeaseState.RESERVED:
            await _set_state(scope, lease, LeaseState.RETAINED)
        else:
            await scope.kube.delete(lease)


async def _set_state(scope: Scope, lease: AddressLease, state: LeaseState) -> None:
    if lease.spec.state != state:
        await scope.kube.replace(lease.model_copy(update={"spec": lease.spec.model_copy(update={"state": state})}))
