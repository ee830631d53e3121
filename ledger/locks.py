"""Who may write when.

Every writer of counters locks the shared caps if one applies, then its tenants by id, before it reads. On SQLite the
transaction itself is the lock, and a turnstile makes it fair.
"""

import os
import threading
import time
import weakref
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakSet

from django.core.files import locks as file_locks
from django.db import Error, OperationalError
from django.db.backends.base.base import BaseDatabaseWrapper

from ledger.bulk import POSTGRESQL, Table, run, send
from ledger.models import Tenant

PATIENT_MS = 10_000
# How a transaction that locks tenants shows in pg_stat_activity, and how long it may leave PostgreSQL waiting.
_WRITER = "brakeline writer"
_STALLED_S = 15
_SILENCE = "set_config('idle_session_timeout', %s, false), set_config('idle_in_transaction_session_timeout', %s, false)"
_TURN_TIMEOUT_S = 20
_WRITES = ("BEGIN", "INSERT", "UPDATE", "DELETE")

_tenants = Table(Tenant)
_kept_alive: WeakSet[Any] = WeakSet()
_jobs: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def lock_tenants(ids: Collection[int], *, shared: bool, timeout_ms: int, skip_busy: bool) -> list[Tenant]:
    """Lock tenants until the transaction ends, and read them. With `skip_busy`, return only those that were free."""
    if POSTGRESQL:
        send(
            "SELECT set_config('lock_timeout', %s, true), set_config('application_name', %s, true)",
            [str(timeout_ms), _WRITER],
        )
        if shared and not skip_busy:
            send("SELECT pg_advisory_xact_lock(%s::bigint)::text", [_key("shared caps")])
    lock = "FOR NO KEY UPDATE SKIP LOCKED" if skip_busy else "FOR NO KEY UPDATE"
    return _tenants.select(("id",), [(each,) for each in sorted(ids)], lock=lock)


def try_shared() -> bool:
    """Take the lock of the shared caps if it is free. Never waiting, it may come after the tenants' locks."""
    return not POSTGRESQL or run("SELECT pg_try_advisory_xact_lock(%s::bigint)", [_key("shared caps")])[0][0]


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


@contextmanager
def only_one(job: str, silence_s: int = 30) -> Iterator[bool]:
    """Yield True to one caller at a time across all processes, and False at once to the rest.

    A process that says nothing to PostgreSQL for `silence_s` is taken to have frozen, and loses the job.
    """
    if POSTGRESQL:
        mine = bool(
            run(f"SELECT {_SILENCE} WHERE pg_try_advisory_lock(%s::bigint)", [*[f"{silence_s}s"] * 2, _key(job)])
        )
    else:
        mine = _jobs[job].acquire(blocking=False)
    try:
        yield mine
    finally:
        if mine and POSTGRESQL:
            run(f"SELECT {_SILENCE}, pg_advisory_unlock(%s::bigint)", [None, None, _key(job)])
        elif mine:
            _jobs[job].release()


def _key(name: str) -> int:
    return zlib.crc32(f"brakeline {name}".encode())


class Turnstile:
    """Makes SQLite's writers take turns.

    SQLite lets a waiting writer poll, so a busy gate that begins again at once always wins. Here a writer holds a
    file lock while it waits for the database, and the gate cannot begin again until that writer is in.
    """

    def __init__(self, database_path: str) -> None:
        self._file = os.open(f"{database_path}-turn", os.O_RDWR | os.O_CREAT, 0o600)
        weakref.finalize(self, os.close, self._file)

    def __call__(self, execute: Callable[..., Any], sql: str, params: Any, many: bool, context: dict[str, Any]) -> Any:
        if context["connection"].connection.in_transaction or not sql.startswith(_WRITES):
            return execute(sql, params, many, context)
        deadline = time.monotonic() + _TURN_TIMEOUT_S
        while not file_locks.lock(self._file, file_locks.LOCK_EX | file_locks.LOCK_NB):
            if time.monotonic() > deadline:
                raise OperationalError("database is locked")
            time.sleep(0.0005)
        try:
            return execute(sql, params, many, context)
        finally:
            file_locks.unlock(self._file)


def install_keepalive(connection: BaseDatabaseWrapper, **_: Any) -> None:
    """Has PostgreSQL free the jobs of a worker whose machine is lost within 15 s, where it would take two hours."""
    if connection.vendor == "postgresql" and connection.connection not in _kept_alive:
        with connection.cursor() as cursor:
            cursor.execute("SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 5")
        _kept_alive.add(connection.connection)


def install_turnstile(connection: BaseDatabaseWrapper, **_: Any) -> None:
    if connection.vendor != "sqlite" or connection.is_in_memory_db():  # type: ignore[attr-defined]
        return
    others = [wrapper for wrapper in connection.execute_wrappers if not isinstance(wrapper, Turnstile)]
    connection.execute_wrappers[:] = [Turnstile(connection.settings_dict["NAME"]), *others]
