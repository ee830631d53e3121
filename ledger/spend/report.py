"""The figures of a spend page and of the spend API."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from brakeline import wire
from ledger import clock
from ledger.models import Basis
from ledger.pricing.book import load_price_book
from ledger.rollups import Amounts, summed, total
from ledger.spend.days import ONE_DAY, Days, today
from ledger.spend.reading import Line, Spend, reading

FORECAST_DAYS = 7
UNPRICED_DAYS = 7
_DAY_MS = 24 * clock.HOUR_MS


@dataclass
class Report:
    days: Days
    lines: dict[Line, Amounts]

    @property
    def total(self) -> Amounts:
        return total(self.lines.values())

    def by(self, key: Callable[[Line], str | None]) -> dict[str, Amounts]:
        """The costliest first. Lines for which `key` gives None are left out."""
        keyed = ((name, amounts) for line, amounts in self.lines.items() if (name := key(line)) is not None)
        return costliest_first(summed(keyed))

    def breakdowns(self) -> dict[str, dict[str, Amounts]]:
        return {
            "basis": self.by(lambda line: line.basis),
            "agent": self.by(lambda line: line.agent),
            "model": self.by(lambda line: line.name if line.kind == "llm" else None),
            "tool": self.by(lambda line: None if line.kind == "llm" else line.name),
        }


def costliest_first(sums: Mapping[str, Amounts]) -> dict[str, Amounts]:
    return dict(sorted(sums.items(), key=lambda item: (-item[1].cost_nanos, -item[1].calls, item[0])))


def by_label(spend: Spend, days: Days) -> dict[str, dict[str, Amounts]]:
    """By label, then value. A step counts once under each of its labels."""
    found: dict[str, dict[str, Amounts]] = {}
    for (label, value), amounts in spend.labels(days).items():
        found.setdefault(label, {})[value] = amounts
    return {label: costliest_first(found[label]) for label in sorted(found)}


def previous_nanos(spend: Spend, days: Days, now_ms: int, timezone: str) -> int:
    """The spend of the period before. If `days` is not over yet, only up to the same point in that period."""
    before, current = days.previous(), today(now_ms, timezone)
    same_day = before.first + (current - days.first)
    if current > days.last or same_day > before.last:
        return total(spend.daily(before).values()).cost_nanos
    if current < days.first:
        return 0
    then_ms = now_ms - (current - same_day).days * _DAY_MS
    whole_days = total(spend.daily(Days(before.first, same_day - ONE_DAY)).values())
    hours = spend.hourly(Days(same_day, same_day)).items()
    return whole_days.cost_nanos + sum(amounts.cost_nanos for (hour_ms, _), amounts in hours if hour_ms <= then_ms)


class Forecast(NamedTuple):
    month_nanos: int
    daily_nanos: int
    # None without one full day of spend to go by.
    month_end_nanos: int | None


def forecast(spend: Spend, now_ms: int, timezone: str) -> Forecast:
    """The month so far, plus the average of the last seven full days for the time that is left."""
    current = today(now_ms, timezone)
    month = Days.month_of(current)
    window = Days.ending(current - ONE_DAY, FORECAST_DAYS)
    by_day = summed(
        (day, amounts) for (day, _), amounts in spend.daily(Days(month.first - timedelta(31), month.last)).items()
    )
    month_nanos = sum(amounts.cost_nanos for day, amounts in by_day.items() if day >= month.first)
    # Days before a new tenant's first call say nothing of its pace.
    counted = Days(max(window.first, min(by_day, default=current)), window.last)
    if counted.length < 1:
        return Forecast(month_nanos, 0, None)
    daily_nanos = max(0, sum(by_day[day].cost_nanos for day in counted.each() if day in by_day)) // counted.length
    left_ms = month.bounds_ms(timezone)[1] - now_ms
    return Forecast(month_nanos, daily_nanos, month_nanos + daily_nanos * left_ms // _DAY_MS)


class Unpriced(NamedTuple):
    model: str
    provider: str
    calls: int
    nanos: int


def unpriced_models(days: int = UNPRICED_DAYS) -> list[Unpriced]:
    """Models that were charged the fallback price in the last days and still have no price, the costliest first."""
    now_ms, book = clock.now_ms(), load_price_book()
    with reading() as spend:
        # Tenants east of Greenwich are already in tomorrow.
        lines = spend.lines(Days.ending(today(now_ms, "UTC") + ONE_DAY, days + 1))
    used = summed(((line.name, line.provider), sums) for line, sums in lines.items() if line.basis == Basis.FALLBACK)
    found = [
        Unpriced(model, provider, amounts.calls, amounts.cost_nanos)
        for (model, provider), amounts in used.items()
        if book.model_call(model, provider or None, wire.Usage(), now_ms).fallback
    ]
    return sorted(found, key=lambda each: (-each.nanos, each.model))
