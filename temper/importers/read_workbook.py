"""The sheets of an xlsx workbook, as the text that a person sees in them."""

import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from xml.etree.ElementTree import iterparse

import openpyxl
from openpyxl.utils import range_boundaries
from openpyxl.xml.constants import SHEET_MAIN_NS

from temper.importers.findings import Finding, Findings, Level, Place, Unreadable
from temper.importers.read_table import NO_HEADER, Row, check_size, records
from temper.importers.source import Field, Raw
from temper.importers.titles import Titles

MAX_UNPACKED = 512 * 2**20
_ROW, _FORMULA, _MERGED = (f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("row", "f", "mergeCell"))


@dataclass
class _Survey:
    """What openpyxl does not tell of a sheet that it streams."""

    merged: dict[tuple[int, int], int] = field(default_factory=dict)
    """The last row of each merged range, by the row number and the column index of its first cell."""
    has_formulas: bool = False


def workbook_records(file: str, saved: bytes, findings: Findings, titles: Titles) -> list[Field]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of styles and extensions that openpyxl could not write back
            return _records(file, saved, findings, titles)
    except Unreadable:
        raise
    except Exception as error:  # openpyxl lets through whatever its parsers raise
        raise Unreadable(Place(file), "It is damaged, or no xlsx workbook. Save it as xlsx or CSV.") from error


def _records(file: str, saved: bytes, findings: Findings, titles: Titles) -> list[Field]:
    if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(saved)).infolist()) > MAX_UNPACKED:
        raise Unreadable(Place(file), f"It unpacks to more than {MAX_UNPACKED >> 20} MiB. Split it.")
    results, formulas = (
        openpyxl.load_workbook(io.BytesIO(saved), read_only=True, data_only=data_only) for data_only in (True, False)
    )
    found: list[Field] = []
    for sheet in results.worksheets:
        name = f"{file}, sheet {sheet.title}"
        if sheet.sheet_state != "visible":
            findings.add(Finding(Level.SKIPPED, Place(name), "It is hidden."))
        elif (listed := records(name, _rows(name, sheet, formulas[sheet.title]), findings, titles)) is not None:
            found += listed
        elif any(cell.value for row in _rows(name, sheet, formulas[sheet.title]) for cell in row):
            findings.add(Finding(Level.SKIPPED, Place(name), NO_HEADER))
    return found


def _survey(name: str, sheet: Any) -> _Survey:
    """Also refuses a sheet that is too large, before openpyxl takes many times as long to read it."""
    survey, filled_rows, cells = _Survey(), 0, 0
    with sheet._get_source() as source:
        for _, element in iterparse(source):  # load_workbook has refused XML that defines entities
            if element.tag == _ROW:
                filled_rows += any(len(cell) for cell in element)
                cells += len(element)
                check_size(name, filled_rows, cells)
                element.clear()
            elif element.tag == _FORMULA:
                survey.has_formulas = True
            elif element.tag == _MERGED:
                left, top, _, bottom = range_boundaries(element.attrib["ref"])
                if left and top and bottom:
                    survey.merged[top, left - 1] = bottom
    return survey


def _rows(name: str, sheet: Any, formulas: Any) -> Iterator[Row]:
    survey = _survey(name, sheet)
    for view in (sheet, formulas):
        view.reset_dimensions()  # some programs write wrong ones
    written = formulas.iter_rows(values_only=True) if survey.has_formulas else itertools.repeat(())
    spanning: dict[int, tuple[Raw, int]] = {}
    seen = 0
    for number, (cells, sources) in enumerate(zip(sheet.iter_rows(), written, strict=False), 1):
        seen += len(cells) + len(spanning) + 10
        check_size(name, 0, seen)  # the survey saw no empty cells, since the XML leaves them out
        row = [_cell(cell, number) for cell in cells]
        for index, source in enumerate(sources):
            if source is not None and cells[index].value is None and cells[index].data_type != "str":
                row[index] = Raw("=", number, flaw="is a formula with no result. Open the workbook, and save it")
        spanning = {index: span for index, span in spanning.items() if span[1] >= number}
        for index, (first, _) in spanning.items() if any(cell.value for cell in row) else ():
            row += [Raw(None, number)] * (index + 1 - len(row))
            row[index] = Raw(first.value, number, first.typed, first.flaw)
        spanning |= {i: (cell, last) for i, cell in enumerate(row) if (last := survey.merged.get((number, i)))}
        while row and row[-1].value is None:
            row.pop()
        yield row


def _cell(cell: Any, number: int) -> Raw:
    value = cell.value
    if cell.data_type == "e":
        return Raw(str(value), number, flaw="holds a formula's error")
    if value is None or isinstance(value, str):
        return Raw(value, number)
    if not isinstance(value, int | float):
        return Raw(str(value), number, flaw="is stored as a date or time. Format it as Text, and type it again")
    if not isinstance(value, bool) and 0 <= value < 1e15 and value == int(value):
        if re.fullmatch("00+", cell.number_format):
            return Raw(str(int(value)).zfill(len(cell.number_format)), number)
        value = int(value)
    return Raw(str(value), number, typed=True)
