"""The names of objects, for a person who is typing one or has mistyped it."""

import contextlib
import difflib
from collections.abc import Iterable

from temper.api.base import Kind
from temper.api.problems import UserError
from temper.clients.kubernetes import Kube, KubeError


async def names_in(kube: Kube, kind: Kind, namespace: str | None) -> list[str]:
    """Empty if the objects may not be listed, or their CRD is absent."""
    with contextlib.suppress(KubeError):
        return [raw["metadata"]["name"] for raw in (await kube.list_raw(kind, namespace, only_metadata=True))[0]]
    return []


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    return "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(typed, list(known), n=1))


async def no_such(kube: Kube, kind: Kind, namespace: str, name: str) -> UserError:
    missing = f"There is no {kind.name} {name} in the namespace {namespace}."
    with contextlib.suppress(KubeError):
        elsewhere, _ = await kube.list_raw(kind, fields=f"metadata.name={name}", only_metadata=True)
        if elsewhere:
            return UserError(f"{missing} Did you mean -n {elsewhere[0]['metadata']['namespace']}?")
    hint = did_you_mean(name, await names_in(kube, kind, namespace))
    return UserError(missing + (hint or f" See `kubectl get {kind.plural} -A`."))
