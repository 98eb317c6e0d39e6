"""The steps that change a server's RAID volumes, while its agent runs. Installs and `host configure` share them."""

import asyncio
import contextlib

from activities.hosts.control import Control, control, exclusively_for
from activities.hosts.orders import agent_report, erasures_by, extra_seconds
from activities.hosts.surveys import profile_to_survey, read_profile
from activities.operations.guard import ClaimedServer, Server, load_free_server, load_server
from activities.runtime.definition import Scope, cached, defn
from temper.api.base import digest, now
from temper.api.host import Power
from temper.api.problems import Expecting, Failed, Held, Polling, Reason, Superseded
from temper.api.raid import FoundController
from temper.api.reports import AgentReport, Disk, Order
from temper.drivers.bmc.protocol import ChangeRefused
from temper.rules.hosts import raid, raid_disks, raid_layout, raid_progress, setup
from temper.rules.hosts.disks import check_identity
from temper.rules.hosts.erasure import at_most
from temper.rules.hosts.inventory import note_report
from temper.rules.hosts.raid_progress import Verdict
from temper.state.bmc_readings import Update, UpdateState
from temper.state.operation import Operation
from temper.state.raid import RaidWork, Sent, Turn, VolumeChange
from temper.state.record import HostFacts
from temper.state.work import HostJob, Job

READ_THE_LOG = "Read the BMC's own log and its list of tasks, and check the profile against this controller."


@defn
@cached
async def is_raid_due(scope: Scope, job: Job | HostJob) -> bool:
    server = await (load_server(scope, job) if isinstance(job, Job) else load_free_server(scope, job))
    return raid.is_due(server.host, server.facts, server.operation, await read_profile(scope, server.host))


@defn
async def read_raid(scope: Scope, job: HostJob) -> None:
    """For an inspection, since many BMCs show their controllers only while the server is on."""

    def note(facts: HostFacts, _: Operation) -> None:
        _note_reading(facts, controllers)
        setup.overtake(facts)

    async with exclusively_for(scope, job) as server:
        if raid.subject_of(server.host, await profile_to_survey(scope, server.host)):
            async with control(server) as bmc:
                with contextlib.suppress(Polling):  # the Host's own survey says what is wrong
                    controllers = await asyncio.to_thread(bmc.driver.configurator.controllers)
                    await server.update(note)


async def require_planned_drives(server: Server, bmc: Control) -> None:
    """Before a machine is drained. Its plan was made from a reading that may have been an hour old."""
    if (work := server.operation.raid) and work.changes:
        controllers = await asyncio.to_thread(bmc.driver.configurator.controllers)
        what = raid_layout.obstacle(work.changes, controllers) or raid_layout.unusable_drive(work.changes, controllers)
        if what:
            message = f"The RAID of Host {server.host.name} cannot be changed as planned, since {what}."
            raise Polling(Reason.PROFILE_UNFIT, message, "Mend that, or cancel the rollout and start another.")


@defn
async def advance_raid(scope: Scope, job: Job | HostJob) -> Turn:
    """Does the one thing that is next, going by the agent's report and a fresh reading of the controllers."""
    async with exclusively_for(scope, job) as server:
        operation = server.operation
        if not raid.is_due(server.host, server.facts, operation, await read_profile(scope, server.host)):
            return Turn(next="Done")
        if operation.order:
            return Turn(next="AwaitErase", seconds=extra_seconds(operation))
        report = agent_report(operation)
        check_identity(server.host, server.facts, report)
        async with control(server) as bmc:
            if bmc.power == Power.OFF or (operation.raid and operation.raid.stale_boot == report.boot_id):
                await bmc.power_off()
                return Turn(next="Restart")
            controllers = await asyncio.to_thread(bmc.driver.configurator.controllers)
            if operation.raid is None or operation.raid.done or operation.raid.cleared is None:
                await _clear(server, controllers, report)
            else:
                await _take_next_step(server, bmc, controllers, report)
        return Turn(next="GoOn")


@defn
async def await_raid_erase(scope: Scope, job: Job | HostJob) -> None:
    """Also returns if the agent has started afresh, so that it needs a new order."""

    def note_result(facts: HostFacts, operation: Operation) -> None:
        if operation.order and operation.order.install == operation.id:  # a late attempt may find the write's
            erasures_by(operation.order, operation)
            raid_disks.note_erased(facts, _work_of(operation), agent_report(operation))
            operation.agent = operation.order = operation.result = None  # the agent reports afresh

    async with exclusively_for(scope, job) as server:
        await server.update(note_result)


