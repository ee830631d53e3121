"""Corrections as a job: previewed, confirmed, then booked. The difference is a new entry; the steps stay as they were.

One worker at a time does it, a batch at a time, and finishes a booking before it looks at anything else.
"""

import hashlib
import logging
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import Aggregate, F, Max, QuerySet, Sum

from agents.finance import repricing
from ledger import audit, clock, installation
from ledger.books import Books
from ledger.bulk import Table
from ledger.errors import Refused
from ledger.models import Tenant
from ledger.money import to_usd
from ledger.pricing.book import load_price_book
from ledger.pricing.catalog import DAY_MS
from ledger.pricing.models import PriceList, PriceOverride
from ledger.spend.days import Days
from ledger.spend.models import Correction, CorrectionPart, Repricing, Share

logger = logging.getLogger(__name__)

KEPT_MS = 7 * DAY_MS
SHARES_AT_ONCE = 8

State = Repricing.State
_parts = Table(CorrectionPart)


class Effect(NamedTuple):
    """What repricing does to one tenant. `before_nanos` includes earlier corrections of the same steps."""

    tenant: str
    calls: int
    aged_out_calls: int
    parts: int
    before_nanos: int
    nanos: int

    @property
    def after_nanos(self) -> int:
        return self.before_nanos + self.nanos


def effects(shares: QuerySet[Share]) -> list[Effect]:
    sums: list[Aggregate] = [Sum(name) for name in Effect._fields[1:]]
    rows = shares.values_list("tenant__name").annotate(*sums).order_by("tenant__name")
    return list(map(Effect._make, rows))


def start(days: Days, name: str, tenant: Tenant | None, actor: str, reason: str, *, apply: bool = False) -> Repricing:
    """With `apply` it is booked as soon as it is worked out."""
    if apply and not reason.strip():
        raise Refused("Give the reason for the correction.", "reason")
    now_ms = clock.now_ms()
    Repricing.objects.filter(created_ms__lt=now_ms - KEPT_MS).exclude(state__in=Repricing.UNDER_WAY).delete()
    scope = {"first_day": days.first, "last_day": days.last, "name": name, "tenant": tenant}
    return Repricing.objects.create(created_ms=now_ms, actor=actor, reason=reason, apply=apply, **scope)


def abandon_previews(actor: str) -> None:
    Repricing.objects.filter(actor=actor, state=State.PREVIEWING, apply=False).update(state=State.ABANDONED)


def confirm(job: Repricing, actor: str) -> None:
    """Has the previewed amounts booked. If they no longer hold, it is previewed anew."""
    previewed = Repricing.objects.filter(id=job.id, state=State.PREVIEWED, previews=job.previews)
    previewed.update(state=State.CONFIRMED, actor=actor)


def work() -> Iterator[None]:
    """Does one batch each time that it is advanced."""
    while job := _most_urgent():
        try:
            if job.state == State.BOOKING:
                yield from _book(job)
            elif job.prices and _is_outdated(job):
                _begin_again(job)
            elif job.state == State.CONFIRMED:
                _move(job, state=State.BOOKING)
            else:
                yield from _preview(job)
        except (OperationalError, InterfaceError):
            raise
        except Exception:
            logger.exception("Correction %d failed", job.id)
            _move(job, state=State.FAILED)
        yield


def _most_urgent() -> Repricing | None:
    waiting = Repricing.objects.filter(state__in=Repricing.UNDER_WAY).order_by("id")
    return min(waiting, key=lambda job: Repricing.UNDER_WAY.index(job.state), default=None)


def _move(job: Repricing, **changes: object) -> bool:
    """False if the job was abandoned meanwhile."""
    return bool(Repricing.objects.filter(id=job.id, state=job.state).update(**changes))


def _prices_digest() -> str:
    stored = list(PriceOverride.objects.order_by("id").values_list()), list(PriceList.objects.values_list("digest"))
    return hashlib.sha256(repr(stored).encode()).hexdigest()


def _is_outdated(job: Repricing) -> bool:
    since = Correction.objects.filter(id__gt=job.last_correction_id, tenant__in=job.shares.values("tenant"))
    return job.prices != _prices_digest() or since.exists()


@transaction.atomic
def _begin_again(job: Repricing) -> None:
    job.shares.all().delete()
    _move(job, state=State.PREVIEWING, prices="", previews=job.previews + (job.state == State.CONFIRMED))


def _preview(job: Repricing) -> Iterator[None]:
    if not job.prices:
        last_id = Correction.objects.aggregate(last=Max("id", default=0))["last"]
        _move(job, prices=_prices_digest(), last_correction_id=last_id)
    prices = load_price_book()
    reached = job.shares.order_by("id").values_list("tenant", "last_session_id").last() or (0, 0)
    tenants = Tenant.objects.filter(id=job.tenant_id) if job.tenant_id else Tenant.objects.all()
    shares = (
        share
        for tenant_id in tenants.filter(id__gte=reached[0]).order_by("id").values_list("id", flat=True)
        for share in repricing.shares_of(job, tenant_id, reached[1] if tenant_id == reached[0] else 0, prices)
    )
    while batch := _worth_a_commit(shares):
        if not Repricing.objects.filter(id=job.id, state=job.state).exists():
            return
        Share.objects.bulk_create(batch)
        yield
    _move(job, state=State.CONFIRMED if job.apply else State.PREVIEWED)


def _worth_a_commit(shares: Iterator[Share]) -> list[Share]:
    """Small tenants' shares are saved together, since on SQLite the gate waits for every commit."""
    batch = []
    for share in islice(shares, SHARES_AT_ONCE):
        batch.append(share)
        if sum(each.calls for each in batch) >= repricing.SHARE_STEPS:
            break
    return batch


def _book(job: Repricing) -> Iterator[None]:
    """One audited entry for each tenant whose amounts change. A new preview then finds nothing to change."""
    for share_id in job.shares.exclude(changes="").order_by("id").values_list("id", flat=True):
        _book_share(job, Share.objects.select_related("tenant").get(id=share_id))
        yield
    _move(job, state=State.BOOKED)


def _book_share(job: Repricing, share: Share) -> None:
    tenant, parts = share.tenant, [_parts.new(**fields) for fields in repricing.parts_of(share)]
    with transaction.atomic():
        books = Books([tenant], installation.current())
        if not Share.objects.filter(id=share.id).exclude(changes="").update(changes=""):
            return
        entry_id = share.correction_id or _open_entry(job, tenant)
        Correction.objects.filter(id=entry_id).update(nanos=F("nanos") + share.nanos)
        for part in parts:
            part.correction_id = entry_id
            books.rollups.add(*part.posting(tenant.id))
            books.post(tenant.id, part.day, part.utc_day_ms, part.pooled, spent=part.nanos)
        _parts.insert(parts)
        books.flush()


def _open_entry(job: Repricing, tenant: Tenant) -> int:
    shares = job.shares.filter(tenant=tenant)
    [effect] = effects(shares)
    scope = {"name": job.name, "first_day": job.first_day, "last_day": job.last_day}
    entry = Correction.objects.create(tenant=tenant, actor=job.actor, reason=job.reason, nanos=0, **scope)
    shares.update(correction=entry)
    what = {"name": job.name or "all", "days": f"{job.first_day} to {job.last_day}"}
    audit.log(
        job.actor,
        "price.correct",
        tenant.name,
        tenant_id=tenant.id,
        reason=job.reason,
        before={"spent_usd": to_usd(effect.before_nanos)},
        after={"spent_usd": to_usd(effect.after_nanos), "correction_usd": to_usd(effect.nanos), **what},
    )
    return entry.id
