"""Signs a command with the name that Kubernetes knows its user by."""

import contextlib
from datetime import UTC, datetime
from uuid import uuid4

from temper.api.base import REQUEST, Json, Model, Object
from temper.api.signatures import annotation_value, key_for
from temper.clients.kubernetes import Kube, KubeError


async def signature(kube: Kube, obj: Object, what: str, subject: str | None = None) -> Json:
    """The annotation to add to `obj`. `what` is for the audit trail, such as "Paused it."."""
    return {key_for(subject or str(uuid4())): annotation_value(await kube.user(), obj, what, datetime.now(UTC))}


async def signed_request(kube: Kube, obj: Object, request: Model, what: str) -> Json:
    text = request.model_dump_json(exclude_none=True)
    return {REQUEST: text} | await signature(kube, obj, what, text)


async def sign(kube: Kube, obj: Object, what: str) -> None:
    """For a command whose own write could not carry the signature."""
    annotations = await signature(kube, obj, what)
    with contextlib.suppress(KubeError):  # the command has worked, and its user may have only the right to create
        await kube.patch(obj, {"metadata": {"annotations": annotations}}, if_unchanged=False)