async def _choose(server: Server, controllers: list[FoundController]) -> list[VolumeChange]:
    host, profile = server.host, await read_profile(server.scope, server.host)
    wanted, work = profile.spec.raid if profile else None, server.operation.raid
    layout = raid_layout.lay_out(wanted, controllers, host.spec.root_disk) if wanted else raid_layout.Layout()
    approved = work.approved if work and not work.done else None
    if profile and layout.faults:  # an install waits for a better profile, and a person has asked for this very one
        raise (Failed if approved else Polling).of(setup.unfit(host.name, profile.name, layout.faults))
    if approved:
        raid.require_agreed(work, layout.changes)
    return layout.changes


async def _clear(server: Server, controllers: list[FoundController], report: AgentReport) -> None:
    """Chooses the changes, and lets them go ahead if all that they destroy is given up."""
    host, before = server.host, server.operation.raid
    work = before.model_copy(deep=True) if before and not before.done else RaidWork()
    work.subject = raid.subject_of(host, await read_profile(server.scope, host))
    changes = await _choose(server, controllers) if work.changes is None else work.changes
    if changes:
        raid_disks.require_able_agent(report)
    _fail_for(raid_layout.obstacle(changes, controllers) or raid_layout.unusable_drive(changes, controllers))
    raid_disks.require_erasable(changes, controllers, report)
    problem = raid_disks.objection(host, server.facts, server.operation, changes, report) if changes else None

    def decide(facts: HostFacts, operation: Operation) -> None:
        if operation.raid != before or not report.repeats(operation.agent):
            raise Superseded("Another attempt has gone ahead, or the agent has started afresh.")
        operation.raid = own = work.model_copy(deep=True, update={"done": not changes})
        _note_reading(facts, controllers)
        if changes and not problem:
            raid_disks.clear(facts, own, changes, report, now())

    await server.update(decide)
    if problem and server.operation.installs:
        await server.hold(problem, raid_disks.question(changes, report))
        raise Held.of(problem)
    if problem:
        raise Failed.of(problem)


async def _take_next_step(
    server: Server, bmc: Control, controllers: list[FoundController], report: AgentReport
) -> None:
    work = _work_of(server.operation)
    raid_disks.require_able_agent(report)
    shown = {controller.id for controller in controllers if controller.drives}
    if any(change.controller not in shown for change in work.changes or []):  # so a volume may only seem to be gone
        raise Expecting(Reason.CHANGING_RAID, "The BMC does not show the RAID controller yet.", READ_THE_LOG)
    if work.sent:
        await _follow(server, bmc, controllers, report)
    elif work.remaining:
        _fail_for(raid_layout.obstacle(work.remaining, controllers))
        raid_disks.require_erasable(work.remaining, controllers, report)
        if disks := raid_disks.to_erase_first(work, report):
            await _order_erase(server, report, disks)
        else:
            await _send(server, bmc, controllers, report)
    elif disks := raid_disks.to_erase_last(work, controllers, report):
        await _order_erase(server, report, disks)
    else:
        await _finish(server, controllers, report)


def _fail_for(obstacle: str | None) -> None:
    if obstacle:
        message = f"RAID was not changed any further, since {obstacle}."
        raise Failed(Reason.CHANGE_FAILED, message, "Look at the server's drives, and ask again.")


async def _order_erase(server: Server, report: AgentReport, disks: list[Disk]) -> None:
    first, *others = sorted(disks, key=lambda disk: -disk.size)  # the largest bears the stamp meanwhile
    before = _work_of(server.operation).model_copy(deep=True)

    def order(_: HostFacts, operation: Operation) -> None:
        _as_it_was(operation, before, report).erasing = [disk.key for disk in disks]
        operation.result = None
        operation.order = Order(
            id=digest(operation.id, report),
            action="Erase",
            disk=first.path,
            expect=first.content.fingerprint,
            install=operation.id,
            others={disk.path: disk.content.fingerprint for disk in others},
            whole=True,
            verify=True,
        )

    await server.update(order)


