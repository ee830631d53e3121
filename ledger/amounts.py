"""Reads amounts as people type them and as spreadsheets save them. Every ValueError's text is for that person."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

from ledger.money import to_nanos

MAX_LENGTH = 64

_DOLLARS = re.compile(r"^(?:usd|us\$|\$)\s*|\s*(?:usd|us\$|\$|dollars?)$")
OTHER_CURRENCY = re.compile(r"[€£¥₹₩₽]|\b(?:eur|gbp|jpy|cny|chf|cad|aud|inr)\b")
_SCIENTIFIC = re.compile(r"[0-9]+(?:[.,][0-9]+)?e[-+]?[0-9]{1,2}")
_EITHER_WAY = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_SCALES = {"k": 3, "m": 6}


def _spelling(decimal_mark: str) -> re.Pattern[str]:
    group = f"[ '’{',' if decimal_mark == '.' else '.'}]"
    whole = f"[0-9]*|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"
    return re.compile(f"(?=.*[0-9])({whole})(?:[{decimal_mark}]([0-9]*))?")


_SPELLINGS = {mark: _spelling(mark) for mark in ".,"}


def _digits(text: str) -> tuple[str, bool]:
    """The text without its currency, and whether a dollar sign led it."""
    if len(text.strip()) > MAX_LENGTH:
        raise ValueError(f"An amount has at most {MAX_LENGTH} characters.")
    plain = unicodedata.normalize("NFKC", text).strip().lower()
    return _DOLLARS.sub("", plain), plain.startswith("$")


def _readings(digits: str) -> dict[str, Decimal]:
    """The value under each decimal mark that makes sense of the digits."""
    return {
        mark: Decimal(f"0{re.sub('[^0-9]', '', match[1])}.{match[2] or ''}")
        for mark, spelling in _SPELLINGS.items()
        if (match := spelling.fullmatch(digits))
    }


def decimal_mark_of(column: Iterable[str]) -> str | None:
    """The decimal mark that a column's unambiguous cells agree on, or None."""
    readings = (_readings(_digits(cell)[0]) for cell in column if len(cell) <= MAX_LENGTH)
    marks = {next(iter(each)) for each in readings if len(each) == 1}
    return marks.pop() if len(marks) == 1 else None


def parse_amount(text: str, decimal_mark: str | None = None) -> Decimal:
    """`$1,200`, `1 200,50`, `20 USD`, `1.5k` or `2.5E-06`. A known `decimal_mark` settles `1.200` and `1,200`."""
    digits, led_by_dollar = _digits(text)
    shown = f"“{text.strip()}”"
    if not digits:
        raise ValueError("Enter an amount, such as 20 or 1,200.50.")
    if OTHER_CURRENCY.search(digits):
        raise ValueError(f"{shown} is not in US dollars.")
    if digits[0] in "-−(":
        raise ValueError(f"{shown} is negative. Enter zero or more.")
    if _SCIENTIFIC.fullmatch(digits):
        return Decimal(digits.replace(",", "."))
    scale = _SCALES.get(digits[-1], 0)
    if scale:
        digits = digits[:-1].rstrip()
    readings = _readings(digits)
    if not readings:
        raise ValueError(f"{shown} is not a number. Write it like 20 or 1,200.50.")
    if _EITHER_WAY.fullmatch(digits):
        mark = decimal_mark or ("." if led_by_dollar and "," in digits else None)
        if mark is None:
            small, large = sorted(readings.values())
            fraction = f"{small:.4f}" if small.as_tuple().digits[-1] else f"{small:.2f}"
            raise ValueError(f"{shown} could mean {large} or {fraction}. Write it as one of those.")
        return readings[mark].scaleb(scale)
    return next(iter(readings.values())).scaleb(scale)


def parse_nanos(text: str, decimal_mark: str | None = None) -> int:
    return to_nanos(parse_amount(text, decimal_mark))
