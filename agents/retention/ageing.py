"""Walks the steps in order of arrival, a short transaction at a time, so that it can be cut off anywhere."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from django.conf import settings
from django.db import transaction
from django.db.models import F, Q, QuerySet, Value
from django.db.models.functions import Greatest

from agents.models import Session, Step
from agents.retention.models import Bookmark
from ledger import clock, locks

BATCH = 500
_DAY_MS = 24 * clock.HOUR_MS
_NO_PAYLOAD = {"args": "", "result": "", "path": ""}


class Aged(NamedTuple):
    payloads: int = 0
    steps: int = 0


class _Old(NamedTuple):
    id: int
    session_id: int
    started_ms: int


def age_out_all(now_ms: int) -> Aged:
    return Aged(*map(sum, zip(Aged(), *age_out(now_ms), strict=True)))


def age_out(now_ms: int) -> Iterator[Aged]:
    """Does one batch each time that it is advanced, and says what went."""
    if days := settings.KEEP_PAYLOAD_DAYS:
        for batch in _walk("payloads", now_ms - days * _DAY_MS, now_ms):
            yield Aged(payloads=drop_payloads(Step.objects.filter(id__in=[step.id for step in batch])))
    if days := settings.KEEP_STEP_DAYS:
        cutoff_ms = now_ms - days * _DAY_MS
        for batch in _walk("steps", cutoff_ms, now_ms):
            yield Aged(steps=_delete_if_idle(batch, cutoff_ms))
        # The walk passed over the steps of sessions in use. It begins again daily, since they may be idle by then.
        stale = Bookmark.objects.filter(walk="steps").exclude(began_ms__range=(now_ms - _DAY_MS + 1, now_ms))
        if stale.exists():
            stale.update(step_id=0, began_ms=now_ms)


def drop_payloads(steps: QuerySet[Step]) -> int:
    return steps.filter(~Q(**_NO_PAYLOAD)).update(**_NO_PAYLOAD)


def lock_tenant(tenant_id: int) -> None:
    """Its budgets are not read, so the shared caps need no lock."""
    locks.lock_tenants([tenant_id], shared=False, timeout_ms=locks.PATIENT_MS, skip_busy=False)


def _walk(name: str, cutoff_ms: int, now_ms: int) -> Iterator[list[_Old]]:
    """Up to the first step that is too young. One dated in the future, by a wrong clock, does not bar the way."""
    bookmark = Bookmark.objects.get_or_create(walk=name)[0]
    dated = Step.objects.filter(started_ms__lte=now_ms).order_by("id").values_list(*_Old._fields)
    while True:
        rows = map(_Old._make, dated.filter(id__gt=bookmark.step_id)[:BATCH])
        if not (batch := list(takewhile(lambda step: step.started_ms < cutoff_ms, rows))):
            return
        yield batch
        # An update that a restored backup has overtaken changes nothing.
        Bookmark.objects.filter(walk=name, step_id=bookmark.step_id).update(step_id=batch[-1].id)
        bookmark.step_id = batch[-1].id


def _delete_if_idle(batch: list[_Old], cutoff_ms: int) -> int:
    """A session that is still in use keeps all its steps, since they are what stops an id being booked twice."""
    idle = Session.objects.filter(last_seen_ms__lt=cutoff_ms, open_calls=0)
    tenant_of = dict(idle.filter(id__in={step.session_id for step in batch}).values_list("id", "tenant_id"))
    by_tenant = defaultdict(list)
    for step in batch:
        if step.session_id in tenant_of:
            by_tenant[tenant_of[step.session_id]].append(step)
    deleted = 0
    for tenant_id, steps in by_tenant.items():
        with transaction.atomic():
            lock_tenant(tenant_id)
            seen_ms = dict(idle.filter(id__in={step.session_id for step in steps}).values_list("id", "last_seen_ms"))
            doomed = [step for step in steps if step.session_id in seen_ms]
            Session.objects.filter(id__in=seen_ms, steps_pruned=False).update(steps_pruned=True)
            # `verify` takes no lost step to be later than its session's last sighting, even if a clock stepped back.
            for step in doomed:
                if step.started_ms > seen_ms[step.session_id]:
                    later = Greatest(F("last_seen_ms"), Value(step.started_ms))
                    Session.objects.filter(id=step.session_id).update(last_seen_ms=later)
            deleted += Step.objects.filter(id__in=[step.id for step in doomed]).delete()[0]
    return deleted
