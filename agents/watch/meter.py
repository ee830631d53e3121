"""Counts the gate's answers and times its requests. Each process adds its own to the database every few seconds."""

import asyncio
import logging
from bisect import bisect_left
from collections import Counter, defaultdict
from time import perf_counter

from django.db import Error, connection, transaction

from agents.watch.models import GateCount
from brakeline.wire import Pass, Problem, Reply
from ledger.bulk import Table

BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, float("inf"))
FLUSH_S = 2.0

# What is counted, then its labels: ("verdict", "stop", "L3"), ("error", 503), ("bucket", 0.005).
Key = tuple[object, ...]

logger = logging.getLogger(__name__)
_table = Table(GateCount)


class Meter:
    """Used only on the event loop, so it needs no lock."""

    def __init__(self) -> None:
        self._counts = defaultdict[Key, int](int)
        self._flusher: asyncio.Task[None] | None = None

    def observe(self, started_s: float, answer: object) -> None:
        """Count one HTTP request, begun at `perf_counter()` time `started_s`, and its answer or list of answers."""
        seconds, counts = perf_counter() - started_s, self._counts
        counts["bucket", BUCKETS_S[bisect_left(BUCKETS_S, seconds)]] += 1
        counts["microseconds",] += int(seconds * 1e6)
        for each in answer if type(answer) is list else (answer,):
            if type(each) is Reply:
                counts["verdict", each.verdict, each.layer] += 1
            elif type(each) is Pass:
                counts["visit", each.allowed] += 1
            elif type(each) is Problem:
                counts["error", each.status] += 1
        if self._flusher is None:
            self._flusher = asyncio.create_task(self._keep_flushing())

    async def flush(self) -> None:
        counts, self._counts = self._counts, defaultdict(int)
        try:
            if counts:
                await asyncio.to_thread(_save, counts)
        except Error as error:
            logger.warning("The gate's metrics are not saved yet: %s", error)
            for key, count in counts.items():
                self._counts[key] += count

    async def _keep_flushing(self) -> None:
        try:
            while self._counts:
                await asyncio.sleep(FLUSH_S)
                await self.flush()
        finally:
            self._flusher = None


class Totals:
    """What all processes have saved since the installation began."""

    def __init__(self) -> None:
        self._by_name = Counter(dict(GateCount.objects.values_list("name", "total")))

    def of(self, *key: object) -> int:
        return self._by_name[_name(key)]


def _name(key: Key) -> str:
    return " ".join(map(str, key))


def _save(counts: dict[Key, int]) -> None:
    try:
        with transaction.atomic():
            # Sorted, so that two processes lock the rows in the same order.
            _table.add(("name",), (), ("total",), sorted((_name(key), count) for key, count in counts.items()))
    finally:
        connection.close()


meter = Meter()
