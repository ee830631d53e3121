"""Pulls usage every minute and costs once a day. Each pull replaces its days, so late data corrects itself."""

from datetime import date, timedelta

from django.db import transaction

from ledger import clock
from ledger.money import NANOS_PER_USD
from ledger.pricing.book import load_price_book
from ledger.reconciliation.connections import admin_key, connection_of, is_connected
from ledger.reconciliation.models import Connection, ReportLine
from ledger.reconciliation.reports import KEY_REFUSED_RETRY_S, PROVIDERS, ReportError, Reports
from ledger.spend.days import ONE_DAY, today

USAGE_EVERY_MS = clock.MINUTE_MS
# A day's cost is taken as complete this long after it ends.
COSTS_SETTLE_MS = 6 * clock.HOUR_MS
# Enough to cover the whole of last month until the end of this one.
FULL_PULL_DAYS = 62

Report = ReportLine.Report


def last_settled_day(pulled_ms: int) -> date:
    return today(max(pulled_ms - COSTS_SETTLE_MS, 0), "UTC") - ONE_DAY


def pull_if_due(provider: str, now_ms: int) -> None:
    connection = connection_of(provider)
    if not is_connected(connection) or now_ms < connection.next_try_ms:
        return
    full = connection.wanted or last_settled_day(connection.costs_pulled_ms) < last_settled_day(now_ms)
    if not full and now_ms - connection.usage_pulled_ms < USAGE_EVERY_MS:
        return
    Connection.objects.get_or_create(provider=provider)
    # If the key is replaced meanwhile, the outcome under the old one is not the connection's.
    state = Connection.objects.filter(provider=provider, sealed_key=connection.sealed_key)
    since = today(now_ms, "UTC") - timedelta(days=FULL_PULL_DAYS - 1 if full else 1)
    try:
        key = admin_key(connection)
        if key is None:
            raise ReportError("The key was stored under another secret key. Enter it again.", KEY_REFUSED_RETRY_S)
        reports = PROVIDERS[provider](key)
        _replace(provider, [Report.USAGE, Report.UNBILLED_USAGE], since, _usage_lines(reports, since))
        state.update(usage_pulled_ms=now_ms, first_day=min(since, connection.first_day), error="")
        if full:
            _replace(provider, [Report.COST], since, _cost_lines(reports, since))
            state.update(costs_pulled_ms=now_ms, wanted=False)
    except ReportError as error:
        state.update(error=str(error), next_try_ms=now_ms + round(error.retry_after_s * 1000))


def _usage_lines(reports: Reports, since: date) -> list[ReportLine]:
    book = load_price_book()
    return [
        ReportLine(
            provider=reports.id,
            report=Report.UNBILLED_USAGE if usage.service_tier in reports.unbilled_tiers else Report.USAGE,
            day=day,
            item=model,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            nanos=book.many_calls(model, reports.id, usage, clock.day_starts_ms(day, "UTC")).nanos,
        )
        for day, model, usage in reports.usage(since)
    ]


def _cost_lines(reports: Reports, since: date) -> list[ReportLine]:
    return [
        ReportLine(provider=reports.id, report=Report.COST, day=day, item=item, nanos=round(usd * NANOS_PER_USD))
        for day, item, usd in reports.costs(since)
    ]


@transaction.atomic
def _replace(provider: str, kinds: list[Report], since: date, lines: list[ReportLine]) -> None:
    ReportLine.objects.filter(provider=provider, report__in=kinds, day__gte=since).delete()
    ReportLine.objects.bulk_create(line for line in lines if line.day >= since)
