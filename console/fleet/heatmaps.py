"""Calls against time, coloured by repeats without progress: for one session, and for the fleet."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any
from urllib.parse import urlencode

from django.db.models import Case, Count, F, Max, Min, Q, Sum, Value, When
from django.urls import reverse

from agents.models import Phase, Session, Step
from console.accounts.access import Visitor, visible
from console.ui.charts import Chart, Series
from console.ui.words import counted
from ledger import clock
from ledger.models import Rollup
from ledger.money import in_words

COLUMNS = 30
NAMES_SHOWN = 8
FLEET_HOURS = 24
FLEET_ROWS = 25

# Round spans, so that cells keep their places while a session grows.
_SPANS_S = (0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400)
_STALL_LEVELS = (1, 3, 6, 20)
_SHARE_LEVELS = (1, 15, 35, 65)


@dataclass
class Cell:
    """`level` is 0 for calls that made progress, up to 4. `mark` says the same without colour."""

    at_ms: int
    level: int
    mark: str
    tip: str
    url: str


@dataclass
class Row:
    name: str
    group: str = ""
    total: str = ""
    cells: list[Cell | None] = field(default_factory=list)


@dataclass
class Heatmap:
    rows: list[Row]
    times: list[int]
    time_style: str
    legend: tuple[str, ...]

    @property
    def ticks(self) -> list[int]:
        """The start of every sixth column."""
        return self.times[::6]


def _cell_span_ms(length_ms: int) -> int:
    least_ms = length_ms // (COLUMNS - 1) + 1
    return next((round(span * 1000) for span in _SPANS_S if span * 1000 >= least_ms), least_ms)


def of_session(session: Session) -> dict[str, Any]:
    """The heatmap and the charts of spend and context, from one pass over the steps."""
    steps = Step.objects.filter(session=session)
    ends = steps.filter(seq__in=(1, session.last_seq)).aggregate(first=Min("started_ms"), last=Max("started_ms"))
    if ends["first"] is None:
        return {}
    span_ms = _cell_span_ms(ends["last"] - ends["first"])
    start_ms = ends["first"] // span_ms * span_ms
    counts = session.memory.calls_by_tool | session.memory.calls_by_host
    names = sorted(counts, key=lambda name: -counts[name])[:NAMES_SHOWN]
    row = Case(
        When(kind="llm", then=-1), *(When(name=name, then=i) for i, name in enumerate(names)), default=len(names)
    )
    # A step that was reported late can lie outside the first and the last, and goes to the nearest column.
    column = Case(
        When(started_ms__lt=start_ms, then=Value(0)),
        When(started_ms__gt=ends["last"], then=Value((ends["last"] - start_ms) // span_ms)),
        default=(F("started_ms") - start_ms) / span_ms,
        output_field=Step._meta.get_field("seq"),
    )
    groups = steps.values(row=row, column=column).annotate(
        calls=Count("seq"),
        worst=Max("stall"),
        first=Min("seq"),
        last=Max("seq"),
        nanos=Sum("cost_nanos", filter=~Q(phase=Phase.RUNNING), default=0),
        context=Max("input_tokens"),
    )
    times = [start_ms + n * span_ms for n in range(COLUMNS)]
    filled = (ends["last"] - start_ms) // span_ms + 1
    spend, context = [0] * filled, [0] * filled
    titles = {-1: "Model calls", **dict(enumerate(names)), len(names): "Other calls"}
    cells: dict[int, list[Cell | None]] = defaultdict(lambda: [None] * COLUMNS)
    url = reverse("steps", args=[session.pk])
    for group in groups:
        index, place = group["row"], group["column"]
        spend[place] += group["nanos"]
        context[place] = max(context[place], group["context"])
        worst = 0 if index < 0 and names else group["worst"]
        only = {"kind": "llm"} if index < 0 else {"name": names[index]} if index < len(names) else {}
        tip = f"{titles[index]}: {counted(group['calls'], 'call')}"
        cells[index][place] = Cell(
            times[place],
            bisect_right(_STALL_LEVELS, worst),
            "" if not worst else str(worst) if worst < 100 else "99+",
            f"{tip}, up to {worst:,} in a row without progress" if worst else tip,
            f"{url}?{urlencode({'first': group['first'], 'last': group['last'], **only})}",
        )
    style = "seconds" if span_ms < clock.MINUTE_MS else "time" if span_ms <= clock.HOUR_MS else "day"
    rows = [Row(titles[index], cells=cells[index]) for index in sorted(cells, key=lambda index: (index < 0, index))]
    held_level: list[int] = list(accumulate(context, _or_earlier))
    return {
        "heatmap": Heatmap(rows, times, style, ("Progress", "1–2", "3–5", "6–19", "20+ in a row without progress")),
        "own_nanos": sum(spend),
        "spend": Chart(
            "Spend so far",
            times[:filled],
            [Series("Spend", list(accumulate(spend)))],
            "line",
            in_words,
            session.limits.max_cost_nanos,
            time_style=style,
            x_labels=3,
        ),
        "context": Chart(
            "Context size", times[:filled], [Series("Tokens", held_level)], "line", time_style=style, x_labels=3
        ),
    }


def _or_earlier(earlier: int, now: int) -> int:
    return now or earlier


def of_fleet(user: Visitor) -> Heatmap:
    """The agents' tools and hosts with the most fruitless calls in the last day, by the hour."""
    start_ms = (clock.now_ms() // clock.HOUR_MS - FLEET_HOURS + 1) * clock.HOUR_MS
    rollups = visible(user, Rollup.objects.filter(hour_ms__gte=start_ms)).exclude(kind="llm")
    total, fruitless = Sum("calls"), Sum("fruitless_calls")
    by_tool = rollups.values("agent", "name").annotate(total=total, fruitless=fruitless)
    worst = by_tool.order_by("-fruitless", "-total")[:FLEET_ROWS]
    rows = {
        (each["agent"], each["name"]): Row(
            each["name"], each["agent"], f"{each['fruitless']:,} of {each['total']:,}", [None] * FLEET_HOURS
        )
        for each in worst
    }
    shown = rollups.filter(agent__in={agent for agent, _ in rows}, name__in={name for _, name in rows})
    fleet_url = reverse("fleet")
    by_hour = shown.values("agent", "name", column=(F("hour_ms") - start_ms) / clock.HOUR_MS)
    for each in by_hour.annotate(total=total, fruitless=fruitless):
        if (row := rows.get((each["agent"], each["name"]))) and each["total"] and each["column"] < FLEET_HOURS:
            at_ms, percent = start_ms + each["column"] * clock.HOUR_MS, 100 * each["fruitless"] // each["total"]
            row.cells[each["column"]] = Cell(
                at_ms,
                bisect_right(_SHARE_LEVELS, percent),
                str(percent or ""),
                f"{row.name}: {each['fruitless']:,} of {counted(each['total'], 'call')} without progress",
                f"{fleet_url}?{urlencode({'agent': row.group, 'hour': at_ms, 'sort': '-steps'})}",
            )
    times = [start_ms + n * clock.HOUR_MS for n in range(FLEET_HOURS)]
    legend = ("Progress", "1–14%", "15–34%", "35–64%", "65%+ of calls without progress")
    return Heatmap(list(rows.values()), times, "time", legend)
