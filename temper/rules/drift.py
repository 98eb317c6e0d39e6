"""What a machine has, against what it should have."""

from temper.api.base import digest
from temper.api.fleet_record import Fingerprint, ServicePrint, SetFacts
from temper.api.machine_class import MachineClassSpec
from temper.api.plays import HostResult
from temper.api.problems import Reason, Waiting
from temper.api.record import Parts
from temper.rules.members import Member
from temper.rules.revisions import IMAGES, VERSION

INSTALL = "install"
EXTRA_VARS = "a rollout's extraVars"
_ON_DISK = ("image", "sshKeySecret", "userDataSecret", "metaData", "interfaces", "networks")


def class_parts(recipe: MachineClassSpec) -> Parts:
    """Defaults are left out, so that a release which adds one changes no digest."""
    given = recipe.model_dump(mode="json", exclude_defaults=True)
    return {key: digest(given[key]) for key in _ON_DISK if key in given}


def class_digest(recipe: MachineClassSpec) -> str:
    """Of what a reinstall would write and erase."""
    return digest(class_parts(recipe), recipe.erase.on_reimage)


def require_as_planned(name: str, recipe: MachineClassSpec | None, planned: str | None) -> None:
    if planned is not None and (recipe is None or class_digest(recipe) != planned):
        message = f"MachineClass {name} is no longer as it was when the rollout was approved."
        remedy = "Put it back. Before a machine is powered off, you can also cancel the rollout and start another."
        raise Waiting(Reason.CLASS_CHANGED, message, remedy)


def wanted_parts(fingerprint: Fingerprint, service: ServicePrint, member: Member, surroundings: str) -> Parts:
    own = fingerprint.members.get(member.name, {})
    placed = {"its addresses or Host": surroundings, INSTALL: member.install or ""}
    return fingerprint.shared | own | service.parts | placed


def _differing(before: Parts, after: Parts) -> list[str]:
    return sorted(name for name in before.keys() | after.keys() if before.get(name) != after.get(name))


def has_had(member: Member, service: str) -> bool:
    """On this install, at whatever revision."""
    applied = member.facts.applied.get(service) if member.facts else None
    return applied is not None and applied.get(INSTALL) == member.install


def service_changes(fingerprint: Fingerprint, service: ServicePrint, member: Member, surroundings: str) -> list[str]:
    if member.facts is None or not has_had(member, service.name):
        return [f"{service.name} is not applied"]
    return _differing(member.facts.applied[service.name], wanted_parts(fingerprint, service, member, surroundings))


def config_changes(fingerprint: Fingerprint, member: Member, surroundings: str) -> list[str]:
    found = (service_changes(fingerprint, service, member, surroundings) for service in fingerprint.services)
    return list(dict.fromkeys(change for changes in found for change in changes))


def class_changes(member: Member, wanted_class: str | None, classes: dict[str, Parts]) -> list[str]:
    """Only a reinstall mends these. What was adopted was never made from the class, and does not count."""
    name, install = member.machine.spec.machine_class, member.server.install if member.server else None
    if install is None or install.adopted:
        return []
    if wanted_class and wanted_class != name:
        return [f"its class, now {wanted_class} (delete the machine to have it made anew)"]
    changed = _differing(install.recipe, classes[name]) if install.recipe and name in classes else []
    return [f"{key} of MachineClass {name}" for key in changed]


def after_play(
    applied: dict[str, Parts], service: str, parts: Parts, result: HostResult, *, whole: bool
) -> dict[str, Parts]:
    """A run that stopped half-way, or was cut down by tags, has left neither the old state nor the new."""
    if result.state == "Ok" and whole:
        return applied | {service: parts}
    same_again = result.state == "Ok" and applied.get(service) == parts
    if same_again or (result.state == "Unreachable" and not result.changed):
        return applied
    return {name: each for name, each in applied.items() if name != service}


def has_release(facts: SetFacts, members: list[Member]) -> bool:
    """Whether every service has run on every member with the version and the images that are wanted."""
    wanted, all_there = facts.wanted, len(members) == len(facts.members)
    members = [member for member in members if not member.is_removed]
    if wanted is None or not wanted.services or not members or not all_there:
        return False
    return all(
        member.facts
        and has_had(member, service.name)
        and all(member.facts.applied[service.name].get(key) == wanted.shared.get(key) for key in (VERSION, IMAGES))
        for member in members
        for service in wanted.services
    )
