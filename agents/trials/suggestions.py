"""Limits that fit what an agent's finished sessions really used."""

from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q

from agents.models import Event, EventKind, State
from agents.trials.job import sessions_of
from ledger.models import Tenant
from ledger.money import MAX_USD, to_nanos

SAMPLE = 1000
MIN_SESSIONS = 10
HEADROOM = 2

# A policy's field, the column that it limits, and the least and most that are suggested.
_LIMITS = (
    ("max_steps", "steps", 10, 10**12),
    ("max_tokens", "tokens", 1000, 10**12),
    ("max_cost_usd", "spent_nanos", 10**7, to_nanos(MAX_USD)),
)


class Suggestion(NamedTuple):
    """Dollars are in nanos. `cut_short` is how many of the sampled sessions used more than `limit`."""

    field: str
    typical: int
    highest: int
    limit: int
    cut_short: int


class Profile(NamedTuple):
    sessions: int
    suggestions: list[Suggestion]


def profile_of(agent: str, tenant: Tenant | None) -> Profile:
    """Twice the 95th percentile of the latest sessions that ended with no trip. Nothing if they are too few."""
    trips = Event.objects.filter(session=OuterRef("pk"), kind__in=(EventKind.TRIP, EventKind.SHADOW))
    # Not every client says that it has finished.
    ended = Q(state=State.FINISHED) | Q(state=State.RUNNING, active=False)
    healthy = sessions_of(agent, tenant).filter(ended, ~Exists(trips))
    rows = list(healthy.values(*(column for _, column, _, _ in _LIMITS))[:SAMPLE])
    suggestions = []
    for field, column, least, most in _LIMITS if len(rows) >= MIN_SESSIONS else ():
        used = sorted(row[column] for row in rows)
        if high := used[(len(used) * 95 - 1) // 100]:
            limit = min(most, max(least, _rounded_up(high * HEADROOM)))
            cut_short = sum(each > limit for each in used)
            suggestions.append(Suggestion(field, used[len(used) // 2], used[-1], limit, cut_short))
    return Profile(len(rows), suggestions)


def _rounded_up(number: int) -> int:
    """To two significant digits."""
    unit: int = 10 ** max(0, len(str(number)) - 2)
    return -(-number // unit) * unit
