"""Reprices booked steps by today's price book. The difference is a new entry; the steps stay as they were."""

from collections import Counter as Tally
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from django.db import transaction
from django.db.models import Q, Sum

from agents.models import Phase, Session, Step
from brakeline import wire
from ledger import audit, installation
from ledger.books import Books
from ledger.bulk import Table
from ledger.errors import Refused
from ledger.models import Basis, Tenant
from ledger.money import to_usd
from ledger.pricing.book import PriceBook, load_price_book
from ledger.pricing.catalog import DAY_MS
from ledger.snapshot import snapshot
from ledger.spend.days import Days
from ledger.spend.models import Correction, CorrectionPart
from ledger.spend.reading import rollups_in

_parts = Table(CorrectionPart)
_USAGE = wire.Usage.__struct_fields__


class Scope(NamedTuple):
    """`name` is a model or tool, in any letter case; empty means all. So does None for the tenants."""

    days: Days
    name: str = ""
    tenant_ids: list[int] | None = None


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


@dataclass
class Effect:
    """What repricing does to one tenant. `before_nanos` includes earlier corrections of the same steps."""

    tenant: Tenant
    earlier_corrections: int
    calls: int = 0
    before_nanos: int = 0
    # Calls in the same days whose steps have aged out, and which keep their price.
    aged_out_calls: int = 0
    changes: dict[_Place, int] = field(default_factory=dict)
    discounts: Tally[_Place] = field(default_factory=Tally)

    @property
    def nanos(self) -> int:
        return sum(self.changes.values())

    @property
    def after_nanos(self) -> int:
        return self.before_nanos + self.nanos


def preview(scope: Scope) -> Iterator[Effect]:
    """One effect for each tenant that made such calls."""
    prices = load_price_book()
    rollups = rollups_in(scope.days, scope.tenant_ids)
    names = [name for name in rollups.values_list("name", flat=True).distinct() if _matches(name, scope.name)]
    active = rollups.filter(name__in=names) if scope.name else rollups
    for tenant in Tenant.objects.filter(id__in=active.values("tenant")).order_by("name"):
        yield _effect(tenant, scope.days, Q(name__in=names) if scope.name else Q(), prices)


def _matches(name: str, wanted: str) -> bool:
    name, wanted = name.lower(), wanted.strip().lower()
    return name.startswith(wanted[:-1]) if wanted.endswith("*") else name == wanted


def _effect(tenant: Tenant, days: Days, named: Q, prices: PriceBook) -> Effect:
    within = named & Q(day__range=(str(days.first), str(days.last)))
    sessions = Session.objects.filter(tenant=tenant, last_seen_ms__gte=days.widest_ms()[0])
    steps = Step.objects.filter(within, session__in=sessions, phase__in=(Phase.DONE, Phase.EXPIRED))
    # A cost that the caller named or that was estimated came from no price, and a refused call costs nothing.
    refused = Q(status__gte=400, input_tokens=0, output_tokens=0)
    priced = steps.filter(session__steps_pruned=False, cost_given=False, ran=True)
    priced = priced.exclude(basis=Basis.ESTIMATED).exclude(refused)
    columns = ("session_id", "hour_ms", "day", "started_ms", "pooled", "session__agent", "kind", "name", "provider")
    changes: Tally[_Place] = Tally()
    with snapshot():
        effect = Effect(tenant, Correction.objects.filter(tenant=tenant).count())
        for row in priced.values_list(*columns, "labels", "stall", "cost_nanos", "discount_nanos", *_USAGE).iterator():
            at_ms, stall, booked = row[3], row[10], row[11]
            place = _Place._make((*row[:3], at_ms - at_ms % DAY_MS, *row[4:10], stall > 0))
            usage = wire.Usage(**dict(zip(_USAGE, row[13:], strict=True)))
            if place.kind == "llm" or usage.input_tokens or usage.output_tokens:
                price = prices.model_call(place.name, place.provider or None, usage, at_ms)
                changes[place] += price.nanos - booked
                effect.discounts[place] += price.discount_nanos - row[12]
            else:
                changes[place] += prices.tool_call(place.name, at_ms) - booked
            effect.calls += 1
            effect.before_nanos += booked
        earlier = CorrectionPart.objects.filter(within, correction__tenant=tenant)
        for *where, nanos, discount in earlier.values_list(*_Place._fields, "nanos", "discount_nanos"):
            if (place := _Place._make(where)) in changes:
                changes[place] -= nanos
                effect.discounts[place] -= discount
                effect.before_nanos += nanos
        if sessions.filter(steps_pruned=True).exists():
            all_calls = rollups_in(days, [tenant.id]).filter(named).aggregate(calls=Sum("calls", default=0))["calls"]
            effect.aged_out_calls = all_calls - steps.filter(session__steps_pruned=False).count()
    effect.changes = {place: nanos for place, nanos in changes.items() if nanos}
    return effect


def book(effects: Iterable[Effect], scope: Scope, actor: str, reason: str) -> None:
    """Books one audited entry for each tenant whose amounts change. A new preview then finds nothing to change."""
    if not reason.strip():
        raise Refused("Give the reason for the correction.", "reason")
    for effect in effects:
        if effect.changes:
            _book(effect, scope, actor, reason)


@transaction.atomic
def _book(effect: Effect, scope: Scope, actor: str, reason: str) -> None:
    tenant, (first, last) = effect.tenant, scope.days
    books = Books([tenant], installation.current())
    if Correction.objects.filter(tenant=tenant).count() != effect.earlier_corrections:
        raise Refused(f"Another correction for {tenant.name} was booked meanwhile. Preview it again.", status=409)
    entry = Correction.objects.create(
        tenant=tenant, actor=actor, reason=reason, name=scope.name, first_day=first, last_day=last, nanos=effect.nanos
    )
    parts = [
        _parts.new(correction_id=entry.id, nanos=nanos, discount_nanos=effect.discounts[at], **at._asdict())
        for at, nanos in effect.changes.items()
    ]
    _parts.insert(parts)
    for part in parts:
        books.rollups.add(*part.posting(tenant.id))
        books.post(tenant.id, part.day, part.utc_day_ms, part.pooled, spent=part.nanos)
    books.flush()
    what = {"name": scope.name or "all", "days": f"{first} to {last}"}
    audit.log(
        actor,
        "price.correct",
        tenant.name,
        tenant_id=tenant.id,
        reason=reason,
        before={"spent_usd": to_usd(effect.before_nanos)},
        after={"spent_usd": to_usd(effect.after_nanos), "correction_usd": to_usd(effect.nanos), **what},
    )
