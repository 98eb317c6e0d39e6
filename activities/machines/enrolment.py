"""A machine's arrival, and what is to be done for it next."""

from uuid import uuid4

from activities.cluster_api.owners import pass_on_pause, publish_provider_id, shield
from activities.fleet.reservations import valid_reservation
from activities.fleet.sets import leave_set
from activities.machines.cascades import is_unasked, orphaned_by
from activities.machines.classes import refresh_class_snapshot
from activities.network.addresses import leave_leases
from activities.nodes.membership import has_joined
from activities.operations.transitions import grant
from activities.runtime.definition import Scope, cached, defn
from activities.runtime.marks import acknowledge, let_go, mark, stop_if_paused, take, wait_for_pause_of
from temper.api.base import REQUEST, now
from temper.api.cluster_api import owner_name
from temper.api.fields import is_ip
from temper.api.host import Host
from temper.api.machine import Address, MachineRequest, MetalMachine, Phase
from temper.api.problems import Failed, Superseded
from temper.clients.freshness import require_fresh
from temper.clients.machines import kind_of, read_machine
from temper.rules.hosts.choice import is_offered_to
from temper.rules.hosts.identity import holds_claim, own_facts, provider_id
from temper.rules.hosts.registration import remember_request
from temper.rules.machines.lifecycle import came_up_late, next_operation, phase_of
from temper.rules.operations import transitions
from temper.state.claim import Refusal
from temper.state.record import HostFacts, HostRecord, MachineFacts, MachineRecord
from temper.state.work import Ask, Ref, Task


@defn
@cached
async def prepare_operation(scope: Scope, ref: Ref) -> Task | None:
    """Gives the machine its Record, and returns the operation that it needs, if any."""
    namespace, name = ref.namespace, ref.name
    machine, record = await read_machine(scope.kube, namespace, name, ref.kind)
    if not _is_plain(machine, record):
        require_fresh()
    if machine:
        await pass_on_pause(scope, machine, record)
    if machine is None:
        return None
    stop_if_paused(machine)
    if await is_unasked(scope, machine, record):
        await leave_set(scope, namespace, machine.node_set, name, recreate=True)
        await let_go(scope.kube, machine)
        return None
    unused = record is not None and record.spec.kind == ref.kind and record.spec.host is None
    if record and unused and machine.id is None and not own_facts(machine, record.spec):
        await scope.kube.delete(record)  # of an earlier machine of this name, which never chose a server
        record = None
    if record is None or not own_facts(machine, record.spec):
        if machine.deleting:
            await leave_leases(scope, namespace, machine.id or "", in_use=True)
            await leave_set(scope, namespace, machine.node_set, name)
            await let_go(scope.kube, machine)
            return None
        if record or (machine.id and not await _offered(scope, machine)):
            return None  # in the middle of a restore
        record = await scope.records.create(MachineRecord, namespace, _new_facts(machine))
    await mark(scope.kube, machine, record.spec.id)
    machine = await publish_provider_id(scope, machine, record.spec)

    void = None if await valid_reservation(scope, namespace, record.spec) else record.spec.reservation
    orphaning = await orphaned_by(scope, machine, record)

    def note_spec(record: MachineRecord) -> None:
        facts = record.spec
        facts.generation, facts.node_set = machine.metadata.generation, machine.node_set
        facts.owner = owner_name(machine, "Machine") or facts.owner
        facts.orphaned_by = orphaning
        facts.configuring = False  # this workflow's own plays do not run beside this activity
        facts.reservation = None if facts.reservation == void else facts.reservation
        facts.addresses = _given_addresses(machine) or facts.addresses

    record = await scope.records.update(await refresh_class_snapshot(scope, machine, record), note_spec)
    facts = record.spec
    host_record = await scope.records.get(HostRecord, namespace, facts.host) if facts.host else None
    held_up_by = None
    if host_record and holds_claim(facts, host_record.spec) and not machine.deleting:
        host_record, held_up_by = await _follow_host(scope, record, host_record)
        host_record = await _answer_request(scope, machine, record, host_record)
    host = host_record.spec if host_record else None
    phase = phase_of(machine, facts, host)
    offered = phase in (Phase.UNKNOWN, Phase.FAILED) and await _offered(scope, machine, host)
    due = next_operation(machine, facts, host, offered=offered)
    operation = host.operation if host and holds_claim(facts, host) else None
    if due is None and host and operation and operation.failure and not host.hold:
        late = came_up_late(host, node_ready=await has_joined(scope, record, host))
        due = operation.type if late else None
    await shield(scope, machine, operation)
    if due is None:
        return None
    if record.spec.host:
        require_fresh()  # the cache may yet show an operation that a child of this workflow has just ended
    if held_up_by:  # what the Host calls for may replace this operation
        wait_for_pause_of(held_up_by)
    task = Task(type=due, kind=facts.kind, namespace=namespace, name=name, id=facts.id)
    if operation and operation.type == due and not operation.traits.implied_by:
        task.operation, task.runner, task.asked_by = operation.id, operation.runner, operation.asked_by
    return task


def _is_plain(machine: MetalMachine | None, record: MachineRecord | None) -> bool:
    """Whether it is new, or has its own Record, and nothing is asked of it. The cache will do for those."""
    if machine is None or machine.deleting or machine.paused or REQUEST in machine.metadata.annotations:
        return False
    if record is None:
        return machine.id is None
    return machine.id == record.spec.id and record.spec.reservation is None


