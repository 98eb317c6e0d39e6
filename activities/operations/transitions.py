"""The start and the end of an operation on an installed machine."""

from activities.cluster_api.owners import shield
from activities.machines.claims import claimed_record, job_for
from activities.nodes.membership import change_node, machine_node
from activities.operations.guard import install_of, load_task, owning
from activities.runtime.definition import Scope, defn
from temper.api.base import now
from temper.api.host import Host
from temper.api.machine import MetalMachine
from temper.api.machine_class import ErasePolicy, MachineClass
from temper.api.problems import Failed, Reason, Superseded, Waiting
from temper.clients.erasure import is_edited_since
from temper.clients.machines import read_machine
from temper.rules.hosts.identity import own_facts
from temper.rules.hosts.restores import is_in_doubt, unconfirmed
from temper.rules.machines.health import ailments
from temper.rules.nodes import marks
from temper.rules.operations import transitions
from temper.rules.operations.requests import is_withdrawn
from temper.rules.verdicts import PAUSED
from temper.state.hold import Hold
from temper.state.operation import Operation
from temper.state.record import HostFacts, HostRecord, MachineRecord
from temper.state.traits import TRAITS
from temper.state.work import Ask, Job, StepFailure, Task


@defn
async def accept(scope: Scope, ask: Ask) -> Task | None:
    """Grants a request, or finds that it has been granted. Returns None once all that it asked for is done."""
    machine, record = await read_machine(scope.kube, ask.namespace, ask.name)
    if machine is None:
        message = f"There is no MetalMachine {ask.name} in the namespace {ask.namespace}."
        raise Failed(Reason.REFUSED, message, "See `kubectl get metalmachines -A`.")
    record = record if record and own_facts(machine, record.spec) else None
    host_record = await claimed_record(scope, record) if record else None
    if host_record is None or not _has_granted(host_record.spec, ask):
        host_record = await grant(scope, ask, machine, record, host_record)
    assert record
    assert host_record.spec.claim
    facts, operation, last = host_record.spec, host_record.spec.operation, host_record.spec.claim.last
    if operation and operation.id == ask.id:
        if failure := facts.hold or operation.failure:
            raise Failed.of(failure.problem)
        if machine.paused and (operation.committed or not ask.cancelled):
            raise Waiting.of(PAUSED)
        names = {"namespace": ask.namespace, "name": ask.name, "id": record.spec.id}
        return Task(type=operation.type, kind=record.spec.kind, operation=operation.id, runner=ask.runner, **names)
    if ask.type == "Retry" or (last and last.id == ask.id and last.state == "Successful"):
        return None
    ending = last.description if last and last.id == ask.id else "Other work on the machine has come since."
    raise Failed(Reason.REFUSED, f"This {ask.type} is over, and is not repeated. {ending}")


def _has_granted(facts: HostFacts, ask: Ask) -> bool:
    return ask.id in facts.requests or (facts.operation is not None and facts.operation.id == ask.id)


async def grant(
    scope: Scope, ask: Ask, machine: MetalMachine, record: MachineRecord | None, host_record: HostRecord | None
) -> HostRecord:
    if is_withdrawn(machine, ask.time):
        message = f"This {ask.type} was withdrawn: `temper machine cancel` was run at {machine.withdrawn}."
        raise Failed(Reason.REFUSED, message, "If it is wanted, ask again.")
    facts = host_record.spec.model_copy(deep=True) if host_record else None
    host = await scope.kube.get(Host, ask.namespace, facts.name) if facts else None
    if problem := transitions.refusal(ask.type, machine, record.spec if record else None, host, facts):
        raise Failed.of(problem)
    assert host_record
    assert facts
    if problem := transitions.is_outdated(ask, facts):
        raise Failed.of(problem)
    if ask.type != "Retry" and TRAITS[ask.type].installs and ask.erase is None:
        ask = ask.model_copy(update={"erase": await _erase_asked_for(scope, ask, machine)})
    transitions.grant(ask, facts, now())
    return await scope.kube.replace(host_record.model_copy(update={"spec": facts}))


