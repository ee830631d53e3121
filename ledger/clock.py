"""Times are Unix milliseconds. Days and months are text, `2027-01-02` and `2027-01`, in some time zone."""

import time
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS


class Periods(NamedTuple):
    """The local hour, day and month around one moment."""

    hour_ms: int
    day: str
    day_ends_ms: int
    month: str
    month_ends_ms: int


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def to_ms(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def to_datetime(at_ms: int) -> datetime:
    return datetime.fromtimestamp(at_ms / 1000, UTC)


def to_iso(at_ms: int) -> str:
    return f"{to_datetime(at_ms):%Y-%m-%dT%H:%M:%SZ}"


def day_starts_ms(day: date, timezone: str) -> int:
    return to_ms(datetime(day.year, day.month, day.day, tzinfo=ZoneInfo(timezone)))


def periods(at_ms: int, timezone: str) -> Periods:
    # Every zone's offset is a whole number of quarter hours, so one answer serves a whole quarter.
    return _periods(at_ms - at_ms % (15 * MINUTE_MS), timezone)


@lru_cache(maxsize=4096)
def _periods(at_ms: int, timezone: str) -> Periods:
    local = to_datetime(at_ms).astimezone(ZoneInfo(timezone))
    day = local.date()
    next_month = (day.replace(day=1) + timedelta(days=32)).replace(day=1)
    return Periods(
        hour_ms=at_ms - local.minute * MINUTE_MS,
        day=day.isoformat(),
        day_ends_ms=day_starts_ms(day + timedelta(days=1), timezone),
        month=day.isoformat()[:7],
        month_ends_ms=day_starts_ms(next_month, timezone),
    )
