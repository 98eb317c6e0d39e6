"""The steps that bring a server to its profile. An install, a rollout's reboot and `host configure` share them."""

import asyncio
from datetime import timedelta
from uuid import uuid4

from activities.hosts.control import Control, control, exclusively_for
from activities.hosts.flashes import require_no_flash
from activities.hosts.site_limits import take_install_permit
from activities.hosts.surveys import note_survey, profile_to_survey, read_profile, take_survey
from activities.images.firmware import verified_digest
from activities.nodes.membership import has_returned
from activities.operations.guard import ClaimedServer, Server, load_free_server, load_server
from activities.runtime.definition import Scope, cached, defn
from temper.api.base import now
from temper.api.host import Power
from temper.api.problems import Expecting, Failed, Held, Polling, Problem, Reason, Superseded, Transient
from temper.drivers.bmc.protocol import ChangeRefused
from temper.rules.hosts import flashes, raid, setup, setup_progress
from temper.rules.hosts.booting import is_ours
from temper.rules.hosts.registration import may_power_off_stranger, powered_on
from temper.state.operation import Operation
from temper.state.record import HostFacts
from temper.state.setup import Changes, FirmwareFile, Flash, Setup
from temper.state.work import HostJob, Job

WRONG_FILE = (Reason.CHECKSUM_MISMATCH, Reason.CHECKSUM_UNKNOWN, Reason.IMAGE_UNREACHABLE)


@defn
@cached
async def may_have_changes(scope: Scope, job: Job | HostJob) -> bool:
    server = await (load_server(scope, job) if isinstance(job, Job) else load_free_server(scope, job))
    operation = server.operation
    if operation.setup:
        return not operation.setup.confirmed
    is_starting = job.traits.follows_profile and operation.boot is None
    return is_starting and setup.may_differ(server.host, server.facts, await read_profile(scope, server.host))


@defn
async def choose_changes(scope: Scope, job: Job | HostJob) -> bool:
    """From a fresh reading, unless a rollout has brought them. Returns whether there are any."""
    async with exclusively_for(scope, job) as server:
        so_far = server.operation.setup or Setup()
        if so_far.changes is None:
            try:
                changes = await _from_profile(server, so_far.asked_for)
            except Polling as error:
                # An install waits for a better profile. A person has asked for this very one.
                if so_far.asked_for and error.problem.reason in (Reason.PROFILE_UNFIT, *WRONG_FILE):
                    raise Failed.of(error.problem) from None
                # This tells the site's other installs that they may have its permit.
                await server.update(lambda _, operation: setattr(operation, "setup", operation.setup or so_far))
                raise
            if server.operation.installs:
                await take_install_permit(server)

            def choose(_: HostFacts, operation: Operation) -> None:
                if operation.setup is None or operation.setup.changes is None:
                    operation.setup = Setup(asked_for=so_far.asked_for, changes=changes, confirmed=not changes)

            await server.update(choose)
        return not _setup_of(server.operation).confirmed


async def _from_profile(server: Server, asked_for: str | None) -> Changes:
    scope, host, profile = server.scope, server.host, await read_profile(server.scope, server.host)
    may_flash = asked_for in (None, setup.consent(profile, to_flash=True))
    if not may_flash and asked_for != setup.consent(profile, to_flash=False):
        raise Failed(Reason.REFUSED, "The Host's profile has changed since this was asked.", "Ask again.")
    if profile is None or not setup.subject_of(host, server.facts, profile):
        return Changes()
    async with control(server) as bmc:
        survey, versions, controllers = await asyncio.to_thread(take_survey, host, server.facts, profile, bmc.driver)
    await server.update(lambda facts, _: note_survey(facts, survey, versions, controllers))
    if survey.faults:
        raise Polling.of(setup.unfit(host.name, profile.name, survey.faults))
    if asked_for:
        raid.require_agreed(server.operation.raid, raid.drift(host, server.facts, profile).changes)
    changes = setup.drift(host, server.facts, profile)
    if changes.firmware and not may_flash:  # the person was shown a reading that may have been an hour old
        found = "; ".join(map(setup.tell, setup.in_values(Changes(firmware=changes.firmware), survey, versions)))
        raise Failed(Reason.REFUSED, f"No flash was asked for, and it turns out that {found}.", "Ask again.")
    for file in changes.firmware:
        file.source.checksum = await verified_digest(scope, host.namespace, file)
    return changes


