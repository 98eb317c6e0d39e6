"""Finds a rack list's header among a sheet's rows, and gives each row below it as a mapping by column."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator

from temper.importers.findings import Finding, Findings, Level, Place, Unreadable
from temper.importers.source import Field, Origin, Raw

Row = list[Raw]

MAX_ROWS = 500_000
MAX_COLUMNS = 1000
MAX_CELLS = 20_000_000
HEADER_WITHIN = 100

# With their other names, among which are EKS Anywhere's. Case, spaces and punctuation do not count.
COLUMNS = {
    "name": ["hostname", "host"],
    "bmc_address": ["bmc_ip", "bmc", "bmc_url"],
    "bmc_port": ["redfish_port"],
    "bmc_protocol": ["bmc_scheme"],
    "bmc_system": ["bmc_system_id", "redfish_system_id"],
    "bmc_username": ["bmc_user"],
    "bmc_password": [],
    "bmc_secret": [],
    "bmc_ca_secret": [],
    "bmc_insecure": [],
    "boot_mac": ["mac", "mac_address"],
    "nics": [],
    "root_disk": ["disk"],
    "root_disk_serial": [],
    "root_disk_wwn": [],
    "site": [],
    "zone": [],
    "labels": [],
    "provisioned": [],
    "class": ["machine_class"],
    "network": [],
    "ip_address": ["ip"],
    "netmask": [],
    "gateway": [],
    "on_link": [],
    "nameservers": [],
    "vlan_id": ["vlan"],
}
REQUIRED = ("name", "bmc_address")
NO_HEADER = f"None of its first {HEADER_WITHIN} rows is a header with the columns {' and '.join(REQUIRED)}."


def _bare(title: str) -> str:
    return re.sub(r"[\W_]+", "", title.casefold())


_BY_TITLE = {_bare(title): column for column, others in COLUMNS.items() for title in (column, *others)}


def _text(cell: Raw) -> str:
    return cell.value.strip() if isinstance(cell.value, str) else ""


def _known(titles: Iterable[str]) -> int:
    return len({_BY_TITLE.get(_bare(title)) for title in titles} - {None})


def separator_of(text: str) -> tuple[str, bool] | None:
    """The separator that splits some line into the most known titles, and whether a space follows it."""
    lines = re.split(r"\r\n?|\n", text[: 2**18])[:HEADER_WITHIN]
    splits = ((line.split(candidate), candidate) for line in lines for candidate in ",;\t|")
    titles, separator = max(splits, key=lambda split: _known(split[0]))
    return (separator, all(title.startswith(" ") for title in titles[1:])) if _known(titles) > 1 else None


def text_rows(file: str, text: str) -> Iterator[Row]:
    found = separator_of(text)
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


def records(file: str, rows: Iterator[Row], findings: Findings) -> list[Field] | None:
    """The rows below the header, or None if there is no header."""
    top = list(itertools.islice(rows, HEADER_WITHIN))
    header = max(top, key=lambda row: _known(map(_text, row)), default=[])
    if _known(map(_text, header)) < 2:
        return None

    def say(level: Level, row: Row, message: str, column: str = "") -> None:
        findings.add(Finding(level, Place(file, row[0].line, "row", path=column), message))

    if len(header) > MAX_COLUMNS:
        raise Unreadable(Place(file), f"It has more than {MAX_COLUMNS:,} columns.")
    titles, keys = [_bare(_text(cell)) for cell in header], []
    labels: dict[str, str] = {}
    for index, cell in enumerate(header):
        key = _BY_TITLE.get(titles[index], str(index))
        label = f"column {_letters(index)}" + (f" ({_text(cell)})" if _text(cell) else "")
        if key in labels:
            say(Level.ERROR, header, f"It means the same as {labels[key]}. Remove or rename one.", label)
            return []
        keys.append(key)
        labels[key] = label
    if missing := [column for column in REQUIRED if column not in labels]:
        say(Level.ERROR, header, f"The header lacks the column {' and '.join(missing)}.")
        return []

    origin = Origin(findings, file, "row", columns={column: f"column {column}" for column in COLUMNS} | labels)
    found = []
    for row in itertools.chain(top, rows):
        texts = [_text(cell) for cell in row]
        if not any(texts) or all(
            _bare(text) == title for text, title in itertools.zip_longest(texts, titles, fillvalue="")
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
            found.append(Field(Raw(cells, row[0].line), origin))
        check_size(file, len(found), 0)
    return found


def _letters(index: int) -> str:
    return (_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)
