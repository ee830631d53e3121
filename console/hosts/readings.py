"""A meter as a page shows it: its figures now, beside the limits in force."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple
from urllib.parse import urlencode

from django.urls import reverse

from agents.config import current_config
from agents.hosts.limits import LimitBook, limit_book
from agents.hosts.models import Meter, Scope
from agents.rules.traffic.limits import ApiLimits, Rate, ServiceLimits
from ledger import clock
from ledger.models import Tenant


class State(NamedTuple):
    label: str
    tone: str


class Reading:
    def __init__(self, row: Meter, tenant: Tenant | None, book: LimitBook, now_ms: int) -> None:
        self.row, self.tenant, self._book, self._now_ms = row, tenant, book, now_ms
        self.today = clock.periods(now_ms, tenant.timezone if tenant else "UTC")
        self.circuit, self.bucket = row.traffic.circuit, row.traffic.bucket
        self.figures = row.traffic.figures_on(self.today.day)
        self.used = self.bucket.used_on(self.today.day)
        self.last_minute = self.bucket.last_minute(now_ms)
        self.circuit_state = self.circuit.state(now_ms)
        self.paused = self.bucket.paused_until_ms > now_ms
        self.waiting = sum(lapses_ms > now_ms for _, lapses_ms in self.bucket.line.values())

    @property
    def scope(self) -> str:
        return Scope.SERVICE if self.row.kind == "service" else Scope.HOST if self.tenant else Scope.SHARED

    @cached_property
    def limits(self) -> ApiLimits:
        """Of the host or service that the meter belongs to."""
        row = self.row
        if self.scope == Scope.SERVICE:
            return self._book.for_service(row.account, row.name)
        if self.scope == Scope.SHARED:
            return self._book.shared_for(row.name) or ApiLimits()
        return self._book.for_host(row.account, row.name if row.kind == "host" else "*")

    @cached_property
    def rate(self) -> Rate:
        """What this very meter is held to."""
        row, limits = self.row, self.limits
        if row.endpoint:
            return next((each for each in limits.endpoints if each.label == row.endpoint), Rate())
        if isinstance(limits, ServiceLimits):
            return limits.callers.get(row.caller, limits) if row.caller else Rate()
        return limits if row.kind == "host" else Rate()

    @property
    def state(self) -> State:
        rate, limits = self.rate, self.limits
        if self.circuit_state != "closed":
            label = "Circuit open" if self.circuit_state == "open" else "Circuit half-open"
            return State(f"{label} for one session", "warn") if self.circuit.suspect else State(label, "bad")
        if rate.per_day is not None and self.used >= rate.per_day:
            return State("Quota used up", "bad")
        if self.paused:
            return State("Slowed by a 429", "warn")
        throttles = isinstance(limits, ServiceLimits) and rate is limits and limits.regular_per_minute
        if throttles and self.row.traffic.regular_until_ms > self._now_ms:
            return State("Machine-regular", "warn")
        if self.waiting or (rate.per_minute and self.last_minute >= rate.per_minute):
            return State("At its rate limit", "warn")
        if failures := self.circuit.failures_at(self._now_ms):
            return State(f"{failures} failed in a row", "warn")
        return State("Flowing", "good") if self.last_minute else State("Idle", "neutral")

    @property
    def statuses(self) -> list[tuple[str, int, str]]:
        """Each status with its count and tone, the commonest first."""
        tones = {"1": "neutral", "2": "good", "3": "neutral", "4": "warn"}
        ranked = sorted(self.figures.statuses.items(), key=lambda each: -each[1])
        return [(status, count, tones.get(status[0], "bad")) for status, count in ranked]

    @property
    def edit_url(self) -> str:
        return edit_url(self.scope, self.tenant, self.row.name if self.row.kind != "tool" else "*")


def edit_url(scope: str, tenant: Tenant | None, name: str) -> str:
    if scope == Scope.KEY:
        return f"{reverse('key-limit-edit')}?key={name}"
    return f"{reverse('host-limit-edit')}?{urlencode({'scope': scope, 'tenant': tenant or '', 'name': name})}"


def read_meters(rows: Iterable[Meter]) -> list[Reading]:
    rows, book, now_ms = list(rows), limit_book(current_config()), clock.now_ms()
    tenants = Tenant.objects.in_bulk({row.account for row in rows})
    return [Reading(row, tenants.get(row.account), book, now_ms) for row in rows]
