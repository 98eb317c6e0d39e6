"""Reads Ironic's database from outside, so that watching costs Ironic nothing."""

import contextlib
import sqlite3
from pathlib import Path

from temper.lab.folder import Folder


def path(folder: Folder) -> Path:
    return folder / "data/ironic/ironic.sqlite"


def turn_on_wal(folder: Folder) -> None:
    """Ironic's own code for turning on WAL mode has no effect on the file."""
    with contextlib.closing(sqlite3.connect(path(folder))) as connection:
        connection.execute("PRAGMA journal_mode=WAL")


class Nodes:
    def __init__(self, folder: Folder) -> None:
        self._connection = sqlite3.connect(f"{path(folder).as_uri()}?mode=ro", uri=True)

    def close(self) -> None:
        self._connection.close()

    def resting_in(self, state: str) -> set[str]:
        """The UUIDs of the unlocked nodes in that provision state."""
        query = "SELECT uuid FROM nodes WHERE provision_state = ? AND reservation IS NULL"
        return {uuid for (uuid,) in self._connection.execute(query, [state])}

    def errors(self) -> list[str]:
        query = "SELECT name, last_error FROM nodes WHERE last_error IS NOT NULL"
        return [f"{name}: {error}" for name, error in self._connection.execute(query)]
