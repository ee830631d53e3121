"""Works out what booked steps cost by today's price book, a few sessions at a time."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from django.db.models import Q, QuerySet, Sum

from agents.models import Phase, Session, Step
from brakeline import wire
from ledger.models import Basis
from ledger.pricing.book import Price, PriceBook
from ledger.pricing.catalog import DAY_MS
from ledger.snapshot import snapshot
from ledger.spend.models import CorrectionPart, Repricing, Share
from ledger.spend.reading import rollups_in

# The gate waits while a share is booked, and a share has a few parts for each session.
SHARE_SESSIONS = 250
SHARE_STEPS = 2000

_USAGE = wire.Usage.__struct_fields__
_COLUMNS = (
    *("session_id", "hour_ms", "day", "started_ms", "pooled", "session__agent", "kind", "name", "provider", "labels"),
    *("stall", "cost_nanos", "discount_nanos", *_USAGE),
)


class _Place(NamedTuple):
    """Where a part of a correction is booked."""

    session_id: int
    hour_ms: int
    day: str
    utc_day_ms: int
    pooled: bool
    agent: str
    kind: str
    name: str
    provider: str
    labels: str
    fruitless: bool


def parts_of(share: Share) -> list[dict[str, object]]:
    """The fields of each `CorrectionPart` that booking it adds."""
    changes = msgspec.json.decode(share.changes, type=list[tuple[_Place, int, int]])
    return [place._asdict() | {"nanos": nanos, "discount_nanos": discount} for place, nanos, discount in changes]


def shares_of(job: Repricing, tenant_id: int, after_session_id: int, prices: PriceBook) -> Iterator[Share]:
    """Unsaved shares that between them cover the tenant's later sessions. None if it made no such calls."""
    rollups = rollups_in(job.days, [tenant_id])
    names = [name for name in rollups.values_list("name", flat=True).distinct() if _matches(name, job.name or "*")]
    named = Q(name__in=names) if job.name else Q()
    within = named & Q(day__range=(str(job.first_day), str(job.last_day)))
    sessions = Session.objects.filter(tenant=tenant_id, last_seen_ms__gte=job.days.widest_ms()[0])
    booked = Step.objects.filter(within, phase__in=(Phase.DONE, Phase.EXPIRED), session__steps_pruned=False)
    while names and (ids := _next_sessions(sessions, after_session_id)):
        share = Share(repricing=job, tenant_id=tenant_id, last_session_id=ids[-1])
        with snapshot():
            earlier = CorrectionPart.objects.filter(within, session_id__in=ids)
            _reprice(share, booked.filter(session__in=ids), earlier, prices)
            if not after_session_id and sessions.filter(steps_pruned=True).exists():
                all_calls = rollups.filter(named).aggregate(calls=Sum("calls", default=0))["calls"]
                share.aged_out_calls = all_calls - booked.filter(session__in=sessions).count()
        yield share
        after_session_id = ids[-1]


def _matches(name: str, wanted: str) -> bool:
    name, wanted = name.lower(), wanted.strip().lower()
    return name.startswith(wanted[:-1]) if wanted.endswith("*") else name == wanted


def _next_sessions(sessions: QuerySet[Session], after_id: int) -> list[int]:
    ids, steps = [], 0
    for session_id, length in (
        sessions.filter(id__gt=after_id).order_by("id").values_list("id", "last_seq")[:SHARE_SESSIONS]
    ):
        ids.append(session_id)
        if (steps := steps + length) >= SHARE_STEPS:
            break
    return ids


def _reprice(share: Share, steps: QuerySet[Step], earlier: QuerySet[CorrectionPart], prices: PriceBook) -> None:
    # A cost that the caller named or that was estimated came from no price, and a refused call costs nothing.
    refused = Q(status__gte=400, input_tokens=0, output_tokens=0)
    priced = steps.filter(cost_given=False, ran=True).exclude(basis=Basis.ESTIMATED).exclude(refused)
    # What each place lacks of its cost and of its discount.
    changes: defaultdict[_Place, list[int]] = defaultdict(lambda: [0, 0])
    for row in priced.values_list(*_COLUMNS).iterator():
        at_ms, (stall, nanos, discount) = row[3], row[10:13]
        place = _Place._make((*row[:3], at_ms - at_ms % DAY_MS, *row[4:10], stall > 0))
        usage = wire.Usage(**dict(zip(_USAGE, row[13:], strict=True)))
        if place.kind == "llm" or usage.input_tokens or usage.output_tokens:
            price = prices.model_call(place.name, place.provider or None, usage, at_ms)
        else:
            price = Price(prices.tool_call(place.name, at_ms), fallback=False)
        change = changes[place]
        change[0] += price.nanos - nanos
        change[1] += price.discount_nanos - discount
        share.calls += 1
        share.before_nanos += nanos
    for *where, nanos, discount in earlier.values_list(*_Place._fields, "nanos", "discount_nanos"):
        if corrected := changes.get(_Place._make(where)):
            corrected[0] -= nanos
            corrected[1] -= discount
            share.before_nanos += nanos
    share.nanos = sum(nanos for nanos, _ in changes.values())
    found = [(place, *change) for place, change in changes.items() if change[0]]
    share.parts, share.changes = len(found), msgspec.json.encode(found).decode() if found else ""
