"""Sets and lifts the annotations that pause or protect an object, so that Flux and Argo CD leave them in place."""

import contextlib
from dataclasses import dataclass

from temper.api.base import PROTECT, Json, Resource
from temper.api.fields import checked_name
from temper.api.host import Host
from temper.api.machine import MetalMachine
from temper.api.problems import UserError
from temper.clients.kubernetes import Conflict, Kube, path_of
from temper.clients.records import RACES
from temper.commands.diagnose.situation import label, read_situation

OWN_MANAGER = "temper-"


@dataclass(frozen=True)
class Target:
    resource: Resource
    annotation: str
    applied: dict[str, str]
    """By whom the annotation is declared in a manifest, and with which value. Their next apply brings that back."""


async def find(kube: Kube, namespace: str, name: str, annotation: str) -> Target:
    resource = (await read_situation(kube, checked_name(namespace))).find(name, namespace)
    if annotation == PROTECT and not isinstance(resource, Host | MetalMachine):
        raise UserError(f"Only a Host or a machine can be protected, and {label(resource)} is neither. Pause it.")
    raw = await kube.get_raw(resource.KIND, namespace, resource.name)
    return Target(resource, annotation, _applied(raw["metadata"], annotation) if raw else {})


async def impose(kube: Kube, target: Target) -> None:
    """By a server-side apply, under a manager of this annotation alone.

    Flux removes whatever only kubectl owns, and a patch that repeats kubectl's value would make nobody else an owner.
    """
    resource = target.resource
    metadata = {"name": resource.name, "uid": resource.metadata.uid, "annotations": {target.annotation: "true"}}
    manifest = {"apiVersion": resource.KIND.api_version, "kind": resource.KIND.name, "metadata": metadata}
    query = {"fieldManager": OWN_MANAGER + target.annotation.rpartition("/")[2], "force": "true"}
    path = path_of(resource.KIND, resource.namespace, resource.name)
    try:
        await kube.request("PATCH", path, manifest, "application/apply-patch+yaml", query=query)
    except Conflict:
        raise UserError(f"{label(resource)} has just been deleted.") from None


async def lift(kube: Kube, target: Target) -> None:
    seen = target.resource
    for _ in range(RACES):
        latest = await kube.get_or_stand_in(type(seen), seen.namespace, seen.name)
        if latest is None or (latest.metadata.uid, latest.deleting) != (seen.metadata.uid, seen.deleting):
            raise UserError(f"{label(seen)} has just been deleted. Look at it, and run the command again.")
        with contextlib.suppress(Conflict):
            return await kube.patch(latest, {"metadata": {"annotations": {target.annotation: None}}})
    raise UserError(f"{label(seen)} keeps changing. Run the command again.")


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
