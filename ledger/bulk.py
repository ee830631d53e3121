"""The few bulk statements of the hot path, derived from the models.

The ORM spends more time building a statement than the database spends running it. These are built once. On
PostgreSQL a whole batch travels as one JSON parameter, which msgspec encodes far faster than the driver adapts values.
"""

from collections.abc import Collection, Sequence
from functools import cache
from operator import itemgetter
from typing import Any, Generic, TypeVar

import msgspec
from django.db import connection, models
from django.db.models.base import ModelState

M = TypeVar("M", bound=models.Model)
Names = tuple[str, ...]
Rows = Collection[Sequence[Any]]

# Sums stop here, at about 4.6 billion dollars, rather than overflow.
MAX_SUM = 2**62

_encode = msgspec.json.Encoder().encode


def on_postgresql() -> bool:
    return connection.vendor == "postgresql"


def run(sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
    """Run one statement on Django's connection, below its wrappers, and return its rows."""
    wrapper = connection._connections["default"]  # type: ignore[attr-defined]
    if wrapper.connection is None:
        wrapper.ensure_connection()
    with wrapper.wrap_database_errors:
        if wrapper.vendor == "sqlite":
            return list(wrapper.connection.execute(sql, parameters))
        # Django's own cursors paste parameters into the text, so the server could never reuse a plan.
        cursor = wrapper.Database.Cursor(wrapper.connection).execute(sql, parameters, binary=True)
        return list(cursor.fetchall()) if cursor.rownumber is not None else []


class Table(Generic[M]):
    """Bulk access to a model whose fields are integers, text, booleans and bytes. Write inside a transaction."""

    def __init__(self, model: type[M]) -> None:
        self._model = model
        self._name = f'"{model._meta.db_table}"'
        self._fields = {field.attname: field for field in model._meta.concrete_fields}
        self._columns = tuple(self._fields)
        self.written = tuple(name for name in self._columns if name != "id")
        self._defaults = {name: field.get_default() for name, field in self._fields.items()}
        self._select_sql = cache(self._build_select)
        self._insert_sql = cache(self._build_insert)
        self._update_sql = cache(self._build_update)

    def new(self, **values: Any) -> M:
        """An unsaved row. Fields with a callable default need a value."""
        return self._instance(self._defaults | values)

    def select(self, by: Names, keys: Rows, *, lock: str = "") -> list[M]:
        """The rows whose `by` columns equal any of `keys`. `lock` is a PostgreSQL locking clause."""
        if not keys:
            return []
        rows = run(self._select_sql(connection.vendor, by, lock), [_encode(list(keys)).decode()])
        return [self._instance(dict(zip(self._columns, row, strict=False))) for row in rows]

    def insert(self, rows: Collection[M], *, unless: Names = ()) -> None:
        """Insert rows, except those that clash on the unique columns `unless`."""
        self._write(self._insert_sql(connection.vendor, self.written, unless, ()), _values(rows, self.written))

    def add(self, unique: Names, fixed: Names, amounts: Names, rows: Rows) -> None:
        """Add to the `amounts` of rows, creating the missing ones. Each row lists `unique + fixed + amounts`."""
        self._write(self._insert_sql(connection.vendor, unique + fixed + amounts, unique, amounts), rows)

    def update(self, rows: Collection[M], columns: Names) -> None:
        self._write(self._update_sql(connection.vendor, columns), _values(rows, (*columns, "id")))

    def _instance(self, values: dict[str, Any]) -> M:
        instance = object.__new__(self._model)
        values["_state"] = ModelState()
        instance.__dict__ = values
        return instance

    def _write(self, sql: str, rows: Rows) -> None:
        if not rows:
            return
        if on_postgresql():
            run(sql, [_encode(rows).decode()])
        else:
            with connection.wrap_database_errors:
                connection.connection.executemany(sql, rows)

    def _element(self, vendor: str, column: str, index: int) -> str:
        if vendor == "sqlite":
            return f"json_extract(given.value, '$[{index}]')"
        sql_type = self._fields[column].cast_db_type(connection)
        text = f"given.value ->> {index}"
        return f"decode({text}, 'base64')" if sql_type == "bytea" else f"({text})::{sql_type}"

    def _build_select(self, vendor: str, by: Names, lock: str) -> str:
        columns = ", ".join(f'kept."{name}"' for name in self._columns)
        match = " AND ".join(f'kept."{name}" = {self._element(vendor, name, i)}' for i, name in enumerate(by))
        if vendor == "sqlite":
            return f"SELECT {columns} FROM json_each(?) given CROSS JOIN {self._name} kept WHERE {match}"
        # OFFSET 0 keeps this an index look-up per key, in the order given, even while statistics are stale.
        return (
            f"SELECT {columns} FROM jsonb_array_elements(%s::jsonb) given, "
            f"LATERAL (SELECT * FROM {self._name} kept WHERE {match} OFFSET 0 {lock}) kept"
        )

    def _build_insert(self, vendor: str, columns: Names, unique: Names, amounts: Names) -> str:
        if vendor == "sqlite":
            source = f"VALUES ({', '.join('?' * len(columns))})"
        else:
            elements = ", ".join(self._element(vendor, name, i) for i, name in enumerate(columns))
            source = f"SELECT {elements} FROM jsonb_array_elements(%s::jsonb) given"
        least = "min" if vendor == "sqlite" else "least"
        sums = ", ".join(
            f'"{name}" = {least}({self._name}."{name}" + excluded."{name}", {MAX_SUM})' for name in amounts
        )
        clash = f"ON CONFLICT ({_quoted(unique)}) DO {f'UPDATE SET {sums}' if sums else 'NOTHING'}" if unique else ""
        return f"INSERT INTO {self._name} ({_quoted(columns)}) {source} {clash}"

    def _build_update(self, vendor: str, columns: Names) -> str:
        if vendor == "sqlite":
            return f"UPDATE {self._name} SET ({_quoted(columns)}) = ({', '.join('?' * len(columns))}) WHERE id = ?"
        changes = ", ".join(f'"{name}" = {self._element(vendor, name, i)}' for i, name in enumerate(columns))
        return (
            f"UPDATE {self._name} SET {changes} FROM jsonb_array_elements(%s::jsonb) given "
            f"WHERE id = {self._element(vendor, 'id', len(columns))}"
        )


def _quoted(columns: Names) -> str:
    return ", ".join(f'"{name}"' for name in columns)


def _values(rows: Collection[models.Model], columns: Names) -> list[Any]:
    pick = itemgetter(*columns)
    return [pick(row.__dict__) for row in rows]
