"""Printing."""

import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

FORMULA_SIGNS = "=+-@\uff1d\uff0b\uff0d\uff20"  # and their full-width forms


def console(*, wide: bool = False) -> "Console":
    """It interprets nothing: much of what it prints comes from servers and users. `wide` never cuts a row."""
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True, width=10_000 if wide else None)


def say(text: str, *, indent: int = 0, style: str | None = None) -> None:
    """One line, which cannot steer the terminal. Only a terminal gets the style, and no colour under NO_COLOR."""
    line = " " * indent + "".join(char if char.isprintable() else " " for char in text).rstrip()
    if style and sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        console().print(line, style=style)
    else:
        print(line, flush=True)


def aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) for row in rows]


def print_table(titles: list[str], rows: list[list[str]]) -> None:
    for line in aligned([titles, *([cell.strip() or "-" for cell in row] for row in rows)]):
        say(line)


def print_csv(rows: list[list[str]]) -> None:
    """A spreadsheet would run a cell that begins like a formula, and much here is what a BMC has said."""
    import csv

    def as_text(cell: str) -> str:
        cell = "".join(char if char.isprintable() else " " for char in cell)
        return f"'{cell}" if cell.lstrip().startswith(tuple(FORMULA_SIGNS)) else cell

    # All are quoted, or a spreadsheet that splits at semicolons would find a new cell inside one.
    csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(map(as_text, row) for row in rows)


def print_data(data: object, output: str) -> None:
    """Both formats escape all that is not printable ASCII."""
    import json

    import yaml

    print(json.dumps(data, indent=2) if output == "json" else yaml.safe_dump(data, sort_keys=False).strip(), flush=True)


def print_output(plays: list[tuple[str, str]]) -> None:
    """Prints Ansible's output, with a heading for each play. What a machine said must not steer the terminal."""
    if not plays:
        print("No play has ended yet.")
    for heading, text in plays:
        say(f"=== {heading} ===")
        print("".join(char if char.isprintable() or char in "\n\t" else " " for char in text).strip("\n"), end="\n\n")
