"""Unpacks a service's files from Git, and shows Ansible the way to their roles, collections and plugins."""

from __future__ import annotations

import configparser
import contextlib
import os
import sys
import tarfile
from pathlib import Path

from .protocol import ARCHIVE, COLLECTIONS, REPOSITORY, ROLES, UNPACKED

_SYSTEM = {
    "ANSIBLE_ROLES_PATH": "/usr/share/ansible/roles:/etc/ansible/roles",
    "ANSIBLE_COLLECTIONS_PATH": "/usr/share/ansible/collections",
}
# The rest of a repository's ansible.cfg is about a person's own terminal, inventory and logins.
_SETTINGS = {
    "roles_path": "ANSIBLE_ROLES_PATH",
    "collections_path": "ANSIBLE_COLLECTIONS_PATH",
    "collections_paths": "ANSIBLE_COLLECTIONS_PATH",
    "library": "ANSIBLE_LIBRARY",
    "module_utils": "ANSIBLE_MODULE_UTILS",
    **{f"{kind}_plugins": f"ANSIBLE_{kind.upper()}_PLUGINS" for kind in ("action", "filter", "lookup", "test", "vars")},
}


def unpack(folder: Path, playbook: str) -> dict[str, str]:
    """Returns variables for Ansible's environment."""
    root = folder.resolve() / UNPACKED
    _extract(folder / ARCHIVE, root)
    (folder / ARCHIVE).unlink()
    repository = root / REPOSITORY
    beside = (repository / playbook).parent
    for name in ("group_vars", "host_vars"):  # as if the inventory were at the top of the repository
        if beside != repository and (repository / name).is_dir():
            (folder / name).symlink_to(repository / name)
    paths = _configured(repository)
    paths.setdefault("ANSIBLE_ROLES_PATH", []).extend([repository / ROLES, root / ROLES])
    collections = [beside / COLLECTIONS, repository / COLLECTIONS, root / COLLECTIONS]
    paths.setdefault("ANSIBLE_COLLECTIONS_PATH", []).extend(collections)
    return {
        name: os.pathsep.join(filter(None, [*map(str, own), os.environ.get(name, _SYSTEM.get(name))]))
        for name, own in paths.items()
    }


def _extract(file: Path, root: Path) -> None:
    """By hand, since Python has a safe filter only from 3.11.4 on."""
    links = []
    with tarfile.open(file) as archive:
        for member in archive:
            path = root / member.name
            _require_within(root, path)
            path.parent.mkdir(parents=True, exist_ok=True)
            if member.isdir():
                path.mkdir(exist_ok=True)
            elif member.issym():
                path.symlink_to(member.linkname)
                links.append(path)
            elif member.isfile() and (content := archive.extractfile(member)):
                path.write_bytes(content.read())
                path.chmod(0o755 if member.mode & 0o100 else 0o644)
    for link in links:
        _require_within(root, link)


def _require_within(root: Path, path: Path) -> None:
    if not Path(os.path.realpath(path)).is_relative_to(root):
        sys.exit(f"The files from Git lead out of their folder, at {path.name!r}")


def _configured(repository: Path) -> dict[str, list[Path]]:
    config = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=(";",))
    with contextlib.suppress(configparser.Error, UnicodeError):
        config.read(repository / "ansible.cfg", encoding="utf-8")
    paths: dict[str, list[Path]] = {}
    for setting, name in _SETTINGS.items():
        for entry in filter(None, config.get("defaults", setting, fallback="").split(":")):
            if (path := Path(os.path.realpath(repository / entry.strip()))).is_relative_to(repository):
                paths.setdefault(name, []).append(path)
    return paths
