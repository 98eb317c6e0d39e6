"""Packs a checkout, with its requirements, for the player."""

import io
import os
import tarfile
from pathlib import Path

from temper.api.problems import Reason, Waiting

MAX_PACKED = 20 * 2**20
"""A Job's whole order may have 28 MiB."""
MAX_UNPACKED = 256 * 2**20
"""A play keeps its files in memory."""


def too_large(limit: str) -> Waiting:
    remedy = "Keep large files out of the repository, and put large collections where Ansible runs."
    return Waiting(Reason.INPUT_INVALID, f"The repository and its requirements have more than {limit}.", remedy)


def pack(root: Path) -> bytes:
    """`root` has a name that nobody can guess, so no link leads out of it and back in."""
    packed, size = io.BytesIO(), 0

    def checked(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        nonlocal size
        path = root / member.name
        if path.name == ".git":
            return None
        if member.issym() and not Path(os.path.realpath(path)).is_relative_to(root):
            message = f"The link {member.name.partition('/')[2]} leads out of the repository."
            raise Waiting(Reason.INPUT_INVALID, message, "Remove it.")
        if (size := size + member.size) > MAX_UNPACKED:
            raise too_large(f"{MAX_UNPACKED // 2**20} MiB")
        _require_small(packed)
        return member

    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=6) as archive:
        for folder in sorted(root.iterdir()):
            archive.add(folder, folder.name, filter=checked)
    _require_small(packed)
    return packed.getvalue()


def _require_small(packed: io.BytesIO) -> None:
    if packed.tell() > MAX_PACKED:
        raise too_large(f"{MAX_PACKED // 2**20} MiB, even compressed")
