"""Takes a backup as of one moment, and puts one back in one transaction."""

from collections.abc import Collection
from typing import IO

from django.db import Error, OperationalError, connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader

from brakeline import __version__
from console.backup import archive
from console.backup.tables import tables_after
from console.cli.startup import key_fingerprint
from ledger import clock
from ledger.bulk import POSTGRESQL, run, send
from ledger.errors import Refused
from ledger.locks import is_lock_timeout
from ledger.snapshot import snapshot

# Whoever could read a sign-in's row could use it.
_LEFT_EMPTY = {"django_session"}
# A server that has only been started has no row in these.
_SIGNS_OF_USE = ("ledger_tenant", "ledger_auditentry", "accounts_user")
_LOCK_TRIES = 30


def take(file: IO[bytes]) -> None:
    with snapshot():
        loader = MigrationLoader(connection)
        applied = sorted(loader.applied_migrations)
        if not applied:
            raise Refused("There is nothing to back up. Check BRAKELINE_DATA_DIR and BRAKELINE_DATABASE_URL.")
        _require_known(loader, applied, "This database")
        tables = tables_after(loader, applied).values()
        archive.write(
            file,
            archive.Manifest(archive.FORMAT, __version__, clock.now_ms(), key_fingerprint(), applied, len(tables)),
            ((table.heading(), () if table.name in _LEFT_EMPTY else table.pages()) for table in tables),
        )


def put_back(reader: archive.Reader, replace: bool) -> None:
    """Builds the tables as they were when the backup was taken, so the caller must migrate afterwards."""
    loader, migrations = MigrationLoader(connection), reader.manifest.migrations
    _require_known(loader, migrations, f"This backup, of Brakeline {reader.manifest.version},")
    _require_known(loader, loader.applied_migrations, "This database")
    present = {*tables_after(loader, loader.applied_migrations), "django_migrations"}
    present &= set(connection.introspection.table_names())
    tables = tables_after(loader, migrations)
    try:
        with connection.constraint_checks_disabled(), transaction.atomic():
            _require_unused(present, replace)
            _lock(present)
            _require_unused(present, replace)
            for name in present:
                send(f'DROP TABLE "{name}" {"CASCADE" if POSTGRESQL else ""}')
            _build(migrations)
            for heading in reader.headings():
                table = tables.pop(heading.table, None)
                if table is None or sorted(table.columns) != sorted(heading.columns):
                    raise Refused(f"The backup's table {heading.table} is not what its migrations make here.")
                table.fill(heading, reader.pages(table.binary(heading.columns)))
            if tables:
                raise Refused(f"The backup lacks the table {min(tables)}.")
            connection.check_constraints()
    except Error as error:
        raise Refused(f"The database did not take the backup: {' '.join(str(error).split())}.") from None


def _require_known(loader: MigrationLoader, migrations: Collection[tuple[str, str]], what: str) -> None:
    if unknown := set(migrations) - loader.graph.nodes.keys():
        raise Refused(f"{what} is from a later release: it has the migration {'.'.join(min(unknown))}. Upgrade first.")


def _require_unused(present: set[str], replace: bool) -> None:
    if not replace and any(run(f'SELECT 1 FROM "{name}" LIMIT 1') for name in present.intersection(_SIGNS_OF_USE)):
        raise Refused("This installation has data. Add --replace to discard all of it, or restore into a new one.")


def _lock(names: Collection[str]) -> None:
    """Running processes lock tables in other orders, so this lets go and tries again rather than deadlock."""
    if not names or not POSTGRESQL:
        return
    for _ in range(_LOCK_TRIES):
        try:
            with transaction.atomic():
                send("SET LOCAL lock_timeout = '700ms'")
                send('LOCK TABLE "{}"'.format('", "'.join(sorted(names))))
                return
        except OperationalError as error:
            if not is_lock_timeout(error):
                raise
    raise Refused("The database stayed busy. Stop the other processes, or wait for a backup or a check to end.")


def _build(migrations: list[tuple[str, str]]) -> None:
    executor = MigrationExecutor(connection)
    graph = executor.loader.graph
    order = dict.fromkeys(key for target in migrations for key in graph.forwards_plan(target))
    executor.migrate(migrations, plan=[(graph.nodes[key], False) for key in order])
