"""Spend as a table or as FOCUS 1.2, a row at a time."""

from collections.abc import Collection, Iterable, Iterator
from datetime import date
from decimal import Context
from functools import lru_cache
from itertools import groupby
from typing import Literal, NamedTuple

from django.db.models import Q

from ledger import clock
from ledger.models import CORRECTION, Tenant
from ledger.money import NANOS_PER_USD, to_usd
from ledger.pricing.catalog import Catalog
from ledger.pricing.sources import current_catalog
from ledger.rollups import NOTHING, Amounts, summed
from ledger.sheets.writing import Number, Row, csv_stream, xlsx_stream
from ledger.spend.days import Days
from ledger.spend.reading import Line, rollups_in, tenants_in

Format = Literal["csv", "xlsx", "focus"]
Grain = Literal["day", "hour"]

CONTENT_TYPES = {
    "csv": "text/csv; charset=utf-8",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "focus": "text/csv; charset=utf-8",
}
SUFFIXES = {"csv": ".csv", "xlsx": ".xlsx", "focus": ".focus.csv"}
_PAGE_ROWS = 2000
_UNIT_PRICES = Context(prec=18)

TABLE_HEADER = (
    "tenant", "month", "day", "starts_at", "ends_at", "agent", "kind", "name", "provider", "labels", "basis",
    "calls", "input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "cost_usd",
    "no_progress_calls", "no_progress_usd",
)  # fmt: skip
FOCUS_HEADER = (
    "BilledCost", "EffectiveCost", "ListCost", "ContractedCost", "BillingAccountId", "BillingAccountName",
    "BillingCurrency", "BillingPeriodStart", "BillingPeriodEnd", "ChargePeriodStart", "ChargePeriodEnd",
    "ChargeCategory", "ChargeClass", "ChargeDescription", "ChargeFrequency", "ProviderName", "PublisherName",
    "InvoiceIssuerName", "ServiceCategory", "ServiceSubcategory", "ServiceName", "PricingQuantity", "PricingUnit",
    "ConsumedQuantity", "ConsumedUnit", "ListUnitPrice", "ContractedUnitPrice", "Tags", "x_Agent", "x_Day",
    "x_CostBasis", "x_CostIsComputed", "x_Calls", "x_InputTokens", "x_CacheReadTokens", "x_CacheWriteTokens",
    "x_OutputTokens",
)  # fmt: skip


class Charge(NamedTuple):
    """One exported row. `month` is the month that it is billed in; a statement's line has no `day`."""

    tenant: Tenant
    month: str
    day: date | None
    start_ms: int
    end_ms: int
    line: Line
    labels: str
    amounts: Amounts
    late: bool = False


def charges(days: Days, tenant_ids: Collection[int] | None, grain: Grain) -> Iterator[Charge]:
    for tenant in tenants_in(tenant_ids):
        for day_text, hours in groupby(_hours(tenant, days), lambda hour: hour[0]):
            day = date.fromisoformat(day_text)
            if grain == "hour":
                for _, hour_ms, line, labels, amounts in hours:
                    yield Charge(tenant, day_text[:7], day, hour_ms, hour_ms + clock.HOUR_MS, line, labels, amounts)
            else:
                start_ms, end_ms = Days(day, day).bounds_ms(tenant.timezone)
                sums = summed(((line, labels), amounts) for _, _, line, labels, amounts in hours)
                for (line, labels), amounts in sorted(sums.items()):
                    yield Charge(tenant, day_text[:7], day, start_ms, end_ms, line, labels, amounts)


