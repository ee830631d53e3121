"""What a tenant's kept steps and its corrections add up to, from one pass over them."""

from collections import Counter as Tally
from collections import defaultdict
from typing import NamedTuple

from django.db.models import Aggregate, Count, F, Q, Sum

from agents.models import Phase, Step
from ledger.books import counter_keys
from ledger.models import Tenant
from ledger.pricing.catalog import DAY_MS
from ledger.rollups import Amounts, Slot
from ledger.spend.models import CorrectionPart

SESSION_TOTALS = ("steps", "tokens", "held_tokens", "spent_nanos", "held_nanos")

_SLOT = ("hour_ms", "day", "session__agent", *Slot._fields[4:])
_FRUITLESS = Q(stall__gt=0)
# In the order of `Amounts`.
_SUMS: tuple[Aggregate, ...] = (
    Count("id"),
    *(Sum(name) for name in Amounts._fields[1:6]),
    Count("stall", filter=_FRUITLESS),
    Sum("cost_nanos", filter=_FRUITLESS, default=0),
    Sum("discount_nanos"),
)


class Recount(NamedTuple):
    """Sessions are without their sub-agents. Counters are by period, account, and `spent` or `held`."""

    sessions: dict[int, list[int]]
    rollups: dict[Slot, Amounts]
    counters: Tally[tuple[str, int, str]]


def recount(tenant: Tenant) -> Recount:
    groups = (
        Step.objects.filter(session__tenant=tenant)
        .exclude(phase=Phase.SKIPPED)
        .values_list("session_id", "phase", F("started_ms") / DAY_MS * DAY_MS, "pooled", *_SLOT)
        .annotate(**{f"all_{name}": each for name, each in zip(Amounts._fields, _SUMS, strict=True)})
    )
    sessions: defaultdict[int, list[int]] = defaultdict(lambda: [0] * len(SESSION_TOTALS))
    rollups: dict[Slot, Amounts] = {}
    posted: Tally[tuple[str, int, bool, str]] = Tally()

    def book(slot: Slot, amounts: Amounts) -> None:
        rollups[slot] = rollups[slot].plus(amounts) if slot in rollups else amounts

    width = len(Amounts._fields)
    for session_id, phase, utc_day_ms, pooled, *rest in groups.iterator():
        slot, amounts = Slot(tenant.id, *rest[:-width]), Amounts._make(rest[-width:])
        held, totals = phase == Phase.RUNNING, sessions[session_id]
        totals[0] += amounts.calls
        totals[2 if held else 1] += amounts.input_tokens + amounts.output_tokens
        totals[4 if held else 3] += amounts.cost_nanos
        posted[slot.day, utc_day_ms, pooled, "held" if held else "spent"] += amounts.cost_nanos
        if not held:
            book(slot, amounts)
    for part in CorrectionPart.objects.filter(correction__tenant=tenant).iterator():
        book(*part.posting(tenant.id))
        posted[part.day, part.utc_day_ms, part.pooled, "spent"] += part.nanos
    counters: Tally[tuple[str, int, str]] = Tally()
    for (day, utc_day_ms, pooled, column), nanos in posted.items():
        for period, account in counter_keys(tenant.id, day, utc_day_ms, pooled):
            counters[period, account, column] += nanos
    return Recount(sessions, rollups, counters)
