"""Spend over time, stacked by how each amount was arrived at."""

from collections.abc import Mapping, Sequence
from typing import TypeVar
from zoneinfo import ZoneInfo

from console.ui.charts import Chart, Series
from ledger import clock
from ledger.models import CORRECTION, Basis
from ledger.money import in_words
from ledger.rollups import NOTHING, Amounts, summed
from ledger.spend.days import Days
from ledger.spend.reading import Spend

BASES = dict([*Basis.choices, (CORRECTION, "Correction")])
MAX_DAILY_BARS = 92
HOURLY_DAYS = 2

Column = TypeVar("Column")


def _series(sums: Mapping[tuple[Column, str], Amounts], columns: Sequence[Column]) -> list[Series]:
    """A bar cannot draw a negative part, so corrections are set against the other parts, the fallback first."""
    values = {basis: [sums.get((column, basis), NOTHING).cost_nanos for column in columns] for basis in BASES}
    corrections = values[CORRECTION]
    for index in range(len(columns)):
        for basis in (Basis.FALLBACK, Basis.REPORTED):
            taken = min(max(-corrections[index], 0), values[basis][index])
            values[basis][index] -= taken
            corrections[index] += taken
    # Only unused series at the end are dropped, so that each basis keeps its colour.
    series = [Series(str(BASES[basis]), amounts) for basis, amounts in values.items()]
    while len(series) > 1 and not any(series[-1].values):
        series.pop()
    return series


def by_day(spend: Spend, days: Days, daily_cap_nanos: int | None) -> Chart:
    if days.length <= MAX_DAILY_BARS:
        title, sums, spans = "Spend by day", spend.daily(days), [Days(day, day) for day in days.each()]
        labels = [f"{span.first:%b} {span.first.day}" for span in spans]
    else:
        title, daily_cap_nanos = "Spend by month", None
        sums = summed(((day.replace(day=1), basis), amounts) for (day, basis), amounts in spend.daily(days).items())
        spans = sorted({Days.month_of(day) for day in days.each()})
        labels = [f"{span.first:%b %Y}" for span in spans]
    series = _series(sums, [span.first for span in spans])
    links = [f"?from={span.first}&to={span.last}" for span in spans]
    return Chart(title, labels, series, format=_dollars, limit=daily_cap_nanos, limit_label="Daily cap", links=links)


def by_hour(spend: Spend, days: Days, timezone: str) -> Chart:
    start_ms, end_ms = days.bounds_ms(timezone)
    sums = summed(
        ((hour_ms - (hour_ms - start_ms) % clock.HOUR_MS, basis), amounts)
        for (hour_ms, basis), amounts in spend.hourly(days).items()
    )
    # Tenants in other zones begin and end the same days at other moments.
    used = [hour_ms for hour_ms, _ in sums]
    hours = range(min([start_ms, *used]), max([end_ms - 1, *used]) + 1, clock.HOUR_MS)
    moments = (clock.to_datetime(hour_ms).astimezone(ZoneInfo(timezone)) for hour_ms in hours)
    labels = [f"{moment:%a %H:%M}" for moment in moments]
    return Chart("Spend by hour", labels, _series(sums, hours), format=_dollars, x_labels=3)


def _dollars(nanos: float) -> str:
    return in_words(round(nanos))
