"""Folds hourly rollups into sums by day and month, so that a page reads hundreds of rows and not millions.

The gate writes only rollups. A reader adds what is not yet folded, so its figures never wait for the job.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from operator import sub
from typing import NamedTuple

import msgspec
from django.db import transaction
from django.db.models import F, QuerySet

from ledger import clock
from ledger.bulk import Table
from ledger.models import Counter, Rollup
from ledger.rollups import NOTHING, Amounts, Slot, key_of, summed
from ledger.spend.models import Summary

EVERYONE = Counter.INSTALLATION
FOLDED = tuple(f"folded_{name}" for name in Amounts._fields)
# The gate waits for a batch, so it is kept to a few milliseconds.
FOLD_BATCH = 200

Value = tuple[str, ...]


class Dimension(NamedTuple):
    name: str
    values: Callable[[Slot], Iterable[Value]]
    per_tenant: bool = True
    per_month: bool = True
    day: Callable[[Slot], str] = lambda slot: slot.day


@lru_cache(maxsize=2048)
def label_pairs(labels: str) -> tuple[tuple[str, str], ...]:
    return tuple(msgspec.json.decode(labels, type=dict[str, str]).items()) if labels else ()


BASIS = Dimension("basis", lambda slot: [(slot.basis,)], per_month=False)
LINE = Dimension("line", lambda slot: [(slot.agent, slot.kind, slot.name, slot.provider, slot.basis)])
LABEL = Dimension("label", lambda slot: label_pairs(slot.labels))
TENANT = Dimension("tenant", lambda slot: [(str(slot.tenant_id),)], per_tenant=False)
HOUR = Dimension("hour", lambda slot: [(str(slot.hour_ms), slot.basis)], per_tenant=False, per_month=False)
# Providers report by UTC's days.
UTC_MODEL = Dimension(
    "utc_model",
    lambda slot: [(slot.name, slot.provider)] if slot.kind == "llm" else [],
    per_tenant=False,
    per_month=False,
    day=lambda slot: clock.periods(slot.hour_ms, "UTC").day,
)
DIMENSIONS = (BASIS, LINE, LABEL, TENANT, HOUR, UTC_MODEL)


class Cell(NamedTuple):
    account: int
    dimension: str
    period: str
    value: Value


_table = Table(Summary)


def spread(rollups: Iterable[tuple[Slot, Amounts]]) -> dict[Cell, Amounts]:
    """What the rollups add to each summary. Days are summed first, then months and the installation from those."""
    rollups = list(rollups)
    sums: dict[Cell, Amounts] = {}
    for name, values, per_tenant, per_month, day_of in DIMENSIONS:
        level = summed(
            ((slot.tenant_id if per_tenant else EVERYONE, day_of(slot), value), amounts)
            for slot, amounts in rollups
            for value in values(slot)
        )
        if per_month:
            level |= summed(((account, day[:7], value), amounts) for (account, day, value), amounts in level.items())
        if per_tenant:
            level |= summed(((EVERYONE, period, value), amounts) for (_, period, value), amounts in level.items())
        sums |= {Cell(account, name, period, value): amounts for (account, period, value), amounts in level.items()}
    return sums


def add(sums: dict[Cell, Amounts]) -> None:
    """Call it in a transaction."""
    rows = [
        (*cell[:3], key_of(cell.value), msgspec.json.encode(cell.value).decode(), *amounts)
        for cell, amounts in sorted(sums.items())
        if amounts != NOTHING
    ]
    _table.add(("account", "dimension", "period", "key"), ("value",), Amounts._fields, rows)


def unfolded(rollups: QuerySet[Rollup]) -> dict[int, tuple[Slot, Amounts]]:
    """By id, the part of each rollup that the summaries lack."""
    slot_ends, amounts_end = 1 + len(Slot._fields), -len(FOLDED)
    return {
        row[0]: (Slot._make(row[1:slot_ends]), Amounts._make(map(sub, row[slot_ends:amounts_end], row[amounts_end:])))
        for row in rollups.values_list("id", *Slot._fields, *Amounts._fields, *FOLDED)
    }


def fold(batch: int = FOLD_BATCH) -> int:
    """Folds one batch, and says how many rollups were in it. It passes over those that the gate is writing."""
    waiting = Rollup.objects.filter(unfolded=True).order_by("id")
    if not waiting.exists():
        return 0
    with transaction.atomic():
        found = unfolded(waiting.select_for_update(skip_locked=True, no_key=True)[:batch])
        add(spread(found.values()))
        Rollup.objects.filter(id__in=found).update(**{f"folded_{name}": F(name) for name in Amounts._fields})
    return len(found)
