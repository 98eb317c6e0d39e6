"""Reads users' Secrets, and says clearly what is wrong with one without ever quoting it."""

import base64
import json
from collections.abc import Callable, Iterable
from typing import TypeVar

from temper.api.core import Secret
from temper.api.fields import SecretKeyRef, SecretRef
from temper.api.problems import Reason, Waiting
from temper.clients.kubernetes import Kube

T = TypeVar("T")


async def get_secret(kube: Kube, namespace: str, ref: SecretRef) -> Secret:
    if secret := await kube.get(Secret, namespace, ref.name):
        return secret
    raise Waiting(Reason.SECRET_MISSING, f"Secret {ref.name} does not exist in {namespace}.", "Create it.")


def value_of(secret: Secret, key: str, read: Callable[[bytes], T]) -> T:
    """A ValueError from `read` completes the sentence "The key ..."."""
    if not secret.value(key).strip():
        raise Waiting(Reason.SECRET_INVALID, f"Secret {secret.name} has no value for the key {key}.", "Add it.")
    try:
        return read(secret.value(key))
    except ValueError as error:
        raise Waiting(Reason.SECRET_INVALID, f"Secret {secret.name}: the key {key} {error}.", "Correct it.") from None


async def read_value(kube: Kube, namespace: str, ref: SecretKeyRef, usual_key: str, read: Callable[[bytes], T]) -> T:
    return value_of(await get_secret(kube, namespace, ref), ref.key or usual_key, read)


def spellings_of(secret: bytes) -> set[str]:
    """The ways in which a system that was shown it may quote it."""
    text = secret.decode(errors="replace")
    return {text, json.dumps(text)[1:-1], base64.b64encode(secret).decode()}


def redacted(text: str, spellings: Iterable[str]) -> str:
    for spelling in sorted(spellings, key=len, reverse=True):
        text = text.replace(spelling, "***")
    return text
