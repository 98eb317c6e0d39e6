"""One ISO serves every server: it has a blank file, which is filled in as the ISO streams out."""

import json
from collections.abc import Iterator
from pathlib import Path

import pycdlib
from pycdlib.pycdlibexception import PyCdlibException

from temper.api.problems import UserError

SLOT_PATH = "/TEMPER.JSN;1"
SLOT_BYTES = 32 * 2**10
CHUNK = 2**20


class BootIso:
    ROOM_FOR_CA = SLOT_BYTES // 2

    def __init__(self, path: Path) -> None:
        self._path = path
        self.size = path.stat().st_size
        try:
            with path.open("rb") as file:
                iso = pycdlib.PyCdlib()
                iso.open_fp(file)
                slot = iso.get_record(iso_path=SLOT_PATH)
                self._offset: int = slot.extent_location() * iso.logical_block_size
                fits = slot.get_data_length() == SLOT_BYTES
        except (PyCdlibException, OSError):
            fits = False
        if not fits:
            raise UserError(f"{path} is not a Temper boot ISO: it has no slot for settings. Correct --boot-iso.")

    def with_settings(self, settings: dict[str, str]) -> Iterator[bytes]:
        with self._path.open("rb") as file:
            while ahead := self._offset - file.tell():
                yield file.read(min(CHUNK, ahead))
            yield json.dumps(settings).encode().ljust(SLOT_BYTES)
            file.seek(self._offset + SLOT_BYTES)
            while chunk := file.read(CHUNK):
                yield chunk
