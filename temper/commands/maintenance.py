"""Takes a Host out for maintenance, and brings it back. Each function returns what to tell the person."""

from temper.api.base import MAINTENANCE
from temper.api.host import Host
from temper.api.problems import UserError, one_line
from temper.clients.kubernetes import Kube
from temper.commands import restraints
from temper.rules.hosts.identity import namespace_flag

MAX_REASON = 200


async def begin(kube: Kube, namespace: str, name: str, reason: str) -> str:
    reason = one_line(reason)
    if not 0 < len(reason) <= MAX_REASON or reason.lower() == "false":
        raise UserError(f"The reason takes a few words, of at most {MAX_REASON} characters.")
    target, host = await _find(kube, namespace, name)
    await restraints.impose(kube, target, reason)
    machine, follow = host.status and host.status.machine, f"`temper why host/{name}{namespace_flag(host)}`"
    drain = f" Machine {machine} is being drained and powered off: wait until {follow} says so." if machine else ""
    return f"Host {name} goes into maintenance.{drain}"


async def end(kube: Kube, namespace: str, name: str) -> tuple[str, bool]:
    """Also returns whether the Host is out of maintenance now."""
    target, host = await _find(kube, namespace, name)
    if not host.in_maintenance:
        return f"Host {name} is not in maintenance, so nothing was changed.", True
    if host.maintenance_reason is not None:
        await restraints.lift(kube, target)
    if host.spec.maintenance or target.applied:
        where = "spec.maintenance: true" if host.spec.maintenance else f"the annotation {MAINTENANCE}"
        return f"The manifest of Host {name} has {where}, which keeps it in maintenance. Change that manifest.", False
    machine = host.status and host.status.machine
    return f"The maintenance of Host {name} is over.{f' Machine {machine} is being started.' if machine else ''}", True


async def _find(kube: Kube, namespace: str, name: str) -> tuple[restraints.Target, Host]:
    target = await restraints.find(kube, namespace, f"host/{name}", MAINTENANCE)
    assert isinstance(target.resource, Host)
    return target, target.resource
