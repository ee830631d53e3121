"""The few bulk statements of the hot path, derived from the models.

The ORM spends more time building a statement than the database spends running it. These are built once. On
PostgreSQL a whole batch travels as one JSON parameter, which msgspec encodes far faster than the driver adapts values.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from itertools import starmap
from operator import attrgetter
from typing import Any, Generic, TypeVar

import msgspec
from django.db import connections, models, transaction
from django.db.models.base import ModelState

M = TypeVar("M", bound=models.Model)
Names = tuple[str, ...]
Rows = Collection[Sequence[Any]]

# Sums stop here, at about 4.6 billion dollars, rather than overflow.
MAX_SUM = 2**62

POSTGRESQL = connections["default"].vendor == "postgresql"

# A prepared plan may have been made while its table was tiny. These leave the planner no choice but the right index.
_INDEX_PLANS = (
    "SELECT set_config('enable_seqscan', 'off', true), set_config('enable_sort', 'off', true), "
    "set_config('plan_cache_mode', 'force_generic_plan', true)"
)

_encode = msgspec.json.Encoder().encode


def run(sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
    """Run one statement on Django's connection, below its wrappers, and return its rows."""
    wrapper = _connected()
    with wrapper.wrap_database_errors:
        return list(_execute(wrapper, sql, parameters).fetchall())


def send(sql: str, parameters: Sequence[Any] = ()) -> None:
    """Like `run`, for a statement whose rows are not wanted. In a pipeline it does not wait for the database."""
    wrapper = _connected()
    with wrapper.wrap_database_errors:
        _execute(wrapper, sql, parameters)


@contextmanager
def fast_transaction() -> Iterator[None]:
    """On PostgreSQL it prepares its statements, and waits only where rows are needed and at the end.

    The ORM's row counts are wrong in here.
    """
    wrapper = _connected()
    if POSTGRESQL:
        with wrapper.wrap_database_errors, wrapper.connection.pipeline(), transaction.atomic():
            send(_INDEX_PLANS)
            yield
    else:
        with transaction.atomic():
            yield


def _connected() -> Any:
    wrapper = connections["default"]
    if wrapper.connection is None:
        wrapper.ensure_connection()
    return wrapper


def _execute(wrapper: Any, sql: str, parameters: Sequence[Any]) -> Any:
    if POSTGRESQL:
        # Django's own cursors paste parameters into the text, so the server could never reuse a plan.
        cursor, piped = wrapper.Database.Cursor(wrapper.connection), wrapper.connection.pgconn.pipeline_status
        return cursor.execute(sql, parameters, prepare=bool(piped), binary=True)
    return wrapper.connection.execute(sql, parameters)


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
        """The rows whose `by` columns equal any of `keys`. `by` spells an index. `lock` is a locking clause."""
        return self._rows(run(self._select_sql(by, lock), [_encode(list(keys)).decode()])) if keys else []

    def insert(self, rows: Collection[M], *, unless: Names = ()) -> None:
        """Insert rows, except those that clash on the unique columns `unless`."""
        _write(self._insert_sql(self.written, unless, ()), _values(rows, self.written))

    def add(self, unique: Names, fixed: Names, amounts: Names, rows: Rows) -> None:
        """Add to the `amounts` of rows, creating the missing ones. Each row lists `unique + fixed + amounts`."""
        _write(self._insert_sql(unique + fixed + amounts, unique, amounts), rows)

    def update(self, rows: Collection[M], columns: Names) -> None:
        _write(self._update_sql(columns), _values(rows, (*columns, "id")))

    def _rows(self, rows: list[Any]) -> list[M]:
        return [self._instance(dict(zip(self._columns, row, strict=False))) for row in rows]

    def _instance(self, values: dict[str, Any]) -> M:
        instance = object.__new__(self._model)
        values["_state"] = ModelState()
        instance.__dict__ = values
        return instance

    def _element(self, column: str, index: int) -> str:
        if not POSTGRESQL:
            return f"json_extract(given.value, '$[{index}]')"
        field = self._fields[column]
        sql_type = field.cast_db_type(connections["default"])
        if sql_type in ("integer", "bigint", "boolean") and not field.null:
            return f"(given.value -> {index})::{sql_type}"
        text = f"given.value ->> {index}"
        return f"decode({text}, 'base64')" if sql_type == "bytea" else f"({text})::{sql_type}"

    def _selected(self) -> str:
        return ", ".join(f'kept."{name}"' for name in self._columns)

    def _build_select(self, by: Names, lock: str) -> str:
        columns = self._selected()
        matches = [f'kept."{name}" = {self._element(name, i)}' for i, name in enumerate(by)]
        if not POSTGRESQL:
            match = " AND ".join(matches)
            return f"SELECT {columns} FROM json_each(?) given CROSS JOIN {self._name} kept WHERE {match}"
        if len(by) > 1:
            # Only the index on all of `by` gives this order. One on its first column alone would read many rows.
            last, value = f'kept."{by[-1]}"', self._element(by[-1], len(by) - 1)
            matches[-1] = f"{last} BETWEEN {value} AND {value} ORDER BY {last}"
        # OFFSET 0 keeps this an index look-up per key, in the order given, even while statistics are stale.
        return (
            f"SELECT {columns} FROM jsonb_array_elements(%s::jsonb) given, "
            f"LATERAL (SELECT * FROM {self._name} kept WHERE {' AND '.join(matches)} OFFSET 0 {lock}) kept"
        )

    def _build_insert(self, columns: Names, unique: Names, amounts: Names) -> str:
        if not POSTGRESQL:
            source = f"VALUES ({', '.join('?' * len(columns))})"
        else:
            elements = ", ".join(self._element(name, i) for i, name in enumerate(columns))
            source = f"SELECT {elements} FROM jsonb_array_elements(%s::jsonb) given"
        least = "least" if POSTGRESQL else "min"
        sums = ", ".join(
            f'"{name}" = {least}({self._name}."{name}" + excluded."{name}", {MAX_SUM})' for name in amounts
        )
        clash = f"ON CONFLICT ({_quoted(unique)}) DO {f'UPDATE SET {sums}' if sums else 'NOTHING'}" if unique else ""
        return f"INSERT INTO {self._name} ({_quoted(columns)}) {source} {clash}"

    def _build_update(self, columns: Names) -> str:
        if not POSTGRESQL:
            return f"UPDATE {self._name} SET ({_quoted(columns)}) = ({', '.join('?' * len(columns))}) WHERE id = ?"
        changes = ", ".join(f'"{name}" = {self._element(name, i)}' for i, name in enumerate(columns))
        # With a plain `=`, the planner could hash or merge the whole table.
        return (
            f"UPDATE {self._name} SET {changes} FROM jsonb_array_elements(%s::jsonb) given "
            f"WHERE id = ANY(ARRAY[{self._element('id', len(columns))}])"
        )


