"""Whether to send one request again, and when."""

import random
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from brakeline.wire import HostUse

SERVER_ERRORS = frozenset((500, 502, 503, 504))
IDEMPOTENT_METHODS = frozenset(("GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"))
# The loop detector takes a quicker retry for a repeat.
_LEAST_PAUSE_S = 0.25
_LONGEST_ASKED_S = 10**8


@dataclass(frozen=True, kw_only=True)
class Retries:
    """`times` is how often one request may be sent again. The pause after a server error doubles from `backoff_s`.

    A 429 with no `Retry-After` waits `rate_limit_pauses_s` in turn. It is not retried once `give_up_percent` of the
    nearest quota is used, and nothing is retried that would mean a pause of over `max_pause_s`.
    """

    times: int = 3
    backoff_s: float = 0.5
    rate_limit_pauses_s: tuple[float, ...] = (5, 15, 45)
    give_up_percent: int = 80
    max_pause_s: float = 120

    def pause_s(self, retried: int, status: int, asked_s: float | None, use: HostUse | None) -> float | None:
        """The pause before the next attempt, or None to hand this response back."""
        if retried >= self.times:
            return None
        if status == 429 and not (use and use.used_percent >= self.give_up_percent):
            pauses_s = self.rate_limit_pauses_s or (0,)
            pause_s = pauses_s[min(retried, len(pauses_s) - 1)] if asked_s is None else asked_s
        # The failure that opens the circuit is the last: the caller should hear of it, not sit out the cool-down.
        elif status in SERVER_ERRORS and not (use and use.failures_left <= 1):
            backoff_s = min(self.backoff_s * 2**retried, self.max_pause_s)
            pause_s = max(asked_s or 0, random.uniform(backoff_s / 2, backoff_s))
        else:
            return None
        return max(pause_s, _LEAST_PAUSE_S) if pause_s <= self.max_pause_s else None


def retry_after_s(header: str | None) -> float | None:
    """The seconds that a `Retry-After` header asks for, as a number or a date. None if it is absent or unreadable."""
    try:
        seconds = float(header or "")
    except ValueError:
        try:
            moment = parsedate_to_datetime(header or "")
        except (ValueError, OverflowError):
            return None
        seconds = max(0, (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
    return min(seconds, _LONGEST_ASKED_S) if seconds >= 0 else None
