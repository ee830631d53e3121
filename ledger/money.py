"""Money is integer nano-dollars inside and exact decimal strings outside."""

from decimal import ROUND_CEILING, ROUND_HALF_UP, Decimal

NANOS_PER_USD = 10**9
MAX_USD = Decimal(10**7)
_NANO = Decimal(1).scaleb(-9)


def to_nanos(usd: Decimal) -> int:
    """Round up to a whole nano-dollar. Raises ValueError unless the amount is between zero and MAX_USD."""
    if not usd.is_finite() or not 0 <= usd <= MAX_USD:
        raise ValueError(f"Expected an amount from 0 to {MAX_USD:,} dollars")
    return int(usd.quantize(_NANO, ROUND_CEILING).scaleb(9))


def to_usd(nanos: int) -> str:
    """The exact amount with at least two decimals, as it goes on the wire: `4.97`, `0.0126`."""
    dollars, rest = divmod(abs(nanos), NANOS_PER_USD)
    return f"{'-' if nanos < 0 else ''}{dollars}.{f'{rest:09}'.rstrip('0'):0<2}"


def to_cents(nanos: int) -> Decimal:
    """Dollars to the cent. A half goes up, as in spreadsheets."""
    return Decimal(nanos).scaleb(-9).quantize(Decimal("0.01"), ROUND_HALF_UP)


def in_words(nanos: int) -> str:
    """An amount for people: `$1,200.00`, and up to four decimals below a dollar."""
    sign, size = "-" if nanos < 0 else "", Decimal(abs(nanos)).scaleb(-9)
    if size >= 1:
        return f"{sign}${to_cents(abs(nanos)):,.2f}"
    if 0 < size < Decimal("0.0001"):
        return f"{sign}${to_usd(abs(nanos))}"
    return f"{sign}${size:.4f}".removesuffix("0").removesuffix("0")
