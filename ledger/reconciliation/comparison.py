"""Provider against ledger, by UTC day and model."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date
from functools import cache
from typing import NamedTuple

from django.db.models import Min, Sum

from ledger import clock
from ledger.models import Rollup
from ledger.money import NANOS_PER_USD
from ledger.pricing.sources import current_catalog
from ledger.reconciliation.connections import connection_of, is_connected
from ledger.reconciliation.models import ReportLine
from ledger.reconciliation.pulling import last_settled_day
from ledger.reconciliation.reports import PROVIDERS
from ledger.spend.days import Days, today
from ledger.spend.reading import reading

# Calls across midnight and rounding leave small differences. A gap must pass both of these to be called one.
GAP_NANOS = NANOS_PER_USD
GAP_PERCENT = 2


@dataclass
class Sides:
    provider_nanos: int = 0
    ledger_nanos: int = 0
    provider_tokens: int = 0
    ledger_tokens: int = 0

    @property
    def gap_nanos(self) -> int:
        """Above zero when the provider has more than the ledger."""
        return self.provider_nanos - self.ledger_nanos

    @property
    def differs(self) -> bool:
        larger = max(self.provider_nanos, self.ledger_nanos)
        return abs(self.gap_nanos) >= GAP_NANOS and abs(self.gap_nanos) * 100 >= larger * GAP_PERCENT


def combined(parts: list[Sides]) -> Sides:
    return Sides(*map(sum, zip(*(vars(each).values() for each in parts), strict=True)))


@dataclass
class ComparedDay:
    """`billed` says that the provider's side is its cost report. Otherwise it is its usage at our prices."""

    day: date
    billed: bool
    models: defaultdict[str, Sides] = field(default_factory=lambda: defaultdict(Sides))

    @property
    def total(self) -> Sides:
        return combined(list(self.models.values()))


def compare(provider: str, days: Days) -> list[ComparedDay]:
    """The newest day first. Days outside what was pulled from the provider are left out."""
    catalog = current_catalog()

    @cache
    def model_at_provider(name: str, stated: str) -> str | None:
        """One name for all of a model's spellings, or None if it was bought elsewhere."""
        listing = catalog.find(name, stated)
        seller = listing.provider if listing else catalog.provider_named(stated)
        return (listing.entry.id if listing else name.lower()) if seller and seller.id == provider else None

    with reading() as spend:
        connection = connection_of(provider)
        if not connection.usage_pulled_ms:
            return []
        days = Days(max(days.first, connection.first_day), min(days.last, today(connection.usage_pulled_ms, "UTC")))
        booked = spend.models_by_utc_day(days)
        lines = list(
            ReportLine.objects.filter(provider=provider, day__range=days)
            .values_list("day", "report", "item")
            .annotate(Sum("nanos"), tokens=Sum("input_tokens") + Sum("output_tokens"))
        )
    settled = last_settled_day(connection.costs_pulled_ms)
    with_costs = {day for day, report, *_ in lines if report == ReportLine.Report.COST and day <= settled}
    found = {day: ComparedDay(day, billed=day in with_costs) for day in reversed(days.each())}
    for day, report, item, nanos, tokens in lines:
        if report != ReportLine.Report.COST or day in with_costs:
            sides = found[day].models[model_at_provider(item, provider) or item]
            sides.provider_tokens += tokens
            if report != ReportLine.Report.USAGE or day not in with_costs:
                sides.provider_nanos += nanos
    for (day_text, (name, stated)), amounts in booked.items():
        if model := model_at_provider(name, stated):
            sides = found[date.fromisoformat(day_text)].models[model]
            sides.ledger_nanos += amounts.cost_nanos
            sides.ledger_tokens += amounts.input_tokens + amounts.output_tokens
    return [each for each in found.values() if each.models]


class Gap(NamedTuple):
    provider: str
    day: date
    nanos: int
    # The models with a gap, the largest first.
    models: list[str]


def ledgers_first_day() -> date | None:
    """By UTC. The ledger cannot hold all of that day's spend, nor any of the days before."""
    first_ms = Rollup.objects.aggregate(first=Min("hour_ms"))["first"]
    return None if first_ms is None else today(first_ms, "UTC")


def missing_spend(days: int = 2) -> list[Gap]:
    """The last UTC days, after the ledger's first, on which a provider reports clearly more than the ledger holds."""
    connected = [provider for provider in PROVIDERS if is_connected(connection_of(provider))]
    first_day = ledgers_first_day() if connected else None
    if first_day is None:
        return []
    gaps = []
    for provider in connected:
        for each in compare(provider, Days.ending(today(clock.now_ms(), "UTC"), days)):
            if each.day > first_day and each.total.differs and each.total.gap_nanos > 0:
                ranked = sorted(each.models.items(), key=lambda item: -item[1].gap_nanos)
                models = [model for model, sides in ranked if sides.gap_nanos > 0]
                gaps.append(Gap(provider, each.day, each.total.gap_nanos, models))
    return gaps
