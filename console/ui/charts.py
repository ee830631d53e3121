"""Bar and line charts, laid out in percentages so that one server-drawn SVG fits any width."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from console.ui.words import compact

COLOURS = 8


@dataclass(frozen=True)
class Series:
    name: str
    values: Sequence[float]


@dataclass(frozen=True)
class Chart:
    """Bars are stacked. `labels` are text, or Unix milliseconds to show in the viewer's zone as `time_style`."""

    title: str
    labels: Sequence[str] | Sequence[int]
    series: Sequence[Series]
    kind: Literal["bar", "line"] = "bar"
    format: Callable[[Any], str] = compact
    # A dashed line across the chart, drawn when the data comes within reach of it.
    limit: float | None = None
    limit_label: str = "Cap"
    links: Sequence[str] = field(default_factory=tuple)
    time_style: str = "time"
    x_labels: int = 5


def _tick_size(peak: float) -> float:
    """A round size that covers the peak in at most four ticks."""
    magnitude: float = 10 ** math.floor(math.log10(peak / 4))
    return next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor * 4 >= peak)


def layout(chart: Chart) -> dict[str, Any]:
    """What parts/chart.html draws."""
    columns = list(zip(*(series.values for series in chart.series), strict=True))
    stacked = chart.kind == "bar"
    peak = max((sum(v for v in column if v > 0) if stacked else max(column) for column in columns), default=0)
    if peak <= 0:
        return {"chart": chart}
    limit = chart.limit if chart.limit and chart.limit <= peak * 4 else None
    peak = max(peak, limit or 0)
    tick = _tick_size(peak)
    if all(isinstance(value, int) for column in columns for value in column):
        tick = max(1, round(tick))
    ticks = math.ceil(peak / tick)
    scale, slot = 100 / (ticks * tick), 100 / len(columns)
    every = math.ceil(len(columns) / chart.x_labels)

    def bars(column: Sequence[float]) -> list[tuple[int, str, str]]:
        top, pieces = 100.0, []
        for index, value in enumerate(column):
            if value > 0:
                top -= value * scale
                pieces.append((index % COLOURS, f"{top:.2f}", f"{value * scale:.2f}"))
        return pieces

    def tip(column: Sequence[float]) -> str:
        if len(column) == 1:
            return chart.format(column[0])
        return "\n".join(f"{s.name}: {chart.format(v)}" for s, v in zip(chart.series, column, strict=True) if v)

    def points(values: Sequence[float]) -> str:
        xs = [(index + 0.5) * slot for index in range(len(values))] if len(values) > 1 else [0, 100]
        return " ".join(f"{x:.2f},{100 - values[i % len(values)] * scale:.2f}" for i, x in enumerate(xs))

    bar_width = min(slot * 0.72, 8)
    return {
        "chart": chart,
        "timed": isinstance(chart.labels[0], int),
        "ticks": [(f"{100 - n * tick * scale:.2f}", chart.format(n * tick)) for n in range(ticks + 1)],
        "limit": limit and (f"{100 - limit * scale:.2f}", chart.format(limit)),
        "slot": f"{slot:.3f}",
        "bar_width": f"{bar_width:.3f}",
        "columns": [
            {
                "x": f"{index * slot:.3f}",
                "bar_x": f"{(index + 0.5) * slot - bar_width / 2:.3f}",
                "middle": f"{(index + 0.5) * slot:.2f}",
                "label": chart.labels[index],
                "labelled": index % every == every // 2,
                "bars": bars(column) if stacked else (),
                "tip": tip(column),
                "link": chart.links[index] if chart.links else "",
            }
            for index, column in enumerate(columns)
        ],
        "lines": [] if stacked else [(i % COLOURS, points(s.values)) for i, s in enumerate(chart.series)],
        "legend": [(i % COLOURS, s.name) for i, s in enumerate(chart.series)] if len(chart.series) > 1 else [],
    }
