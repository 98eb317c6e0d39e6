"""The archive: gzip over a line that names the format, and then one JSON document."""

import base64
import gzip
import json
import os
import re
import tempfile
import zlib
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from pydantic import AwareDatetime, TypeAdapter, ValidationError

from temper.api.base import Json, Model
from temper.api.problems import UserError

VERSION = 1
MAX_BYTES = 512 * 2**20
"""The limit on the unpacked size. A machine with its Host and Records takes about 10 KiB."""
MIN_PASSPHRASE = 12
SALT_BYTES, NONCE_BYTES = 16, 12
_FIRST_LINE = re.compile(rb"temper-backup ([0-9]{1,9})\n")


@dataclass(frozen=True)
class Backup:
    created: datetime
    objects: list[Json]
    secrets: list[Json] | None = None
    """None if the Secrets were not asked for."""


class Archive(Model):
    created: AwareDatetime
    objects: list[Json]
    secrets: str | None = None
    """Base64 of the salt, the nonce, and the Secrets under AES-256-GCM."""

    def opened(self, passphrase: str | None) -> Backup:
        """Without a passphrase, the Secrets are left out."""
        if self.secrets is None or passphrase is None:
            return Backup(self.created, self.objects)
        try:
            sealed = base64.b64decode(self.secrets)
            salt, nonce = sealed[:SALT_BYTES], sealed[SALT_BYTES : SALT_BYTES + NONCE_BYTES]
            plain = _cipher(passphrase, salt).decrypt(nonce, sealed[SALT_BYTES + NONCE_BYTES :], _bound(self.objects))
            return Backup(self.created, self.objects, TypeAdapter(list[Json]).validate_json(plain))
        except (InvalidTag, ValueError):
            raise UserError("The passphrase is wrong, or the archive has been altered. Nothing was restored.") from None


def _cipher(passphrase: str, salt: bytes) -> AESGCM:
    return AESGCM(Scrypt(salt, length=32, n=2**17, r=8, p=1).derive(passphrase.encode()))


def _bound(objects: list[Json]) -> bytes:
    """The Secrets open only beside these very objects: an altered Host would send its password elsewhere."""
    return json.dumps(objects, sort_keys=True).encode()


def sealed(backup: Backup, passphrase: str | None) -> Archive:
    archive = Archive(created=backup.created, objects=backup.objects)
    if backup.secrets is not None:
        assert passphrase, "Secrets are never written in the clear"
        salt, nonce = os.urandom(SALT_BYTES), os.urandom(NONCE_BYTES)
        hidden = _cipher(passphrase, salt).encrypt(nonce, json.dumps(backup.secrets).encode(), _bound(backup.objects))
        archive.secrets = base64.b64encode(salt + nonce + hidden).decode()
    return archive


def check_destination(file: Path) -> None:
    if file.exists() and not file.is_file():
        raise UserError(f"{file} is not a plain file. Name the file that the archive is to be.")
    if not file.parent.is_dir():
        raise UserError(f"There is no folder {file.parent}. Create it first.")


def write(file: Path, archive: Archive) -> None:
    """An earlier archive of that name stays until this one is whole."""
    document = archive.model_dump_json().encode()
    if len(document) > MAX_BYTES:
        raise UserError(f"The archive would hold more than {MAX_BYTES >> 20} MiB. Back up one namespace at a time.")
    file = file.resolve()
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".temper-backup-") as folder:
        draft = Path(folder, "draft")
        draft.touch(mode=0o600)
        with draft.open("wb") as stream:
            stream.write(gzip.compress(b"temper-backup %d\n" % VERSION + document, compresslevel=6))
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)


def read(file: Path) -> Archive:
    damaged = UserError(f"{file} is damaged or cut short. Use another copy of it.")
    foreign = UserError(f"{file} is not an archive that `temper backup` wrote.")
    with file.open("rb") as packed, gzip.open(packed) as stream:
        if not packed.peek(2).startswith(b"\x1f\x8b"):
            raise foreign
        try:
            if (first := _FIRST_LINE.fullmatch(stream.readline(32))) is None:
                raise foreign
            if int(first[1]) != VERSION:
                raise UserError(
                    f"{file} has the format {int(first[1])}, and this release reads {VERSION}. "
                    "Restore it with the release that wrote it, or a newer one."
                )
            document = stream.read(MAX_BYTES + 1)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise damaged from None
    if len(document) > MAX_BYTES:
        raise UserError(f"{file} holds more than {MAX_BYTES >> 20} MiB, which no archive of Temper's does.")
    try:
        return Archive.model_validate_json(document)
    except ValidationError:
        raise damaged from None
