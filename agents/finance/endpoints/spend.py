"""The management API for spend, statements and installation-wide caps."""

from datetime import date
from decimal import Decimal
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from agents.api.registry import endpoint
from agents.endpoints import amount, find_tenant
from agents.models import ApiKey
from ledger import clock, installation, tenants
from ledger.errors import Refused
from ledger.models import DEFAULT_POOL_CAP_NANOS, Tenant
from ledger.money import to_usd
from ledger.reconciliation.comparison import compare
from ledger.reconciliation.reports import PROVIDERS
from ledger.rollups import Amounts, summed
from ledger.spend import report
from ledger.spend.days import days_from
from ledger.spend.reading import reading
from ledger.statements import months

MAX_RAISE_HOURS = 31 * 24


class Figures(Struct):
    cost_usd: str
    calls: int
    input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    no_progress_calls: int
    no_progress_usd: str

    @classmethod
    def of(cls, amounts: Amounts) -> "Figures":
        return cls(to_usd(amounts.cost_nanos), *amounts[:5], amounts.fruitless_calls, to_usd(amounts.fruitless_nanos))


def _each(sums: dict[str, Amounts]) -> dict[str, Figures]:
    return {name: Figures.of(amounts) for name, amounts in sums.items()}


class SpendView(Struct):
    """`by` has the keys day, tenant, basis, agent, model and tool. Days are each tenant's own."""

    first_day: date
    last_day: date
    total: Figures
    previous_usd: str
    month_end_forecast_usd: str | None
    by: dict[str, dict[str, Figures]]
    by_label: dict[str, dict[str, Figures]]


@endpoint("GET", "spend")
def get_spend(key: ApiKey, tenant: str = "", first_day: str = "", last_day: str = "") -> SpendView:
    """Spend of one tenant or all, from `first_day` to `last_day` inclusive. By default, this month."""
    row = find_tenant(tenant) if tenant else None
    now_ms, timezone = clock.now_ms(), row.timezone if row else "UTC"
    days = days_from(first_day, last_day, timezone)
    with reading([row.id] if row else None) as spend:
        found = report.Report(days, spend.lines(days))
        names = {row.id: row.name} if row else dict(Tenant.objects.values_list("id", "name"))
        by_tenant = {names[each]: amounts for (_, each), amounts in spend.tenants(days.periods()).items()}
        by_day = summed((str(day), amounts) for (day, _), amounts in sorted(spend.daily(days).items()))
        groups = {"day": by_day, "tenant": report.costliest_first(by_tenant), **found.breakdowns()}
        month_end = report.forecast(spend, now_ms, timezone).month_end_nanos
        return SpendView(
            *days,
            total=Figures.of(found.total),
            previous_usd=to_usd(report.previous_nanos(spend, days, now_ms, timezone)),
            month_end_forecast_usd=None if month_end is None else to_usd(month_end),
            by={name: _each(sums) for name, sums in groups.items()},
            by_label={label: _each(sums) for label, sums in report.by_label(spend, days).items()},
        )


class StatementLine(Struct):
    """`month` is when the calls were made: an earlier one than the statement's for late and corrected amounts."""

    month: str
    agent: str
    kind: str
    name: str
    provider: str
    basis: str
    figures: Figures


class StatementTotal(Struct):
    tenant: str
    month: str
    closed: bool
    total_usd: str
    late_usd: str


class StatementView(StatementTotal):
    timezone: str
    lines: list[StatementLine]


def _statement(found: months.Statement) -> StatementView:
    lines = [StatementLine(month, *line, Figures.of(amounts)) for month, line, amounts in found.items]
    figures = to_usd(found.total_nanos), to_usd(found.late_nanos)
    return StatementView(found.tenant.name, found.month, bool(found.closed), *figures, found.timezone, lines)


@endpoint("GET", "statements/{month}")
def list_statements(key: ApiKey, month: str) -> list[StatementTotal]:
    """Every tenant's total for a month, written like 2027-01."""
    return [
        StatementTotal(each.tenant.name, month, each.closed, to_usd(each.nanos), to_usd(each.late_nanos))
        for each in months.totals(month, None)
    ]


@endpoint("GET", "tenants/{tenant}/statements/{month}")
def get_statement(key: ApiKey, tenant: str, month: str) -> StatementView:
    """A tenant's statement for a month, written like 2027-01."""
    return _statement(months.statement(find_tenant(tenant), month))


@endpoint("POST", "tenants/{tenant}/statements/{month}/close")
def close_statement(key: ApiKey, tenant: str, month: str) -> StatementView:
    """Close a month that has ended, for good. What arrives for it later goes on the next open statement."""
    return _statement(months.close(find_tenant(tenant), month, str(key)))


class InstallationCaps(Struct, forbid_unknown_fields=True):
    """By UTC's days and months. Null means no cap. The pool is for all tenants that no admin has set up, each day."""

    daily_cap_usd: Decimal | None = None
    monthly_cap_usd: Decimal | None = None
    pool_cap_usd: Decimal = Decimal(to_usd(DEFAULT_POOL_CAP_NANOS))


@endpoint("GET", "installation")
def get_installation(key: ApiKey) -> InstallationCaps:
    """The caps on all tenants together."""
    return msgspec.convert(installation.describe(installation.current()), InstallationCaps)


@endpoint("PUT", "installation")
def put_installation(key: ApiKey, body: InstallationCaps) -> InstallationCaps:
    """Replace the caps on all tenants together."""
    daily, monthly = body.daily_cap_usd, body.monthly_cap_usd
    installation.set_caps(
        daily_cap_nanos=None if daily is None else amount(daily, "daily_cap_usd"),
        monthly_cap_nanos=None if monthly is None else amount(monthly, "monthly_cap_usd"),
        pool_cap_nanos=amount(body.pool_cap_usd, "pool_cap_usd"),
        actor=str(key),
    )
    return get_installation(key)


class TemporaryRaise(Struct, forbid_unknown_fields=True):
    by_usd: Decimal
    hours: Annotated[int, Meta(ge=1, le=MAX_RAISE_HOURS)] = 24
    reason: Annotated[str, Meta(max_length=500)] = ""


@endpoint("PUT", "tenants/{tenant}/raise")
def raise_caps(key: ApiKey, tenant: str, body: TemporaryRaise) -> None:
    """Add to a tenant's daily and monthly caps for some hours. It replaces an earlier raise; zero ends one."""
    tenants.raise_caps(
        find_tenant(tenant).name,
        by_nanos=amount(body.by_usd, "by_usd"),
        until_ms=clock.now_ms() + body.hours * clock.HOUR_MS,
        actor=str(key),
        reason=body.reason,
    )


class ComparedModel(Struct):
    """`billed` says that `provider_usd` is from the cost report; otherwise it is the provider's usage at our prices."""

    day: date
    model: str
    billed: bool
    provider_usd: str
    ledger_usd: str
    gap_usd: str


@endpoint("GET", "reconciliation/{provider}")
def get_reconciliation(key: ApiKey, provider: str, first_day: str = "", last_day: str = "") -> list[ComparedModel]:
    """What `openai` or `anthropic` reports against the ledger, by UTC day and model. By default, this month."""
    if provider not in PROVIDERS:
        raise Refused(f"Choose {' or '.join(PROVIDERS)}", "provider", 404)
    return [
        ComparedModel(each.day, model, each.billed, *map(to_usd, (it.provider_nanos, it.ledger_nanos, it.gap_nanos)))
        for each in compare(provider, days_from(first_day, last_day, "UTC"))
        for model, it in each.models.items()
    ]
