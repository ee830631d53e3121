"""Hourly sums of booked steps, written in the same transaction as the steps."""

from functools import lru_cache
from hashlib import blake2b
from operator import add
from typing import NamedTuple

import msgspec

from ledger.bulk import Table
from ledger.models import Rollup


class Slot(NamedTuple):
    """Which rollup a step belongs to."""

    tenant_id: int
    hour_ms: int
    day: str
    agent: str
    kind: str
    name: str
    provider: str
    labels: str
    basis: str


class Amounts(NamedTuple):
    calls: int
    input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    cost_nanos: int
    fruitless_calls: int
    fruitless_nanos: int


_table = Table(Rollup)


class Rollups:
    """Changes that wait to be written together."""

    def __init__(self) -> None:
        self._sums: dict[Slot, tuple[int, ...]] = {}

    def add(self, slot: Slot, amounts: tuple[int, ...]) -> None:
        earlier = self._sums.get(slot)
        self._sums[slot] = tuple(map(add, earlier, amounts)) if earlier else amounts

    def flush(self) -> None:
        rows = [(*slot[:2], _key(slot[2:]), *slot[2:], *amounts) for slot, amounts in self._sums.items()]
        _table.add(("tenant_id", "hour_ms", "key"), Slot._fields[2:], Amounts._fields, rows)
        self._sums.clear()


@lru_cache(maxsize=2048)
def _key(dimensions: tuple[str, ...]) -> int:
    return int.from_bytes(blake2b(msgspec.json.encode(dimensions), digest_size=8).digest(), signed=True)