async def _send(server: Server, bmc: Control, controllers: list[FoundController], report: AgentReport) -> None:
    configurator, before = bmc.driver.configurator, _work_of(server.operation).model_copy(deep=True)
    change, task = before.remaining[0], None
    sent = Sent(since=now(), boot_id=report.boot_id, earlier_tasks=await asyncio.to_thread(configurator.tasks))
    outcome: Sent | None = None

    def begin(facts: HostFacts, operation: Operation) -> None:
        _as_it_was(operation, before, report).sent = sent.model_copy()
        setup.overtake(facts)
        if facts.hardware:
            facts.hardware.disks = None  # until an agent has seen the new ones

    def is_ours(operation: Operation) -> bool:
        work = _work_of(operation)
        return work.made == before.made and work.sent is not None and work.sent.since == sent.since

    def send() -> str | None:
        nonlocal outcome
        if now() >= sent.since + raid_progress.TO_ARRIVE:  # another attempt may take it for lost, and send it too
            raise Superseded("This attempt has taken too long.")
        try:
            return configurator.change_volume(change)
        except Polling as error:
            outcome = sent.model_copy(update={"error": error.problem.message})
            raise

    def note(_: HostFacts, operation: Operation) -> None:
        if is_ours(operation):
            _work_of(operation).sent = outcome

    await server.update(begin)
    try:
        if not raid_layout.is_in_effect(change, controllers):
            task = await bmc.destroy(send)
    except ChangeRefused as refusal:
        await server.update(note)
        message = f"The BMC refused to {raid_layout.tell(change)}: {refusal}."
        raise Failed(Reason.CHANGE_FAILED, message, READ_THE_LOG) from None
    except Polling:
        if outcome:  # or it came before anything was sent
            await server.update(note)
        raise
    outcome = sent.model_copy(update={"accepted": True, "task": task})
    await server.update(note)


async def _follow(server: Server, bmc: Control, controllers: list[FoundController], report: AgentReport) -> None:
    configurator, before = bmc.driver.configurator, _work_of(server.operation).model_copy(deep=True)
    assert before.sent
    change, sent = before.remaining[0], before.sent.model_copy()
    if not sent.accepted:
        new = [task for task in await asyncio.to_thread(configurator.tasks) if task not in sent.earlier_tasks]
        sent.accepted, sent.task = bool(new), new[-1] if new else None
    task = await asyncio.to_thread(configurator.update_progress, sent.task) if sent.task else Update(UpdateState.DONE)
    at_post = any(controller.at_post for controller in controllers if controller.id == change.controller)
    in_effect = raid_layout.is_in_effect(change, controllers)
    is_last_try = before.made in before.resent
    verdict = raid_progress.judge(
        sent, task.state, report.boot_id, now(), in_effect=in_effect, at_post=at_post, is_last_try=is_last_try
    )

    def note(facts: HostFacts, operation: Operation) -> None:
        work = _as_it_was(operation, before, report)
        work.sent = sent.model_copy()
        raid_progress.note(work, verdict, report.boot_id, now())
        _note_reading(facts, controllers)

    await server.update(note)
    told = f"The BMC was told to {raid_layout.tell(change)}"
    if verdict == Verdict.FAILED:
        said = task.said or sent.error or ""
        raise Failed(Reason.CHANGE_FAILED, f"{told}, and that did not take. {said}".strip(), READ_THE_LOG)
    if verdict == Verdict.QUIET and not sent.accepted:
        message = f"{told}, and Temper waits to see whether it does so despite this error. {sent.error}"
        raise Polling(Reason.BMC_ERROR, message, READ_THE_LOG)
    if verdict in (Verdict.WORKING, Verdict.QUIET):
        raise Polling(Reason.CHANGING_RAID, f"{told}.", "If this lasts, look at the BMC's own list of tasks.")


async def _finish(server: Server, controllers: list[FoundController], report: AgentReport) -> None:
    before, policy = _work_of(server.operation).model_copy(deep=True), "RootDisk"
    if isinstance(server, ClaimedServer):
        policy = at_most(server.class_snapshot.erase.on_reimage, server.operation.erase_at_most)

    def finish(facts: HostFacts, operation: Operation) -> None:
        work = _as_it_was(operation, before, report)
        raid_disks.finish(facts, work, report, erases_all=policy in ("AllDisks", "Secure"))
        note_report(facts, report, now())
        _note_reading(facts, controllers)

    await server.update(finish)


def _note_reading(facts: HostFacts, controllers: list[FoundController]) -> None:
    if facts.hardware:
        facts.hardware.raid = controllers


def _as_it_was(operation: Operation, before: RaidWork, report: AgentReport) -> RaidWork:
    """The work, unless what was decided from it is out of date."""
    if operation.raid != before or operation.order or not report.repeats(operation.agent):
        raise Superseded("Another attempt has gone ahead, or the agent has started afresh.")
    return _work_of(operation)


def _work_of(operation: Operation) -> RaidWork:
    if operation.raid is None:
        raise Superseded("A restore or a new board has ended the change of RAID.")
    return operation.raid
