"""Reads the BIOS settings, the firmware and the RAID that a Host's profile names. It changes nothing on the server."""

import asyncio
import contextlib
import random
import time

from activities.hosts.session import visit
from activities.runtime.definition import Scope
from temper.api.host import Host
from temper.api.host_profile import HostProfile
from temper.api.problems import Polling, Superseded, one_line
from temper.api.raid import FoundController
from temper.clients.freshness import afresh
from temper.clients.profiles import profiles_if_allowed, read_profiles
from temper.drivers.bmc import BmcDriver
from temper.drivers.bmc.credentials import Credentials
from temper.rules.hosts import setup
from temper.rules.hosts.profiles import profile_of
from temper.rules.hosts.raid_layout import lay_out
from temper.rules.nodes.drain import listing
from temper.state.record import HostFacts, HostRecord
from temper.state.setup import Survey

AGAIN_AFTER_SECONDS = 3600
_due_at: dict[str, float] = {}
"""By the Host's id. In the Record, it would cost a write each time in a fleet where nothing changes."""


async def read_profile(scope: Scope, host: Host) -> HostProfile | None:
    return profile_of(host, await read_profiles(scope.kube, host.namespace))


async def profile_to_survey(scope: Scope, host: Host) -> HostProfile | None:
    """A Host is registered, and a machine comes back, also while the profiles may not be listed."""
    return profile_of(host, await profiles_if_allowed(scope.kube, host.namespace))


def take_survey(
    host: Host, facts: HostFacts, profile: HostProfile, bmc: BmcDriver
) -> tuple[Survey, dict[str, str], list[FoundController] | None]:
    """Blocks. Also returns the firmware's versions, and the RAID controllers if the profile is about them."""
    assert facts.hardware
    configurator, wanted = bmc.configurator, setup.wanted_by(profile)
    found = configurator.settings()
    versions = configurator.versions() if wanted.firmware else facts.hardware.firmware or {}
    changes = setup.lacking(wanted, found, versions)
    allowed = configurator.allowed(changes.attributes) if changes.attributes else {}  # it can have megabytes
    can_update = bool(changes.firmware) and configurator.can_update()
    faults = [
        *setup.attribute_faults(changes.attributes, found, allowed),
        *setup.secure_boot_faults(host, facts, changes, found),
        *setup.firmware_faults(profile, changes, facts.hardware.model, versions, can_update=can_update),
    ]
    controllers = None
    if profile.spec.raid:
        controllers = configurator.controllers()
        if not (any(controller.drives for controller in controllers) or configurator.has_posted()):
            controllers = facts.hardware.raid or controllers  # many BMCs show no drives until the POST is over
        faults += lay_out(profile.spec.raid, controllers, host.spec.root_disk).faults
    survey = Survey(
        subject=setup.subject_of(host, facts, profile) or "",
        attributes={name: text for name in wanted.attributes if (text := found.attributes.get(name)) is not None},
        secure_boot=None if wanted.secure_boot is None else found.secure_boot,
        locked_by={name: one_line(listing(list(rule.locked_by))) for name, rule in allowed.items() if rule.locked_by},
        faults=[one_line(fault) for fault in faults],
    )
    return survey, versions, controllers


def note_survey(
    facts: HostFacts, survey: Survey | None, versions: dict[str, str] | None, controllers: list[FoundController] | None
) -> None:
    facts.survey = survey
    if facts.hardware and versions:
        facts.hardware.firmware = versions
    if facts.hardware and controllers is not None:
        facts.hardware.raid = controllers


async def survey_if_outdated(scope: Scope, host: Host, record: HostRecord, credentials: Credentials) -> None:
    facts, profile = record.spec, await profile_to_survey(scope, host)
    is_outdated = setup.is_overtaken(facts) or not setup.current_survey(host, facts, profile)
    if profile and setup.subject_of(host, facts, profile) and is_outdated:
        async with visit(scope, host, record, credentials) as bmc:
            await _survey(scope, host, record, profile, bmc)


async def survey_now_and_then(scope: Scope, host: Host, record: HostRecord, bmc: BmcDriver) -> None:
    """Finds what someone has changed by hand. After a failure it tries at each call."""
    facts, clock = record.spec, time.monotonic()
    if facts.survey is None:
        return
    if clock >= _due_at.setdefault(facts.id, clock + random.uniform(0, AGAIN_AFTER_SECONDS)) or facts.survey.error:
        _due_at[facts.id] = clock + AGAIN_AFTER_SECONDS
        if (profile := await profile_to_survey(scope, host)) and setup.subject_of(host, facts, profile):
            with contextlib.suppress(Superseded):
                await _survey(scope, host, record, profile, bmc)


async def _survey(scope: Scope, host: Host, record: HostRecord, profile: HostProfile, bmc: BmcDriver) -> None:
    """A BMC that fails at this can still install, so the failure is only noted."""
    before, versions, controllers = record.spec, None, None
    if before.hardware is None or bmc.uuid != before.hardware.uuid:
        return
    try:
        survey, versions, controllers = await asyncio.to_thread(take_survey, host, before, profile, bmc)
    except Polling as error:
        survey = Survey(subject=setup.subject_of(host, before, profile) or "", error=error.problem.message)

    def note(record: HostRecord) -> None:
        latest = record.spec
        if (latest.epoch, latest.survey, latest.hardware) != (before.epoch, before.survey, before.hardware):
            raise Superseded("An operation may have changed the server while it was being read.")
        note_survey(latest, survey, versions, controllers)

    with afresh():
        await scope.records.update(record, note)
