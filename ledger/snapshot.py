from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection

from ledger.bulk import POSTGRESQL, send


@contextmanager
def snapshot() -> Iterator[None]:
    """Reads inside see the database as of one moment, and hold up no writer. Inside a transaction it does nothing."""
    if connection.in_atomic_block or getattr(connection, "in_snapshot", False):
        yield
        return
    # Not `atomic`, which on SQLite takes the write lock.
    send("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" if POSTGRESQL else "BEGIN DEFERRED")
    connection.in_snapshot = True  # type: ignore[attr-defined]
    try:
        yield
    finally:
        connection.in_snapshot = False  # type: ignore[attr-defined]
        send("ROLLBACK")
