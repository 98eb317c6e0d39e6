"""The operations that a batch of a rollout asks for, and its end."""

from collections.abc import Container
from typing import Literal

from activities.fleet.rollouts import Run, load_run
from activities.hosts.surveys import read_profile
from activities.machines.claims import claimed_record
from activities.runtime.definition import Scope, defn
from temper.api.base import digest, now
from temper.api.machine_class import MachineClass
from temper.api.node_rollout import FailedMachine
from temper.api.node_set import NodeSet
from temper.api.problems import Problem, Reason, Waiting
from temper.clients.pins import read_pins
from temper.clients.sets import read_member, read_members
from temper.rules.fleet import hardware, rollout_targets
from temper.rules.fleet import rollout_progress as progress
from temper.rules.fleet.budget import is_down
from temper.rules.fleet.drift import PINNED, require_as_planned
from temper.rules.fleet.members import Member
from temper.rules.hosts import raid
from temper.rules.hosts.registration import remember_request
from temper.rules.machines.lifecycle import pause_of, restraint
from temper.rules.operations import transitions
from temper.state.fleet_record import RolloutTarget
from temper.state.record import HostRecord, MachineRecord, Reservation
from temper.state.setup import Setup
from temper.state.traits import TRAITS
from temper.state.work import BatchJob

Disturbance = Literal["Drain", "Reboot", "Reprovision"]


async def members_in_play(run: Run, job: BatchJob, everyone: list[Member] | None = None) -> list[Member]:
    """A machine that has been deleted, has lost its set, or is in maintenance, is skipped from here on."""
    names, kube, targets = progress.in_play(run.facts, job.number), run.scope.kube, run.plan.targets
    if everyone is None and len(names) <= 1:
        everyone = [only for name in names if (only := await read_member(kube, job.namespace, name))]
    found = {
        member.name: member for member in (await read_members(kube, job.namespace) if everyone is None else everyone)
    }
    sets = {name: await kube.get(NodeSet, job.namespace, name) for name in {targets[name].node_set for name in names}}
    reasons = {
        name: rollout_targets.why_gone(
            targets[name], found.get(name), sets[targets[name].node_set], disruptive=job.disruption != "None"
        )
        or _why_unfit(job, targets[name], found[name])
        for name in names
    }
    await run.update(lambda facts: progress.skip(facts, {name: why for name, why in reasons.items() if why}))
    members = [found[name] for name in sorted(names) if not reasons[name]]
    for resource in (*sets.values(), *(member.machine for member in members)):
        if resource and resource.paused:
            raise Waiting.of(pause_of(resource))
    return members


def _why_unfit(job: BatchJob, target: RolloutTarget, member: Member) -> str | None:
    """Once its reboot has been asked for, it is that operation which fails on a new board."""
    is_asked = member.server and _operation_id(job, progress.REBOOTED) in member.server.requests
    return None if is_asked else hardware.why_outdated(target, member.host, member.server)


async def forget_cut_off_play(run: Run, job: BatchJob, *, sparing: Container[str] = ()) -> None:
    """It has left neither the old state nor the new."""
    if (playing := run.plan.batches[job.number].playing) is None:
        return

    def forget(record: MachineRecord) -> None:
        record.spec.applied.pop(playing.service, None)

    for name in playing.machines:
        record = None if name in sparing else await run.scope.records.get(MachineRecord, job.namespace, name)
        if record and record.spec.id == run.plan.targets[name].id:
            await run.scope.records.update(record, forget)


def waiting_for(member: Member, message: str) -> Waiting:
    """It passes on what the machine itself waits for."""
    note = member.note
    if note and note.problem:
        return Waiting(note.problem.reason, f"{message} {note.problem.message}", note.problem.remedy)
    return Waiting(Reason.AWAITING_MACHINES, message)


async def require_planned_class(run: Run, member: Member) -> None:
    if name := member.machine.spec.machine_class:
        found = await run.scope.kube.get(MachineClass, member.machine.namespace, name)
        pin = (await read_pins(run.scope.kube, member.machine.namespace, [name]))[name].get(PINNED)
        require_as_planned(name, found.spec if found else None, run.plan.classes.get(name, ""), pin)


@defn
async def take_out(scope: Scope, job: BatchJob) -> None:
    await _operate(scope, job, progress.OUT, "Reprovision" if job.disruption == "Reimage" else "Drain")


@defn
async def reboot_machine(scope: Scope, job: BatchJob) -> None:
    await _operate(scope, job, progress.REBOOTED, "Reboot")


def _operation_id(job: BatchJob, mark: str) -> str:
    return digest(job.id, job.number, mark)


