"""`brakeline verify`: proves that counters, rollups and steps agree."""

import argparse
from collections import Counter as Sums
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connection
from django.db.models import Count, F, Q, Sum

from agents.models import Phase, Session, Step
from ledger.books import counter_keys
from ledger.bulk import on_postgresql
from ledger.models import Counter, Rollup

_BOOKED = Q(phase__in=(Phase.DONE, Phase.EXPIRED))
_RUNNING = Q(phase=Phase.RUNNING)
_TOKENS = F("input_tokens") + F("output_tokens")
_TOTALS = ("steps", "tokens", "held_tokens", "spent_nanos", "held_nanos")
_QUARTER_MS = 900_000


def main(argv: list[str]) -> int:
    argparse.ArgumentParser(
        prog="brakeline verify", description="Check that counters, rollups and steps agree."
    ).parse_args(argv)
    faults = find_faults()
    for fault in faults[:50]:
        print(fault)
    print(f"{len(faults)} figures disagree." if faults else "Counters, rollups and steps agree.")
    return 1 if faults else 0


def find_faults() -> list[str]:
    with snapshot():
        return [*_session_faults(), *_counter_faults(), *_rollup_faults()]


@contextmanager
def snapshot() -> Iterator[None]:
    """Read one consistent state without holding up any writer, as `atomic` would on SQLite."""
    if connection.in_atomic_block:
        yield
        return
    connection.ensure_connection()
    connection.connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" if on_postgresql() else "BEGIN")
    try:
        yield
    finally:
        connection.connection.execute("ROLLBACK")


def _session_faults() -> Iterator[str]:
    parents = dict(Session.objects.exclude(parent=None).values_list("id", "parent_id"))
    own = Step.objects.values_list("session_id").annotate(
        a=Count("id", filter=~Q(phase=Phase.SKIPPED)),
        b=Sum(_TOKENS, filter=_BOOKED, default=0),
        c=Sum(_TOKENS, filter=_RUNNING, default=0),
        d=Sum("cost_nanos", filter=_BOOKED, default=0),
        e=Sum("cost_nanos", filter=_RUNNING, default=0),
    )
    expected: Sums[Any] = Sums()
    for session_id, *sums in own:
        while session_id:
            expected.update({(session_id, name): value for name, value in zip(_TOTALS, sums, strict=True)})
            session_id = parents.get(session_id)
    stored = {
        (session_id, name): value
        for session_id, *values in Session.objects.values_list("id", *_TOTALS)
        for name, value in zip(_TOTALS, values, strict=True)
    }
    return _differences("Session", stored, expected)


def _counter_faults() -> Iterator[str]:
    sums = Step.objects.values_list("session__tenant_id", "day", F("started_ms") / _QUARTER_MS, "pooled").annotate(
        spent=Sum("cost_nanos", filter=_BOOKED, default=0), held=Sum("cost_nanos", filter=_RUNNING, default=0)
    )
    expected: Sums[Any] = Sums()
    for tenant_id, day, quarter, pooled, spent, held in sums:
        for key in counter_keys(tenant_id, day, quarter * _QUARTER_MS, pooled):
            expected.update({(*key, "spent"): spent, (*key, "held"): held})
    stored = {}
    for counter in Counter.objects.all():
        stored[counter.period, counter.account, "spent"] = counter.spent_nanos
        stored[counter.period, counter.account, "held"] = counter.held_nanos
    return _differences("Counter", stored, expected)


def _rollup_faults() -> Iterator[str]:
    amounts = {"tokens": Sum(_TOKENS), "nanos": Sum("cost_nanos")}
    steps = Step.objects.filter(_BOOKED).values_list("session__tenant_id", "hour_ms").annotate(n=Count("id"), **amounts)
    rollups = Rollup.objects.values_list("tenant_id", "hour_ms").annotate(n=Sum("calls"), **amounts)
    return _differences("Rollup", {row[:2]: row[2:] for row in rollups}, {row[:2]: row[2:] for row in steps})


def _differences(what: str, stored: dict[Any, Any], expected: dict[Any, Any]) -> Iterator[str]:
    for key in sorted(stored.keys() | expected.keys()):
        if stored.get(key, 0) != expected.get(key, 0):
            yield f"{what} {key} is {stored.get(key, 0)}, but its steps add up to {expected.get(key, 0)}."
