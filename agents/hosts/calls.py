"""Puts the HTTP and tool calls of one batch under the limits and circuits that sessions share."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from agents.config import Config
from agents.desk import Desk
from agents.hosts.limits import LimitBook
from agents.hosts.meters import Key, Meters
from agents.hosts.models import Meter
from agents.models import Session, Step
from agents.rules import quotas
from agents.rules.memory import Ruling, count_name
from agents.rules.traffic import buckets, calling, circuits
from agents.rules.traffic.buckets import Draw
from agents.rules.traffic.circuits import Health
from agents.rules.traffic.limits import HostLimits, Rate, heavy_endpoints
from agents.rules.traffic.state import Traffic
from brakeline.wire import Check, HostUse, Record
from ledger import clock

_WINDOW_MS = clock.MINUTE_MS + buckets.TRAVEL_MS
_FAILING_TOOLS_FRESH_MS = 1000


class Passage(NamedTuple):
    """A checked call on its way past the limits. `ruling` is their verdict, if they object."""

    traffic: Traffic
    limits: HostLimits
    draws: list[Draw]
    ruling: Ruling | None


class _Limit(NamedTuple):
    key: Key
    rate: Rate
    rule: str
    what: str


class _FailingTools:
    """Which tools have a circuit worth reading, so that healthy tools cost the gate no statement.

    It only says where to look. A first failure that another process booked is noticed within a second.
    """

    def __init__(self) -> None:
        self.names: set[tuple[int, str]] = set()
        self._read_ms = 0

    def at(self, now_ms: int) -> set[tuple[int, str]]:
        if abs(now_ms - self._read_ms) >= _FAILING_TOOLS_FRESH_MS:
            self.names = set(Meter.objects.filter(failing=True, kind="tool").values_list("account", "name"))
            self._read_ms = now_ms
        return self.names


@lru_cache(maxsize=1)
def _failing_tools(config: Config) -> _FailingTools:
    return _FailingTools()


class Calls:
    def __init__(self, desk: Desk, book: LimitBook, meters: Meters) -> None:
        self._desk, self._book, self._meters = desk, book, meters
        self._now_ms = desk.now_ms
        self._failing_tools = _failing_tools(desk.config)

    def load(self, requests: Iterable[tuple[Session, Check]]) -> None:
        self._meters.load([each.key for session, call in requests for each in self._limits_on(session, call)])

    def judge(self, lineage: list[Session], check: Check) -> Passage | None:
        """None for a call that nothing here concerns. Follow it with `allowed` or `refused`."""
        session, name, now_ms = lineage[0], check.name, self._now_ms
        if check.kind == "http":
            key, draws = Key(session.tenant_id, "host", name), self._draws(session, check)
        elif check.kind == "tool" and self._is_failing(session, name) and session.limits.enforces("circuit_open"):
            key, draws = Key(session.tenant_id, "tool", name), []
        else:
            return None
        traffic, found = self._meters[key], buckets.obstacle(draws, now_ms, session.id)
        ruling = None
        if not (found and found.reason == "per_day"):
            ruling = calling.rule_on_circuit(traffic.circuit, name, lineage[-1].id, session.memory, now_ms)
        if found and not ruling:
            ruling = calling.rule_on_obstacle(found, name, session.memory, now_ms)
        return Passage(traffic, self._settings(key), draws, ruling)

    def allowed(self, lineage: list[Session], passage: Passage) -> None:
        circuits.started(passage.traffic.circuit, lineage[-1].id, self._now_ms, passage.limits)
        if passage.draws:
            buckets.spend(passage.draws, self._now_ms, lineage[0].id)
            self._count_session(passage.traffic, lineage[0])

    def refused(self, session: Session, passage: Passage, ruling: Ruling | None) -> None:
        if ruling is None or ruling is not passage.ruling:
            return
        if ruling.verdict != "wait":
            passage.traffic.figures_on(self._today(session.tenant_id).day).refused += 1
        elif ruling.rule != "circuit_open":
            buckets.join_lines(passage.draws, self._now_ms, session.id, ruling.retry_after_ms or 0)

    def use_of(self, lineage: list[Session], host: str) -> HostUse:
        key = Key(lineage[0].tenant_id, "host", host)
        traffic, limits = self._meters[key], self._settings(key)
        used = [
            100 * quota.used // max(1, quota.limit)
            for member in lineage
            for quota in quotas.counted(member, "http", host)
            if member.limits.enforces(quota.rule) and "llm" not in quota.rule
        ]
        if limits.per_day:
            used.append(100 * traffic.bucket.used // limits.per_day)
        failures_left = max(0, limits.circuit_failures - traffic.circuit.failures_at(self._now_ms))
        return HostUse(min(100, max(used, default=0)), failures_left)

    def reported(self, session: Session, step: Step) -> None:
        """Count a request that was made without asking, on its own day, and in this minute if it is as recent."""
        for limit in self._limits_on(session, step):
            bucket, account = self._meters[limit.key].bucket, limit.key.account
            if step.started_ms >= self._now_ms - clock.MINUTE_MS:
                buckets.count_minute(bucket, step.started_ms)
            if self._today(account, step.started_ms).day == (today := self._today(account).day):
                buckets.count_day(bucket, today)
        if step.day == self._today(session.tenant_id).day:
            self._count_session(self._meters[Key(session.tenant_id, "host", step.name)], session)

    def ended(self, lineage: list[Session], step: Step, record: Record, at_ms: int) -> None:
        session, health = lineage[0], circuits.health_of(step.kind, record.error, record.status, record.unreachable)
        if step.kind == "tool" and not self._is_failing(session, step.name):
            if health is Health.ANSWERED:
                return
            self._failing_tools.names.add((session.tenant_id, step.name))
        key = Key(session.tenant_id, "host" if step.kind == "http" else "tool", step.name)
        traffic = self._meters[key]
        if not record.ran:
            traffic.circuit.probe_until_ms = 0
            return
        # A record that comes late says nothing against what has been seen since.
        if at_ms >= max(traffic.circuit.failed_ms, self._now_ms - clock.MINUTE_MS):
            traffic.circuit = circuits.ended(traffic.circuit, health, lineage[-1].id, at_ms, self._settings(key))
        if step.kind == "tool":
            return
        if step.day == self._today(session.tenant_id).day:
            traffic.figures_on(step.day).count_status(record.status, record.error)
        if record.status == 429:
            buckets.slow_down(traffic.bucket, at_ms, record.retry_after_ms)
            if self._book.shared_for(step.name):
                buckets.slow_down(self._meters[key._replace(account=Meter.SHARED)].bucket, at_ms, record.retry_after_ms)

    def _is_failing(self, session: Session, tool: str) -> bool:
        return (session.tenant_id, tool) in self._failing_tools.at(self._now_ms)

    def _settings(self, key: Key) -> HostLimits:
        return self._book.for_host(key.account, key.name if key.kind == "host" else "*")

    def _today(self, account: int, at_ms: int | None = None) -> clock.Periods:
        timezone = "UTC" if account == Meter.SHARED else self._desk.books.tenants[account].timezone
        return clock.periods(at_ms or self._now_ms, timezone)

    def _count_session(self, traffic: Traffic, session: Session) -> None:
        count_name(traffic.figures_on(self._today(session.tenant_id).day).sessions, str(session.id))

    def _draws(self, session: Session, check: Check) -> list[Draw]:
        meters = self._meters
        return [
            Draw(meters[key].bucket, rate.per_minute, rate.per_day, self._today(key.account), rule, what, _WINDOW_MS)
            for key, rate, rule, what in self._limits_on(session, check)
        ]

    def _limits_on(self, session: Session, call: Check | Step) -> list[_Limit]:
        """The limits that a request falls under: those on the whole host first."""
        host, tenant_id = call.name, session.tenant_id
        own, tenant = self._book.for_host(tenant_id, host), self._desk.books.tenants[tenant_id].name
        levels = (
            (own, tenant_id, "host", "endpoint", f"for tenant {tenant}"),
            (self._book.shared_for(host), Meter.SHARED, "shared_host", "shared_endpoint", "for all tenants together"),
        )
        wholes, parts = [], []
        for limits, account, rule, endpoint_rule, whose in levels:
            if limits:
                wholes.append(_Limit(Key(account, "host", host), limits, rule, f"to {host} {whose}"))
                for each in heavy_endpoints(limits.endpoints, call.method, call.path):
                    key = Key(account, "host", host, endpoint=each.label)
                    parts.append(_Limit(key, each, endpoint_rule, f"to {each.label} on {host} {whose}"))
        if own.session_per_minute:
            key, rate = Key(tenant_id, "host", host, str(session.id)), Rate(per_minute=own.session_per_minute)
            parts.append(_Limit(key, rate, "session", f"to {host} for one session"))
        return wholes + parts
