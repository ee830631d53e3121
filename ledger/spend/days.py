"""Runs of days. Each tenant's spend belongs to the day of its own time zone."""

import re
from datetime import date, timedelta
from typing import NamedTuple

from ledger import clock
from ledger.errors import Refused

MAX_DAYS = 3660
ONE_DAY = timedelta(days=1)
_YEARS = range(2000, 2200)


class Days(NamedTuple):
    """Both ends are included."""

    first: date
    last: date

    @classmethod
    def checked(cls, first: date, last: date) -> "Days":
        for field, day in (("first_day", first), ("last_day", last)):
            if day.year not in _YEARS:
                raise Refused(f"Give a date from {_YEARS[0]} to {_YEARS[-1]}.", field)
        if last < first:
            raise Refused("The last day is before the first.", "last_day")
        if (last - first).days >= MAX_DAYS:
            raise Refused("Choose at most ten years.", "first_day")
        return cls(first, last)

    @classmethod
    def month_of(cls, day: date) -> "Days":
        first = day.replace(day=1)
        return cls(first, (first + timedelta(days=32)).replace(day=1) - ONE_DAY)

    @classmethod
    def month(cls, month: str) -> "Days":
        if not re.fullmatch(r"2[01][0-9]{2}-(0[1-9]|1[0-2])", month):
            raise Refused("Write the month like 2027-01.", "month")
        return cls.month_of(date.fromisoformat(f"{month}-01"))

    @classmethod
    def ending(cls, last: date, length: int) -> "Days":
        return cls(last - timedelta(days=length - 1), last)

    @property
    def length(self) -> int:
        return (self.last - self.first).days + 1

    def each(self) -> list[date]:
        return [self.first + timedelta(days=offset) for offset in range(self.length)]

    def periods(self) -> list[str]:
        """The fewest whole months and single days that cover it."""
        found, day = [], self.first
        while day <= self.last:
            month = Days.month_of(day)
            whole = month.first == day and month.last <= self.last
            found.append(f"{day:%Y-%m}" if whole else day.isoformat())
            day = (month.last if whole else day) + ONE_DAY
        return found

    def previous(self) -> "Days":
        """What to compare it with: the same days of the month before if it starts a month, else as many days."""
        month, before = Days.month_of(self.first), Days.month_of(self.first - ONE_DAY)
        if self.first != month.first or self.last > month.last or self.length == 1:
            return Days.ending(self.first - ONE_DAY, self.length)
        if self == month:
            return before
        return Days(before.first, min(before.last, before.first + (self.last - self.first)))

    def bounds_ms(self, timezone: str) -> tuple[int, int]:
        return clock.day_starts_ms(self.first, timezone), clock.day_starts_ms(self.last + ONE_DAY, timezone)

    def widest_ms(self) -> tuple[int, int]:
        """From the earliest start to the latest end that these days have in any time zone."""
        start_ms, end_ms = self.bounds_ms("UTC")
        return start_ms - 14 * clock.HOUR_MS, end_ms + 12 * clock.HOUR_MS


def today(now_ms: int, timezone: str) -> date:
    return date.fromisoformat(clock.periods(now_ms, timezone).day)


def month_before(month: str) -> str:
    return f"{Days.month(month).first - ONE_DAY:%Y-%m}"


def month_after(month: str) -> str:
    return f"{Days.month(month).last + ONE_DAY:%Y-%m}"


def days_from(first: str, last: str, timezone: str) -> Days:
    """A range from ISO dates. What is left out makes it run from the start of a month, or to the end of this one."""

    def day(text: str, field: str) -> date:
        try:
            return date.fromisoformat(text.strip())
        except ValueError:
            raise Refused("Write the date like 2027-01-31.", field) from None

    end = day(last, "last_day") if last else Days.month_of(today(clock.now_ms(), timezone)).last
    return Days.checked(day(first, "first_day") if first else end.replace(day=1), end)
