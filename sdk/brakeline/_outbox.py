"""Records that the console has not yet acknowledged, in memory and on disk."""

import logging
import threading
from collections import deque
from collections.abc import Iterable
from datetime import UTC, datetime
from time import monotonic, time
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from brakeline._disk import Disk
from brakeline.outage import Scopes
from brakeline.wire import Record, StepRequest

if TYPE_CHECKING:
    from sqlite3 import Connection

log = logging.getLogger("brakeline")

# A record is at most about 32 kB, so a batch stays under the endpoint's 4 MiB.
BATCH = 100
MAX_SPOOLED = 200_000
_LATE_S = 2.0


class Entry:
    """One thing to tell the console. `head` says whose it is; with no record it announces or finishes a session."""

    __slots__ = ("at", "head", "queued_at", "record", "scopes", "senders")

    def __init__(self, scopes: Scopes, head: StepRequest, record: Record | None = None) -> None:
        self.scopes = scopes
        self.head = head
        self.record = record
        self.at = time()
        self.queued_at = monotonic()
        self.senders = 0

    def dated_record(self, late: bool) -> list[Record]:
        if self.record and not self.record.occurred_at and (late or monotonic() - self.queued_at > _LATE_S):
            self.record = replace(self.record, occurred_at=datetime.fromtimestamp(self.at, UTC))
        return [self.record] if self.record else []


def group(entries: Iterable[Entry]) -> list[tuple[StepRequest, list[Entry]]]:
    """One request for each run of entries with the same head, in order."""
    groups: list[tuple[StepRequest, list[Entry]]] = []
    for entry in entries:
        if not groups or groups[-1][0] is not entry.head:
            groups.append((entry.head, []))
        groups[-1][1].append(entry)
    return groups


def request_for(head: StepRequest, entries: list[Entry], *, late: bool = False) -> StepRequest:
    return replace(head, record=[record for entry in entries for record in entry.dated_record(late)] or None)


class Outbox:
    """An entry stays here until it is acknowledged, so a check can carry it even while another thread sends it.

    The console books a repeated record once. That keeps records ahead of the next check with no waiting.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._incoming: deque[Entry] = deque()
        self._by_session: dict[str, dict[Entry, None]] = {}

    def __bool__(self) -> bool:
        return bool(self._incoming or self._by_session)

    def put(self, entry: Entry) -> None:
        """Takes no lock, because the garbage collector calls it for abandoned steps."""
        self._incoming.append(entry)

    def claim(self, scopes: Scopes | None = None, *, idle_for_s: float | None = None) -> list[Entry]:
        """The entries of a session and its ancestors, or of all. Each claim must be followed by a `release`."""
        with self._lock:
            while self._incoming:
                entry = self._incoming.popleft()
                self._by_session.setdefault(entry.scopes.sessions[0], {})[entry] = None
            if scopes:
                queues = [self._by_session.get(name, {}) for name in reversed(scopes.sessions)]
            else:
                queues = sorted(self._by_session.values(), key=lambda queue: len(next(iter(queue)).scopes.sessions))
            entries = [entry for queue in queues for entry in queue]
            if idle_for_s is not None:
                due = monotonic() - idle_for_s
                entries = [entry for entry in entries if not entry.senders and entry.queued_at <= due]
            for entry in entries:
                entry.senders += 1
            return entries

    def release(self, entries: list[Entry], done: Iterable[Entry]) -> None:
        with self._lock:
            for entry in entries:
                entry.senders -= 1
            for entry in done:
                queue = self._by_session.get(entry.scopes.sessions[0], {})
                queue.pop(entry, None)
                if not queue:
                    self._by_session.pop(entry.scopes.sessions[0], None)


class Spool:
    """Requests kept on disk through an outage. Any process with the same key, or with a peer of it, delivers them."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self.may_hold_some = disk.used

    def add(self, entries: list[Entry]) -> None:
        rows = [(msgspec.json.encode(request_for(entry.head, [entry], late=True)),) for entry in entries]

        def work(db: "Connection") -> int:
            db.executemany("INSERT INTO spool (request) VALUES (?)", rows)
            self.may_hold_some = True
            self._disk.mark(waiting=True)
            return db.execute("DELETE FROM spool WHERE id <= last_insert_rowid() - ?", (MAX_SPOOLED,)).rowcount

        if rows and (dropped := self._disk.run(work)):
            log.error("Over %d records are waiting for the console; the oldest %d were dropped.", MAX_SPOOLED, dropped)

    def oldest(self) -> dict[int, StepRequest]:
        def work(db: "Connection") -> dict[int, StepRequest]:
            rows = db.execute("SELECT id, request FROM spool ORDER BY id LIMIT ?", (BATCH,)).fetchall()
            self.may_hold_some = bool(rows)
            self._disk.mark(waiting=bool(rows))
            return {number: msgspec.json.decode(request, type=StepRequest) for number, request in rows}

        return self._disk.run(work)

    def remove(self, numbers: list[int]) -> None:
        self._disk.run(lambda db: db.executemany("DELETE FROM spool WHERE id = ?", [(n,) for n in numbers]))
