"""The spend pages, for all tenants and for one."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from agents.finance.sessions import costliest_sessions
from console.accounts.access import Can, requires, tenant_ids
from console.finance import charts
from console.finance.common import chosen, chosen_days, presets, search_text, visible_tenant
from ledger import clock, installation
from ledger.models import Counter, Tenant
from ledger.rollups import NOTHING, Amounts, total
from ledger.spend import exports, report
from ledger.spend.days import Days, days_from, today
from ledger.spend.downloads import spend_download
from ledger.spend.reading import Spend, reading, tenants_in

TENANTS_PER_PAGE = 20
BREAKDOWN_ROWS = 8


class Share(NamedTuple):
    name: str
    amounts: Amounts
    # Of the whole range's spend.
    percent: int | None


class Standing(NamedTuple):
    """Where an account stands against its caps now."""

    day: Counter
    month: Counter
    daily_cap_nanos: int | None
    monthly_cap_nanos: int | None

    @property
    def at_cap(self) -> bool:
        pairs = ((self.day, self.daily_cap_nanos), (self.month, self.monthly_cap_nanos))
        return any(cap is not None and counter.spent_nanos >= cap for counter, cap in pairs)


def _percent(part: int, whole: int) -> int | None:
    return round(100 * part / whole) if whole > 0 else None


def _change(now_nanos: int, before_nanos: int) -> str:
    return f"{(now_nanos - before_nanos) / before_nanos:+,.0%}" if before_nanos > 0 else ""


def _shares(sums: Mapping[str, Amounts], whole_nanos: int) -> list[Share]:
    rows = list(sums.items())
    if len(rows) > BREAKDOWN_ROWS + 1:
        rest = rows[BREAKDOWN_ROWS:]
        rows[BREAKDOWN_ROWS:] = [(f"{len(rest):,} others", total(amounts for _, amounts in rest))]
    return [Share(name, amounts, _percent(amounts.cost_nanos, whole_nanos)) for name, amounts in rows]


def _standings(accounts: Mapping[int, tuple[str, int | None, int | None]], now_ms: int) -> dict[int, Standing]:
    """`accounts` gives each one's time zone and its daily and monthly caps."""
    periods = {account: clock.periods(now_ms, timezone) for account, (timezone, *_) in accounts.items()}
    wanted = Q(account__in=accounts, period__in={name for each in periods.values() for name in (each.day, each.month)})
    counters = {(counter.account, counter.period): counter for counter in Counter.objects.filter(wanted)}
    return {
        account: Standing(
            counters.get((account, periods[account].day)) or Counter(),
            counters.get((account, periods[account].month)) or Counter(),
            *caps,
        )
        for account, (_, *caps) in accounts.items()
    }


def _tenant_standings(tenants: Collection[Tenant], now_ms: int) -> dict[int, Standing]:
    return _standings({tenant.id: (tenant.timezone, *tenant.caps_nanos(now_ms)) for tenant in tenants}, now_ms)


def _figures(request: HttpRequest, spend: Spend, timezone: str, standing: Standing | None) -> dict[str, Any]:
    now_ms, days = clock.now_ms(), chosen_days(request, timezone)
    found = report.Report(days, spend.lines(days))
    whole, breakdowns = found.total, found.breakdowns()
    before_nanos = report.previous_nanos(spend, days, now_ms, timezone)
    current = today(now_ms, timezone)
    last = max(days.first, min(days.last, current))
    hourly = Days(max(days.first, Days.ending(last, charts.HOURLY_DAYS).first), last)
    labels = report.by_label(spend, days)
    label = request.GET.get("label") if request.GET.get("label") in labels else next(iter(labels), None)
    forecast, monthly_cap = report.forecast(spend, now_ms, timezone), standing and standing.monthly_cap_nanos
    return {
        "days": days,
        "presets": presets(timezone),
        "timezone": timezone,
        "standing": standing,
        "total": whole,
        "change": _change(whole.cost_nanos, before_nanos),
        "before_nanos": before_nanos,
        "before": days.previous(),
        "unfinished": days.last >= current,
        "forecast": forecast,
        "forecast_over_cap": monthly_cap is not None and (forecast.month_end_nanos or 0) > monthly_cap,
        "cache_percent": _percent(whole.cache_read_tokens, whole.input_tokens),
        "bases": [(charts.BASES[basis], basis, amounts) for basis, amounts in breakdowns.pop("basis").items()],
        "breakdowns": {name: _shares(sums, whole.cost_nanos) for name, sums in breakdowns.items()},
        "labels": list(labels),
        "label": label,
        "label_shares": _shares(labels[label], whole.cost_nanos) if label else [],
        "day_chart": charts.by_day(spend, days, standing.daily_cap_nanos if standing else None)
        if days.length > 1
        else None,
        "hourly": hourly,
        "hour_chart": charts.by_hour(spend, hourly, timezone),
        "sessions": costliest_sessions(days, spend.tenant_ids, timezone),
    }


