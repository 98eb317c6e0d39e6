"""Asks for a free server to be brought to its profile."""

import asyncio
from dataclasses import dataclass

from temper.api.problems import UserError
from temper.clients.kubernetes import Kube
from temper.clients.profiles import read_profiles
from temper.commands import hosts
from temper.rules.hosts import raid, raid_layout, setup
from temper.rules.hosts.profiles import profile_of, unclear
from temper.state.fleet_record import ValueChange
from temper.state.raid import VolumeChange


@dataclass(frozen=True)
class Preview:
    target: hosts.Target
    profile: str
    """The digest of its settings and firmware. The request counts for no other."""
    changes: list[ValueChange]
    flashes: bool
    raid: list[VolumeChange]


async def preview(kube: Kube, namespace: str, name: str) -> Preview:
    for _ in range(hosts.ANSWER_SECONDS):  # the BMC is read just after a profile has been applied
        target = await hosts.find_free(kube, namespace, name, "configure")
        host, facts, profiles = target.host, target.facts, await read_profiles(kube, namespace)
        assert facts
        hosts.require_no_request(target)
        if problem := unclear(host, profiles):
            raise UserError(str(problem))
        if (profile := profile_of(host, profiles)) is None or not setup.sets_anything(profile):
            raise UserError(f"No HostProfile with bios, firmware or raid selects Host {name}. Apply one first.")
        if host.spec.bmc.is_ipmi:
            raise UserError(f"Host {name} has only IPMI. {setup.ONLY_IPMI}. {setup.USE_REDFISH}")
        if (survey := setup.current_survey(host, facts, profile)) and not survey.overtaken:
            if survey.error or survey.faults:
                raise UserError(survey.error or str(setup.unfit(name, profile.name, survey.faults)))
            changes = setup.drift_in_values(host, facts, profile)
            flashes = bool(setup.drift(host, facts, profile).firmware)
            volumes = raid.drift(host, facts, profile).changes
            return Preview(target, setup.consent(profile, to_flash=flashes), changes, flashes, volumes)
        await asyncio.sleep(1)
    raise UserError(f"The BMC of Host {name} has not been read yet. Run this again, or see `temper why host/{name}`.")


async def begin(kube: Kube, seen: Preview) -> bool:
    agreed = raid_layout.consent(seen.raid) if seen.raid else None
    return await hosts.begin(kube, seen.target, "configure", profile=seen.profile, raid=agreed)
