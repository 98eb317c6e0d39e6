"""Drift: how what was applied to a machine differs from what its set and its class now ask for."""

from temper.api.base import digest
from temper.api.machine_class import MachineClassSpec
from temper.api.plays import HostResult
from temper.api.problems import Reason, Waiting
from temper.rules.fleet.installed import UNREAD
from temper.rules.fleet.members import Member
from temper.rules.fleet.revisions import IMAGES, VERSION
from temper.rules.nodes.drain import listing
from temper.state.fleet_record import Fingerprint, ServicePrint, SetFacts
from temper.state.install import Parts

INSTALL = "install"
PINNED = "the pinned image"
EXTRA_VARS = "a rollout's extraVars"
CONTENT = "what is installed"
LEFT_OUT = "left out"
"""These two are noted beside a service's inputs: the digest of the role or playbook that ran; and that it had no task
for the machine."""
_ON_DISK = ("image", "sshKeySecret", "userDataSecret", "metaData", "nics", "interfaces", "networks", "rootMirror")


def class_parts(class_spec: MachineClassSpec) -> Parts:
    """Defaults are left out, so that a release which adds one changes no digest."""
    given = class_spec.model_dump(mode="json", exclude_defaults=True, exclude={"image": {"credentials_secret"}})
    return {key: digest(given[key]) for key in _ON_DISK if given.get(key, False) is not False}


def class_digest(class_spec: MachineClassSpec) -> str:
    """The digest of what a reinstall would write and erase."""
    return digest(class_parts(class_spec), class_spec.erase.on_reimage, *filter(None, [class_spec.root_disk]))


def as_planned(class_spec: MachineClassSpec, pin: str | None) -> str:
    """What a rollout's plan notes of a class: its digest, and the pinned image unless the spec gives its checksum."""
    return f"{class_digest(class_spec)}@{pin}" if pin and not class_spec.image.digest else class_digest(class_spec)


def require_as_planned(
    name: str, class_spec: MachineClassSpec | None, planned: str | None, pin: str | None = None
) -> None:
    if planned is None:
        return
    spec, _, planned_pin = planned.partition("@")
    if pin and planned_pin not in ("", pin):
        message = f"The image of MachineClass {name} has moved on to {pin} since the rollout was approved."
        raise Waiting(Reason.CLASS_CHANGED, message, "Cancel the rollout, and start another.")
    if class_spec is None or class_digest(class_spec) != spec:
        message = f"MachineClass {name} is no longer as it was when the rollout was approved."
        remedy = "Put it back. Before a machine is powered off, you can also cancel the rollout and start another."
        raise Waiting(Reason.CLASS_CHANGED, message, remedy)


def wanted_parts(fingerprint: Fingerprint, service: ServicePrint, member: Member, surroundings: str) -> Parts:
    own = fingerprint.members.get(member.name, {})
    placed = {"its addresses or Host": surroundings, INSTALL: member.install or ""}
    return fingerprint.shared | own | service.parts | placed


def differing(before: Parts, after: Parts) -> list[str]:
    names = (before.keys() | after.keys()) - {CONTENT, LEFT_OUT}
    return sorted(name for name in names if before.get(name) != after.get(name))


def has_had(member: Member, service: str) -> bool:
    """Whether the service has passed on the member's current install, at any revision."""
    applied = member.facts.applied.get(service) if member.facts else None
    return applied is not None and applied.get(INSTALL) == member.install


def service_changes(fingerprint: Fingerprint, service: ServicePrint, member: Member, surroundings: str) -> list[str]:
    if member.facts is None or not has_had(member, service.name):
        return [f"{service.name} is not applied"]
    applied = member.facts.applied[service.name]
    changes = differing(applied, wanted_parts(fingerprint, service, member, surroundings))
    reading = (service.installed or {}).get(member.site)
    if reading and reading.content and (applied.get(CONTENT) or reading.first) not in (None, reading.content):
        changes.append(installed_for(service))
    return changes


def installed_for(service: ServicePrint) -> str:
    return f"the role or playbook that {service.name} runs"


def doubt_about(service: ServicePrint, member: Member) -> str | None:
    """Why the service may be out of date on the member even though no digest differs."""
    if service.installed is None or member.facts is None or not has_had(member, service.name):
        return None
    if (reading := service.installed.get(member.site)) is None:
        return UNREAD
    unnoted = reading.content and CONTENT not in member.facts.applied[service.name]
    return reading.doubt or ("no digest of it was noted when it ran" if unnoted else None)


def doubts(fingerprint: Fingerprint, members: list[Member]) -> list[str]:
    found = (
        f"Temper cannot tell whether {installed_for(service)} has changed, since {doubt}."
        for service in fingerprint.services
        for member in members
        if (doubt := doubt_about(service, member))
    )
    return list(dict.fromkeys(found))


def omissions(fingerprint: Fingerprint, members: list[Member]) -> list[str]:
    applied = {member.name: member.facts.applied for member in members if member.facts}
    return [
        f"The playbook of {service.name} has no task for {listing(names)}."
        for service in fingerprint.services
        if (names := [name for name, own in applied.items() if LEFT_OUT in own.get(service.name, {})])
    ]


def config_changes(fingerprint: Fingerprint, member: Member, surroundings: str) -> list[str]:
    found = (service_changes(fingerprint, service, member, surroundings) for service in fingerprint.services)
    return list(dict.fromkeys(change for changes in found for change in changes))


def class_changes(member: Member, wanted_class: str | None, classes: dict[str, Parts]) -> list[str]:
    """The drift that only a reinstall mends. An adopted system was not made from the class, and so has none."""
    name, install = member.machine.spec.machine_class, member.server.install if member.server else None
    if install is None or install.adopted:
        return []
    if wanted_class and wanted_class != name:
        return [f"its class, now {wanted_class} (delete the machine to have it made anew)"]
    # The class's digests cover only the image's URL, at which a newer image may have been published since.
    pinned = {PINNED: install.image.digest} if install.image and PINNED in classes.get(name, {}) else {}
    changed = (
        differing(install.class_digests | pinned, classes[name]) if install.class_digests and name in classes else []
    )
    changed = [key for key in changed if key != PINNED or "image" not in changed]
    return [f"{key} of MachineClass {name}" for key in changed]


def after_play(
    applied: dict[str, Parts], service: str, parts: Parts, result: HostResult, *, whole: bool
) -> dict[str, Parts]:
    """A copy of `applied` with the play's result. A partial run drops the service: its state is then unknown."""
    if result.state == "Ok" and whole:
        return applied | {service: parts | ({LEFT_OUT: ""} if result.left_out else {})}
    before = applied.get(service, {})
    same_content = before.get(CONTENT) in (None, parts.get(CONTENT))
    same_again = result.state == "Ok" and same_content and not differing(before, parts)
    if same_again or (result.state == "Unreachable" and not result.changed):
        return applied
    return {name: had for name, had in applied.items() if name != service}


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
