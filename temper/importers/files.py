"""Tells what kind of file one is, and reads it."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from temper.importers.findings import Finding, Findings, Level, Place, Unreadable
from temper.importers.read_table import NO_HEADER, records, separator_of, text_rows
from temper.importers.read_yaml import documents
from temper.importers.source import Field, Origin
from temper.importers.titles import Titles

MAX_BYTES = 128 * 2**20
STDIN = "-"
_NOT_TEXT = 'It is not text in UTF-8 or UTF-16. Save it as UTF-8, which Excel calls "CSV UTF-8".'


def read(file: str, findings: Findings, titles: Titles) -> Iterator[Field]:
    """A table's rows, or a manifest's documents."""
    try:
        yield from _parse("stdin" if file == STDIN else file, _load(file), findings, titles)
    except Unreadable as error:
        findings.add(error.finding)


def manifests_in(file: str) -> Iterator[tuple[Place, object]]:
    """Each document, as kubectl would read it."""
    name = "stdin" if file == STDIN else file
    for raw in documents(name, _decode(name, _load(file))):
        yield Place(name, raw.line), Field(raw, Origin(Findings(), name)).take_json()


def _load(file: str) -> bytes:
    try:
        with sys.stdin.buffer if file == STDIN else Path(file).open("rb") as stream:
            saved = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise Unreadable(Place(file), f"{error.strerror}.") from None
    if len(saved) > MAX_BYTES:
        raise Unreadable(Place(file), f"It is larger than {MAX_BYTES >> 20} MiB. Split it.")
    return saved


def _parse(file: str, saved: bytes, findings: Findings, titles: Titles) -> Iterator[Field]:
    if saved.startswith(b"PK\x03\x04"):
        from temper.importers.read_workbook import workbook_records

        yield from workbook_records(file, saved, findings, titles)
        return
    if saved.startswith(b"\xd0\xcf\x11\xe0"):
        raise Unreadable(Place(file), "It is an old or an encrypted workbook. Save it as plain xlsx, or as CSV.")
    text, suffix = _decode(file, saved), Path(file).suffix.lower()
    if not text.strip():
        findings.add(Finding(Level.SKIPPED, Place(file), "It is empty."))
    elif suffix in (".csv", ".tsv") or (suffix not in (".yaml", ".yml", ".json") and _is_table(text, titles)):
        rows = records(file, text_rows(file, text, titles), findings, titles)
        if rows is None:
            raise Unreadable(Place(file), NO_HEADER)
        yield from rows
    else:
        yield from (Field(raw, Origin(findings, file)) for raw in documents(file, text))


def _is_table(text: str, titles: Titles) -> bool:
    return "apiVersion" not in text and separator_of(text, titles) is not None


def _decode(file: str, saved: bytes) -> str:
    """Only Unicode: the bytes do not tell one code page from another, and a wrong guess would alter a password."""
    try:
        text = saved.decode(json.detect_encoding(saved))
    except UnicodeDecodeError as error:
        raise Unreadable(Place(file, error.object.count(b"\n", 0, error.start) + 1), _NOT_TEXT) from None
    if "\0" in text:
        raise Unreadable(Place(file), _NOT_TEXT)
    return text
