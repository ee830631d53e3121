"""Finds the table in a CSV or XLSX file, under whatever title and however its columns are spelled."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from itertools import islice
from typing import Any, Literal, NamedTuple

from ledger.amounts import OTHER_CURRENCY
from ledger.errors import Refused

MAX_FILE_BYTES = 1024 * 1024
MAX_UNPACKED_BYTES = 16 * 1024 * 1024
MAX_ROWS = 5000
_HEADER_WITHIN_ROWS = 50
_SEPARATORS = ",;\t|"
_TOTALS = re.compile(r"(grand |sub-?)?totals?:?|sum:?", re.IGNORECASE)
# A row of units, or the fence around a table that was copied from Markdown.
_NO_DATA = re.compile(r"[(\[]?(|[-–—]+|\$|us\$|usd|%)[)\]]?|```", re.IGNORECASE)
_MERGED_RANGE = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_MAX_COLUMNS = 100


class Uncomputed(NamedTuple):
    """A formula that was saved without its result, or with an error."""

    text: str


Cell = str | Decimal | date | Uncomputed
Grid = Iterable[tuple[int, list[Cell]]]


class Column(NamedTuple):
    name: str
    type: Literal["text", "number", "date"]
    spellings: tuple[str, ...] = ()


@dataclass
class Sheet:
    """`rows` pairs the row number that a spreadsheet shows with the cells that are not empty, by column name."""

    rows: list[tuple[int, dict[str, Cell]]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_sheet(content: bytes, columns: Sequence[Column]) -> Sheet:
    """The first of `columns` names each row and must be there, with at least one other."""
    if len(content) > MAX_FILE_BYTES:
        raise Refused(f"The file is over {MAX_FILE_BYTES // 2**20} MiB. Split it into several.", "file")
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise Refused("This is an old .xls file, or has a password. Save it as .xlsx or CSV UTF-8.", "file")
    grids = _worksheets(content) if content.startswith(b"PK\x03\x04") else _splits(content)
    tables = {title: sheet for title, grid in grids if (sheet := _table(grid, columns))}
    filled = {title: sheet for title, sheet in tables.items() if sheet.rows}
    if not tables:
        first, *others = (column.name for column in columns)
        raise Refused(f"No header row found. It needs the column {first} and any of: {', '.join(others)}.", "file")
    if not filled:
        raise Refused("There are no rows under the header.", "file")
    if len(filled) > 1:
        raise Refused(f"Several sheets hold such a table: {', '.join(filled)}. Keep one of them.", "file")
    return next(iter(filled.values()))


def _splits(content: bytes) -> Iterator[tuple[str, Grid]]:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Refused(f"Line {line} is not UTF-8 text. Save the file as CSV UTF-8, or as .xlsx.", "file") from None
    if "\0" in text:
        raise Refused("This is not UTF-8 text. Save the file as CSV UTF-8, or as .xlsx.", "file")
    for separator in _SEPARATORS:
        yield "", _records(text, separator)


def _records(text: str, separator: str) -> Grid:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for number, cells in enumerate(reader, 1):
            yield number, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise Refused(f"Line {reader.line_num} cannot be read: {error}. Is a quote left open?", "file") from None


def _worksheets(content: bytes) -> list[tuple[str, Grid]]:
    # Imported here because it takes a fifth of a second, and most servers never read a workbook.
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, warnings.catch_warnings(action="ignore"):
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise Refused("The workbook is too large. Copy the table into a new one.", "file")
            # Read-only mode, because the other makes an object for every cell of a merged range, however large.
            results, formulas = (
                openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=computed)
                for computed in (True, False)
            )
            return [
                (sheet.title, _cells(sheet, formulas[sheet.title], archive.read(sheet._worksheet_path)))  # type: ignore[attr-defined]
                for sheet in results.worksheets
                if sheet.sheet_state == "visible"
            ]
    except Refused:
        raise
    except Exception as error:
        raise Refused("This is not an .xlsx workbook, or it is damaged. Save it again as .xlsx.", "file") from error


def _cells(results: Any, formulas: Any, xml: bytes) -> Grid:
    from openpyxl.utils import range_boundaries

    # Some programs state a wrong size, which would cut the table short.
    results.reset_dimensions()
    formulas.reset_dimensions()
    rows: dict[int, list[Cell]] = {}
    for number, (computed, written) in enumerate(zip(results.rows, formulas.rows, strict=True), 1):
        cells = [_cell(*pair) for pair in islice(zip(computed, written, strict=True), _MAX_COLUMNS)]
        if any(cell != "" for cell in cells):
            rows[number] = cells
        if len(rows) > MAX_ROWS + _HEADER_WITHIN_ROWS:
            break
    for merged in _MERGED_RANGE.findall(xml)[:MAX_ROWS]:
        left, top, _, bottom = (edge or 1 for edge in range_boundaries(merged.decode()))
        if left <= len(rows.get(top, ())):
            for number in rows.keys() & range(top + 1, min(bottom, top + MAX_ROWS) + 1):
                rows[number] += [""] * (left - len(rows[number]))
                rows[number][left - 1] = rows[top][left - 1]
    return list(rows.items())


def _cell(computed: Any, written: Any) -> Cell:
    value = computed.value
    if computed.data_type == "e" or (value is None and written.data_type == "f" and computed.data_type == "n"):
        return Uncomputed(str(value or written.value))
    if isinstance(value, datetime):
        return value.date()
    if isinstance(value, int | float) and not isinstance(value, bool):
        if isinstance(value, int) and re.fullmatch("00+", computed.number_format):
            return f"{value:0{len(computed.number_format)}}"
        # A spreadsheet shows fifteen digits; the rest is the noise of binary fractions.
        number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
        if currency := OTHER_CURRENCY.search(computed.number_format.lower()):
            return f"{number:f} {currency[0].upper()}"
        return number * 100 if "%" in computed.number_format else number
    return "" if value is None else str(value).strip()


def _spelling(heading: object) -> str:
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(heading))))
    return "".join(word for word in map(str.casefold, words) if word not in ("usd", "us", "in", "dollars"))


def _table(grid: Grid, columns: Sequence[Column]) -> Sheet | None:
    known = {_spelling(text): column.name for column in columns for text in (column.name, *column.spellings)}
    key = columns[0].name
    rows = ((number, cells) for number, cells in grid if any(cell != "" for cell in cells))
    for _, header in islice(rows, _HEADER_WITHIN_ROWS):
        names = [known.get(_spelling(cell)) for cell in header]
        if key in names and len(set(names) - {None}) > 1:
            break
    else:
        return None
    for cell in header:
        if OTHER_CURRENCY.search(text := str(cell).lower()) and _spelling(OTHER_CURRENCY.sub("", text)) in known:
            raise Refused(f"The column “{cell}” is not in US dollars. Convert its amounts.", "file")
    for name in filter(None, names):
        if names.count(name) > 1:
            twins = " and ".join(f"“{cell}”" for cell, each in zip(header, names, strict=True) if each == name)
            raise Refused(f"The columns {twins} both mean {name}. Keep one of them.", "file")
    unused = (cell for cell, name in zip(header, names, strict=True) if cell != "" and name is None)
    sheet = Sheet(notes=[f"The column “{cell}” is not used." for cell in unused])
    for number, cells in rows:
        if cells == header or all(_NO_DATA.fullmatch(str(cell)) for cell in cells):
            continue
        if isinstance(grid, Iterator) and any(cell != "" for cell in cells[len(header) :]):
            raise Refused(f"Row {number} has more cells than the header. Put amounts with a comma in quotes.", "file")
        if values := {name: cell for name, cell in zip(names, cells, strict=False) if name and cell != ""}:
            sheet.rows.append((number, values))
        if len(sheet.rows) > MAX_ROWS:
            raise Refused(f"The file has over {MAX_ROWS:,} rows. Split it into several.", "file")
    if len(sheet.rows) > 1 and _TOTALS.fullmatch(str(sheet.rows[-1][1].get(key))):
        sheet.notes.append(f"Row {sheet.rows.pop()[0]} is a total, and is left out.")
    return sheet
