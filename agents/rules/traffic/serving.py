"""What the caller of a service, or of Brakeline's own API, is told."""

import math
from collections.abc import Iterator, Sequence

from agents.rules.cadence import regular_gap_ms
from agents.rules.memory import GAPS_KEPT
from agents.rules.traffic import buckets
from agents.rules.traffic.buckets import Draw
from agents.rules.traffic.state import Traffic
from brakeline.wire import Pass, Quota
from ledger import clock

# How long a caller stays throttled after its pace was last machine-regular.
REGULAR_FOR_MS = 10 * clock.MINUTE_MS


def note_arrival(caller: Traffic, now_ms: int) -> None:
    """Refused requests count too: they are as much a part of the caller's pace."""
    if caller.arrived_ms:
        caller.gaps_ms.append(max(0, now_ms - caller.arrived_ms))
        del caller.gaps_ms[:-GAPS_KEPT]
    caller.arrived_ms = now_ms
    if regular_gap_ms(caller.gaps_ms):
        caller.regular_until_ms = now_ms + REGULAR_FOR_MS


def admit(draws: Sequence[Draw], now_ms: int) -> Pass:
    """Judge a request, and count it if it is allowed."""
    found = buckets.obstacle(draws, now_ms)
    if found is None:
        buckets.spend(draws, now_ms)
        return Pass(allowed=True, quotas=list(_quotas(draws, now_ms)))
    wait_s = _seconds(found.wait_ms)
    when = f"in {wait_s:,} {'second' if wait_s == 1 else 'seconds'}, at {clock.to_iso(now_ms + found.wait_ms + 999)}"
    return Pass(
        allowed=False,
        rule=found.rule,
        message=f"The limit of {found.limit} is reached. Come back {when}.",
        retry_after_s=wait_s,
        quotas=list(_quotas(draws, now_ms)),
    )


def _quotas(draws: Sequence[Draw], now_ms: int) -> Iterator[Quota]:
    for draw in draws:
        bucket = draw.bucket
        if draw.per_minute is not None:
            recent = bucket.recent(now_ms)
            left = draw.per_minute - sum([count for _, count in recent])
            resets_s = _seconds(recent[0][0] + draw.window_ms - now_ms) if recent else 0
            yield Quota(f"{draw.rule}_per_minute", draw.per_minute, 60, max(0, left), resets_s)
        if draw.per_day is not None:
            left, resets_s = draw.per_day - bucket.used_on(draw.today.day), _seconds(draw.today.day_ends_ms - now_ms)
            yield Quota(f"{draw.rule}_per_day", draw.per_day, 86_400, max(0, left), resets_s)


def _seconds(span_ms: int) -> int:
    return math.ceil(span_ms / 1000)
