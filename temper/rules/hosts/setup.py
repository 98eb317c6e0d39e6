"""How a server's BIOS settings and firmware differ from its profile, and what of that cannot be changed."""

import difflib
from collections.abc import Iterator, Mapping

from temper.api.base import digest
from temper.api.host import Host
from temper.api.host_profile import HostProfile
from temper.api.machine_class import Image
from temper.api.problems import Problem, Reason, one_line
from temper.rules.nodes.drain import listing
from temper.state.bmc_readings import Allowed, BiosSettings, as_text
from temper.state.fleet_record import ValueChange
from temper.state.record import HostFacts
from temper.state.setup import Changes, FirmwareFile, Survey

ONLY_IPMI = "IPMI can neither read nor change BIOS settings, firmware or RAID"
USE_REDFISH = "Give the Host its BMC's Redfish address, or a profile without bios, firmware and raid."


def wanted_by(profile: HostProfile | None) -> Changes:
    if profile is None:
        return Changes()
    bios = profile.spec.bios
    files = [
        FirmwareFile(
            component=entry.component,
            version=entry.version,
            source=Image(url=entry.url, checksum=entry.checksum, credentials_secret=entry.credentials_secret),
        )
        for entry in profile.spec.firmware
    ]
    return Changes(
        attributes={name: as_text(value) for name, value in sorted(bios.attributes.items())},
        secure_boot=bios.secure_boot,
        # The BMC's own goes first, since it may forget what it has been given as it restarts.
        firmware=sorted(files, key=lambda file: file.component != "BMC"),
    )


def sets_anything(profile: HostProfile | None) -> bool:
    return profile is not None and bool(wanted_by(profile) or profile.spec.raid)


def consent(profile: HostProfile | None, *, to_flash: bool) -> str:
    """What a person's request for a configure carries, so that it counts for nothing that they have not seen."""
    return digest(wanted_by(profile), to_flash)


def subject_of(host: Host, facts: HostFacts, profile: HostProfile | None) -> str | None:
    """What a survey of this server has to be about. None if there is none to make."""
    if profile is None or not sets_anything(profile) or facts.hardware is None or host.spec.bmc.is_ipmi:
        return None
    spec, raid = profile.spec, [profile.spec.raid, host.spec.root_disk] if profile.spec.raid else []
    return digest(spec.bios, spec.firmware, facts.hardware.uuid, host.spec.boot.mode, facts.boot_method, *raid)


def current_survey(host: Host, facts: HostFacts, profile: HostProfile | None) -> Survey | None:
    return facts.survey if facts.survey and facts.survey.subject == subject_of(host, facts, profile) else None


def is_overtaken(facts: HostFacts) -> bool:
    """By an operation that was cut short."""
    return facts.survey is not None and facts.survey.overtaken and not facts.under_way


def overtake(facts: HostFacts) -> None:
    if facts.survey:
        facts.survey.overtaken = True


def lacking(wanted: Changes, found: Survey | BiosSettings, versions: Mapping[str, str] | None) -> Changes:
    """The part of `wanted` that is not in effect."""
    return Changes(
        attributes={name: value for name, value in wanted.attributes.items() if found.attributes.get(name) != value},
        secure_boot=None if wanted.secure_boot == found.secure_boot else wanted.secure_boot,
        firmware=[file for file in wanted.firmware if (versions or {}).get(file.component) != file.version],
    )


def drift(host: Host, facts: HostFacts, profile: HostProfile | None) -> Changes:
    """As far as it is known."""
    survey = current_survey(host, facts, profile)
    if survey is None or survey.error or facts.hardware is None:
        return Changes()
    wanted = wanted_by(profile)
    changes = lacking(wanted, survey, facts.hardware.firmware)
    kept = Changes(
        attributes={name: value for name, value in wanted.attributes.items() if name not in changes.attributes},
        secure_boot=wanted.secure_boot if changes.secure_boot is None else None,
    )
    changes.kept = kept if changes and kept else None
    return changes


def drift_in_values(host: Host, facts: HostFacts, profile: HostProfile | None) -> list[ValueChange]:
    if facts.survey is None or facts.hardware is None:
        return []
    changes = drift(host, facts, profile)
    for name in changes.attributes.keys() & facts.survey.locked_by.keys():
        changes.attributes[name] += f" (read-only, unless {facts.survey.locked_by[name]} makes it writable)"
    return in_values(changes, facts.survey, facts.hardware.firmware)


