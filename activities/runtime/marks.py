"""What Temper changes on any user's object, other than status: its id, the finalizer, and a spent request."""

from temper.api.base import FINALIZER, ID, REQUEST, TAKEN, Resource
from temper.api.problems import Polling
from temper.clients.kubernetes import Conflict, Kube
from temper.rules.machines.lifecycle import pause_of
from temper.rules.operations.requests import annotated
from temper.rules.verdicts import PAUSED


async def mark(kube: Kube, resource: Resource, id_: str | None) -> None:
    """Give an id only after the Record exists: an id without a Record means "in the middle of a restore"."""
    finalizers = resource.metadata.finalizers
    if not resource.deleting and (resource.id != id_ or FINALIZER not in finalizers):
        marks = {"annotations": {ID: id_}, "finalizers": list(dict.fromkeys([*finalizers, FINALIZER]))}
        await kube.patch(resource, {"metadata": marks})


async def let_go(kube: Kube, resource: Resource) -> None:
    others = [finalizer for finalizer in resource.metadata.finalizers if finalizer != FINALIZER]
    if others != resource.metadata.finalizers:
        await kube.patch(resource, {"metadata": {"finalizers": others}})


async def take(kube: Kube, resource: Resource) -> None:
    """Marks a request as taken, before it is acted on. This and a withdrawal race by compare-and-swap; one wins."""
    if (pending := annotated(resource)) is None:
        return
    latest = await kube.get(type(resource), resource.namespace, resource.name)
    if latest is None or annotated(latest) != pending:
        raise Conflict("the request has just been withdrawn", 409)
    if latest.metadata.annotations.get(TAKEN) != pending.id:
        await kube.patch(latest, {"metadata": {"annotations": {TAKEN: pending.id}}})


async def acknowledge(kube: Kube, resource: Resource) -> None:
    """Removes a person's request, unless a newer one has taken its place or a deletion now needs it."""
    latest = await kube.get(type(resource), resource.namespace, resource.name)
    same = latest and latest.metadata.annotations.get(REQUEST) == resource.metadata.annotations[REQUEST]
    if latest and same and latest.deleting == resource.deleting:
        await kube.patch(latest, {"metadata": {"annotations": {REQUEST: None, TAKEN: None}}})


def stop_if_paused(resource: Resource) -> None:
    """Polls, and does not await a signal: the watcher may miss a short pause, and then signals nothing at its end."""
    if resource.paused:
        raise Polling.of(PAUSED)


def wait_for_pause_of(other: Resource) -> None:
    """For work that another object's pause holds up. It polls too, since the watcher may have missed that pause."""
    if other.paused:
        raise Polling.of(pause_of(other))
