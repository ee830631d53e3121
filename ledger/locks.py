"""Who may write when.

Every writer of counters locks the shared caps if one applies, then its tenants by id, before it reads. On SQLite the
transaction itself is the lock, and `ledger.turnstile` makes it fair.
"""

import zlib
from collections.abc import Collection
from contextlib import suppress

from django.db import Error

from ledger.bulk import POSTGRESQL, Table, run, send
from ledger.models import Tenant

PATIENT_MS = 10_000
# How a transaction that locks tenants shows in pg_stat_activity, and how long it may leave PostgreSQL waiting.
_WRITER = "brakeline writer"
_STALLED_S = 15

_tenants = Table(Tenant)


def lock_tenants(ids: Collection[int], *, shared: bool, timeout_ms: int, skip_busy: bool) -> list[Tenant]:
    """Lock tenants until the transaction ends, and read them. With `skip_busy`, return only those that were free."""
    if POSTGRESQL:
        send(
            "SELECT set_config('lock_timeout', %s, true), set_config('application_name', %s, true)",
            [str(timeout_ms), _WRITER],
        )
        if shared and not skip_busy:
            send("SELECT pg_advisory_xact_lock(%s::bigint)::text", [advisory_key("shared caps")])
    lock = "FOR NO KEY UPDATE SKIP LOCKED" if skip_busy else "FOR NO KEY UPDATE"
    return _tenants.select(("id",), [(each,) for each in sorted(ids)], lock=lock)


def try_shared() -> bool:
    """Take the lock of the shared caps if it is free. Never waiting, it may come after the tenants' locks."""
    return not POSTGRESQL or run("SELECT pg_try_advisory_xact_lock(%s::bigint)", [advisory_key("shared caps")])[0][0]


def evict_stalled_writers() -> None:
    """Roll back the transaction of a process that froze or vanished with locks, which would hold them for ever.

    PostgreSQL's own timeout for idle transactions does not run while a pipeline is open.
    """
    with suppress(Error):
        run(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() "
            "AND usename = current_user AND application_name = %s AND wait_event IN ('ClientRead', 'ClientWrite') "
            f"AND state_change < now() - interval '{_STALLED_S} s'",
            [_WRITER],
        )


def is_lock_timeout(error: Exception) -> bool:
    return getattr(error.__cause__, "sqlstate", None) in ("55P03", "40P01")


def advisory_key(name: str) -> int:
    return zlib.crc32(f"brakeline {name}".encode())