def in_values(changes: Changes, found: Survey | BiosSettings, versions: Mapping[str, str] | None) -> list[ValueChange]:
    switch = {True: "on", False: "off", None: None}
    rows = [
        (f"{file.component} firmware", (versions or {}).get(file.component), file.version) for file in changes.firmware
    ]
    rows += [(name, found.attributes.get(name), value) for name, value in changes.attributes.items()]
    if changes.secure_boot is not None:
        rows.append(("Secure Boot", switch[found.secure_boot], str(switch[changes.secure_boot])))
    return [ValueChange(input=one_line(name), old=old and one_line(old), new=one_line(new)) for name, old, new in rows]


def tell(change: ValueChange) -> str:
    return f"{change.input} is {change.old or 'not set'}, and not {change.new or 'empty'}"


def tell_lacking(wanted: Changes, found: BiosSettings, versions: Mapping[str, str]) -> str:
    return "; ".join(map(tell, in_values(lacking(wanted, found, versions), found, versions)))


def may_differ(host: Host, facts: HostFacts, profile: HostProfile | None) -> bool:
    """By the Record alone, so that an install asks the BMC nothing where all is known to match."""
    if subject_of(host, facts, profile) is None:
        return False
    survey = current_survey(host, facts, profile)
    return survey is None or bool(survey.error or survey.faults or survey.overtaken or drift(host, facts, profile))


def attribute_faults(wanted: Mapping[str, str], found: BiosSettings, allowed: Mapping[str, Allowed]) -> Iterator[str]:
    """Each is a clause. None quotes the value of what may be a password."""
    for name, value in wanted.items():
        rule = allowed.get(name)
        if name not in found.attributes:
            close = difflib.get_close_matches(name, list(found.attributes), n=1)
            yield f"its BIOS has no attribute {name}" + "".join(f" (it has {other})" for other in close)
        elif found.attributes[name] is None or (rule and rule.type == "Password"):
            yield f"{name} cannot be read back, as a password cannot"
        elif rule and (why := _objection(rule, value)):
            yield f"{name} cannot be {value}, since {why}"


def _objection(rule: Allowed, value: str) -> str | None:
    if rule.fixed:
        return "it is read-only"
    values = ("true", "false") if rule.type == "Boolean" else rule.values
    if values:
        return None if value in values else f"the BMC allows only {', '.join(values[:16])}"
    is_number = rule.type == "Integer"
    if is_number and not (value.removeprefix("-").isdecimal() and len(value) < 32):
        return "it is a whole number"
    size, unit = (int(value), "") if is_number else (len(value), " characters long")
    if rule.least is not None and size < rule.least:
        return f"it is at least {rule.least}{unit}"
    return f"it is at most {rule.most}{unit}" if rule.most is not None and size > rule.most else None


def secure_boot_faults(host: Host, facts: HostFacts, changes: Changes, found: BiosSettings) -> Iterator[str]:
    mode = host.spec.boot.mode
    if changes.secure_boot is not None and found.secure_boot is None:
        yield "its BMC does not offer Secure Boot"
    elif changes.secure_boot and mode == "Legacy":
        yield "Secure Boot needs UEFI, and the Host's spec.boot.mode is Legacy"
    elif changes.secure_boot and facts.boot_method == "Network" and mode != "UEFISecureBoot":
        yield "a network boot under Secure Boot needs the Host's spec.boot.mode to be UEFISecureBoot"


def firmware_faults(
    profile: HostProfile, changes: Changes, model: str | None, versions: Mapping[str, str], *, can_update: bool
) -> Iterator[str]:
    due = {file.component for file in changes.firmware}
    for entry in (entry for entry in profile.spec.firmware if entry.component in due):
        if entry.component not in versions:
            yield f"it has no firmware component {entry.component}, only {listing(sorted(versions)) or 'none'}"
        elif entry.model and entry.model.casefold() != (model or "").casefold():
            yield f"the {entry.component} firmware is for the model {entry.model}, and this is {model or 'unknown'}"
    if due and not can_update:
        yield "its BMC does not offer SimpleUpdate"


def unfit(host: str, profile: str, faults: list[str]) -> Problem:
    return Problem(
        reason=Reason.PROFILE_UNFIT,
        message=f"Host {host} cannot be brought to the profile {profile}: {'; '.join(faults)}.",
        remedy="Correct the profile, or its hostSelector.",
    )
