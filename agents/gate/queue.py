"""Group commit: requests that arrive during one transaction share the next. There is no timer."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from django.db import InterfaceError, OperationalError, connection

from agents.config import Config, current_config
from agents.gate.batch import Notice, run_batch
from agents.gate.intake import Job, problem
from ledger.errors import Refused
from ledger.locks import evict_stalled_writers, is_lock_timeout

# Sizes are in checks and records.
BATCH_SIZE = 512
MAX_QUEUED = 8000
MAX_QUEUED_PER_TENANT = 2000
# Shorter than the SDK's timeout, so that a caller hears "wait" and not silence.
MAX_WAIT_S = 2.0
BUSY_RETRY_S = 0.05
# A transaction that has hung for this long may still commit. Its callers are told to ask again, which ids make safe.
STALLED_S = 8.0
_OVERDUE_CHECK_S = 0.25
MAX_REPLY_DELAY_S = 0.008

logger = logging.getLogger(__name__)


class Ticket:
    """The items of one HTTP request."""

    __slots__ = ("deadline", "done", "items", "size")

    def __init__(self, items: Sequence[Job]) -> None:
        self.items = items
        self.size = sum([1 + len(item.reports) for item in items])
        self.deadline = time.monotonic() + MAX_WAIT_S
        self.done: asyncio.Future[None] = asyncio.get_running_loop().create_future()


class Gate:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "gate")
        # A line for each tenant, served in turn, so that a noisy one cannot starve the rest.
        self._lines: dict[str, deque[Ticket]] = {}
        self._queued: dict[str, int] = {}
        self._total = 0
        # Tickets that wait for a tenant which another writer has locked for long.
        self._parked: list[Ticket] = []
        self._busy: set[str] = set()
        self._retry_at = 0.0
        self._answered: list[Ticket] = []
        self._pump: asyncio.Task[None] | None = None
        self._arrival: asyncio.Event | None = None
        self._lookup: Future[Config] | None = None
        self._committing: list[Ticket] = []
        self._watching = False

    def require_room(self, tenant: str) -> None:
        """Ask before preparing a request, so that refusing a flood costs little."""
        queued = self._queued.get(tenant, 0)
        if queued >= MAX_QUEUED_PER_TENANT or (queued and self._total >= MAX_QUEUED) or self._total >= 2 * MAX_QUEUED:
            raise Refused("Too many requests are waiting. Try again shortly.", status=503)

    async def submit(self, items: Sequence[Job]) -> None:
        """Return once every item has its answer."""
        ticket, line = Ticket(items), items[0].tenant
        self.require_room(line)
        self._queued[line] = self._queued.get(line, 0) + ticket.size
        self._total += ticket.size
        self._lines.setdefault(line, deque()).append(ticket)
        if self._pump is None:
            self._pump = asyncio.create_task(self._run())
        elif self._arrival:
            self._arrival.set()
        if not self._watching:
            self._watch()
        await ticket.done

    async def fresh_config(self) -> Config:
        """The configuration as committed now. Callers that come before the look-up has begun share it."""
        if self._lookup is None or self._lookup.running() or self._lookup.done():
            self._lookup = self._thread.submit(_read_config)
        try:
            return await asyncio.wait_for(asyncio.shield(asyncio.wrap_future(self._lookup)), STALLED_S)
        except TimeoutError:
            raise _busy() from None

    async def drain(self) -> None:
        if self._pump:
            await self._pump
        await asyncio.get_running_loop().run_in_executor(self._thread, lambda: connection.close())

    async def _run(self) -> None:
        try:
            while self._lines or self._parked:
                if self._parked and time.monotonic() >= self._retry_at:
                    tickets, self._parked, self._busy = self._parked, [], set()
                    await self._commit(tickets, skip_busy=True)
                    self._retry_at = time.monotonic() + BUSY_RETRY_S
                elif self._lines:
                    await self._commit(self._take(), skip_busy=False)
                else:
                    self._reply()
                    self._arrival = asyncio.Event()
                    timer = asyncio.get_running_loop().call_later(BUSY_RETRY_S, self._arrival.set)
                    await self._arrival.wait()
                    timer.cancel()
                    self._arrival = None
        finally:
            self._reply()
            self._pump = None

    def _watch(self) -> None:
        """Answers overdue callers while the gate's thread waits for a database that hangs."""
        now = time.monotonic()
        for name, line in list(self._lines.items()):
            while line and now > line[0].deadline:
                _fail(line[0].items, _busy())
                self._finish(line.popleft())
            if not line:
                del self._lines[name]
        self._reply()
        for ticket in (*self._committing, *self._parked):
            if now > ticket.deadline + STALLED_S - MAX_WAIT_S and not ticket.done.done():
                ticket.done.set_exception(_busy())
        self._watching = self._pump is not None
        if self._watching:
            asyncio.get_running_loop().call_later(_OVERDUE_CHECK_S, self._watch)

    def _take(self) -> list[Ticket]:
        tickets, size = [], 0
        while self._lines and size < BATCH_SIZE:
            name = next(iter(self._lines))
            line = self._lines.pop(name)
            tickets.append(line.popleft())
            size += tickets[-1].size
            if line:
                self._lines[name] = line
        return tickets

    async def _commit(self, tickets: list[Ticket], skip_busy: bool) -> None:
        now = time.monotonic()
        for ticket in tickets:
            if now > ticket.deadline:
                _fail(ticket.items, _busy())
        items = [
            item for each in tickets for item in each.items if item.answer is None and item.tenant not in self._busy
        ]
        # Replying and deciding both need the interpreter, and a commit does not. So the replies to the last batch go
        # out while this one commits.
        loop, committing = asyncio.get_running_loop(), None
        if self._answered:
            committing = partial(loop.call_soon_threadsafe, self._reply)
            timer = loop.call_later(MAX_REPLY_DELAY_S, self._reply)
        self._committing = tickets
        await loop.run_in_executor(self._thread, decide_all, items, skip_busy, committing)
        self._committing = []
        if committing:
            timer.cancel()
            self._reply()
        for ticket in tickets:
            if waiting := [item.tenant for item in ticket.items if item.answer is None]:
                self._busy.update(waiting)
                self._parked.append(ticket)
            else:
                self._finish(ticket)

    def _finish(self, ticket: Ticket) -> None:
        line = ticket.items[0].tenant
        self._total -= ticket.size
        if left := self._queued.pop(line, 0) - ticket.size:
            self._queued[line] = left
        self._answered.append(ticket)

    def _reply(self) -> None:
        for ticket in self._answered:
            if not ticket.done.done():
                ticket.done.set_result(None)
        self._answered.clear()


