"""Numbers and dates as people write them. What could be read two ways is settled by the file's other cells."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal

from ledger.amounts import decimal_mark_of, parse_amount
from ledger.sheets.reading import Cell, Column, Sheet

_MONTHS = "january february march april may june july august september october november december"
_TIME_OF_DAY = re.compile(r"[t ,]+\d{1,2}:\d\d(:\d\d(\.\d+)?)? ?([ap]m)? ?(z|utc|[+-]\d\d:?\d\d)?$")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ")
_SERIAL_DAY_ZERO = date(1899, 12, 30)


def _bare(number: str) -> str:
    return number.removeprefix("'").removesuffix("%")


def _dates(text: str) -> dict[str, date]:
    """The day under each order, `dmy` and `mdy`, that the text allows."""
    text = _WEEKDAY.sub("", _TIME_OF_DAY.sub("", unicodedata.normalize("NFKC", text[:60]).lower().lstrip("'")))
    if re.fullmatch(r"[2-6]\d{4}(\.0*)?", text):
        return dict.fromkeys(("dmy", "mdy"), _SERIAL_DAY_ZERO + timedelta(int(text[:5])))
    parts = re.findall(r"\d+|[a-z]{3,}", re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text))
    if len(parts) != 3:
        return {}
    first, second, third = parts
    if len(first) == 4 and first.isdigit():
        orders = dict.fromkeys(("dmy", "mdy"), (first, second, third))
    elif first.isalpha() or second.isalpha():
        orders = dict.fromkeys(("dmy", "mdy"), (third, first, second) if first.isalpha() else (third, second, first))
    else:
        orders = {"dmy": (third, second, first), "mdy": (third, first, second)}
    return {order: day for order, fields in orders.items() if (day := _day(*fields))}


def _day(year: str, month: str, day: str) -> date | None:
    named = next((number for number, name in enumerate(_MONTHS.split(), 1) if name.startswith(month)), None)
    try:
        found = date(int(year) + (2000 if len(year) == 2 else 0), named or int(month), int(day))
    except (ValueError, OverflowError):
        return None
    return found if found.year >= 1970 else None


def _only_choice(readings: Iterable[Iterable[str]]) -> str:
    forced = {choices[0] for each in readings if len(choices := list(each)) == 1}
    return forced.pop() if len(forced) == 1 else ""


@dataclass
class Notation:
    """`decimal_mark` is `.` or `,`, and `date_order` is `dmy` or `mdy`. Empty means not known."""

    decimal_mark: str = ""
    date_order: str = ""

    def learn_from(self, sheet: Sheet, columns: Sequence[Column]) -> "Notation":
        def texts(of_type: str) -> list[str]:
            cells = (row.get(column.name) for _, row in sheet.rows for column in columns if column.type == of_type)
            return [cell for cell in cells if isinstance(cell, str)]

        return Notation(
            self.decimal_mark or decimal_mark_of(map(_bare, texts("number"))) or "",
            self.date_order or _only_choice(map(_dates, texts("date"))),
        )

    def number(self, cell: Cell) -> Decimal:
        return cell if isinstance(cell, Decimal) else parse_amount(_bare(str(cell)), self.decimal_mark or None)

    def day(self, cell: Cell) -> date:
        if isinstance(cell, date):
            return cell
        readings = _dates(str(cell))
        if not readings:
            raise ValueError(f"“{cell}” is not a date. Write it like 2027-01-31.")
        if len(set(readings.values())) > 1 and not self.date_order:
            either = " or ".join(map(str, readings.values()))
            raise ValueError(f"“{cell}” could be {either}. Write one of those, or choose the order of dates.")
        return readings.get(self.date_order, next(iter(readings.values())))
