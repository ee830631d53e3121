"""Finds the spans that two instrumentations of one client make side by side, with no id in common.

Each wraps the same call, so one span closely encloses the other and their token counts agree. A counted span leaves a
mark under a digest of what must agree, in the place of a trace id: with no parent, each span is a trace of its own.
"""

from collections import defaultdict
from hashlib import sha256
from typing import NamedTuple

import msgspec

from agents.gate.intake import Sighting, SpanItem
from agents.otlp.marks import Marks, Trace
from agents.otlp.models import Mark

# What the outer wrapper may take on either side of the inner one, and how coarse some tracers' clocks are.
_WRAPPER_NS, _CLOCK_NS = 50_000_000, 1_000_000
_SLOT_NS = 1_000_000_000
# Of equal calls that end in one slot. It bounds the search.
_MAX_OFFERS = 100
_TAKEN = "taken "


class _Offer(NamedTuple):
    """As JSON, the name of a counted span's mark."""

    span_id: str
    scope: str
    response_id: str
    start_ns: int
    end_ns: int


class Siblings:
    def __init__(self, marks: Marks, jobs: list[tuple[int, SpanItem]]) -> None:
        self._marks = marks
        self._slots = {id(each): _slots(tenant_id, each) for tenant_id, job in jobs for each in job.sightings}
        self._offers: dict[Trace, list[tuple[_Offer, str]]] = defaultdict(list)
        for mark in marks.read_all({slot for slots in self._slots.values() for slot in slots}):
            if not mark.name.startswith(_TAKEN):
                offer = msgspec.json.decode(mark.name, type=_Offer)
                self._offers[mark.tenant_id, mark.trace_id].append((offer, mark.name))

    def claim(self, span: Sighting) -> Mark | None:
        """The mark of the call that this span repeats. A call takes one span from each instrumentation."""
        found = [
            (_distance(offer, span), slot, name, taken)
            for slot in self._slots[id(span)]
            for offer, name in self._offers[slot]
            if _is_same_call(offer, span)
            and not self._marks.get(slot, taken := f"{_TAKEN}{offer.span_id} {span.scope}")
        ]
        if not found:
            return None
        _, slot, name, taken = min(found)
        self._marks.add(slot, taken)
        return self._marks.get(slot, name)

    def offer(self, span: Sighting, session: str) -> None:
        """Remembers a span that was counted."""
        slots = self._slots[id(span)]
        if slots and len(offers := self._offers[slots[0]]) < _MAX_OFFERS:
            offer = _Offer(span.span_id, span.scope, span.response_id, span.start_ns, span.end_ns)
            offers.append((offer, name := msgspec.json.encode(offer).decode()))
            self._marks.add(slots[0], name, session)


def _slots(tenant_id: int, span: Sighting) -> list[Trace]:
    """Where a sibling's mark could be, the span's own place first. None for a span with too little to go by."""
    record = span.report.record if span.report else None
    if not (record and record.usage and span.scope and span.start_ns):
        return []
    place = (span.trace_id, span.parent_id) if span.parent_id else (span.session, span.agent, span.instance)
    agreed = repr((place, span.asked, record.usage.input_tokens, record.usage.output_tokens))
    key = sha256(agreed.encode()).hexdigest()[:24]
    numbers = dict.fromkeys((span.end_ns + shift) // _SLOT_NS for shift in (0, -_WRAPPER_NS, _WRAPPER_NS))
    return [(tenant_id, f"{key} {number}") for number in numbers]


def _distance(offer: _Offer, span: Sighting) -> tuple[int, int, int]:
    """The wider of the two gaps. A tie goes to the earlier call, which later spans are the least likely to fit."""
    return max(abs(offer.start_ns - span.start_ns), abs(offer.end_ns - span.end_ns)), offer.end_ns, offer.start_ns


def _is_same_call(offer: _Offer, span: Sighting) -> bool:
    if offer.scope == span.scope or (offer.response_id and span.response_id not in ("", offer.response_id)):
        return False
    before, after = span.start_ns - offer.start_ns, offer.end_ns - span.end_ns
    return any(all(-_CLOCK_NS <= side * gap <= _WRAPPER_NS for gap in (before, after)) for side in (1, -1))
