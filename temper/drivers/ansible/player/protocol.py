"""What the player is given, and what it prints."""

from __future__ import annotations

import base64
import dataclasses
import json
import zlib
from typing import Any

OUTPUT = "| "
"""Begins each line of Ansible's, so that no machine can print a result."""
RESULT = "result "
TASK = "task "
"""Begins the line that names the running task. An empty name says that the last one named is over."""
STOP_FILE = "stop"
JOB_FILE = "job"
"""Beside the order's parts: the UID of the Job that they were made for."""
JOB_VARIABLE = "TEMPER_JOB"
"""The UID of the Job that the pod belongs to."""
JUMPS = "jumps"
"""ssh's configuration for the jump hosts. It names the play's folder as `{folder}`."""
INVENTORY = "inventory.yml"
OUTSIDERS = "outsiders.yml"
"""The rest of the namespace's machines, by name alone."""
PLAYBOOK = "temper.yml"
ARCHIVE = "git.tar.gz"
UNPACKED = "git"
REPOSITORY, ROLES, COLLECTIONS = "repository", "roles", "collections"
"""The archive's folders: a commit's files, and what its requirements name."""
LAST_PLAY = "temper: the end"
_LINE = 4000


@dataclasses.dataclass
class Order:
    files: dict[str, str]
    """In base64, by their path in the play's folder."""
    arguments: list[str]
    limit: list[str]
    outsiders: list[str]
    secrets: list[str]
    seconds: float
    max_output: int
    max_message: int
    checked_out: str | None = None
    """The playbook's path in the repository, if there is an archive."""

    def pack(self) -> bytes:
        return zlib.compress(json.dumps(vars(self)).encode())

    @classmethod
    def unpack(cls, packed: bytes) -> Order:
        return cls(**json.loads(zlib.decompress(packed)))


def result_lines(result: dict[str, Any]) -> str:
    text = base64.b64encode(zlib.compress(json.dumps(result).encode())).decode()
    return "".join(f"{RESULT}{text[at : at + _LINE]}\n" for at in range(0, len(text), _LINE))


def read_result(printed: str) -> Any:
    """None unless it is all there."""
    text = "".join(line[len(RESULT) :] for line in printed.split("\n") if line.startswith(RESULT))
    try:
        return json.loads(zlib.decompress(base64.b64decode(text)))
    except (ValueError, zlib.error):
        return None


def read_task(printed: str) -> str | None:
    whole_lines = printed.split("\n")[:-1]
    return next((line[len(TASK) :] for line in reversed(whole_lines) if line.startswith(TASK)), None)


def last_bytes(text: str, count: int) -> str:
    return text.encode(errors="replace")[-count:].decode(errors="ignore")
