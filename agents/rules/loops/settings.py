"""What a policy may change about L1. The bounds keep it from being turned off."""

from typing import Annotated

from msgspec import Meta, Struct

DEFAULT_FRUITLESS_CALLS = 5
DEFAULT_IDENTICAL_CALLS = 4


class LoopSettings(Struct, kw_only=True, forbid_unknown_fields=True):
    fruitless_calls: Annotated[
        int,
        Meta(
            ge=2,
            le=30,
            title="Fruitless calls in a row",
            description="How many calls in a row may be empty, failed or nothing new before the next is skipped.",
        ),
    ] = DEFAULT_FRUITLESS_CALLS
    identical_calls: Annotated[
        int,
        Meta(
            ge=2,
            le=15,
            title="Identical calls",
            description="The most times that one call may get the same result with no progress between.",
        ),
    ] = DEFAULT_IDENTICAL_CALLS
    poll_interval_s: Annotated[
        int,
        Meta(
            ge=1,
            le=3600,
            title="Seconds between polls",
            description="A tool declared a poller waits at least this long before it asks the same thing again.",
        ),
    ] = 5
    poll_limit_s: Annotated[
        int,
        Meta(
            ge=1,
            le=86_400,
            title="Polling time limit in seconds",
            description="A poller whose answer has not changed for this long is stopped.",
        ),
    ] = 1800
