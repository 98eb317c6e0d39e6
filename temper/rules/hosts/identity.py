"""Which server is this, and whose Record is that?"""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar
from uuid import UUID, uuid5

from temper.api.base import ID, Object, Resource
from temper.api.host import Hardware, Host, Serials
from temper.api.machine import MetalMachine
from temper.api.problems import Problem, Reason
from temper.state.record import Facts, HostFacts, MachineFacts, ServerFacts

F = TypeVar("F", bound=Facts)

# Boards that were never given a UUID all report one of these.
PLACEHOLDERS = {UUID(int=0), UUID(int=2**128 - 1), UUID("03000200-0400-0500-0006-000700080009")}
_SERIALS = UUID("5b0c7e0e-6f0a-4c58-9a55-7d3f1c2b8e41")
"""The namespace of the UUIDs that Temper makes of serial numbers."""
_COUNTING = ("0123456789" * 4, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ", "01234567890ABCDEFGHIJ", "9876543210")
_UNFILLED = re.compile("SERIAL|DEFAULT|FILLED|UNKNOWN|SPECIFIED|EMPTY|INVALID|XXXX")


def server_uuid(text: str | None) -> str | None:
    """The usual spelling of a system UUID, or None if it could not tell one server from another."""
    try:
        uuid = UUID((text or "").strip())
    except ValueError:
        return None
    return None if PLACEHOLDERS.intersection(_orders(uuid)) else str(uuid)


def _swapped(uuid: UUID) -> UUID:
    return UUID(bytes=uuid.bytes_le)


def _orders(uuid: UUID) -> list[UUID]:
    """SMBIOS swaps the bytes of the first three fields, IPMI reverses all sixteen, and RFC 4122 does neither.

    A BMC may use any of the three, and a kernel either of the two that are not IPMI's.
    """
    backwards = [UUID(bytes=one.bytes[::-1]) for one in (uuid, _swapped(uuid))]
    return [uuid, _swapped(uuid), *backwards, *map(_swapped, backwards)]


def spellings(pinned: str) -> list[str]:
    """The UUID itself first."""
    return list(dict.fromkeys(map(str, _orders(UUID(pinned)))))


def same_server(pinned: str, reported: str) -> bool:
    return server_uuid(reported) in spellings(pinned)


def as_known(known_as: str | None, found: str) -> str:
    """A server keeps the spelling by which Temper knows it, whichever protocol it is reached by."""
    return known_as if known_as and same_server(known_as, found) else found


def uuid_of_guid(guid: bytes) -> str | None:
    """Of IPMI's Get System GUID. Most BMCs use SMBIOS's order, and the version bits give away most of the others."""
    if len(guid) != 16 or len({(after - before) % 256 for before, after in pairwise(guid)}) == 1:
        return None  # one byte over and over, or a count
    readings = (UUID(bytes_le=guid), UUID(bytes=guid[::-1]), UUID(bytes=guid))
    return server_uuid(str(next((uuid for uuid in readings if uuid.version in range(1, 6)), readings[0])))


def usable_serial(text: str | None) -> str:
    """Empty if it looks like what a factory leaves on every board."""
    text = (text or "").strip()
    plain = re.sub("[^0-9A-Z]", "", text.upper())
    is_filler = len(set(plain)) < 3 or plain.isalpha() or _UNFILLED.search(plain)
    return "" if is_filler or len(plain) < 5 or any(plain in count for count in _COUNTING) else text


def _telling(serials: Serials) -> tuple[str, str] | None:
    """The board's counts first, since the servers in one chassis may share the product's."""
    found = (("board", usable_serial(serials.board)), ("product", usable_serial(serials.product)))
    return next(((kind, serial) for kind, serial in found if serial), None)


def uuid_of_serials(serials: Serials | None) -> str | None:
    """The identity of a server whose BMC gives no UUID."""
    telling = _telling(serials) if serials else None
    return str(uuid5(_SERIALS, ":".join(telling).upper())) if telling else None


def pinned_serial(hardware: Hardware) -> tuple[str, str] | None:
    """Whose serial number the server is known by, and that number. None if it is known by its own UUID."""
    serials = hardware.serials
    return _telling(serials) if serials and uuid_of_serials(serials) == hardware.uuid else None


def identify(known: Hardware | None, guid: str | None, read_serials: Callable[[], Serials]) -> str | None:
    """The identity of the server behind an IPMI BMC. Its serial numbers are read only if they matter."""
    if guid and (known is None or same_server(known.uuid, guid)):
        return known.uuid if known else guid
    serials = read_serials()
    by_serial = uuid_of_serials(serials)
    if known and by_serial:
        # Some BMCs learn the UUID from the firmware at each boot, and so have none when they are new or were reset.
        same_board = guid is None and usable_serial(serials.board) and by_serial == uuid_of_serials(known.serials)
        if same_board or by_serial == known.uuid:
            return known.uuid
    return guid or by_serial


def sought_server(facts: HostFacts) -> Hardware | None:
    return facts.hardware or (Hardware(uuid=facts.sought) if facts.sought else None)


def other_names(hardware: Hardware) -> list[str]:
    """The identities under which another Host may know this server."""
    by_serial = uuid_of_serials(hardware.serials)
    return [] if by_serial == hardware.uuid else [*spellings(hardware.uuid)[1:], *filter(None, [by_serial])]


def is_server(hardware: Hardware, system_uuid: str, serials: Serials | None) -> bool:
    """Whether a system that reads this in its DMI data runs on the server. A MAC proves nothing: a person typed it."""
    if (pinned := pinned_serial(hardware)) is None:
        return same_server(hardware.uuid, system_uuid)
    kind, serial = pinned
    shown = getattr(serials or Serials(), kind).strip().upper()
    # Dell's firmware writes a board's as .TAG.SERIAL. or /TAG/SERIAL/.
    return serial.upper() in (shown, *(re.split("[./]", shown) if shown.startswith((".", "/")) else ()))


def may_be_server(hardware: Hardware, uuid: str | None) -> bool:
    """False only if that SMBIOS UUID is known to be another server's."""
    return server_uuid(uuid) is None or pinned_serial(hardware) is not None or same_server(hardware.uuid, uuid or "")


def how_it_differs(hardware: Hardware, system_uuid: str, serials: Serials | None) -> str:
    """Names the server that a system runs on, where `is_server` is false."""
    if (pinned := pinned_serial(hardware)) is None:
        return f"the server {system_uuid}" if system_uuid else "a server with no UUID"
    kind, serial = pinned
    return f"a server whose {kind} has the serial {getattr(serials or Serials(), kind) or '(none)'} instead of {serial}"


def own_facts(resource: Resource, facts: F | None) -> F | None:
    """The facts filed under the resource's name, unless they are of another object that had that name."""
    if isinstance(facts, MachineFacts) and facts.kind != resource.KIND.name:
        return None
    if isinstance(resource, MetalMachine) and isinstance(facts, MachineFacts) and resource.id is None:
        same = (resource.spec.machine_class, resource.spec.host) == (facts.machine_class, facts.named_host)
        return facts if same else None
    return facts if facts and resource.id in (None, facts.id) else None


def record_missing(resource: Resource, found: Facts | None) -> Problem:
    kind, name = resource.KIND.name, resource.name
    if isinstance(found, MachineFacts) and found.kind != kind:
        return Problem(
            reason=Reason.NAME_TAKEN,
            message=f"The name {name} belongs to a {found.kind} in this namespace.",
            remedy="Choose another name. Otherwise this one goes on once that one is gone.",
        )
    if isinstance(found, MachineFacts) and resource.id is None:
        return Problem(
            reason=Reason.RECORD_MISSING,
            message=f"The Record of this name is of an earlier machine, of the class {found.machine_class} "
            f"and on Host {found.host}, which went without being deprovisioned.",
            remedy="Choose another name, or take over or adopt that Host.",
        )
    if found:
        return Problem(
            reason=Reason.RECORD_MISSING,
            message=f"This {kind} has the id {resource.id}, but the Record of its name has the id {found.id}.",
            remedy=f"Restore its own Record, or remove the annotation {ID} to go on with the one that is there.",
        )
    ways_out = (
        lifting_commands(resource)
        if isinstance(resource, Host)
        else f"Or run `temper host adopt HOST --machine {name}{namespace_flag(resource)}`, "
        "or delete the machine, which then touches no server."
    )
    return Problem(
        reason=Reason.RECORD_MISSING,
        message=f"This {kind} has an id but no Record, as in the middle of a restore.",
        remedy=f"Restore the Record. {ways_out}",
    )


def provider_id(namespace: str, machine_id: str) -> str:
    return f"temper://{namespace}/{machine_id}"


def namespace_flag(resource: Object) -> str:
    return "" if resource.namespace == "default" else f" -n {resource.namespace}"


def lifting_commands(host: Resource) -> str:
    target = host.name + namespace_flag(host)
    return (
        f"Run `temper host take-over {target}` if what is on the server may be destroyed, "
        f"or `temper host adopt {target}` to keep it."
    )


def holds_claim(machine: MachineFacts, host: HostFacts | None) -> bool:
    return bool(host and host.claim and (host.claim.machine, host.claim.id) == (machine.name, machine.id))


def has_claimant(host: HostFacts, machine: MetalMachine | None, found: MachineFacts | None) -> bool:
    """Whether the machine that claims the Host exists, and knows of its claim."""
    facts = own_facts(machine, found) if machine else None
    return facts is not None and facts.host == host.name and holds_claim(facts, host)


def owns_lock(lock: ServerFacts, namespace: str, facts: HostFacts) -> bool:
    return (lock.host_namespace, lock.host, lock.id) == (namespace, facts.name, facts.id)


def lock_is_abandoned(lock: ServerFacts, owner: Host | None, owner_facts: HostFacts | None) -> bool:
    """Its Host wants another server, or is gone and left no machine on this one."""
    if owner_facts and owner_facts.id == lock.id and owner_facts.sought != lock.name:
        return True
    if owner and owner.id == lock.id:
        return False
    if owner_facts is None or owner_facts.id != lock.id:
        return True
    return owner is None and owner_facts.claim is None


def end_of_maintenance(host: Host) -> str:
    """How to end it."""
    by_command = f"Run `temper host maintenance {host.name}{namespace_flag(host)} --end`."
    by_manifest = "Set the Host's spec.maintenance to false."
    return " ".join([by_command] * (host.maintenance_reason is not None) + [by_manifest] * host.spec.maintenance)


def cancelling_command(host: Host) -> str:
    return f"temper host cancel {host.name}{namespace_flag(host)}"
