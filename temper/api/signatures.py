"""Who gave a command. It leaves a signature on its object, and an admission policy refuses one in another's name."""

import contextlib
from datetime import datetime

from pydantic import AwareDatetime, Field, ValidationError

from temper.api.base import GROUP, REQUEST, Model, Object, digest
from temper.api.problems import one_line

SIGNED = f"{GROUP}/signed-"
"""Begins the key of each such annotation. Its value is the user's name, a line end, and a `Statement` as JSON."""
MAX_USER = 256
MAX_WHAT = 512


class Statement(Model):
    uid: str
    """Of the object. The policy lets any annotation be created with one, and nobody knows its UID by then."""
    time: AwareDatetime
    what: str = Field(max_length=MAX_WHAT)


class Signature(Statement):
    key: str
    by: str


def key_for(text: str) -> str:
    """A request's signature is named for the request's exact text, so it vouches for no other."""
    return SIGNED + digest(text)


def annotation_value(user: str, obj: Object, what: str, time: datetime) -> str:
    return f"{user}\n{Statement(uid=obj.metadata.uid or '', time=time, what=what[:MAX_WHAT]).model_dump_json()}"


def signature_keys(obj: Object) -> list[str]:
    return [key for key in obj.metadata.annotations if key.startswith(SIGNED)]


def signatures_on(obj: Object) -> list[Signature]:
    found = []
    for key in signature_keys(obj):
        user, _, text = obj.metadata.annotations[key].partition("\n")
        with contextlib.suppress(ValidationError):
            statement = Statement.model_validate_json(text)
            found.append(Signature(key=key, by=one_line(user)[:MAX_USER], **dict(statement)))
    own = (signature for signature in found if signature.uid == obj.metadata.uid)
    return sorted(own, key=lambda signature: signature.time)


def requester(obj: Object, claimed: str | None) -> str:
    """Who made the object's request. `claimed` is the name in the request itself, where a client may write any."""
    key = key_for(obj.metadata.annotations.get(REQUEST, ""))
    signed = (signature.by for signature in signatures_on(obj) if signature.key == key)
    return next(signed, f"{one_line(claimed or 'someone')[:64]} (unverified)")
