"""`{% load finance %}`: amounts and ranges as the finance pages write them."""

from decimal import Decimal

from django import template

from ledger.money import to_cents
from ledger.spend.days import Days

register = template.Library()


@register.filter
def cents(amount: int | Decimal) -> str:
    """Nano-dollars, or dollars as a Decimal, to the cent."""
    dollars = to_cents(amount) if isinstance(amount, int) else amount
    return f"{'-' if dollars < 0 else ''}${abs(dollars):,.2f}"


@register.filter
def rate(dollars: Decimal | None) -> str:
    if not isinstance(dollars, Decimal):
        return "–"
    # Some list prices carry the noise of binary fractions in their last digits.
    whole, _, decimals = f"{round(dollars, 12):,f}".partition(".")
    return f"${whole}.{decimals.rstrip('0'):0<2}"


@register.filter
def span(days: Days) -> str:
    first, last = days
    if days == Days.month_of(first):
        return f"{first:%B %Y}"
    end = f"{last:%b} {last.day}, {last.year}"
    return (
        end
        if first == last
        else f"{first:%b} {first.day}{'' if first.year == last.year else f', {first.year}'} – {end}"
    )
