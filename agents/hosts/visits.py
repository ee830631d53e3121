"""Admits the callers of a team's own service, and the keys of Brakeline's own API."""

from collections.abc import Iterable

from django.db import transaction

from agents.config import Config
from agents.hosts.limits import LimitBook, limit_book
from agents.hosts.meters import Key, Meters, lock_account
from agents.hosts.models import Meter
from agents.models import ApiKey
from agents.rules.traffic import buckets, serving
from agents.rules.traffic.buckets import Draw
from agents.rules.traffic.limits import Rate, heavy_endpoints
from brakeline.wire import Pass, RateProblem, Visit
from ledger import clock
from ledger.errors import Refused
from ledger.models import Tenant


class OverLimit(Refused):
    def __init__(self, answer: Pass) -> None:
        super().__init__(answer.message or "", status=429)
        self.problem = RateProblem(
            title="Too Many Requests",
            status=429,
            detail=self.detail,
            retry_after_s=answer.retry_after_s,
            quotas=answer.quotas,
        )


def load(meters: Meters, visits: Iterable[tuple[int, Visit]]) -> None:
    meters.load(
        Key(tenant_id, "service", visit.service, caller) for tenant_id, visit in visits for caller in ("", visit.caller)
    )


def admit(meters: Meters, book: LimitBook, tenant: Tenant, visit: Visit, now_ms: int) -> Pass:
    key = Key(tenant.id, "service", visit.service, visit.caller)
    caller, whole = meters[key], meters[key._replace(caller="")]
    limits, today = book.for_service(tenant.id, visit.service), clock.periods(now_ms, tenant.timezone)
    serving.note_arrival(caller, now_ms)

    rate = limits.callers.get(visit.caller, limits)
    draws = [Draw(caller.bucket, rate.per_minute, rate.per_day, today, "caller", "for each caller")]
    if rate is limits:
        if now_ms < caller.regular_until_ms and limits.regular_per_minute:
            what = "for callers whose requests come at machine-regular intervals"
            bucket = meters[key._replace(endpoint="regular")].bucket
            draws.append(Draw(bucket, limits.regular_per_minute, None, today, "regular", what))
        for each in heavy_endpoints(limits.endpoints, visit.method, visit.path):
            bucket = meters[key._replace(endpoint=each.label)].bucket
            draws.append(Draw(bucket, each.per_minute, each.per_day, today, "endpoint", f"to {each.label}"))
    answer = serving.admit(draws, now_ms)

    if answer.allowed:
        buckets.count_day(whole.bucket, today.day)
        buckets.count_minute(whole.bucket, now_ms)
    for traffic in (caller, whole):
        traffic.figures_on(today.day).refused += visit.refused + (not answer.allowed)
    return answer


def admit_key(meters: Meters, key: ApiKey, rate: Rate, now_ms: int) -> None:
    """Count one request of a limited key, or raise `OverLimit`. Needs the shared lock."""
    traffic, today = meters[Key(Meter.SHARED, "key", str(key.id))], clock.periods(now_ms, "UTC")
    answer = serving.admit([Draw(traffic.bucket, rate.per_minute, rate.per_day, today, "key", "for this key")], now_ms)
    if not answer.allowed:
        traffic.figures_on(today.day).refused += 1
        raise OverLimit(answer)


def limit_key(config: Config, key: ApiKey) -> None:
    """As `admit_key`, for a request that does not pass the gate. A key with no limit costs no statement."""
    if rate := limit_book(config).keys.get(key.id):
        refusal = None
        with transaction.atomic():
            lock_account(Meter.SHARED)
            meters = Meters(now_ms := clock.now_ms())
            try:
                admit_key(meters, key, rate, now_ms)
            except OverLimit as error:
                refusal = error
            meters.flush()
        if refusal:
            raise refusal
