"""A session's steps and events, newest first, with repeats and cycles folded into one row each."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.db.models import Count, Max, Min, Q, QuerySet, Sum
from django.db.models.functions import Left

from agents.models import Event, Phase, Session, Step
from console.ui.words import counted

ROWS = 30
WINDOW = 120
MAX_EVENTS = 60
MAX_FOLD_STEPS = 10_000
PREVIEW_CHARS = 140
MIN_FRUITLESS = 3
MIN_ALIKE = 6

_HEAVY = ("args", "result", "packed_call", "labels", "digest", "result_digest")


@dataclass
class Fold:
    """Steps `first` to `last`. `pattern` is the one name that they call, or empty for calls without progress."""

    pattern: str
    names: list[str]
    first: int
    last: int
    totals: dict[str, Any]
    ended_ms: int
    used: int
    is_fold = True

    @property
    def summary(self) -> str:
        totals = self.totals
        parts = (
            "one after another" if self.pattern else "without progress",
            totals["failed"] and f"{totals['failed']:,} failed",
            totals["model_calls"] and f"with {counted(totals['model_calls'], 'model call')}",
            totals["hints"] and f"{counted(totals['hints'], 'hint')} given",
        )
        return ", ".join(filter(None, parts)).capitalize()


def previews(steps: QuerySet[Step]) -> QuerySet[Any]:
    cut = {"args_preview": Left("args", PREVIEW_CHARS), "result_preview": Left("result", PREVIEW_CHARS)}
    return steps.defer(*_HEAVY).annotate(**cut).order_by("-seq")


def calls_used(session: Session, seq: int) -> int:
    """The session's own calls up to a step. Skipped ones do not count."""
    skipped = Step.objects.filter(session=session, phase=Phase.SKIPPED)
    if session.height:
        return seq - skipped.filter(seq__lte=seq).count()
    return session.steps - (session.last_seq - seq) + skipped.filter(seq__gt=seq, seq__lte=session.last_seq).count()


def _pattern(step: Any) -> str | None:
    """Equal for calls that fold together. None for a model call, which goes with the calls around it."""
    if step.kind == "llm":
        return None
    return "" if step.stall and step.kind == "tool" else step.name


def _fits(pattern: str) -> Q:
    alike = Q(name=pattern) & (Q(kind="http") | Q(stall=0)) if pattern else Q(kind="tool", stall__gt=0)
    return Q(phase=Phase.DONE, note="") & (Q(kind="llm") | alike)


def _runs(steps: list[Any], breaks: set[int]) -> Iterator[tuple[str | None, list[Any]]]:
    """Splits steps, newest first, wherever the pattern changes, an event falls, or a step did not simply end."""
    run: list[Any] = []
    pattern = None
    for step in steps:
        own = _pattern(step)
        alone = step.phase != Phase.DONE or step.note or step is steps[0]
        if run and (alone or step.seq in breaks or (None not in (own, pattern) and own != pattern)):
            yield pattern, run
            run, pattern = [], None
        if alone:
            yield None, [step]
        else:
            run.append(step)
            pattern = pattern if own is None else own
    if run:
        yield pattern, run


def _totals(run: list[Any]) -> dict[str, Any]:
    return {
        "calls": sum(step.kind != "llm" for step in run),
        "model_calls": sum(step.kind == "llm" for step in run),
        "failed": sum(step.error or (step.status or 0) >= 400 for step in run),
        "hints": sum(bool(step.message) and not step.shadow for step in run),
        "nanos": sum(step.cost_nanos for step in run),
        "tokens": sum(step.tokens for step in run),
        "began_ms": run[-1].started_ms,
    }


def _extend(fold: Fold, steps: QuerySet[Step], events: QuerySet[Event]) -> None:
    """Follow a fold that reaches the edge of the window further back, in the database."""
    # A round floor keeps the fold's start, and so its open state in the browser, while new steps arrive.
    floor = max(0, (fold.last - MAX_FOLD_STEPS) // 1000 * 1000)
    floor = max(floor, events.filter(after_seq__lt=fold.first).aggregate(seq=Max("after_seq"))["seq"] or 0)
    earlier = steps.filter(seq__gt=floor, seq__lt=fold.first).order_by("-seq")
    fold.first = (earlier.exclude(_fits(fold.pattern)).values_list("seq", flat=True).first() or floor) + 1
    fold.totals = steps.filter(seq__range=(fold.first, fold.last)).aggregate(
        calls=Count("seq", filter=~Q(kind="llm")),
        model_calls=Count("seq", filter=Q(kind="llm")),
        failed=Count("seq", filter=Q(error=True) | Q(status__gte=400)),
        hints=Count("seq", filter=~Q(message="") & Q(shadow="")),
        nanos=Sum("cost_nanos"),
        tokens=Sum("input_tokens") + Sum("output_tokens"),
        began_ms=Min("started_ms"),
    )


def _folded(window: list[Any], breaks: set[int]) -> Iterator[Any]:
    for pattern, run in _runs(window, breaks):
        calls = [step for step in run if step.kind != "llm"]
        if pattern is None or len(calls) < (MIN_ALIKE if pattern else MIN_FRUITLESS):
            yield from run
        else:
            names = list(dict.fromkeys(step.name for step in reversed(calls)))
            yield Fold(pattern, names, run[-1].seq, run[0].seq, _totals(run), run[0].started_ms, run[0].used)


def load(session: Session, before: int | None) -> dict[str, Any]:
    top = session.last_seq if before is None else min(session.last_seq, before - 1)
    steps, all_events = Step.objects.filter(session=session), Event.objects.filter(session=session)
    window = list(previews(steps.filter(seq__lte=top))[:WINDOW])
    used = calls_used(session, top)
    for step in window:
        step.used = used
        used -= step.phase != Phase.SKIPPED
    # An event between two pages is on the newer one: it often says why the steps above it began.
    events = list(all_events.filter(after_seq__lte=top if before is None else before - 2).order_by("-id")[:MAX_EVENTS])

    items = list(_folded(window, {event.after_seq for event in events}))[:ROWS]
    last = items[-1] if items else None
    if isinstance(last, Fold) and last.first == window[-1].seq > 1:
        _extend(last, steps, all_events)
    bottom = last.first if isinstance(last, Fold) else last.seq if last else 0
    # A call that is still running must be seen, however many have ended since it began.
    lingering = steps.none()
    if before is None and session.open_calls > sum(getattr(item, "phase", "") == Phase.RUNNING for item in items):
        lingering = steps.filter(seq__lt=bottom, phase=Phase.RUNNING)

    rows = [((item.last if isinstance(item, Fold) else item.seq, 0), item) for item in items]
    rows += [((event.after_seq, event.pk), event) for event in events if event.after_seq >= bottom - 1]
    rows.sort(key=lambda row: row[0], reverse=True)
    return {
        "lingering": list(previews(lingering)[: min(session.open_calls, ROWS)]),
        "items": [item for _, item in rows],
        "before": before,
        "older": bottom if bottom > 1 else None,
    }