def _hours(tenant: Tenant, days: Days) -> Iterator[tuple[str, int, Line, str, Amounts]]:
    """Read in pages, so that a slow download keeps no transaction open."""
    columns = ("hour_ms", "key", "day", "labels", *Line._fields, *Amounts._fields)
    every = rollups_in(days, [tenant.id]).order_by("hour_ms", "key")
    left, amounts_from = every, -len(Amounts._fields)
    while True:
        page = list(left.values_list(*columns)[:_PAGE_ROWS])
        for row in page:
            if (amounts := Amounts._make(row[amounts_from:])) != NOTHING:
                yield row[2], row[0], Line._make(row[4:amounts_from]), row[3], amounts
        if len(page) < _PAGE_ROWS:
            return
        hour_ms, key = page[-1][:2]
        # SQLite seeks by the first bound that it meets, so the new one goes in front.
        left = every.model.objects.filter(Q(hour_ms__gt=hour_ms) | Q(key__gt=key), hour_ms__gte=hour_ms) & every


def stream(rows: Iterable[Charge], file_format: Format) -> Iterator[bytes]:
    if file_format == "focus":
        return csv_stream(FOCUS_HEADER, _focus_rows(rows, current_catalog()), for_excel=False)
    return (xlsx_stream if file_format == "xlsx" else csv_stream)(TABLE_HEADER, map(_table_row, rows))


_iso = lru_cache(maxsize=16384)(clock.to_iso)


def _table_row(charge: Charge) -> Row:
    line, amounts = charge.line, charge.amounts
    return (
        *(charge.tenant.name, charge.month, charge.day, _iso(charge.start_ms), _iso(charge.end_ms)),
        *(line.agent, line.kind, line.name, line.provider, charge.labels, line.basis),
        *amounts[:5],
        *(Number(to_usd(amounts.cost_nanos)), amounts.fruitless_calls, Number(to_usd(amounts.fruitless_nanos))),
    )


def _unit_price(nanos: int, quantity: int) -> Number:
    """The row's average, with the digits that make its product with the quantity the cost, to the nano-dollar."""
    return Number(f"{_UNIT_PRICES.divide(nanos, max(quantity, 1) * NANOS_PER_USD):f}")


def _focus_rows(rows: Iterable[Charge], catalog: Catalog) -> Iterator[Row]:
    @lru_cache(maxsize=4096)
    def seller(kind: str, name: str, provider: str) -> str:
        listing = catalog.find(name, provider) if kind == "llm" and not provider else None
        known = listing.provider if listing else catalog.provider_named(provider)
        return known.name if known else provider or ("Unknown" if kind == "llm" else name)

    @lru_cache(maxsize=4096)
    def billing_period(month: str, timezone: str) -> tuple[str, ...]:
        return tuple(map(_iso, Days.month(month).bounds_ms(timezone)))

    for charge in rows:
        line, amounts, model = charge.line, charge.amounts, charge.line.kind == "llm"
        tokens = amounts.input_tokens + amounts.output_tokens
        quantity, unit = (tokens, "Tokens") if model and tokens else (amounts.calls, "Requests")
        adjustment = line.basis == CORRECTION
        list_nanos = amounts.cost_nanos + amounts.discount_nanos
        cost = Number(to_usd(amounts.cost_nanos))
        yield (
            *(cost, cost, Number(to_usd(list_nanos)), cost),
            *(charge.tenant.name, charge.tenant.name, "USD"),
            *billing_period(charge.month, charge.tenant.timezone),
            *(_iso(charge.start_ms), _iso(charge.end_ms)),
            *("Adjustment" if adjustment else "Usage", "Correction" if charge.late else None),
            f"{'Price correction for' if adjustment else 'Calls to'} {line.name} by {line.agent}",
            "One-Time" if adjustment else "Usage-Based",
            *[seller(line.kind, line.name, line.provider)] * 3,
            *("AI and Machine Learning", "Generative AI" if model else "Other (AI and Machine Learning)", line.name),
            *((None, None) if adjustment else (quantity, unit)) * 2,
            # What reaches a closed month is a difference, whose quantity can be anything.
            *(
                (None, None)
                if adjustment or charge.late
                else (_unit_price(list_nanos, quantity), _unit_price(amounts.cost_nanos, quantity))
            ),
            charge.labels,
            *(line.agent, charge.day, line.basis, "true", *amounts[:5]),
        )
