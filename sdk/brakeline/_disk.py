"""The SDK's small database, shared by every process of one machine that uses the same key."""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from sqlite3 import Connection

T = TypeVar("T")
log = logging.getLogger("brakeline")

_SCHEMA = """
CREATE TABLE IF NOT EXISTS spool (id INTEGER PRIMARY KEY AUTOINCREMENT, request BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS outage (id INTEGER PRIMARY KEY, since REAL, last REAL, steps INTEGER, nanos INTEGER);
CREATE TABLE IF NOT EXISTS standing (
    scope TEXT PRIMARY KEY, at REAL, steps INTEGER, tokens INTEGER, nanos INTEGER, refusal BLOB
);
CREATE INDEX IF NOT EXISTS standing_at ON standing (at);
"""
_LOCK_TIMEOUT_S = 1.5
_KEY_PREFIX_CHARS = 9

# SQLite's locks do not survive a fork, so no connection outlives a transaction and no fork happens during one.
_no_fork = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_no_fork.acquire, after_in_parent=_no_fork.release, after_in_child=_no_fork.release)


def default_state_dir() -> Path:
    if chosen := os.environ.get("BRAKELINE_STATE_DIR"):
        return Path(chosen).expanduser()
    from platformdirs import user_state_path

    return user_state_path("brakeline") / "sdk"


class Disk:
    """Where the file cannot be used, memory stands in, so that the allowance still binds this process."""

    def __init__(self, path: Path, key_prefix: str) -> None:
        self.key_prefix = key_prefix
        self._path = path.absolute()
        self._mark = self._path.with_suffix(".waiting")
        self._memory: Connection | None = None

    @classmethod
    def for_key(cls, folder: Path, api_key: str) -> "Disk":
        name = sha256(b"sdk state:" + api_key.encode()).hexdigest()[:24]
        return cls(folder / f"{name}.sqlite3", api_key[:_KEY_PREFIX_CHARS])

    def mark(self, *, waiting: bool) -> None:
        """Shows clients with other keys whether records wait here, and whose. Call it inside a transaction."""
        with suppress(OSError):
            if not waiting:
                self._mark.unlink(missing_ok=True)
            elif self._memory is None and not self._mark.exists():
                self._mark.write_text(self.key_prefix, "utf-8")

    def marked_neighbours(self) -> list["Disk"]:
        """The databases of other keys, in the same folder, in which records wait."""
        found = []
        with suppress(OSError):
            for mark in set(self._path.parent.glob("*.waiting")) - {self._mark}:
                with suppress(OSError):
                    found.append(Disk(mark.with_suffix(".sqlite3"), mark.read_text("utf-8", "replace")))
        return found

    @property
    def used(self) -> bool:
        return self._memory is not None or os.path.exists(self._path)  # noqa: PTH110 (Path.exists can raise)

    def run(self, work: Callable[["Connection"], T]) -> T:
        """Does the work in one transaction."""
        import sqlite3

        with _no_fork:
            if self._memory is None:
                try:
                    self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    if not self._path.exists():
                        self._path.touch(mode=0o600)
                    with closing(sqlite3.connect(self._path, timeout=_LOCK_TIMEOUT_S)) as db:
                        return _transact(db, work)
                except (OSError, sqlite3.Error) as error:
                    if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                        raise TimeoutError(f"{self._path} is locked by another process") from error
                    log.warning(
                        "Cannot use %s (%s), so outage state will not survive a restart. Set BRAKELINE_STATE_DIR.",
                        self._path,
                        error,
                    )
                    self._memory = sqlite3.connect(":memory:", check_same_thread=False)
            return _transact(self._memory, work)


def _transact(db: "Connection", work: Callable[["Connection"], T]) -> T:
    with db:
        db.executescript("BEGIN IMMEDIATE;" + _SCHEMA)
        return work(db)