class LightTable(Table[M]):
    """Its rows have the model's columns and properties, and are several times cheaper. The ORM cannot use them.

    Cached properties are worked out as a row is read. `unstored` names further attributes that a row may be given.
    """

    def __init__(self, model: type[M], unstored: Names = ()) -> None:
        super().__init__(model)
        members = vars(model).items()
        properties = {name: value for name, value in members if isinstance(value, property)}
        self._derived = {name: value.func for name, value in members if isinstance(value, cached_property)}
        self._blobs = [name for name, field in self._fields.items() if isinstance(field, models.BinaryField)]
        defaults = self._defaults | dict.fromkeys((*self._derived, *unstored))
        fields = [(name, Any, default) for name, default in defaults.items()]
        self._type: Any = msgspec.defstruct(model.__name__, fields, namespace=properties, array_like=True, gc=False)
        self._decode = msgspec.json.Decoder(list[self._type]).decode  # type: ignore[name-defined]
        self.new = self._type  # type: ignore[assignment,method-assign]

    def _selected(self) -> str:
        if POSTGRESQL:
            return super()._selected()
        # The sqlite3 module gives up the interpreter's lock for every value that it reads, so it is handed just one.
        values = ", ".join(f'{"hex" if name in self._blobs else ""}(kept."{name}")' for name in self._columns)
        return f"CAST(json_group_array(json_array({values})) AS BLOB)"

    def _rows(self, rows: list[Any]) -> list[M]:
        if POSTGRESQL:
            found = list(starmap(self._type, rows))
        else:
            found = self._decode(rows[0][0])
            for name in self._blobs:
                for row in found:
                    setattr(row, name, bytes.fromhex(getattr(row, name)))
        for name, derive in self._derived.items():
            for row in found:
                setattr(row, name, derive(row))
        return found


def _write(sql: str, rows: Rows) -> None:
    if not rows:
        return
    if POSTGRESQL:
        send(sql, [_encode(rows).decode()])
    else:
        wrapper = _connected()
        with wrapper.wrap_database_errors:
            wrapper.connection.executemany(sql, rows)


def _quoted(columns: Names) -> str:
    return ", ".join(f'"{name}"' for name in columns)


def _values(rows: Collection[models.Model], columns: Names) -> list[Any]:
    return list(map(attrgetter(*columns), rows)) if rows else []