@require_safe
@requires(Can.VIEW_SPEND)
def overview(request: HttpRequest) -> HttpResponse:
    ids, now_ms, query = tenant_ids(request.user), clock.now_ms(), search_text(request)
    if ids is not None and len(ids) == 1:
        return redirect(reverse("tenant-spend", args=list(ids), query=request.GET))
    with reading(ids) as spend:
        context: dict[str, Any] = {}
        standing = None
        if ids is None:
            caps = installation.current()
            shared = {
                Counter.INSTALLATION: ("UTC", caps.daily_cap_nanos, caps.monthly_cap_nanos),
                Counter.POOL: ("UTC", caps.pool_cap_nanos, None),
            }
            standing, context["pool"] = _standings(shared, now_ms).values()
        context |= _figures(request, spend, "UTC", standing)
        spent = {each: amounts for (_, each), amounts in spend.tenants(context["days"].periods()).items()}
        names = {each: name for each, name in tenants_in(ids).values_list("id", "name") if query in name.casefold()}
        ranked = sorted(names, key=lambda each: -spent.get(each, NOTHING).cost_nanos)
        page = Paginator(ranked, TENANTS_PER_PAGE).get_page(request.GET.get("page"))
        tenants = Tenant.objects.in_bulk(list(page))
        standings = _tenant_standings(tenants.values(), now_ms)
    rows = [(tenants[each], spent.get(each, NOTHING), standings[each]) for each in page]
    extra = {"page": page, "rows": rows, "now_ms": now_ms, "export_url": reverse("spend-export")}
    return render(request, "finance/spend.html", context | extra)


@require_safe
@requires(Can.VIEW_SPEND)
def one_tenant(request: HttpRequest, pk: int) -> HttpResponse:
    tenant, now_ms = visible_tenant(request, pk), clock.now_ms()
    with reading([tenant.id]) as spend:
        context = _figures(request, spend, tenant.timezone, _tenant_standings([tenant], now_ms)[tenant.id])
    periods = clock.periods(now_ms, tenant.timezone)
    extra = {
        "tenant": tenant,
        "periods": periods,
        "statement_month": min(periods.month, f"{context['days'].last:%Y-%m}"),
        "raised": tenant.raise_nanos and now_ms < tenant.raise_until_ms,
        "export_url": reverse("tenant-export", args=[pk]),
    }
    return render(request, "finance/tenant.html", context | extra)


@require_safe
@requires(Can.VIEW_SPEND)
def export(request: HttpRequest, pk: int | None = None) -> HttpResponseBase:
    tenant = None if pk is None else visible_tenant(request, pk)
    days = days_from(request.GET.get("from", ""), request.GET.get("to", ""), tenant.timezone if tenant else "UTC")
    if request.headers.get("HX-Request"):
        return render(request, "finance/parts/export.html", {"days": days})
    ids = [tenant.id] if tenant else tenant_ids(request.user)
    return spend_download(
        days, ids, chosen(request, "format", exports.SUFFIXES), chosen(request, "by", ("day", "hour"))
    )
