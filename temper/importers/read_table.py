"""Finds a rack list's header among a sheet's rows, and gives each row below it as a mapping by column."""

import csv
import io
import itertools
import re
from collections.abc import Iterator

from temper.importers.findings import Finding, Findings, Level, Place, Unreadable
from temper.importers.source import Field, Origin, Raw
from temper.importers.titles import COLUMNS, NO_SERIAL, Titles, bare

Row = list[Raw]

MAX_ROWS = 500_000
MAX_COLUMNS = 1000
MAX_CELLS = 20_000_000
HEADER_WITHIN = 100
_WILL_DO = {"name": {"name", "serial"}, "bmc_address": {"bmc_address"}}

NO_HEADER = (
    f"None of its first {HEADER_WITHIN} rows is a header with the columns name and bmc_address. "
    "If yours have other titles, give each as --map 'TITLE=name' and --map 'TITLE=bmc_address'."
)


def _text(cell: Raw) -> str:
    return cell.value.strip() if isinstance(cell.value, str) else ""


def separator_of(text: str, titles: Titles) -> tuple[str, bool] | None:
    """The separator that splits some line into the most known titles, and whether a space follows it."""
    lines = re.split(r"\r\n?|\n", text[: 2**18])[:HEADER_WITHIN]
    splits = ((line.split(candidate)[:MAX_COLUMNS], candidate) for line in lines for candidate in ",;\t|")
    header, separator = max(splits, key=lambda split: titles.known(split[0]))
    return (separator, all(title.startswith(" ") for title in header[1:])) if titles.known(header) > 1 else None


def text_rows(file: str, text: str, titles: Titles) -> Iterator[Row]:
    found = separator_of(text, titles)
    if found is None:
        raise Unreadable(Place(file), NO_HEADER)
    check_size(file, sum(1 for _ in re.finditer(r"\w[^\r\n]*", text)), sum(map(text.count, (found[0], "\n", "\r"))))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=found[0], skipinitialspace=found[1], strict=True)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield [Raw(_unwrapped(cell), number) for cell in cells] if any(cells) else []
    except csv.Error:
        message = 'A quote is not closed, or a cell is too long. Put a cell in quotes, and double each " within it.'
        raise Unreadable(Place(file, number + 1, "row"), message) from None


def _unwrapped(cell: str) -> str:
    """="007" is how exports keep a spreadsheet from making a number of it."""
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') and cell.count('"') == 2 else cell


def check_size(file: str, filled_rows: int, cells: int) -> None:
    if filled_rows > MAX_ROWS:
        raise Unreadable(Place(file), f"It has more than {MAX_ROWS:,} rows. Split it.")
    if cells > MAX_CELLS:
        raise Unreadable(Place(file), f"It has more than {MAX_CELLS:,} cells, with the empty ones. Split it.")


def records(file: str, rows: Iterator[Row], findings: Findings, titles: Titles) -> list[Field] | None:
    """The rows below the header, or None if there is no header."""
    top = list(itertools.islice(rows, HEADER_WITHIN))
    header = max(top, key=lambda row: titles.known(map(_text, row[:MAX_COLUMNS])), default=[])
    written = [_text(cell) for cell in header]
    if titles.known(written[:MAX_COLUMNS]) < 2:
        return None

    def say(level: Level, row: Row, message: str, column: str = "") -> None:
        findings.add(Finding(level, Place(file, row[0].line, "row", path=column), message))

    if len(header) > MAX_COLUMNS:
        raise Unreadable(Place(file), f"It has more than {MAX_COLUMNS:,} columns.")
    keys, as_labels = [], titles.label_columns(written)
    labels: dict[str, str] = {}
    for index, (title, column) in enumerate(zip(written, titles.columns(written), strict=True)):
        key = column or as_labels.get(index, str(index))
        label = f"column {_letters(index)}" + (f" ({title})" if title else "")
        if key in labels:
            say(Level.ERROR, header, f"It means the same as {labels[key]}. Remove or rename one.", label)
            return []
        keys.append(key)
        labels[key] = label
    if absent := titles.absent_from(written):
        say(Level.ERROR, header, f"The header has no title {absent[0]!r}. Correct the --map or --label that names it.")
        return []
    if missing := [column for column in ("name", "bmc_address") if not labels.keys() & _WILL_DO[column]]:
        cure = " ".join(f"--map 'TITLE={column}'" for column in missing)
        say(Level.ERROR, header, f"The header lacks the column {' and '.join(missing)}. Add it, or give {cure}.")
        return []
    if "name" not in labels:
        say(Level.NOTE, header, "There is no column name, so each Host is named for this one.", labels["serial"])

    places = {column: f"column {column}" for column in COLUMNS} | {"name": labels.get("serial", "")} | labels
    places |= {key: labels[keys[index]] for index, key in as_labels.items()}
    origin = Origin(findings, file, "row", columns=places)
    found, bare_titles = [], list(map(bare, written))
    for row in itertools.chain(top, rows):
        texts = [_text(cell) for cell in row]
        if not any(texts) or all(
            bare(text) == title for text, title in itertools.zip_longest(texts, bare_titles, fillvalue="")
        ):
            continue
        if row[0].line < header[0].line:
            say(Level.NOTE, row, "It is above the header, and is passed over.")
        elif texts[0].startswith("#") and (keys[0] == "name" or not any(texts[1:])):
            say(Level.NOTE, row, "It is a comment, and is passed over.")
        elif any(texts[len(keys) :]):
            message = "It lies beyond the header. Give it a title, or quote the cell that holds a separator."
            say(Level.ERROR, row, message, f"column {_letters(max(i for i, text in enumerate(texts) if text))}")
        else:
            cells = {key: cell for key, cell, text in zip(keys, row, texts, strict=False) if text}
            cells |= {key: cells[keys[index]] for index, key in as_labels.items() if keys[index] in cells}
            if "serial" in cells and _text(cells["serial"]).casefold() in NO_SERIAL:
                del cells["serial"]
            if "name" not in labels and "serial" in cells:
                cells["name"] = cells["serial"]
            found.append(Field(Raw(cells, row[0].line), origin))
        check_size(file, len(found), 0)
    return found


def _letters(index: int) -> str:
    return (_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)
