"""Reads manifests from files and folders, as kubectl finds them."""

from collections.abc import Iterator
from pathlib import Path

from temper.api.base import Json
from temper.api.problems import UserError
from temper.importers.files import STDIN, manifests_in
from temper.importers.findings import Unreadable

SUFFIXES = (".yaml", ".yml", ".json")
MAX_FILES = 20_000


def read_manifests(paths: list[str], *, recursive: bool) -> list[tuple[str, Json]]:
    """Each object, with the file and line that it is at."""
    files = [file for path in paths for file in _files_in(path, recursive=recursive)]
    if len(files) > MAX_FILES:
        raise UserError(f"These are more than {MAX_FILES:,} files. Name fewer.")
    try:
        return [
            found
            for file in files
            for place, document in manifests_in(file)
            for found in _objects(str(place), document)
        ]
    except Unreadable as error:
        raise UserError(f"{error.finding.place}: {error.finding.message}") from None


def _files_in(path: str, *, recursive: bool) -> list[str]:
    if path == STDIN or not Path(path).is_dir():
        return [path]
    inside = Path(path).rglob("*") if recursive else Path(path).iterdir()
    return sorted(str(file) for file in inside if file.suffix in SUFFIXES and file.is_file())


def _objects(place: str, document: object) -> Iterator[tuple[str, Json]]:
    if document is None:
        return
    if not (isinstance(document, dict) and all(isinstance(document.get(key), str) for key in ("apiVersion", "kind"))):
        raise UserError(f"{place}: This is no Kubernetes object, since it lacks apiVersion or kind.")
    if document["kind"] == "Kustomization" and document["apiVersion"].startswith("kustomize.config"):
        raise UserError(f"{place}: This is a kustomization. Run `kubectl kustomize DIR | temper diff -f -`.")
    if document["kind"].endswith("List") and isinstance(document.get("items"), list):
        for item in document["items"]:
            yield from _objects(place, item)
    else:
        yield place, document
