"""The start and the end of a deletion."""

from activities.fleet.sets import leave_set
from activities.hosts.ownership import login_is_gone
from activities.machines.cascades import is_unasked
from activities.machines.claims import claimed_record, job_for
from activities.network.address_pools import release_claims
from activities.network.addresses import leave_leases
from activities.operations.guard import load_task, owning
from activities.runtime.definition import Scope, defn
from activities.runtime.marks import let_go
from temper.api.base import now
from temper.api.host import Host
from temper.api.machine import MetalMachine
from temper.api.problems import Problem, Reason, Superseded, Waiting
from temper.rules import trail
from temper.rules.hosts.booting import is_fenced, is_ours
from temper.rules.hosts.data_disks import owner_on_leaving
from temper.rules.hosts.identity import own_facts
from temper.rules.hosts.registration import released
from temper.rules.machines import lifecycle
from temper.rules.operations import transitions
from temper.state.fleet_record import SetRecord
from temper.state.hold import Hold
from temper.state.record import HostFacts, HostRecord, MachineRecord
from temper.state.work import Job, StepFailure, Task

HOST_WAS_GONE = Problem(
    reason=Reason.NOT_ERASED,
    message="Its machine was deleted while this Host was gone, so the server was left as it was.",
    remedy="Use `temper host take-over` or `temper host adopt`.",
)


@defn
async def take_server(scope: Scope, task: Task) -> Job | None:
    """Opens a new epoch, which ends any other operation. None if there is no server that may be touched."""
    machine, record = await load_task(scope, task)
    if await is_unasked(scope, machine, record):  # once more, since discovery follows a CRD's deletion by a moment
        raise Superseded("Nobody asked for this deletion.")
    host_record = await claimed_record(scope, record)
    if host_record is None:
        return None
    facts = host_record.spec
    host = await scope.kube.get(Host, task.namespace, facts.name)
    if host is None or not own_facts(host, facts):
        left = lifecycle.with_remains(released(facts), record.spec) if is_ours(facts) else released(facts)
        hold = Hold(problem=HOST_WAS_GONE, since=now()) if is_ours(facts) else None
        await _store(scope, host_record, left.model_copy(update={"hold": facts.hold or hold}))
        return None
    if problem := lifecycle.restraint(machine, host, destructive=False):
        raise Waiting.of(problem)

    taken = facts.model_copy(deep=True, update={"adoption": None})
    assert taken.claim
    taken.claim.owner = owner_on_leaving(machine, taken.claim)
    operation = taken.operation
    if operation is None or operation.type != task.type:
        operation = transitions.begin(taken, task.type, await _asker(scope, machine, record), now())
    if taken.hold is None and (problem := lifecycle.reason_to_keep(machine, host, facts)):
        taken.hold = Hold(problem=problem, since=now())
    protected = machine.protected or host.protected
    if word := lifecycle.abandonment(machine):
        lifecycle.abandon(taken, word, lifecycle.abandoned(machine, host, "without its BMC"), now())
    elif not protected and not operation.abandoned and await login_is_gone(scope, host):
        why = lifecycle.abandoned(machine, host, "after a Secret that its BMC needs")
        lifecycle.abandon(taken, "Abandon", why, now())
    await _store(scope, host_record, taken)
    job = job_for(task, record, host.spec.site, taken)
    # The server is then left just as it is, so that this deletion needs neither its BMC nor its site.
    job.touched &= not (protected or operation.abandoned)
    return job


async def _asker(scope: Scope, machine: MetalMachine, record: MachineRecord) -> str:
    if person := trail.deleted_by(machine, record.spec, now()):
        return person
    of_set = await scope.records.get(SetRecord, machine.namespace, machine.node_set) if machine.node_set else None
    member = of_set.spec.members.get(machine.name) if of_set else None
    return transitions.by_set(of_set.spec.name, member.cause) if of_set and member and member.cause else "its deletion"


@defn
async def hold_unerased(scope: Scope, failure: StepFailure) -> None:
    async with owning(scope, failure.job, even_if_held=True) as server:
        await server.hold(lifecycle.not_erased(server.host, failure.problem.message))


@defn
async def release_server(scope: Scope, job: Job) -> None:
    async with owning(scope, job, even_if_held=True) as server:
        after = lifecycle.after_deletion(server.host, server.facts, server.class_snapshot, now())
        if is_ours(server.facts) and (job.abandoned or not is_fenced(server.facts)):
            after = lifecycle.with_remains(after, server.machine_record.spec)
        await _store(scope, server.record, after)


@defn
async def forget_machine(scope: Scope, task: Task) -> None:
    """The Record goes first: a machine that is being deleted and has none is simply let go."""
    found = await scope.records.get(MachineRecord, task.namespace, task.name)
    if found is None or found.spec.id != task.id:
        return  # an earlier attempt got that far; the machine's workflow takes the finalizer off if it is still there
    machine, record = await load_task(scope, task)
    await leave_leases(scope, task.namespace, task.id, in_use=record.spec.bound)  # any that could not be released
    if not record.spec.bound:
        await release_claims(scope, task.kind, task.namespace, task.id)
    await leave_set(scope, task.namespace, machine.node_set, task.name)
    await scope.kube.delete(record)
    await let_go(scope.kube, machine)


async def _store(scope: Scope, record: HostRecord, facts: HostFacts) -> None:
    await scope.kube.replace(record.model_copy(update={"spec": facts}))