@defn
async def hand_over_changes(scope: Scope, job: Job | HostJob) -> None:
    """With the server off: each firmware in turn, and then the settings, so that one POST puts all into effect.

    A failure is only noted. The server is started all the same, so that a machine comes back.
    """
    async with exclusively_for(scope, job) as server:
        if _setup_of(server.operation).handed_over:
            return
        changes = _changes_of(server.operation)
        async with control(server) as bmc:
            await require_no_flash(server, bmc.driver)
            if bmc.power != Power.OFF:
                if not (is_ours(server.facts) or may_power_off_stranger(server.host, server.facts)):
                    raise Held.of(powered_on(server.host, bmc.power))
                await bmc.power_off()
            await server.update(lambda facts, _: setup.overtake(facts))
            failure, stale_post = None, False
            try:
                stale_post = bmc.driver.configurator.shows_last_post()
                for file in changes.firmware:
                    await _flash_if_due(server, bmc, file)
                if not _setup_of(server.operation).failure:
                    change = bmc.driver.configurator.change_settings
                    await bmc.command(lambda: change(changes.attributes, changes.secure_boot))
            except ChangeRefused as refusal:
                failure = f"The BMC refused a change: {refusal}."
            except Polling as error:
                if not await _is_given_up(server, error.problem):
                    raise

        def hand_over(_: HostFacts, operation: Operation) -> None:
            own = _setup_of(operation)
            own.handed_over, own.failure, own.stale_post = True, own.failure or failure, stale_post

        await server.update(hand_over)


async def _is_given_up(server: Server, problem: Problem) -> bool:
    """Only a machine in service has a deadline. An install or a `configure` can wait."""
    if problem.reason == Reason.FLASHING or not server.job.traits.disrupts:
        return False
    await server.update(lambda _, operation: setup_progress.note_stall(_setup_of(operation), problem, now()))
    return _setup_of(server.operation).failure is not None


async def _flash_if_due(server: Server, bmc: Control, file: FirmwareFile) -> None:
    """Having sent it, this raises: the next attempt sees how it goes."""
    scope, job, configurator = server.scope, server.job, bmc.driver.configurator

    def is_due(facts: HostFacts, operation: Operation) -> bool:
        own = _setup_of(operation)
        is_staged = any(known.file == file for known in facts.flashes)
        return not (own.failure or own.handed_over or file.component in own.flashed or is_staged)

    def begin(facts: HostFacts, operation: Operation) -> None:
        if not is_due(facts, operation):
            raise Superseded("Another attempt has sent the firmware.")
        facts.flashes.append(flash)

    def note_task(facts: HostFacts, _: Operation) -> None:
        for known in facts.flashes:
            if known.id == flash.id:
                known.task, known.sent, known.error = task, True, error

    def take_back(facts: HostFacts, _: Operation) -> None:
        facts.flashes = [known for known in facts.flashes if known.id != flash.id or known.fetched]

    if not is_due(server.facts, server.operation):
        return
    if (await asyncio.to_thread(configurator.versions)).get(file.component) == file.version:
        return
    await verified_digest(scope, job.namespace, file)  # the gateway must be up, and still have the file
    flash = Flash(id=uuid4().hex[:16], operation=server.operation.id, file=file, since=now())
    flash.stale_post = configurator.shows_last_post()
    token = scope.gateway.firmware_token(job.namespace, job.host, flash.id)
    scope.conceal(token.encode())
    url = scope.gateway.firmware_url(token, file.source.url)
    task, error = None, None
    await server.update(begin)
    try:
        task = await bmc.command(lambda: configurator.start_update(url, at_post=file.component != "BMC"))
    except ChangeRefused:
        await server.update(take_back)
        raise
    except Transient as unclear:  # it may have arrived all the same
        error = unclear.problem.message
        await server.update(note_task)
        raise
    await server.update(note_task)
    raise Polling.of(flashes.under_way(flash))


