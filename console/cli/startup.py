"""Sets Django up and brings the database to this release's schema, safely beside other processes doing the same."""

import atexit
import logging
from collections.abc import Iterator
from contextlib import contextmanager

import django
from django.conf import settings
from django.core.cache import cache
from django.core.management import call_command
from django.db import Error, connection, connections
from django.db.migrations.executor import MigrationExecutor
from django.utils.crypto import salted_hmac
from filelock import FileLock

from ledger.errors import Refused

logger = logging.getLogger(__name__)

MIGRATION_LOCK_ID = int.from_bytes(b"brakemig")


def prepare(migrate: bool = True) -> None:
    django.setup()
    if connection.vendor == "postgresql":
        atexit.register(connection.close_pool)  # type: ignore[attr-defined]
    if migrate:
        with migration_lock():
            _migrate()
        connections.close_all()


def key_fingerprint() -> str:
    return salted_hmac("fingerprint", "").hexdigest()


def check_shared_settings() -> None:
    """Only warns: the gate works without Redis, and a changed secret key may be meant."""
    if settings.EMBEDDED:
        return
    from redis import RedisError

    mine = key_fingerprint()
    try:
        theirs = cache.get("secret-key", mine)
        cache.set("secret-key", mine, None)
    except RedisError as error:
        logger.warning("Workers and live pages will wait for Redis. Check BRAKELINE_REDIS_URL. %s", error)
        return
    if theirs != mine:
        logger.warning(
            "The process started before this one had another secret key, so they cannot share sign-ins or stored "
            "secrets. Give every process the same BRAKELINE_SECRET_KEY."
        )


@contextmanager
def migration_lock() -> Iterator[None]:
    if connection.vendor == "sqlite":
        # Also covers the first connection, whose switch to WAL fails at once if another is making it.
        with FileLock(settings.DATA_DIR / "migrate.lock"):
            try:
                connection.ensure_connection()
            except Error as error:
                raise Refused(f"{connection.settings_dict['NAME']} cannot be opened: {error}.") from None
            yield
        return
    import psycopg

    # A connection outside the pool, which would hide the reason for a failure behind its own timeout.
    try:
        holder = psycopg.connect(**connection.get_connection_params(), autocommit=True)
    except psycopg.Error as error:
        reason = " ".join(str(error).split())
        raise Refused(f"Cannot connect to PostgreSQL. Check BRAKELINE_DATABASE_URL. {reason}") from None
    with holder:
        holder.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK_ID])
        yield


def _migrate() -> None:
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