async def _erase_asked_for(scope: Scope, ask: Ask, machine: MetalMachine) -> ErasePolicy:
    """A workflow has no prompt, so it means the class as it was at its start."""
    machine_class = await scope.kube.get(MachineClass, ask.namespace, machine.spec.machine_class)
    policy = machine_class.spec.erase.on_reimage if machine_class else "RootDisk"
    if policy != "RootDisk" and ask.time and await is_edited_since(scope.kube, machine, ask.time):
        name = machine.spec.machine_class
        message = f"MachineClass {name} erases all disks, and was edited since this was asked, or in that second."
        raise Failed(Reason.REFUSED, message, "Look at it, and ask again.")
    return policy


@defn
async def take_up(scope: Scope, task: Task) -> Job:
    """Makes this workflow the operation's runner. If that was another, a new epoch shuts the other out."""
    machine, record = await load_task(scope, task)
    host_record = await claimed_record(scope, record)
    if host_record is None:
        raise Superseded("The machine has lost its server.")
    host = await scope.kube.get(Host, task.namespace, host_record.spec.name)
    if host is None or not own_facts(host, host_record.spec):
        raise Waiting(Reason.HOST_LOST, f"Host {host_record.spec.name} is gone.", "Apply it again.")

    def run_it(record: HostRecord) -> None:
        operation = record.spec.operation
        if operation is None or operation.id != task.operation:
            raise Superseded("The operation is over.")
        record.spec.epoch += operation.runner != task.runner
        operation.runner, operation.failure = task.runner, None

    facts = (await scope.records.update(host_record, run_it)).spec
    await shield(scope, machine, facts.operation)
    return job_for(task, record, host.spec.site, facts)


@defn
async def call_off(scope: Scope, task: Task) -> bool:
    """Ends an operation that has not touched the server's power, and returns whether it is over."""
    record = await scope.records.get(MachineRecord, task.namespace, task.name)
    host_record = await claimed_record(scope, record) if record and record.spec.id == task.id else None
    if record is None or host_record is None:
        return True

    def end(record: HostRecord) -> None:
        operation = record.spec.operation
        if operation and operation.id == task.operation and not operation.committed:
            transitions.end(record.spec, "Failed", transitions.CANCELLED, now())

    facts = (await scope.records.update(host_record, end)).spec
    if facts.operation is None and facts.claim and facts.claim.sickness:
        # The check-up, which follows every operation, uncordons only a healthy Node.
        async with machine_node(scope, record, facts) as (cluster, node):
            await change_node(cluster, node, marks.uncordon)
    return facts.operation is None or facts.operation.id != task.operation


@defn
async def park(scope: Scope, job: Job) -> bool:
    """Returns whether the server is to stay off."""
    async with owning(scope, job) as server:
        await server.update(lambda facts, _: transitions.park(facts, server.host, now()))
        return server.operation.parked  # superseded, if it has made way for an install


@defn
async def conclude(scope: Scope, job: Job) -> None:
    """A Node that is not healthy yet stays cordoned until it is."""
    async with owning(scope, job) as server:
        async with machine_node(scope, server.machine_record, server.facts) as (cluster, node):
            healthy = not ailments(server.machine_record.spec, server.facts, node)
            for_a_person = not job.traits.powers_off and server.machine_record.spec.reservation is None
            if for_a_person:
                await change_node(cluster, node, marks.disown_cordon)
            elif healthy and not server.machine_record.spec.stays_cordoned:
                await change_node(cluster, node, marks.uncordon)

        def finish(facts: HostFacts, _: Operation) -> None:
            assert facts.claim
            drained = "The Node is drained" + (
                ", and stays cordoned until `kubectl uncordon`." if for_a_person else "."
            )
            transitions.end(facts, "Successful", "The machine is back." if job.traits.powers_off else drained, now())
            facts.claim.sickness = None if healthy else facts.claim.sickness

        await server.update(finish)


@defn
async def give_up(scope: Scope, failure: StepFailure) -> None:
    """Where the install is as it was, the machine's health says what happens next. Otherwise a person does."""

    def stop(facts: HostFacts, operation: Operation) -> None:
        if is_in_doubt(facts):  # the server may have gone its own way since the backup
            facts.hold = facts.hold or Hold(problem=unconfirmed(server.host, failure.problem.message), since=now())
        elif operation.installs or operation.media or install_of(facts).unconfirmed:
            transitions.fail(operation, failure, now())
        else:
            transitions.end(facts, "Failed", failure.problem.message, now())

    async with owning(scope, failure.job) as server:
        await server.update(stop)
