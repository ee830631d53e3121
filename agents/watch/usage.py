"""What was used in the last few minutes, and what is normal. Both come from the rollups, never from the steps."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
from django.db import transaction
from django.db.models import F, Q, QuerySet, Sum

from agents.watch.models import History, Sample
from ledger.clock import HOUR_MS, MINUTE_MS
from ledger.models import CORRECTION, Rollup

WINDOW_MS = 3 * MINUTE_MS
NORMAL_MS = 7 * 24 * HOUR_MS
RELEASE_LABELS = ("release", "version")
_MIN_WINDOW_MS = MINUTE_MS
_MAX_WINDOW_MS = 15 * MINUTE_MS


class Use(msgspec.Struct, array_like=True):
    """`calls` and `tokens` are those of model calls."""

    nanos: int = 0
    calls: int = 0
    tokens: int = 0

    def add(self, other: "Use", sign: int = 1) -> None:
        self.nanos += sign * other.nanos
        self.calls += sign * other.calls
        self.tokens += sign * other.tokens


class Normal(msgspec.Struct, array_like=True):
    """`hours` has a bit for each hour with any spend, counted back from the newest."""

    use: Use = msgspec.field(default_factory=Use)
    hours: int = 0

    def add(self, other: "Normal") -> None:
        self.use.add(other.use)
        self.hours |= other.hours


# A tenant's id and an agent; then with a release label; then with an hour.
Who = tuple[int, str]
Release = tuple[int, str, str]
Slot = tuple[int, str, str, int]


@dataclass
class Reading:
    span_ms: int
    recent: dict[Release, Use]
    normal: dict[Who, Normal]


def open_hours_ms(now_ms: int) -> int:
    """Rollups from this hour on may still grow: a call is booked in the hour when it began."""
    return (now_ms - HOUR_MS - 20 * MINUTE_MS) // HOUR_MS * HOUR_MS


def read(now_ms: int) -> Reading | None:
    """Take a sample, and compare it with that of three minutes ago. None until there is one to compare with."""
    since_ms = open_hours_ms(now_ms)
    latest = defaultdict[Slot, Use](Use)
    for (tenant_id, agent, hour_ms, labels), use in _sums(Rollup.objects.filter(hour_ms__gte=since_ms), "labels"):
        latest[tenant_id, agent, release_of(labels), hour_ms].add(use)
    usable = Sample.objects.filter(at_ms__range=(now_ms - _MAX_WINDOW_MS, now_ms - _MIN_WINDOW_MS)).order_by("at_ms")
    sample = usable.filter(at_ms__lte=now_ms - WINDOW_MS).last() or usable.first()
    with transaction.atomic():
        Sample.objects.exclude(at_ms__range=(sample.at_ms if sample else now_ms - _MIN_WINDOW_MS, now_ms)).delete()
        Sample.objects.create(at_ms=now_ms, packed=msgspec.msgpack.encode(dict(latest)))
    if not sample:
        return None
    earlier = msgspec.msgpack.decode(sample.packed, type=dict[Slot, Use])
    recent = defaultdict[Release, Use](Use)
    normal = defaultdict(Normal, _history(since_ms))
    for slot, use in latest.items():
        recent[slot[:3]].add(use)
        if before := earlier.get(slot):
            recent[slot[:3]].add(before, -1)
            normal[slot[:2]].add(_hour(before, slot[3], since_ms))
    return Reading(now_ms - sample.at_ms, recent, normal)


def release_of(labels: str) -> str:
    stated = msgspec.json.decode(labels, type=dict[str, str]) if labels else {}
    return next((stated[name] for name in RELEASE_LABELS if name in stated), "")


def _history(until_ms: int) -> dict[Who, Normal]:
    if kept := History.objects.filter(until_ms=until_ms).first():
        return dict(msgspec.json.decode(kept.packed, type=list[tuple[Who, Normal]]))
    normal = defaultdict[Who, Normal](Normal)
    week = Rollup.objects.filter(hour_ms__gte=until_ms - NORMAL_MS, hour_ms__lt=until_ms)
    for (tenant_id, agent, hour_ms), use in _sums(week):
        normal[tenant_id, agent].add(_hour(use, hour_ms, until_ms))
    History(id=1, until_ms=until_ms, packed=msgspec.json.encode(list(normal.items()))).save()
    return normal


def _hour(use: Use, hour_ms: int, since_ms: int) -> Normal:
    return Normal(use, (use.nanos > 0) << max(0, (since_ms - hour_ms) // HOUR_MS + 4))


def _sums(rollups: QuerySet[Rollup], *by: str) -> Iterator[tuple[Any, Use]]:
    model_calls = Q(kind="llm")
    sums = (
        rollups.exclude(basis=CORRECTION)
        .values_list("tenant_id", "agent", "hour_ms", *by)
        .annotate(
            nanos=Sum("cost_nanos"),
            model_calls=Sum("calls", filter=model_calls, default=0),
            tokens=Sum(F("input_tokens") + F("output_tokens"), filter=model_calls, default=0),
        )
    )
    return ((row[:-3], Use(*row[-3:])) for row in sums.iterator())
