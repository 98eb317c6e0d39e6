"""Keeps revisions in Secrets, since they hold what came from Secrets."""

import asyncio
import base64
import gzip
import zlib
from uuid import uuid4

from pydantic import ValidationError

from temper.api.base import GROUP, MOVE, SET, Json
from temper.api.core import Secret
from temper.api.problems import Polling, Reason
from temper.clients.kubernetes import Kube, Unreadable, path_of
from temper.state.fleet_record import StoredRevision
from temper.state.revision import Revision
from temper.state.service_record import Checkout

SECRET_TYPE = f"{GROUP}/revision"
PIECE_BYTES = 900 * 1024  # a Secret holds 1 MiB
KEY = "piece"


def pack(revision: Revision) -> tuple[StoredRevision, list[bytes]]:
    """Separate from `store`, so that a Record can name the Secrets before they exist, and none is left behind."""
    packed = gzip.compress(revision.model_dump_json(exclude_none=True).encode())
    pieces = split(packed)
    return StoredRevision(name=f"temper-revision-{uuid4().hex[:16]}", pieces=len(pieces)), pieces


def split(packed: bytes) -> list[bytes]:
    return [packed[start : start + PIECE_BYTES] for start in range(0, len(packed), PIECE_BYTES)]


def names_of(stored: StoredRevision | Checkout) -> list[str]:
    return [f"{stored.name}-{number}" for number in range(stored.pieces)]


async def store(kube: Kube, namespace: str, node_set: str, stored: StoredRevision, pieces: list[bytes]) -> None:
    await store_pieces(kube, namespace, names_of(stored), pieces, {"labels": {SET: node_set, MOVE: ""}})


async def store_pieces(kube: Kube, namespace: str, names: list[str], pieces: list[bytes], metadata: Json) -> None:
    for name, piece in zip(names, pieces, strict=True):
        secret = {
            "metadata": {"name": name, **metadata},
            "type": SECRET_TYPE,
            "immutable": True,
            "data": {KEY: base64.b64encode(piece).decode()},
        }
        await kube.request("POST", path_of(Secret.KIND, namespace), secret)


async def load(kube: Kube, namespace: str, stored: StoredRevision) -> Revision:
    packed = b""
    for name in names_of(stored):
        if (secret := await kube.get(Secret, namespace, name)) is None:
            message = f"Secret {name}, which holds a rollout's frozen inputs, is gone."
            raise Polling(Reason.SECRET_MISSING, message, "Restore it, or roll the set out anew.")
        packed += secret.value(KEY)
    return await asyncio.to_thread(unpack, stored, packed)


def unpack(stored: StoredRevision, packed: bytes) -> Revision:
    try:
        return Revision.model_validate_json(gzip.decompress(packed))
    except (ValidationError, OSError, EOFError, zlib.error):
        raise Unreadable(f"the revision in Secret {stored.name}-0") from None


async def delete(kube: Kube, namespace: str, stored: StoredRevision) -> None:
    for name in names_of(stored):
        if secret := await kube.get(Secret, namespace, name):
            await kube.delete(secret)
