"""One server has one owner: the lock on its identity, and the machine behind a claim."""

import asyncio

from activities.network.addresses import leave_leases
from activities.runtime.definition import Scope
from temper.api.core import Secret
from temper.api.host import Hardware, Host
from temper.api.problems import Reason, Superseded, Waiting
from temper.clients.kubernetes import KubeError
from temper.clients.machines import read_machine
from temper.rules.hosts.data_disks import kept_on
from temper.rules.hosts.identity import has_claimant, lock_is_abandoned, other_names, own_facts, owns_lock
from temper.rules.hosts.registration import released
from temper.rules.hosts.retirement import to_inherit
from temper.state.claim import KeptData
from temper.state.record import HostRecord, Retirement, ServerFacts, ServerRecord


async def lock_server(scope: Scope, record: HostRecord) -> ServerFacts:
    """Takes the lock on the server that the Host seeks. It is in Temper's namespace, so it binds all others."""
    facts, home = record.spec, scope.settings.own_namespace
    assert facts.sought
    ours = ServerFacts(name=facts.sought, id=facts.id, host=facts.name, host_namespace=record.namespace)
    lock = await scope.records.get(ServerRecord, home, facts.sought)
    if lock is None:
        lock = await scope.records.create(ServerRecord, home, ours)
    elif not owns_lock(lock.spec, record.namespace, facts):
        namespace, name = lock.spec.host_namespace, lock.spec.host
        owner, owner_record = await _owner_of(scope, lock)
        if not lock_is_abandoned(lock.spec, owner, owner_record.spec if owner_record else None):
            # Any BMC can claim any UUID, so the answer must not tell what other namespaces hold.
            whose = (
                f"Host {name}"
                if namespace == record.namespace
                else f"a Host of another namespace, which `kubectl get record {lock.name} -n {home} -o yaml` names"
            )
            raise Waiting(
                Reason.DUPLICATE_SERVER,
                f"The server {facts.sought} already belongs to {whose}.",
                "Delete one of the two Hosts, or correct spec.bmc.address."
                if owner
                else "That Host is gone but left a machine on it. Apply that Host again, then delete it.",
            )
        # A Host that went with its namespace has said nothing of what it left.
        # A Record of its name and another id is that of the Host that was applied in its place.
        left = owner_record.spec if owner_record and owner_record.spec.id == lock.spec.id else None
        ours.kept = kept_on(left) if left else lock.spec.kept or KeptData()
        ours.retirement = lock.spec.retirement
        lock = await scope.kube.replace(lock.model_copy(update={"spec": ours}))
    return lock.spec


async def locked_as(scope: Scope, record: HostRecord, hardware: Hardware) -> str | None:
    """Another name under which another Host has locked or left this server, as when its BMC spoke another protocol."""
    home = scope.settings.own_namespace
    locks = await asyncio.gather(*(scope.records.get(ServerRecord, home, name) for name in other_names(hardware)))
    return next(
        (lock.spec.name for lock in locks if lock and not owns_lock(lock.spec, record.namespace, record.spec)), None
    )


async def require_sole_lock(scope: Scope, record: HostRecord, hardware: Hardware) -> None:
    """For a Host that has just taken its first lock. Of two that do so at once, at least one sees the other's."""
    if name := await locked_as(scope, record, hardware):
        if (lock := await own_lock(scope, record)) and not (lock.spec.kept or lock.spec.retirement):
            await scope.kube.delete(lock)
        await scope.kube.replace(record.model_copy(update={"spec": record.spec.model_copy(update={"sought": name})}))
        raise Superseded("The server has a lock under another name, which this Host now seeks.")


async def unlock_server(scope: Scope, record: HostRecord) -> None:
    """The lock stays, for any Host to take, if the next one must know of data on the server, or that it is retired."""
    if lock := await own_lock(scope, record):
        lock.spec.kept = kept_on(released(record.spec))
        await (scope.kube.replace(lock) if lock.spec.kept or lock.spec.retirement else scope.kube.delete(lock))


async def note_retirement_on_lock(scope: Scope, record: HostRecord, retirement: Retirement | None) -> None:
    """For the server's next Host, since this one may go with its namespace and say nothing."""
    if (lock := await own_lock(scope, record)) and lock.spec.retirement != to_inherit(retirement):
        lock.spec.retirement = to_inherit(retirement)
        await scope.kube.replace(lock)


async def _owner_of(scope: Scope, lock: ServerRecord) -> tuple[Host | None, HostRecord | None]:
    """A Host that may not be read may well be there, with a machine on this server."""
    namespace, name = lock.spec.host_namespace, lock.spec.host
    try:
        return await asyncio.gather(
            scope.kube.get(Host, namespace, name), scope.records.get(HostRecord, namespace, name)
        )
    except KubeError as error:
        if error.status != 403:
            raise
        raise Waiting(
            Reason.DUPLICATE_SERVER,
            f"The server {lock.spec.name} belongs to a Host in the namespace {namespace}, which Temper may not read.",
            "Correct spec.bmc.address, or add that namespace to Temper's. If that Host is gone for good: "
            f"kubectl delete record -n {lock.namespace} {lock.name}",
        ) from None


async def own_lock(scope: Scope, record: HostRecord) -> ServerRecord | None:
    sought = record.spec.sought
    lock = await scope.records.get(ServerRecord, scope.settings.own_namespace, sought) if sought else None
    return lock if lock and owns_lock(lock.spec, record.namespace, record.spec) else None


async def login_is_gone(scope: Scope, host: Host) -> bool:
    """Whether a Secret is missing without which the BMC cannot be reached."""
    bmc = host.spec.bmc
    refs = [ref for ref in (bmc.credentials_secret, None if bmc.is_ipmi else bmc.ca_secret) if ref]
    return not all(await asyncio.gather(*(scope.kube.get(Secret, host.namespace, ref.name) for ref in refs)))


async def claimant_exists(scope: Scope, record: HostRecord) -> bool:
    if record.spec.claim is None:
        return False
    machine, machine_record = await read_machine(scope.kube, record.namespace, record.spec.claim.machine)
    return has_claimant(record.spec, machine, machine_record.spec if machine_record else None)


async def forget_claimant(scope: Scope, record: HostRecord) -> None:
    """Removes the Record of a claimant that is gone, or the next machine of that name would inherit it."""
    if claim := record.spec.claim:
        machine, orphan = await read_machine(scope.kube, record.namespace, claim.machine)
        if orphan and orphan.spec.id == claim.id and not (machine and own_facts(machine, orphan.spec)):
            await leave_leases(scope, record.namespace, claim.id, in_use=orphan.spec.bound)
            await scope.kube.delete(orphan)