@defn
async def read_back_changes(scope: Scope, job: Job | HostJob) -> Problem | None:
    """Once the server has been started. Returns what did not take."""
    async with exclusively_for(scope, job) as server:
        if not _setup_of(server.operation).read_back:
            async with control(server) as bmc:
                await require_no_flash(server, bmc.driver)  # no deadline runs meanwhile
                await _read_back(server, bmc)
        if failure := _setup_of(server.operation).failure:
            remedy = "Read the BMC's own log, and check the profile against this model."
            return Problem(reason=Reason.CHANGE_FAILED, message=failure, remedy=remedy)
        return None


async def _read_back(server: Server, bmc: Control) -> None:
    configurator, host, operation = bmc.driver.configurator, server.host, server.operation
    changes, is_on = _changes_of(operation), bmc.power == Power.ON
    # Without the id of its former boot, a Node that is Ready may be so from before.
    has_node = bool(operation.drain and operation.drain.boot_id)
    says_posted = is_on and configurator.has_posted()
    posted = is_on and ((says_posted and not _setup_of(operation).stale_post) or operation.agent is not None)
    if is_on and not posted and has_node and isinstance(server, ClaimedServer):
        posted = await has_returned(server)
    found = await asyncio.to_thread(configurator.settings)
    versions = await asyncio.to_thread(configurator.versions) if changes.firmware else {}
    left, lost = (setup.tell_lacking(part, found, versions) for part in (changes, changes.kept or Changes()))

    def note_boot(own: Setup) -> None:
        setup_progress.note_boot(own, now(), is_on=is_on, posted=posted, bmc_says_posted=says_posted)

    note_boot(seen := _setup_of(operation).model_copy())
    # A free server is powered off next, and the BIOS may be storing its settings until the POST is over.
    must_post = not server.job.traits.needs_machine
    patience = None if has_node or operation.installs else timedelta(seconds=server.job.timeout / 2)
    if not setup_progress.is_conclusive(
        seen, now(), differs=bool(left or lost), must_post=must_post, patience=patience
    ):
        await server.update(lambda _, latest: note_boot(_setup_of(latest)))
        message = "The server is starting, to put the changes into effect." + f" So far {left}." * bool(left)
        raise Expecting(Reason.AWAITING_POST, message, "If this lasts, look at its console.")
    survey, controllers = server.facts.survey, None
    if (profile := await profile_to_survey(server.scope, host)) and setup.subject_of(host, server.facts, profile):
        survey, _, controllers = await asyncio.to_thread(take_survey, host, server.facts, profile, bmc.driver)

    def conclude(facts: HostFacts, operation: Operation) -> None:
        own = _setup_of(operation)
        if own.read_back:
            raise Superseded("Another attempt has read the changes back, or the server has been replaced.")
        said = [f"A change did not take: {left}."] * bool(left) + [f"A setting no longer matches: {lost}."] * bool(lost)
        own.failure = (own.failure or " ".join(said)) if said else None
        own.read_back, own.confirmed = True, not said
        note_survey(facts, survey, versions, controllers)

    await server.update(conclude)


def _setup_of(operation: Operation) -> Setup:
    assert operation.setup, "choose_changes comes first"
    return operation.setup


def _changes_of(operation: Operation) -> Changes:
    return _setup_of(operation).changes or Changes()
