"""Which server is this, and whose Record is that?"""

from typing import TypeVar
from uuid import UUID

from temper.api.base import ID, Object, Resource
from temper.api.host import Host
from temper.api.machine import MetalMachine
from temper.api.problems import Problem, Reason
from temper.state.record import Facts, HostFacts, MachineFacts, ServerFacts

F = TypeVar("F", bound=Facts)

# Boards that were never given a UUID all report one of these.
PLACEHOLDERS = {UUID(int=0), UUID(int=2**128 - 1), UUID("03000200-0400-0500-0006-000700080009")}


def server_uuid(text: str | None) -> str | None:
    """The usual spelling of a system UUID, or None if it could not tell one server from another."""
    try:
        uuid = UUID((text or "").strip())
    except ValueError:
        return None
    return None if {uuid, _swapped(uuid)} & PLACEHOLDERS else str(uuid)


def _swapped(uuid: UUID) -> UUID:
    return UUID(bytes=uuid.bytes_le)


def spellings(pinned: str) -> tuple[str, str]:
    # A BMC and the kernel may disagree on the byte order of the first three fields of SMBIOS's UUID.
    return pinned, str(_swapped(UUID(pinned)))


def same_server(pinned: str, reported: str) -> bool:
    return server_uuid(reported) in spellings(pinned)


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
