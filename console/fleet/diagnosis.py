"""What a session is doing, in a line: from its last success, whether its arguments change, and what comes back."""

from collections import Counter
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from django.db.models import Count, Min, Q, Sum

from agents.models import Phase, Session, Step
from console.fleet.attention import LOOPING_CALLS, NEAR_LIMIT_PERCENT

SAMPLE = 200
MOSTLY = 0.8

_FIELDS = ("seq", "name", "started_ms", "call_hash", "result_hash", "empty", "error", "status", "stall")


@dataclass
class Diagnosis:
    """`headline` is empty when nothing stands out. With `since_ms`, it ends in words that a time completes."""

    headline: str = ""
    since_ms: int | None = None
    last_success: Any = None
    wasted_nanos: int = 0
    statuses: tuple[tuple[int, int], ...] = ()
    sampled: int = 0


def _failed(call: Any) -> bool:
    return bool(call.error or (call.status or 0) >= 400)


def _subject(calls: list[Any]) -> str:
    names = [name for name, _ in Counter(call.name for call in calls).most_common()]
    return " and ".join(names) if len(names) <= 2 else f"{names[0]} and {len(names) - 1} others"


def _arguments(calls: list[Any]) -> str:
    known = [call.call_hash for call in calls if call.call_hash]
    distinct = len(set(known))
    if not known:
        return "arguments not reported"
    if distinct == 1:
        return "same arguments"
    return "new arguments" if distinct >= len(known) * MOSTLY else f"the same {distinct} calls over and over"


def _outcome(calls: list[Any]) -> tuple[str, bool]:
    """What came back, and whether it names a status."""

    def share(count: int) -> str:
        return "always" if count == len(calls) else f"{100 * count // len(calls)}%"

    statuses = Counter(call.status for call in calls if (call.status or 0) >= 400).most_common(1)
    if statuses and 2 * statuses[0][1] >= len(calls):
        return f"{100 * statuses[0][1] // len(calls)}% {statuses[0][0]}", True
    for word, count in (("failing", sum(map(_failed, calls))), ("empty", sum(call.empty for call in calls))):
        if 2 * count >= len(calls):
            return f"{share(count)} {word}", False
    results = {call.result_hash for call in calls}
    if results == {0}:
        return "results not reported", False
    if len(results) == 1:
        return "always the same result", False
    return "nothing new in the results" if all(call.stall for call in calls) else "new results", False


def _describe(diagnosis: Diagnosis, calls: list[Any], total: int, began_ms: int) -> None:
    outcome, has_status = _outcome(calls)
    diagnosis.headline = f"{_subject(calls)}, {total:,} calls, {_arguments(calls)}, {outcome}"
    diagnosis.since_ms = began_ms if has_status else None
    diagnosis.sampled = len(calls) if total > len(calls) else 0
    diagnosis.statuses = tuple(Counter(call.status for call in calls if call.status).most_common(5))


def diagnose(session: Session) -> Diagnosis:
    steps = Step.objects.filter(session=session).order_by("-seq")
    # A model's reply is no progress in a tool loop, so model calls are judged only where there are no others.
    judged = Q(phase=Phase.DONE, ran=True) & (~Q(kind="llm") if session.memory.streak_name else Q())
    calls = list(steps.filter(judged).values_list(*_FIELDS, named=True)[:SAMPLE])
    successes = steps.filter(judged, stall=0, error=False, empty=False).exclude(status__gte=400)
    success = successes.values_list("seq", "name", "started_ms", named=True).first()
    after = success.seq if success else 0
    since = steps.filter(seq__gt=after).aggregate(
        calls=Count("seq", filter=judged),
        began_ms=Min("started_ms", filter=judged),
        nanos=Sum("cost_nanos", filter=~Q(phase=Phase.RUNNING)),
    )
    diagnosis = Diagnosis(last_success=success)
    streak = [call for call in calls if call.seq > after]
    troubled = _troubled(calls)
    if len(streak) >= LOOPING_CALLS and (len(streak) == len(calls) or 2 * len(streak) > len(troubled)):
        _describe(diagnosis, streak, since["calls"], since["began_ms"])
        diagnosis.wasted_nanos = since["nanos"] or 0
    elif troubled:
        _describe(diagnosis, troubled, len(troubled), troubled[-1].started_ms)
    elif len(calls) >= LOOPING_CALLS and session.pressure >= NEAR_LIMIT_PERCENT:
        busiest = Counter(call.name for call in calls).most_common(1)[0][0]
        own = [call for call in calls if call.name == busiest]
        counted = session.memory.calls_by_host | session.memory.calls_by_tool
        if len(own) >= len(calls) * MOSTLY:
            _describe(diagnosis, own, max(len(own), counted.get(busiest, 0)), own[-1].started_ms)
    return diagnosis


def _troubled(calls: list[Any]) -> list[Any]:
    """The recent stretch, newest first, in which failures most outnumber successes, if most of its calls failed."""
    leads = list(accumulate(1 if _failed(call) else -1 for call in calls))
    stretch = calls[: leads.index(max(leads)) + 1] if calls else []
    failures = sum(map(_failed, stretch))
    return stretch if failures > LOOPING_CALLS and failures >= len(stretch) * MOSTLY else []
