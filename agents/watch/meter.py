"""Counts the gate's verdicts and times its requests. Each process adds its own to the database every few seconds."""

import asyncio
import logging
from bisect import bisect_left
from collections import Counter, defaultdict
from time import perf_counter

from django.db import Error, connection, transaction

from agents.watch.models import GateCount
from brakeline.wire import Problem, Reply
from ledger.bulk import Table

BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5)
FLUSH_S = 2.0

logger = logging.getLogger(__name__)
_counts = Table(GateCount)


class Meter:
    """Used only on the event loop, so it needs no lock."""

    def __init__(self) -> None:
        self._unsaved = Counter[str]()
        self._flusher: asyncio.Task[None] | None = None
        self._reset()

    def observe(self, started_s: float, answer: object) -> None:
        """Count one HTTP request, begun at `perf_counter()` time `started_s`, and its answer or list of answers."""
        seconds = perf_counter() - started_s
        self._buckets[bisect_left(BUCKETS_S, seconds)] += 1
        self._seconds += seconds
        for each in answer if type(answer) is list else (answer,):
            if type(each) is Reply:
                self._verdicts[each.verdict, each.layer] += 1
            elif type(each) is Problem:
                self._errors[each.status] += 1
        if self._flusher is None:
            self._flusher = asyncio.create_task(self._flush_soon())

    async def flush(self) -> None:
        counts, self._unsaved = self._unsaved, Counter()
        counts.update({f"bucket {index}": count for index, count in enumerate(self._buckets) if count})
        counts.update({f"error {status}": count for status, count in self._errors.items()})
        counts.update({f"verdict {said} {layer or 'none'}": n for (said, layer), n in self._verdicts.items() if said})
        counts["microseconds"] += round(self._seconds * 1e6)
        self._reset()
        try:
            if counts.total():
                await asyncio.to_thread(_save, counts)
        except Error as error:
            logger.warning("The gate's metrics were not saved yet: %s", error)
            self._unsaved.update(counts)

    async def _flush_soon(self) -> None:
        try:
            await asyncio.sleep(FLUSH_S)
        finally:
            self._flusher = None
        await self.flush()

    def _reset(self) -> None:
        self._buckets = [0] * (len(BUCKETS_S) + 1)
        self._seconds = 0.0
        self._verdicts = defaultdict[tuple[str | None, str | None], int](int)
        self._errors = defaultdict[int, int](int)


def _save(counts: Counter[str]) -> None:
    try:
        with transaction.atomic():
            _counts.add(("name",), (), ("total",), sorted(counts.items()))
    finally:
        connection.close()


meter = Meter()
