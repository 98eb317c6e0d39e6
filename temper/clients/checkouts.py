"""Keeps what was fetched from Git in Secrets, where every site and a Git outage leave it the same."""

import re
from datetime import timedelta
from uuid import uuid4

from temper.api.base import GROUP, Json, now
from temper.api.core import Secret
from temper.api.node_service import NodeService
from temper.api.problems import Polling, Reason
from temper.clients import revisions
from temper.clients.kubernetes import Kube, KubeError, parse
from temper.rules.fleet.installed import body_of
from temper.state.revision import Revision
from temper.state.service_record import Checkout

CHECKOUT_OF = f"{GROUP}/checkout-of"
REFUSED = (400, 403, 422)
ABANDONED_AFTER = timedelta(minutes=15)
"""Until then, Secrets that no Record names may be those that another site is about to enter."""


def owner(service: NodeService) -> Json:
    """A service has no workflow, so Kubernetes clears up after it."""
    kind = service.KIND
    return {"apiVersion": kind.api_version, "kind": kind.name, "name": service.name, "uid": service.metadata.uid}


async def store(kube: Kube, service: NodeService, commit: str, archive: bytes) -> Checkout:
    pieces, name = revisions.split(archive), f"temper-checkout-{uuid4().hex[:16]}"
    checkout = Checkout(body=body_of(service.spec), commit=commit, name=name, pieces=len(pieces))
    metadata = {"labels": {CHECKOUT_OF: service.metadata.uid}, "ownerReferences": [owner(service)]}
    try:
        await revisions.store_pieces(kube, service.namespace, revisions.names_of(checkout), pieces, metadata)
    except KubeError as error:
        if error.status not in REFUSED:
            raise
        for secret in await _secrets_of(kube, service):
            if secret.name in revisions.names_of(checkout):
                await kube.delete(secret)
        # The name differs with each attempt, and the same fault must cause no write.
        message = f"Kubernetes refuses the Secrets for its files: {re.sub(rf'{name}-[0-9]+', '…', str(error))}."
        raise Polling(Reason.INPUT_INVALID, message, "Look at the namespace's quota and admission policies.") from None
    return checkout


async def is_whole(kube: Kube, service: NodeService, checkout: Checkout) -> bool:
    """Not after a restore, since a backup leaves out what can be fetched again."""
    return {secret.name for secret in await _secrets_of(kube, service)}.issuperset(revisions.names_of(checkout))


async def sweep(kube: Kube, service: NodeService, kept: Checkout | None, known: list[Checkout]) -> None:
    """Deletes all but `kept`: at once if it is among `known`, and else when it has been abandoned."""
    spent = {name for checkout in known for name in revisions.names_of(checkout)}
    for secret in await _secrets_of(kube, service):
        is_old = (secret.metadata.creation_timestamp or now()) < now() - ABANDONED_AFTER
        if (secret.name in spent or is_old) and not (kept and secret.name in revisions.names_of(kept)):
            await kube.delete(secret)


async def _secrets_of(kube: Kube, service: NodeService) -> list[Secret]:
    labels = f"{CHECKOUT_OF}={service.metadata.uid}"
    items, _ = await kube.list_raw(Secret.KIND, service.namespace, labels=labels, only_metadata=True)
    return [parse(Secret, {"metadata": item["metadata"]}) for item in items]


async def filled(kube: Kube, namespace: str, revision: Revision) -> Revision:
    """The revision with the files of its services from Git, which a plan does without."""
    services = [
        service.model_copy(update={"archive": await _load(kube, namespace, service.name, service.checkout)})
        if service.checkout
        else service
        for service in revision.services
    ]
    return revision.model_copy(update={"services": services})


async def _load(kube: Kube, namespace: str, service: str, checkout: Checkout) -> bytes:
    pieces = []
    for name in revisions.names_of(checkout):
        if (secret := await kube.get(Secret, namespace, name)) is None:
            message = f"A worker has yet to fetch the files of NodeService {service} again."
            raise Polling(Reason.AWAITING_READING, message, "If this lasts, look at that service's status.")
        pieces.append(secret.value(revisions.KEY))
    return b"".join(pieces)
