"""Digests the roles and playbooks that a service takes from the worker's disk. It looks where Ansible does."""

import contextlib
import functools
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from temper.api.base import digest
from temper.api.node_service import NodeServiceSpec
from temper.drivers.ansible.references import Reference, references_in
from temper.state.service_record import Reading

MAX_FILES = 20_000
MAX_BYTES = 2**30
MAX_YAML = 2**20
_YAML = ("", ".yml", ".yaml", ".json")
_BESIDE_A_PLAYBOOK = ("group_vars", "host_vars", "library", "module_utils", "*_plugins", "files", "templates", "vars")
_SEARCHED_FOR_A_FILE = ("", "files", "templates", "vars", "tasks")
# Left by editors, Python and version control; and `..data`, where a Kubernetes volume repeats its files.
_LITTER = (".git", "__pycache__", "*.retry", ".*.sw?", "*~", "..*")


class SearchPaths(NamedTuple):
    roles: list[Path]
    collections: list[Path]


@functools.cache
def search_paths(environment: tuple[tuple[str, str], ...]) -> SearchPaths:
    """Ansible is asked, since /etc/ansible/ansible.cfg may set them."""
    command = ["ansible-config", "dump", "--format=json"]
    with tempfile.TemporaryDirectory() as home:  # as empty as a play's
        variables = dict(environment) | {"HOME": home, "LC_ALL": "C.UTF-8"}
        printed = subprocess.check_output(
            command, cwd=home, env=variables, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
    settings = {entry.get("name"): entry.get("value") for entry in json.loads(printed)}
    roles, collections = (
        [Path(path) for path in paths if path and not path.startswith(home)]
        for paths in (settings["DEFAULT_ROLES_PATH"], [*settings["COLLECTIONS_PATHS"], *sys.path])
    )
    roots = [path if path.name == "ansible_collections" else path / "ansible_collections" for path in collections]
    return SearchPaths(roles, roots)


def references_of(service: NodeServiceSpec) -> list[Reference]:
    if service.role:
        return [Reference("role", service.role, needed=True, alone=True)]
    if service.playbook:
        return [Reference("playbook", service.playbook, needed=True)]
    # A playbook's text has no folder of its own, so a file that it names is installed only if the path is absolute.
    found = references_in(service.playbook_contents or "")
    return [
        reference
        for reference in found
        if reference.kind in ("role", "playbook")
        or reference.name[0] == "/"
        or (reference.kind == "tasks" and reference.computed)
    ]


def read_installed(references: list[Reference], paths: SearchPaths) -> Reading:
    survey = _Survey(paths)
    try:
        for reference in references:
            survey.follow(reference, _Place())
    except (_TooLarge, RecursionError):
        return Reading(doubt=f"it has more than {MAX_FILES} files, or {MAX_BYTES // 2**30} GiB")
    except OSError as error:
        return Reading(doubt=f"the worker cannot read {error.filename}: {error.strerror}")
    return Reading(content=digest(survey.files), missing=survey.missing, doubt=survey.doubt)


class _TooLarge(Exception):
    pass


class _Place(NamedTuple):
    """Where a reference stands."""

    folder: Path | None = None
    playbook_folder: Path | None = None
    role: Path | None = None
    collections: tuple[str, ...] = ()


class _Survey:
    def __init__(self, paths: SearchPaths) -> None:
        self._paths = paths
        self._seen: set[tuple[str, str]] = set()
        self._bytes = 0
        self.files: dict[str, str] = {}
        self.missing: str | None = None
        self.doubt: str | None = None

    def follow(self, reference: Reference, place: _Place) -> None:
        if reference.computed:
            self._follow_computed(reference, place)
            return
        found = next(self._candidates(reference, place), None)
        if found is None and reference.needed:
            self.missing = self.missing or f"the {reference.kind} {reference.name}"
        elif found is None and reference.kind == "role" and place.role is None:
            self.doubt = self.doubt or f"it includes the role {reference.name}, which is not installed"
        elif found and reference.kind == "role":
            self._add_role(found, place._replace(collections=reference.collections + place.collections))
        elif found and reference.kind == "playbook":
            self._add_playbook(found)
        elif found and reference.kind == "tasks":
            self._add_yaml(found, place._replace(collections=reference.collections + place.collections))
        elif found:
            self._add(found)

    def _follow_computed(self, reference: Reference, place: _Place) -> None:
        """A role counts whole, and so do the folders of files beside a playbook."""
        if place.role and reference.kind in ("tasks", "file") and not reference.name.startswith("/"):
            return
        if place.folder and reference.name.startswith("{{ playbook_dir }}/") and place.playbook_folder:
            name = reference.name.replace("{{ playbook_dir }}", str(place.playbook_folder))
            self.follow(reference._replace(name=name), place._replace(folder=None))
        elif reference.kind != "file" or reference.name.startswith("/"):
            self.doubt = self.doubt or f"it works out the name {reference.name} only as it runs"

    def _candidates(self, reference: Reference, place: _Place) -> Iterator[Path]:
        name = reference.name
        near = [folder for folder in (place.folder, place.role, place.playbook_folder) if folder] or [Path("/")] * (
            name[0] == "/"
        )
        if reference.kind == "role":
            full_names = [name, *(f"{collection}.{name}" for collection in reference.collections + place.collections)]
            paths = [path for full_name in full_names for path in self._in_collection(full_name, "roles")]
            beside = [place.playbook_folder / "roles"] if place.playbook_folder else []
            siblings = [place.role.parent] if place.role else []
            paths += [folder / name for folder in (*beside, *self._paths.roles, *siblings, *near)]
            # Ansible takes any folder for a role, and then runs nothing.
            return (path for path in paths if path.is_dir() and (not reference.alone or _does_something(path)))
        if reference.kind == "playbook":
            paths = [Path(f"{stem}{end}") for stem in self._in_collection(name, "playbooks") for end in _YAML]
            return filter(Path.is_file, [*paths, *(folder / name for folder in near)])
        return filter(Path.exists, (folder / inner / name for folder in near for inner in _SEARCHED_FOR_A_FILE))

    def _in_collection(self, name: str, folder: str) -> list[Path]:
        words = name.split(".")
        if len(words) < 3 or "/" in name:
            return []
        installed = [path for root in self._paths.collections if (path := root.joinpath(*words[:2])).is_dir()]
        return [collection.joinpath(folder, *words[2:]) for collection in installed[:1]]

    def _enter_collection_of(self, path: Path) -> tuple[str, ...]:
        """Its own modules and filters are part of what runs. Returns its name."""
        for folder in path.parents:
            if folder.parent.parent.name == "ansible_collections":
                self._add(folder / "plugins")
                return (f"{folder.parent.name}.{folder.name}",)
        return ()

    def _add_role(self, role: Path, place: _Place) -> None:
        if not self._is_new("role", role):
            return
        self._add(role)
        meta = [file for end in _YAML if (file := role / f"meta/main{end}").is_file()]
        place = place._replace(role=role, collections=self._enter_collection_of(role) + place.collections)
        for file in meta:
            self._add_yaml(file, place, always_read=True)
        for file in (*self._files_in(role / "tasks", ()), *self._files_in(role / "handlers", ())):
            self._add_yaml(file, place)

    def _add_playbook(self, file: Path) -> None:
        for pattern in _BESIDE_A_PLAYBOOK:
            for folder in file.parent.glob(pattern):
                self._add(folder)
        place = _Place(playbook_folder=file.parent, collections=self._enter_collection_of(file))
        self._add_yaml(file, place, always_read=True)

    def _add_yaml(self, file: Path, place: _Place, *, always_read: bool = False) -> None:
        self._add(file)
        if not (file.is_file() and self._is_new("yaml", file)):
            return
        if file.stat().st_size > MAX_YAML:
            self.doubt = self.doubt or f"{file} has more than {MAX_YAML // 2**20} MiB"
            return
        for reference in references_in(file.read_bytes()):
            needed = reference.needed and always_read  # a file of tasks may be one that no play includes
            self.follow(reference._replace(needed=needed), place._replace(folder=file.parent))

    def _is_new(self, read_as: str, path: Path) -> bool:
        key = read_as, os.path.realpath(path)
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    def _add(self, path: Path) -> None:
        for file in self._files_in(path, ()):
            with contextlib.suppress(FileNotFoundError):  # it is being replaced, which the next reading shows
                if (name := os.path.normpath(file)) in self.files:
                    continue
                stat = file.stat()
                self._bytes += stat.st_size
                if self._bytes > MAX_BYTES or len(self.files) >= MAX_FILES:
                    raise _TooLarge
                self.files[name] = _digest_of(file, stat.st_ino, stat.st_size, stat.st_ctime_ns)

    def _files_in(self, path: Path, above: tuple[str, ...]) -> Iterator[Path]:
        """`above` has the folders that led here, since a role's tests often link back to the role."""
        if path.is_file():
            yield path
        elif path.is_dir() and not any(Path(folder).is_relative_to(os.path.realpath(path)) for folder in above):
            for child in sorted(path.iterdir()):
                if not any(map(child.match, _LITTER)):
                    yield from self._files_in(child, (*above, os.path.realpath(path)))


def _does_something(role: Path) -> bool:
    return any((role / f"{part}/main{end}").exists() for part in ("tasks", "meta") for end in _YAML)


@functools.lru_cache(maxsize=4 * MAX_FILES)
def _digest_of(file: Path, *_version: int) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