async def _follow_host(scope: Scope, record: MachineRecord, host_record: HostRecord) -> tuple[HostRecord, Host | None]:
    """Also returns the Host, if its pause keeps it from being followed."""
    host = await scope.kube.get(Host, record.namespace, host_record.spec.name)
    if host is None or (facts := _called_for(host, host_record.spec, record.spec)) is None:
        return host_record, None
    require_fresh()
    if host.paused:
        return host_record, host
    return await scope.kube.replace(host_record.model_copy(update={"spec": facts})), None


async def require_host_followed(scope: Scope, record: MachineRecord, host_record: HostRecord) -> None:
    """The last thing before a machine converges, so that its Host's pause holds up nothing else."""
    host = await scope.kube.get(Host, record.namespace, host_record.spec.name)
    if host and _called_for(host, host_record.spec, record.spec):
        wait_for_pause_of(host)
        raise Superseded("The Host calls for something more.")


def _called_for(host: Host, server: HostFacts, machine: MachineFacts) -> HostFacts | None:
    """The server's facts once the Host has been followed, or None if that changes nothing."""
    if not own_facts(host, server) or machine.class_snapshot is None:
        return None
    facts = server.model_copy(deep=True)
    if facts.operation and facts.operation.grace and facts.operation.grace.node_set != machine.node_set:
        transitions.take_back(facts, now())  # a person has taken it out of the set that removed it
    transitions.follow_host(facts, host, machine.class_snapshot, now())
    return None if facts == server else facts


async def _answer_request(
    scope: Scope, machine: MetalMachine, record: MachineRecord, host_record: HostRecord
) -> HostRecord:
    """A request about a deletion that has not come is dropped too, lest it apply to a later one."""
    request = machine.request
    if request is None or request.action != "Cancel":
        host_record = await scope.records.update(host_record, lambda latest: _drop_if_withdrawn(latest.spec, machine))
    if REQUEST not in machine.metadata.annotations:
        return host_record
    is_new = request is not None and request.id not in host_record.spec.requests
    if request and is_new and request.action == "Cancel":
        host_record = await scope.records.update(host_record, lambda latest: _cancel(latest.spec, machine, request))
    elif request and is_new and request.action not in ("Abandon", "ConfirmOff"):
        await take(scope.kube, machine)
        names = {"type": request.action, "namespace": machine.namespace, "name": machine.name}
        ask = Ask.model_validate(names | request.model_dump(include={"id", "by", "epoch", "force", "erase"}))
        try:
            host_record = await grant(scope, ask, machine, record, host_record)
        except Failed as refused:
            refusal = Refusal(request=request.id, problem=refused.problem)
            host_record = await scope.records.update(host_record, lambda latest: _refuse(latest.spec, refusal))
    await acknowledge(scope.kube, machine)
    return host_record


def _drop_if_withdrawn(facts: HostFacts, machine: MetalMachine) -> None:
    """A workflow's request may have been granted just as it was withdrawn."""
    if facts.operation and transitions.is_cancelled(machine, facts.operation):
        transitions.end(facts, "Failed", transitions.CANCELLED, now())


def _cancel(facts: HostFacts, machine: MetalMachine, request: MachineRequest) -> None:
    if facts.operation and transitions.is_cancelled(machine, facts.operation):
        remember_request(facts, request.id)
        transitions.end(facts, "Failed", transitions.CANCELLED, now())
    elif transitions.was_cancelled(facts, request.operation):
        remember_request(facts, request.id)
    else:
        named = facts.operation if facts.operation and facts.operation.id == request.operation else None
        problem = transitions.why_not_cancel(machine, named)
        assert problem
        _refuse(facts, Refusal(request=request.id, problem=problem))


def _refuse(facts: HostFacts, refusal: Refusal) -> None:
    if facts.claim and refusal.request not in facts.requests:
        remember_request(facts, refusal.request)
        facts.claim.refusal = refusal


def _given_addresses(machine: MetalMachine) -> list[Address]:
    given = machine.spec.pre_provisioned
    return [Address(type="InternalIP" if is_ip(given.address) else "Hostname", address=given.address)] if given else []


def _new_facts(machine: MetalMachine) -> MachineFacts:
    id_ = machine.id or str(uuid4())
    return MachineFacts(
        kind=kind_of(machine),
        name=machine.name,
        id=id_,
        provider_id=provider_id(machine.namespace, id_),
        generation=machine.metadata.generation,
        node_set=machine.node_set,
        addresses=_given_addresses(machine),
        machine_class=machine.spec.machine_class,
        named_host=machine.spec.host,
        fresh=machine.id is None and None not in (machine.spec.pre_provisioned, machine.node_set),
        bound=machine.id is not None,  # it has had a server, so it may adopt one but never install on one
    )


async def _offered(scope: Scope, machine: MetalMachine, own: HostFacts | None = None) -> bool:
    if own and own.claim and own.claim.id == machine.id:
        return is_offered_to(machine, own)
    return any(
        is_offered_to(machine, host_record.spec)
        for host_record in await scope.records.list_all(HostRecord, machine.namespace)
    )
