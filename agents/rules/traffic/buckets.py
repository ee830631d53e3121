"""Token buckets and daily quotas, with a line in which waiting callers take turns.

A spent token comes back one minute later. A bucket that refilled steadily would let twice its limit through in the
first minute; this one allows a full burst, and still no minute ever holds more than the limit.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from agents.rules.traffic.limits import DEFAULT_PER_MINUTE
from ledger.clock import HOUR_MS, MINUTE_MS, Periods

# A callee sees each request a little after it was allowed, and must not count more in a minute than the limit.
TRAVEL_MS = 500
PAUSES_MS = (5_000, 15_000, 45_000)
MAX_PAUSE_MS = 24 * HOUR_MS
MAX_WAITERS = 500
# How long after its turn a waiter's place is kept.
_GRACE_MS = 3_000


class Bucket(Struct, array_like=True):
    """Stored by position: add fields only at the end."""

    day: str = ""
    used: int = 0
    # Oldest first, one entry a second at most: when the last of its tokens was spent, and how many were.
    spent: list[tuple[int, int]] = []
    # In order of arrival: each waiter's turn, and when its place lapses. The turns suit `line_per_minute`.
    line: dict[int, tuple[int, int]] = {}
    line_per_minute: int | None = None
    # After a 429: nothing until then, and half the rate for a minute more.
    paused_until_ms: int = 0
    pauses: int = 0

    def used_on(self, day: str) -> int:
        """An earlier day counts as the stored one, so that a change of time zone resets nothing."""
        return self.used if day <= self.day else 0

    def recent(self, now_ms: int, window_ms: int = MINUTE_MS) -> list[tuple[int, int]]:
        return [entry for entry in self.spent if abs(now_ms - entry[0]) < window_ms]

    def last_minute(self, now_ms: int) -> int:
        return sum([count for _, count in self.recent(now_ms)])


class Draw(NamedTuple):
    """One bucket that a request draws on. `what` completes "300 requests a minute ..."."""

    bucket: Bucket
    per_minute: int | None
    per_day: int | None
    today: Periods
    rule: str
    what: str
    window_ms: int = MINUTE_MS


class Obstacle(NamedTuple):
    reason: Literal["per_day", "per_minute", "slow_down"]
    draw: Draw
    wait_ms: int

    @property
    def rule(self) -> str:
        return self.reason if self.reason == "slow_down" else f"{self.draw.rule}_{self.reason}"

    @property
    def limit(self) -> str:
        draw = self.draw
        figure, period = (draw.per_day, "day") if self.reason == "per_day" else (draw.per_minute, "minute")
        return f"{figure:,} {'request' if figure == 1 else 'requests'} a {period} {draw.what}"


def obstacle(draws: Sequence[Draw], now_ms: int, waiter: int = 0) -> Obstacle | None:
    """The first quota that is used up, or else the longest wait. Changes nothing."""
    longest = None
    for draw in draws:
        if draw.per_day is not None and draw.bucket.used_on(draw.today.day) >= draw.per_day:
            return Obstacle("per_day", draw, draw.today.day_ends_ms - now_ms)
        wait_ms = _turn_ms(draw, now_ms, waiter) - now_ms
        if wait_ms > (longest.wait_ms if longest else 0):
            slowed = _is_slowed(draw.bucket, now_ms) or draw.per_minute is None
            longest = Obstacle("slow_down" if slowed else "per_minute", draw, wait_ms)
    return longest


def spend(draws: Sequence[Draw], now_ms: int, waiter: int = 0) -> None:
    for draw in draws:
        count_day(draw.bucket, draw.today.day)
        count_minute(draw.bucket, now_ms)
        if draw.bucket.line:
            draw.bucket.line = _line(draw, now_ms)
            draw.bucket.line.pop(waiter, None)


def count_day(bucket: Bucket, day: str) -> None:
    bucket.used, bucket.day = bucket.used_on(day) + 1, max(day, bucket.day)


def count_minute(bucket: Bucket, now_ms: int) -> None:
    spent = bucket.spent
    if spent and 0 <= spent[-1][0] // 1000 - now_ms // 1000 < 60:
        spent[-1] = max(now_ms, spent[-1][0]), spent[-1][1] + 1
    else:
        bucket.spent = [*bucket.recent(now_ms, MINUTE_MS + TRAVEL_MS), (now_ms, 1)]


def join_lines(draws: Sequence[Draw], now_ms: int, waiter: int, wait_ms: int) -> None:
    """Keep a place wherever the waiter must wait, for as long as its longest wait, so that it loses none."""
    for draw in draws:
        bucket, line, turn_ms = draw.bucket, _line(draw, now_ms), _turn_ms(draw, now_ms, waiter)
        if waiter in line or (turn_ms > now_ms and len(line) < MAX_WAITERS):
            line[waiter] = line[waiter][0] if waiter in line else turn_ms, now_ms + wait_ms + _GRACE_MS
        bucket.line, bucket.line_per_minute = line, draw.per_minute


def slow_down(bucket: Bucket, at_ms: int, retry_after_ms: float | None) -> None:
    """The callee answered 429. Several such answers during one pause lengthen it only if they ask to."""
    if at_ms >= bucket.paused_until_ms:
        bucket.pauses = bucket.pauses + 1 if _is_slowed(bucket, at_ms) else 1
        if retry_after_ms is None:
            retry_after_ms = PAUSES_MS[min(bucket.pauses, len(PAUSES_MS)) - 1]
    bucket.paused_until_ms = max(bucket.paused_until_ms, at_ms + round(min(retry_after_ms or 0, MAX_PAUSE_MS)))


def _is_slowed(bucket: Bucket, now_ms: int) -> bool:
    return now_ms < bucket.paused_until_ms + MINUTE_MS


def _line(draw: Draw, now_ms: int) -> dict[int, tuple[int, int]]:
    if draw.bucket.line_per_minute != draw.per_minute:
        return {}
    return {waiter: place for waiter, place in draw.bucket.line.items() if place[1] > now_ms}


def _turn_ms(draw: Draw, now_ms: int, waiter: int) -> int:
    """When this waiter may go. While any wait, turns are evenly spaced, or the quickest would take every token."""
    bucket, slowed = draw.bucket, _is_slowed(draw.bucket, now_ms)
    if draw.per_minute is None and not slowed:
        return 0
    spacing_ms = MINUTE_MS * (2 if slowed else 1) // (draw.per_minute or DEFAULT_PER_MINUTE)
    turn_ms, ahead = bucket.paused_until_ms, 0
    if line := bucket.line and _line(draw, now_ms):
        if waiter in line:
            turn_ms, ahead = max(turn_ms, line[waiter][0]), list(line).index(waiter)
        else:
            turn_ms, ahead = max(turn_ms, max([place[0] for place in line.values()]) + spacing_ms), len(line)
    if slowed and bucket.spent:
        turn_ms = max(turn_ms, min(bucket.spent[-1][0], now_ms) + spacing_ms)
    return turn_ms if draw.per_minute is None else max(turn_ms, _token_ms(draw, draw.per_minute, now_ms, ahead))


def _token_ms(draw: Draw, per_minute: int, now_ms: int, ahead: int) -> int:
    """When there is a token, if `ahead` others take theirs first."""
    rounds, ahead = divmod(ahead, per_minute)
    recent = draw.bucket.recent(now_ms, draw.window_ms)
    lacking = sum([count for _, count in recent]) + ahead + 1 - per_minute
    free_ms = now_ms
    for at_ms, count in recent:
        if lacking <= 0:
            break
        lacking, free_ms = lacking - count, at_ms + draw.window_ms
    return free_ms + rounds * draw.window_ms
