"""What is remembered of each trace, so that a call counts once however many spans and requests tell of it."""

from collections.abc import Iterable
from typing import NamedTuple

from agents.gate.intake import Item, Sighting
from agents.otlp.models import Mark
from ledger.bulk import Table

# The session that a span of the trace has named, and the one that took its calls until then.
NAMED, UNNAMED = "named", "unnamed"

_table = Table(Mark)
_UNIQUE = ("tenant_id", "trace_id", "name")

Trace = tuple[int, str]


class CallMarks(NamedTuple):
    """The names that concern one call's span. Spans nest as one call only if both are of a model, or of one tool."""

    guarded: str
    itself: str
    its_parent: str
    its_child: str
    as_child: str
    response: str

    @classmethod
    def of(cls, sighting: Sighting) -> "CallMarks":
        assert sighting.report
        record, span, parent = sighting.report.record, sighting.span_id, sighting.parent_id
        what = f" {record.name}" if record.kind == "tool" else ""
        # Some servers draw their response ids from a small stock.
        response = sighting.response_id and f"r {sighting.response_id} {record.usage and record.usage.output_tokens}"
        return cls(
            _guarded(record.kind, sighting.asked),
            f"s {span}{what}",
            parent and f"s {parent}{what}",
            f"c {span}{what}",
            parent and f"c {parent}{what}",
            response,
        )


class Marks:
    """Reads the marks that are asked for with one statement, and writes the new ones with another."""

    def __init__(self, wanted: set[tuple[int, str, str]], now_ms: int) -> None:
        self._now_ms = now_ms
        self._known = {(mark.tenant_id, mark.trace_id, mark.name): mark for mark in _table.select(_UNIQUE, wanted)}
        self._new: list[Mark] = []

    def get(self, trace: Trace, name: str) -> Mark | None:
        return self._known.get((*trace, name))

    def add(self, trace: Trace, name: str, session: str = "", step: str = "") -> None:
        """The first mark of a name stands."""
        if name and (*trace, name) not in self._known:
            mark = _table.new(
                tenant_id=trace[0], trace_id=trace[1], name=name, session=session, step=step, at_ms=self._now_ms
            )
            self._known[*trace, name] = mark
            self._new.append(mark)

    def read_all(self, traces: set[Trace]) -> list[Mark]:
        marks = _table.select(_UNIQUE[:2], traces)
        self._known |= {(mark.tenant_id, mark.trace_id, mark.name): mark for mark in marks}
        return marks

    def flush(self) -> None:
        _table.insert(self._new, unless=_UNIQUE)


def note_guarded(items: Iterable[tuple[int, Item]], now_ms: int) -> None:
    """An agent that asks first may export traces too. Its spans for the same model or tool are then not calls."""
    traced = [(tenant_id, check) for tenant_id, item in items if (check := item.request.check) and check.trace_id]
    if traced:
        marks = Marks(set(), now_ms)
        for tenant_id, check in traced:
            if check.kind != "http":
                marks.add((tenant_id, check.trace_id or ""), _guarded(check.kind, check.name))
        marks.flush()


def _guarded(kind: str | None, name: str) -> str:
    return f"g {kind} {name}"
