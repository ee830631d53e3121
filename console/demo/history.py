"""A month of past sessions, decided by the real gate with its clock set back."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import islice
from random import Random
from time import sleep

from django.db import transaction

from agents.gate.batch import run_batch
from agents.gate.intake import prepare
from agents.models import ApiKey, Backlog, Session
from brakeline.wire import Check, Problem, Record, Reply, StepRequest
from console.demo.cast import HEALTHY, REWORDED_SEARCH, TENANTS, Part, Tenant, reviewer
from console.demo.scripts import Call
from ledger import clock

DAYS = 30
_DAY_MS = 24 * clock.HOUR_MS
_STEP_MS = 2500
_WAVE_MS = 2 * clock.MINUTE_MS
# The live agents and the pages share this process and its database, so it writes a little at a time.
_SCENE_STEPS = 6
_YIELD_S = 0.01
_REVIEW_USD = 3
# No flood: its host remembers the live one, so a request from the past would be told to wait until today.
_INCIDENTS = {days_ago: [REWORDED_SEARCH] for days_ago in (3, 9, 17)}


@dataclass
class _Run:
    request: StepRequest
    calls: Iterator[Call]
    call: Call | None = None
    number: int = 0
    tenant_left_usd: float = 0

    def settle(self) -> StepRequest:
        """Record the last call, if it ran."""
        request, call = self.request, self.call
        request.record = (
            [Record(id=str(self.number), duration_ms=1000 * call.seconds, **call.outcome)] if call else None
        )
        request.check = self.call = None
        return request

    def advance(self) -> StepRequest:
        """Settle, and check the next call or finish."""
        request = self.settle()
        self.call = call = next(self.calls, None)
        self.number += 1
        request.finish = call is None
        if call:
            request.check = Check(id=str(self.number), kind=call.kind, name=call.name, **call.options)
            if call.new_turn:
                request.turn = (request.turn or 0) + 1
        return request

    def hear(self, answer: Reply | Problem | None) -> bool:
        """Whether the run has more to say. Like the SDK, it finishes its session after a stop."""
        assert isinstance(answer, Reply) and answer.remaining, answer
        self.tenant_left_usd = float(answer.remaining.tenant_usd)
        # A call told to wait is dropped: a limit set by a live agent never lifts for a clock in the past.
        if answer.verdict != "allow":
            self.call = None
        if answer.verdict == "stop":
            self.calls = iter(())
        return answer.verdict is not None


def write_history(key: ApiKey) -> None:
    choose, now_ms = Random(7), clock.now_ms()
    # Today first, since the fleet page shows it and the month takes a minute or so.
    for tenant in TENANTS:
        _fill_today(key, tenant, choose, now_ms)
    for days_ago in range(DAYS, 0, -1):
        day_ms = now_ms - days_ago * _DAY_MS
        busy = (0.45 if clock.to_datetime(day_ms).weekday() >= 5 else 1) * (1.1 - days_ago / 80)
        for wave in range(2):
            at_ms = day_ms + (wave * 10 + 1) * clock.HOUR_MS + choose.randrange(9 * clock.HOUR_MS)
            parts = choose.choices(HEALTHY, k=round(busy * choose.randint(7, 11)))
            for tenant in TENANTS:
                reviews = tenant.daily_usd * tenant.usual_share * busy / _REVIEW_USD / 2
                if at_ms + _WAVE_MS < _today_began_ms(tenant, now_ms):
                    parts += [reviewer(tenant)] * round(reviews * choose.uniform(0.7, 1.3))
            parts += _INCIDENTS.get(days_ago, []) if wave else []
            _play(key, [_run(part, choose, days_ago) for part in parts], at_ms)


def _today_began_ms(tenant: Tenant, now_ms: int) -> int:
    return clock.day_starts_ms(date.fromisoformat(clock.periods(now_ms, tenant.timezone).day), tenant.timezone)


def _fill_today(key: ApiKey, tenant: Tenant, choose: Random, now_ms: int) -> None:
    """Whatever the hour in its time zone, a tenant starts the demo part of the way to its cap."""
    latest_ms = now_ms - clock.MINUTE_MS
    earliest_ms = min(latest_ms, _today_began_ms(tenant, now_ms))
    for _ in range(round(tenant.daily_usd / _REVIEW_USD)):
        run = _run(reviewer(tenant), choose, 0)
        _play(key, [run], choose.randint(earliest_ms, latest_ms))
        if run.tenant_left_usd - _REVIEW_USD / 2 <= tenant.daily_usd * (1 - tenant.usual_share):
            return


def _run(part: Part, choose: Random, days_ago: int) -> _Run:
    request = StepRequest(
        tenant=part.tenant,
        session=f"{part.session_prefix}-{choose.getrandbits(32):08x}",
        agent=part.agent,
        labels={"version": f"1.{4 - (days_ago + 6) // 12}"},
    )
    return _Run(request, islice(part.script(choose), part.max_calls))


def _play(key: ApiKey, runs: list[_Run], at_ms: int) -> None:
    while runs:
        runs = _play_scene(key, runs, at_ms)
        at_ms += _SCENE_STEPS * _STEP_MS
        sleep(_YIELD_S)


@transaction.atomic
def _play_scene(key: ApiKey, runs: list[_Run], at_ms: int) -> list[_Run]:
    """A few steps of each run. It leaves no hold from the past, which a worker would take for abandoned."""
    newest, names = Backlog.objects.order_by("id").last(), [run.request.session for run in runs]
    for _ in range(_SCENE_STEPS):
        if runs:
            items = [prepare(key, run.advance()) for run in runs]
            run_batch(items, now_ms=at_ms)
            runs = [run for run, item in zip(runs, items, strict=True) if run.hear(item.answer)]
        at_ms += _STEP_MS
    if runs:
        run_batch([prepare(key, run.settle()) for run in runs], now_ms=at_ms)
    Session.objects.filter(active=True, key__in=names).update(active=False)
    Backlog.objects.filter(id__gt=newest.id if newest else 0).delete()
    return runs
