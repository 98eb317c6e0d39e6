"""Reads the HostProfiles, which a cluster may lack in the middle of an upgrade."""

from collections.abc import Collection

from temper.api.base import GROUP, VERSION, Json, Kind
from temper.api.host_profile import HostProfile
from temper.api.problems import Polling, Reason
from temper.clients.kubernetes import Kube, KubeError
from temper.clients.reading import parse_or_stand_in

NOT_INSTALLED = (403, 404)
"""The roles of an earlier release do not name the kind, and are checked before the API server looks for its CRD."""


async def list_installed(
    kube: Kube, kind: Kind, namespace: str | None, *, labels: str = "", absent_on: Collection[int] = NOT_INSTALLED
) -> list[Json]:
    """The objects of any kind. Only HostProfile may be missing."""
    try:
        return (await kube.list_raw(kind, namespace, labels=labels))[0]
    except KubeError as error:
        if kind != HostProfile.KIND or error.status not in absent_on:
            raise
        return []


async def read_profiles(kube: Kube, namespace: str | None) -> list[HostProfile]:
    """Waits if there may be some that the caller has no right to list. Anyone may ask which kinds the cluster has."""
    try:
        found = await list_installed(kube, HostProfile.KIND, namespace, absent_on=[404])
    except KubeError as error:
        if error.status != 403:
            raise
        served = (await kube.request("GET", f"/apis/{GROUP}/{VERSION}"))["resources"]
        if all(resource["name"] != HostProfile.KIND.plural for resource in served):
            return []
        raise Polling(
            Reason.PROFILES_FORBIDDEN,
            "The HostProfiles may not be listed, and one may say what a server must have or how it is set up.",
            "Apply the roles of this release, which give that right. `temper doctor` says what is missing.",
        ) from None
    return [parse_or_stand_in(HostProfile, raw) for raw in found]


async def profiles_if_allowed(kube: Kube, namespace: str | None) -> list[HostProfile]:
    """Empty, too, if it is refused. So this is only for what reports, and never for a claim or an install."""
    return [parse_or_stand_in(HostProfile, raw) for raw in await list_installed(kube, HostProfile.KIND, namespace)]
