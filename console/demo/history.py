"""A month of past sessions, decided by the real gate with its clock set back."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from random import Random

from django.db import transaction

from agents.gate.batch import run_batch
from agents.gate.intake import prepare
from agents.models import ApiKey, Backlog, Session
from brakeline.wire import Check, Estimate, Record, Reply, StepRequest
from console.demo.cast import HEALTHY, RUNAWAYS, Part
from console.demo.scripts import Call
from ledger import clock

DAYS = 30
_DAY_MS = 24 * clock.HOUR_MS
_STEP_MS = 2500


@dataclass
class _Run:
    request: StepRequest
    calls: Iterator[Call]
    call: Call | None = None
    number: int = 0

    def advance(self) -> StepRequest:
        """Record the last call, if it ran, and check the next or finish."""
        request, call = self.request, self.call
        request.record = [_record(str(self.number), call)] if call else None
        self.call = call = next(self.calls, None)
        self.number += 1
        request.check, request.finish = _check(str(self.number), call) if call else None, call is None
        if call and call.new_turn:
            request.turn = (request.turn or 0) + 1
        return request


def write_history(key: ApiKey) -> None:
    choose, now_ms = Random(7), clock.now_ms()
    for days_ago in range(DAYS, 0, -1):
        day_ms = now_ms - days_ago * _DAY_MS
        busy = (0.45 if clock.to_datetime(day_ms).weekday() >= 5 else 1) * (1.4 - days_ago / 50)
        # One transaction, so that no worker meets a hold from the past and takes it for abandoned.
        with transaction.atomic():
            newest = Backlog.objects.order_by("id").last()
            for wave in range(2):
                parts = choose.choices(HEALTHY, k=round(busy * choose.randint(9, 14)))
                if wave and days_ago % 6 == 2:
                    parts.append(RUNAWAYS[0])
                at_ms = day_ms + (wave * 10 + choose.randint(1, 9)) * clock.HOUR_MS + choose.randrange(clock.HOUR_MS)
                _play(key, [_run(part, choose, days_ago) for part in parts], at_ms)
            Session.objects.filter(active=True, last_seen_ms__lt=now_ms - clock.HOUR_MS).update(active=False)
            Backlog.objects.filter(id__gt=newest.id if newest else 0).delete()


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
        items = [prepare(key, run.advance()) for run in runs]
        run_batch(items, now_ms=at_ms)
        at_ms += _STEP_MS
        verdicts = [item.answer.verdict if isinstance(item.answer, Reply) else None for item in items]
        for run, verdict in zip(runs, verdicts, strict=True):
            if verdict != "allow":
                run.call = None
        runs = [run for run, verdict in zip(runs, verdicts, strict=True) if verdict not in (None, "stop")]


def _check(step_id: str, call: Call) -> Check:
    estimate = Estimate(input_tokens=call.usage.input_tokens) if call.usage else None
    return Check(id=step_id, kind=call.kind, name=call.name, args=call.args, estimate=estimate)


def _record(step_id: str, call: Call) -> Record:
    return Record(id=step_id, result=call.result, usage=call.usage, status=call.status, duration_ms=1000 * call.seconds)
