"""Fair turns for SQLite's writers."""

import os
import time
import weakref
from collections.abc import Callable
from typing import Any

from django.core.files import locks as file_locks
from django.db import OperationalError
from django.db.backends.base.base import BaseDatabaseWrapper

_TURN_TIMEOUT_S = 20
_WRITES = ("BEGIN", "INSERT", "UPDATE", "DELETE")


class Turnstile:
    """SQLite lets a waiting writer poll, so a busy gate that begins again at once always wins.

    Here a writer holds a file lock while it waits for the database, and the gate cannot begin again until it is in.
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


def install_turnstile(connection: BaseDatabaseWrapper, **_: Any) -> None:
    if connection.vendor != "sqlite" or connection.is_in_memory_db():  # type: ignore[attr-defined]
        return
    others = [wrapper for wrapper in connection.execute_wrappers if not isinstance(wrapper, Turnstile)]
    connection.execute_wrappers[:] = [Turnstile(connection.settings_dict["NAME"]), *others]
