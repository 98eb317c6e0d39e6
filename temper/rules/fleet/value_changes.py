"""Which value changes from what to what. A machine has only digests, so its set remembers what they stood for."""

from collections.abc import Iterable, Iterator, Mapping

from temper.api.machine_class import MachineClassSpec
from temper.rules.fleet import drift
from temper.rules.fleet.inventory import surroundings
from temper.rules.fleet.members import Member
from temper.rules.fleet.shown import MASK, Values, shown
from temper.rules.images.pins import without_query
from temper.state.fleet_record import Fingerprint, KnownValues, ValueChange
from temper.state.install import Parts

REMEMBERED_BYTES = 64 * 1024
"""So that a set's Record stays small. A change whose old values are not remembered is named without them."""


def class_values(class_spec: MachineClassSpec) -> dict[str, Values]:
    """By digest. The image is left out, since each install names its own."""
    given = class_spec.to_json()
    return {part: shown({key: given[key]}) for key, part in drift.class_parts(class_spec).items() if key != "image"}


def to_remember(
    earlier: list[KnownValues], wanted: Mapping[str, Values], members: Iterable[Member]
) -> list[KnownValues]:
    """What members have comes first, since nothing else can tell that."""
    had = {part for member in members for parts in _parts_on(member) for part in parts.values()}
    known = {**wanted, **{entry.digest: entry.values for entry in earlier if entry.digest not in wanted}}
    kept, room = set(), REMEMBERED_BYTES
    for part in sorted(known, key=lambda part: part not in had):
        if (size := len(part) + len(str(known[part]))) <= room:
            kept.add(part)
            room -= size
    return [KnownValues(digest=part, values=values) for part, values in known.items() if part in kept]


def _parts_on(member: Member) -> Iterator[Parts]:
    yield from member.facts.applied.values() if member.facts else ()
    if member.server and member.server.install:
        yield member.server.install.class_digests


def of_services(fingerprint: Fingerprint, member: Member, known: Mapping[str, Values]) -> list[ValueChange]:
    """A service that the member has never had has no old values."""
    changes: list[ValueChange] = []
    for service in fingerprint.services:
        if member.facts and drift.has_had(member, service.name):
            wanted = drift.wanted_parts(fingerprint, service, member, surroundings(member))
            changes += _between(member.facts.applied[service.name], wanted, known)
    return list({change.model_dump_json(): change for change in changes}.values())


def of_class(
    member: Member, class_spec: MachineClassSpec, pin: Parts, known: Mapping[str, Values]
) -> list[ValueChange]:
    name, install = member.machine.spec.machine_class, member.server.install if member.server else None
    parts = drift.class_parts(class_spec)
    if install is None or not drift.class_changes(member, None, {name: parts | pin}):
        return []
    changes = list(_between(install.class_digests, parts, known))
    if old := install.image:
        image = class_spec.image
        new = image.checksum if image.digest else pin.get(drift.PINNED, without_query(image.checksum or ""))
        before = shown({"image": {"url": without_query(old.url), "digest": old.digest}})
        changes += _differences("", before, shown({"image": {"url": without_query(image.url), "digest": new}}))
    return [change.model_copy(update={"input": f"MachineClass {name}"}) for change in changes]


def _between(before: Parts, after: Parts, known: Mapping[str, Values]) -> Iterator[ValueChange]:
    for label in drift.differing(before, after):
        old, new = (known.get(parts[label]) if label in parts else {} for parts in (before, after))
        if old is not None and new is not None:
            found = _differences(label, old, new)
            is_secret = not found and MASK in new.values()  # nothing tells which of its keys has changed
            yield from [ValueChange(input=label, old=MASK, new=MASK)] if is_secret else found


def _differences(label: str, old: Values, new: Values) -> list[ValueChange]:
    names = (name for name in {**old, **new} if old.get(name) != new.get(name))
    return [ValueChange(input=label, name=name, old=old.get(name), new=new.get(name)) for name in names]
