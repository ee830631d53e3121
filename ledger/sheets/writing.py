"""Streams rows as CSV or XLSX in flat memory. Text never becomes a formula."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import lru_cache
from itertools import chain, islice
from typing import Any
from xml.sax.saxutils import escape

MAX_SHEET_ROWS = 1_048_576
_CHUNK_ROWS = 500
# Also after a semicolon or tab, where a spreadsheet set to another separator would start a new cell.
_FORMULA_START = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@＝＋－＠])""")
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_RELATIONS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_STYLES = (
    f'<styleSheet {_MAIN}><numFmts><numFmt numFmtId="164" formatCode="yyyy\\-mm\\-dd"/></numFmts>'
    '<fonts><font/><font><b/></font></fonts><fills><fill><patternFill patternType="none"/></fill></fills>'
    '<borders><border/></borders><cellStyleXfs><xf/></cellStyleXfs><cellXfs><xf/><xf fontId="1" applyFont="1"/>'
    '<xf numFmtId="164" applyNumberFormat="1"/></cellXfs>'
    '<cellStyles><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'
)


class Number(str):
    """An exact decimal, already written out."""


Row = Sequence[str | int | date | None]


def _chunks(rows: Iterable[Row]) -> Iterator[list[Row]]:
    remaining = iter(rows)
    while chunk := list(islice(remaining, _CHUNK_ROWS)):
        yield chunk


@lru_cache(maxsize=4096)
def _inert(text: str) -> str:
    return _FORMULA_START.sub(r"\1'", text)


def csv_stream(header: Sequence[str], rows: Iterable[Row], *, for_excel: bool = True) -> Iterator[bytes]:
    """Excel reads UTF-8 only after a byte order mark, which other programs take for part of the first heading."""
    if for_excel:
        yield "\ufeff".encode()
    for chunk in _chunks(chain([header], rows)):
        text = io.StringIO()
        csv.writer(text).writerows([_inert(cell) if type(cell) is str else cell for cell in row] for row in chunk)
        yield text.getvalue().encode()


@lru_cache(maxsize=4096)
def _text_cell(text: str, style: str = "") -> str:
    safe = _NOT_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", escape(text))
    return f'<c t="inlineStr"{style}><is><t xml:space="preserve">{safe}</t></is></c>' if text else "<c/>"


def _xml_cell(cell: str | int | date | None) -> str:
    if type(cell) is str:
        return _text_cell(cell)
    if isinstance(cell, date):
        return f'<c s="2"><v>{(cell - date(1899, 12, 30)).days}</v></c>'
    return "<c/>" if cell is None else f"<c><v>{cell}</v></c>"


class _Pipe(io.RawIOBase):
    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, data: Any) -> int:
        self._parts.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)


def xlsx_stream(header: Sequence[str], rows: Iterable[Row]) -> Iterator[bytes]:
    """Goes on in a new sheet when one is full. Workbook libraries send nothing until the last row is written."""
    pipe, remaining, sheets = _Pipe(), iter(rows), 0
    headings = "".join(_text_cell(heading, ' s="1"') for heading in header)
    top = (
        f'<worksheet {_MAIN}><sheetViews><sheetView workbookViewId="0"><pane ySplit="1" topLeftCell="A2" '
        f'state="frozen"/></sheetView></sheetViews><cols><col min="1" max="{len(header)}" width="19" customWidth="1"/>'
        f"</cols><sheetData><row>{headings}</row>"
    )
    with zipfile.ZipFile(pipe, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        while (first := list(islice(remaining, 1))) or not sheets:
            sheets += 1
            with archive.open(f"xl/worksheets/sheet{sheets}.xml", "w") as sheet:
                sheet.write(top.encode())
                for chunk in _chunks(islice(chain(first, remaining), MAX_SHEET_ROWS - 1)):
                    sheet.write("".join(f"<row>{''.join(map(_xml_cell, row))}</row>" for row in chunk).encode())
                    yield pipe.drain()
                sheet.write(b"</sheetData></worksheet>")
        for name, xml in _package(range(1, sheets + 1)).items():
            archive.writestr(name, xml)
    yield pipe.drain()


def _package(sheets: range) -> dict[str, str]:
    def relations(targets: dict[str, str]) -> str:
        links = "".join(
            f'<Relationship Id="r{number}" Type="{_RELATIONS}/{kind}" Target="{target}"/>'
            for number, (target, kind) in enumerate(targets.items(), 1)
        )
        return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{links}</Relationships>'

    parts = {f"worksheets/sheet{number}.xml": "worksheet" for number in sheets} | {"styles.xml": "styles"}
    types = "".join(
        f'<Override PartName="/xl/{part}" '
        f'ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.{kind}+xml"/>'
        for part, kind in (parts | {"workbook.xml": "sheet.main"}).items()
    )
    tabs = "".join(f'<sheet name="Sheet{number}" sheetId="{number}" r:id="r{number}"/>' for number in sheets)
    return {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types"><Default Extension="rels" '
        f'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>{types}</Types>',
        "_rels/.rels": relations({"xl/workbook.xml": "officeDocument"}),
        "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_RELATIONS}"><bookViews><workbookView/></bookViews>'
        f"<sheets>{tabs}</sheets></workbook>",
        "xl/_rels/workbook.xml.rels": relations(parts),
        "xl/styles.xml": _STYLES,
    }