def decide_all(items: Sequence[Job], skip_busy: bool, committing: Notice | None) -> None:
    """Run a batch so that neither a locked tenant nor a faulty item fails its neighbours. Never raises."""
    parts, reconnected = [items], False
    while parts:
        part = parts.pop()
        try:
            run_batch(part, skip_busy=skip_busy, committing=committing)
        except (OperationalError, InterfaceError) as error:
            if is_lock_timeout(error) and not skip_busy:
                evict_stalled_writers()
                skip_busy = True
                parts.append(part)
                continue
            was_connected = connection.connection is not None and not connection.is_usable()
            connection.close()
            # Step ids make a second try safe, even if the first one did commit.
            if was_connected and not reconnected:
                reconnected = True
                parts.append(part)
            else:
                logger.error("The gate could not use the database: %s", error)
                _fail(part, _unavailable())
        except Exception:
            if half := len(part) // 2:
                parts += part[half:], part[:half]
            else:
                logger.exception("The gate failed on a request")
                _fail(part, Refused("The server failed on this request.", status=500))


def _fail(items: Sequence[Job], error: Refused) -> None:
    for item in items:
        item.answer = item.answer or problem(error)


def _read_config() -> Config:
    for _ in range(2):
        try:
            return current_config()
        except (OperationalError, InterfaceError):
            connection.close()
    raise _unavailable()


def _busy() -> Refused:
    return Refused("The database is busy. Try again shortly.", status=503)


def _unavailable() -> Refused:
    return Refused("The database is unavailable. Try again shortly.", status=503)


gate = Gate()
