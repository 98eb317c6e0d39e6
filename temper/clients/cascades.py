"""Finds out that a type or a namespace is being removed, with no right to read a CRD or a Namespace."""

from urllib.parse import quote

from temper.api.base import Json, Object
from temper.clients.kubernetes import Kube, KubeError, path_of
from temper.rules.machines.cascades import is_terminating, owner_types
from temper.state.record import Record


async def discover(kube: Kube, api_version: str) -> dict[str, Json]:
    """The API server's entries for one version of a group, by kind."""
    resources = (await _get(kube, api_version)).get("resources", [])
    return {resource["kind"]: resource for resource in resources if "/" not in resource["name"]}


async def _get(kube: Kube, path: str) -> Json:
    try:
        return await kube.request("GET", f"/apis/{quote(path)}")
    except KubeError as error:
        if error.status != 404:
            raise
        return {}


async def _is_being_removed(kube: Kube, group: str, kind: str) -> bool:
    """True, too, if the kind is gone. All versions are tried: an owner's reference may name one no longer served."""
    for version in (await _get(kube, group)).get("versions", []):
        if resource := (await discover(kube, version["groupVersion"])).get(kind):
            return is_terminating(resource)
    return True


async def _namespace_is_being_removed(kube: Kube, namespace: str) -> bool:
    probe = {"apiVersion": Record.KIND.api_version, "kind": Record.KIND.name, "metadata": {"name": "probe"}}
    try:
        await kube.request("POST", path_of(Record.KIND, namespace), probe, query={"dryRun": "All"})
    except KubeError as error:
        if error.status is None or error.status == 429 or error.status >= 500:
            raise
        return error.status == 403 and "because it is being terminated" in str(error)
    return False


async def is_swept_away(kube: Kube, obj: Object, *owners: Object | None) -> bool:
    """Whether its namespace is being removed, or its type, or that of an owner.

    Ask after reading the object: the type or the namespace is marked before anything in it is deleted.
    """
    own = (await discover(kube, obj.KIND.api_version)).get(obj.KIND.name)
    if own is None:  # an API server that is starting lists no custom kinds, so absence proves nothing
        raise KubeError(f"the API server does not list the kind {obj.KIND.name} yet", 503)
    if is_terminating(own):
        return True
    for group, kind in sorted(owner_types(obj, *owners)):
        if await _is_being_removed(kube, group, kind):
            return True
    return await _namespace_is_being_removed(kube, obj.namespace)
