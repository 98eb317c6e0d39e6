"""Tells what kind of file one is, and reads it."""

import codecs
import sys
from collections.abc import Iterator
from pathlib import Path

import charset_normalizer

from temper.importers.findings import Finding, Findings, Level, Place, Unreadable
from temper.importers.read_table import NO_HEADER, records, separator_of, text_rows
from temper.importers.read_yaml import documents
from temper.importers.source import Field, Origin

MAX_BYTES = 128 * 2**20
STDIN = "-"
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252"]


def read(file: str, findings: Findings) -> Iterator[Field]:
    """A table's rows, or a manifest's documents."""
    try:
        yield from _parse("stdin" if file == STDIN else file, _load(file), findings)
    except Unreadable as error:
        findings.add(error.finding)


def _load(file: str) -> bytes:
    try:
        with sys.stdin.buffer if file == STDIN else Path(file).open("rb") as stream:
            saved = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise Unreadable(Place(file), f"{error.strerror}.") from None
    if len(saved) > MAX_BYTES:
        raise Unreadable(Place(file), f"It is larger than {MAX_BYTES >> 20} MiB. Split it.")
    return saved


def _parse(file: str, saved: bytes, findings: Findings) -> Iterator[Field]:
    if saved.startswith(b"PK\x03\x04"):
        from temper.importers.read_workbook import workbook_records

        yield from workbook_records(file, saved, findings)
        return
    if saved.startswith(b"\xd0\xcf\x11\xe0"):
        raise Unreadable(Place(file), "It is an old or an encrypted workbook. Save it as plain xlsx, or as CSV.")
    text, suffix = _decode(file, saved, findings), Path(file).suffix.lower()
    if not text.strip():
        findings.add(Finding(Level.SKIPPED, Place(file), "It is empty."))
    elif suffix in (".csv", ".tsv") or (suffix not in (".yaml", ".yml", ".json") and _is_table(text)):
        rows = records(file, text_rows(file, text), findings)
        if rows is None:
            raise Unreadable(Place(file), NO_HEADER)
        yield from rows
    else:
        yield from (Field(raw, Origin(findings, file)) for raw in documents(file, text))


def _is_table(text: str) -> bool:
    return "apiVersion" not in text and separator_of(text) is not None


def _decode(file: str, saved: bytes, findings: Findings) -> str:
    # Passwords look like noise, so no encoding may be turned down, or preferred, for how the text looks.
    found = charset_normalizer.from_bytes(saved, cp_isolation=_ENCODINGS, threshold=1000, preemptive_behaviour=False)
    readings = {name: each for each in found for name in each.could_be_from_charset}
    encoding = next((name for name in _ENCODINGS if name in readings), None)
    if encoding is None or "\0" in (text := str(readings[encoding])):
        raise Unreadable(Place(file), "It is not text in UTF-8, Windows-1252, or UTF-16 with a BOM. Save it as UTF-8.")
    if encoding == "cp1252":
        if saved.startswith(codecs.BOM_UTF8):
            raise Unreadable(Place(file), "It mixes UTF-8 with another encoding. Save it as UTF-8.")
        findings.add(Finding(Level.NOTE, Place(file), "It is not UTF-8, and is read as Windows-1252."))
    return text.removeprefix("\ufeff")
