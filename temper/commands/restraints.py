"""Sets and lifts the annotations for a pause, a protection or maintenance, so that Flux and Argo CD leave them."""

import contextlib
from dataclasses import dataclass

from temper.api.base import MAINTENANCE, PAUSED, PROTECT, Json, Resource
from temper.api.fields import checked_name
from temper.api.host import Host
from temper.api.host_profile import HostProfile
from temper.api.machine import MetalMachine
from temper.api.node_service import NodeService
from temper.api.node_set import NodeSet
from temper.api.problems import Reason, UserError
from temper.clients.kubernetes import Conflict, Kube, path_of
from temper.clients.records import RACES
from temper.clients.signing import sign, signature
from temper.commands.diagnose.situation import Situation, label, read_situation
from temper.rules.manifests import OWN_MANAGER

_TOLD = {
    PAUSED: ("Paused it.", "Resumed it."),
    PROTECT: ("Protected it.", "Ended its protection."),
    MAINTENANCE: ("Began maintenance: {}", "Ended its maintenance."),
}


@dataclass(frozen=True)
class Target:
    resource: Resource
    annotation: str
    applied: dict[str, str]
    """By whom the annotation is declared in a manifest, and with which value. Their next apply brings that back."""
    held_back: str | None
    """What may erase a server, and waits only for this annotation to go."""


async def find(kube: Kube, namespace: str, name: str, annotation: str) -> Target:
    situation = await read_situation(kube, checked_name(namespace))
    resource = situation.find(name, namespace)
    if isinstance(resource, NodeService):
        raise UserError("A service does nothing by itself. Pause the set or the rollout that runs it.")
    if isinstance(resource, HostProfile):
        raise UserError("A profile does nothing by itself. Pause a Host, or the rollout that applies it.")
    if annotation == PROTECT and not isinstance(resource, Host | MetalMachine):
        raise UserError(f"Only a Host or a machine can be protected, and {label(resource)} is neither.")
    raw = await kube.get_raw(resource.KIND, namespace, resource.name)
    applied = _applied(raw["metadata"], annotation) if raw else {}
    return Target(resource, annotation, applied, _held_back(situation, resource, annotation))


async def impose(kube: Kube, target: Target, value: str = "true") -> None:
    """By a server-side apply, under a manager of this annotation alone.

    Flux removes whatever only kubectl owns, and a patch that repeats kubectl's value would make nobody else an owner.
    """
    resource = target.resource
    metadata = {"name": resource.name, "uid": resource.metadata.uid, "annotations": {target.annotation: value}}
    manifest = {"apiVersion": resource.KIND.api_version, "kind": resource.KIND.name, "metadata": metadata}
    query = {"fieldManager": OWN_MANAGER + target.annotation.rpartition("/")[2], "force": "true"}
    path = path_of(resource.KIND, resource.namespace, resource.name)
    try:
        await kube.request("PATCH", path, manifest, "application/apply-patch+yaml", query=query)
    except Conflict:
        raise UserError(f"{label(resource)} has just been deleted.") from None
    await sign(kube, resource, _TOLD[target.annotation][0].format(value))


async def lift(kube: Kube, target: Target) -> None:
    seen = target.resource
    for _ in range(RACES):
        latest = await kube.get_or_stand_in(type(seen), seen.namespace, seen.name)
        if latest is None or (latest.metadata.uid, latest.deleting) != (seen.metadata.uid, seen.deleting):
            raise UserError(f"{label(seen)} has just been deleted. Look at it, and run the command again.")
        with contextlib.suppress(Conflict):
            signed = await signature(kube, latest, _TOLD[target.annotation][1])
            return await kube.patch(latest, {"metadata": {"annotations": {target.annotation: None} | signed}})
    raise UserError(f"{label(seen)} keeps changing. Run the command again.")


def _held_back(situation: Situation, resource: Resource, annotation: str) -> str | None:
    machines = [found for found in situation.resources if isinstance(found, MetalMachine)]
    machines = [machine for machine in machines if machine is resource or situation.host_of(machine) is resource]
    for found in (resource, *machines):
        if found.deleting:
            return f"{found.KIND.name} {found.name} has been deleted"
    sets = [situation.get(NodeSet.KIND.name, machine.namespace, machine.node_set) for machine in machines]
    for other in filter(None, (resource, *machines, *sets) if annotation == PROTECT else ()):
        if other.status and other.status.waiting and other.status.waiting.reason == Reason.PROTECTED:
            return f"{other.KIND.name} {other.name} waits for a protection to end"
    return None


def _applied(metadata: Json, annotation: str) -> dict[str, str]:
    """Argo CD applies on the client by default, so its entry is an Update like any other."""
    return {
        entry["manager"]: metadata["annotations"][annotation]
        for entry in metadata.get("managedFields", [])
        if entry["operation"] == "Apply" or entry["manager"] in ("argocd-controller", "kubectl-client-side-apply")
        if not entry["manager"].startswith(OWN_MANAGER)
        if f"f:{annotation}" in entry.get("fieldsV1", {}).get("f:metadata", {}).get("f:annotations", {})
        if annotation in metadata.get("annotations", {})
    }