async def _operate(scope: Scope, job: BatchJob, mark: str, type_: Disturbance) -> None:
    """Asks once, under an id that is the same in every attempt. The machine's own workflow does the work."""
    run = await load_run(scope, job)
    if not progress.is_at_work(run.facts, job.number) or mark in run.plan.batches[job.number].done:
        return
    for member in await members_in_play(run, job):
        # A pre-provisioned member has no server, and is only configured.
        record = await scope.records.get(HostRecord, job.namespace, member.server.name) if member.server else None
        if record and (problem := await _see_through(run, member, record, type_, _operation_id(job, mark))):
            await fail_machine(run, member, problem)
    await run.update(lambda facts: progress.mark_done(facts, job.number, mark))


async def _see_through(run: Run, member: Member, record: HostRecord, type_: Disturbance, id_: str) -> Problem | None:
    """Waits while the operation lasts. Returns why it did not succeed."""
    server, operation = record.spec, record.spec.operation
    under_way = f"Machine {member.name} is in its {type_}."
    if operation and operation.id == id_:
        if failure := operation.failure or server.hold:
            return failure.problem
        raise waiting_for(member, under_way)
    if id_ not in server.requests:
        if problem := await _ask(run, member, record, type_, id_):
            return problem
        raise Waiting(Reason.AWAITING_MACHINES, under_way)
    last = server.claim.last if server.claim else None
    if last and last.id == id_ and last.state == "Failed":
        return Problem(reason=Reason.REFUSED, message=last.description)
    return None


async def call_off(run: Run, job: BatchJob) -> None:
    """An operation does not outlive its batch, unless its power-off has begun."""
    ours = {_operation_id(job, mark) for mark in (progress.OUT, progress.REBOOTED)}

    def end(record: HostRecord) -> None:
        operation = record.spec.operation
        if operation and operation.id in ours and not operation.committed:
            transitions.end(record.spec, "Failed", transitions.CANCELLED, now())

    for name in run.plan.batches[job.number].machines:
        machine = await run.scope.records.get(MachineRecord, job.namespace, name)
        if machine and (record := await claimed_record(run.scope, machine)):
            await run.scope.records.update(record, end)


async def _ask(run: Run, member: Member, record: HostRecord, type_: Disturbance, id_: str) -> Problem | None:
    """Returns why it never will be granted."""
    server = record.spec
    if member.host is None or server.hold or (server.operation and server.operation.failure):
        return Problem(reason=Reason.REFUSED, message="Its Host is gone or Held, or its install has failed.")
    if why := hardware.why_outdated(run.plan.targets[member.name], member.host, server):
        return Problem(reason=Reason.REFUSED, message=f"It is not given the changes, since {why}.")
    if problem := restraint(member.machine, member.host, destructive=TRAITS[type_].destroys_data):
        if problem.reason == Reason.PROTECTED:
            return problem
        raise Waiting.of(problem)
    if server.operation:
        raise waiting_for(member, f"Machine {member.name} is busy with {transitions.describe(server.operation)}.")
    remember_request(server, id_)
    operation = transitions.begin(server, type_, Reservation(rollout=run.facts.name, id=run.facts.id).asker, now(), id_)
    operation.planned_class = run.plan.classes.get(member.machine.spec.machine_class)
    if TRAITS[type_].powers_off and (changes := hardware.frozen(run.facts, member.name, member.site)):
        operation.setup = Setup(changes=changes)
    if operation.installs and (approved := run.plan.targets[member.name].raid):
        profile = await read_profile(run.scope, member.host)
        if (work := raid.as_approved(member.host, server, profile, approved)) is None:
            message = "Its profile's RAID, or its drives, have changed since the plan. It was left as it is."
            return Problem(reason=Reason.REFUSED, message=message)
        operation.raid = work
    await run.scope.kube.replace(record)
    return None


async def fail_machine(run: Run, member: Member, problem: Problem) -> None:
    await run.update(lambda facts: progress.fail(facts, FailedMachine(machine=member.name, message=problem.message)))


@defn
async def end_batch(scope: Scope, job: BatchJob) -> None:
    """A machine that was disturbed counts only once it is healthy and verified."""
    run = await load_run(scope, job)
    if job.disruption != "None" and not run.facts.cancelled and progress.SLOT in run.plan.batches[job.number].done:
        for member in await members_in_play(run, job):
            claim = member.server.claim if member.server else None
            sickness = claim.sickness if claim else None
            if sickness and sickness.failed:
                await fail_machine(run, member, sickness.problem)
            elif member.facts and member.facts.budget:
                state = "come back" if is_down(member, ()) else "be verified"
                raise waiting_for(member, f"Machine {member.name} has yet to {state}.")
    await run.update(lambda facts: progress.end_batch(facts, job.number, now()))
