"""Reads and fills whole tables, in values that mean the same to SQLite and PostgreSQL."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from django.db import connection, models
from django.db.migrations.loader import MigrationLoader

from console.backup.archive import Heading, Rows
from ledger.bulk import POSTGRESQL, run, send

_PAGE_ROWS = 1000
# SQLite keeps these as text, in spellings that PostgreSQL also reads.
_AS_TEXT = {
    "JSONField": "{}::text",
    "DateField": "to_char({}, 'YYYY-MM-DD')",
    "DateTimeField": "replace(to_char({} AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.US'), '.000000', '')",
    "UUIDField": "replace({}::text, '-', '')",
}


class Table:
    def __init__(self, model: type[models.Model]) -> None:
        self.name = model._meta.db_table
        self._key: Any = model._meta.pk
        self._fields = {str(each.column): each for each in model._meta.concrete_fields if not each.generated}
        self.columns = list(self._fields)
        self._counted = isinstance(self._key, models.AutoField)

    def heading(self) -> Heading:
        if not self._counted:
            last = []
        elif POSTGRESQL:
            last = run(f"SELECT last_value FROM {self._sequence()} WHERE is_called")
        else:
            last = run("SELECT seq FROM sqlite_sequence WHERE name = ?", [self.name])
        return Heading(self.name, self.columns, last[0][0] if last else 0)

    def binary(self, columns: list[str]) -> list[bool]:
        return [isinstance(self._fields[column], models.BinaryField) for column in columns]

    def pages(self) -> Iterator[Rows]:
        with connection.chunked_cursor() as cursor:
            values = ", ".join(map(self._portable, self.columns))
            cursor.execute(f'SELECT {values} FROM "{self.name}" kept ORDER BY kept."{self._key.column}"')
            while rows := cursor.fetchmany(_PAGE_ROWS):
                yield rows

    def fill(self, heading: Heading, pages: Iterable[Rows]) -> None:
        """The heading's columns must be this table's, in any order."""
        target = '"{}" ("{}")'.format(self.name, '", "'.join(heading.columns))
        send(f'DELETE FROM "{self.name}"')
        with connection.wrap_database_errors:
            if POSTGRESQL:
                with connection.connection.cursor().copy(f"COPY {target} FROM STDIN") as copy:
                    for rows in pages:
                        for row in rows:
                            copy.write_row(row)
            else:
                insert = f"INSERT INTO {target} VALUES ({', '.join('?' * len(heading.columns))})"
                for rows in pages:
                    connection.connection.executemany(insert, rows)
        if heading.last_id and POSTGRESQL:
            send("SELECT setval(%s, %s::bigint)", [self._sequence(), heading.last_id])
        elif heading.last_id:
            send("DELETE FROM sqlite_sequence WHERE name = ?", [self.name])
            send("INSERT INTO sqlite_sequence VALUES (?, ?)", [self.name, heading.last_id])

    def _sequence(self) -> str:
        return str(run("SELECT pg_get_serial_sequence(%s, %s)", [self.name, self._key.column])[0][0])

    def _portable(self, column: str) -> str:
        field = self._fields[column]
        kind = (field.target_field if isinstance(field, models.ForeignKey) else field).get_internal_type()
        if kind not in _AS_TEXT:
            return f'"{column}"'
        return (_AS_TEXT[kind] if POSTGRESQL else "CAST({} AS TEXT)").format(f'"{column}"')


def tables_after(loader: MigrationLoader, migrations: Collection[tuple[str, str]]) -> dict[str, Table]:
    """The tables as these migrations leave them, which need not be as this release's models have them."""
    found = loader.project_state(list(migrations)).apps.get_models(include_auto_created=True)
    return {model._meta.db_table: Table(model) for model in found if not model._meta.proxy}
