"""Hourly sums of booked steps, written in the same transaction as the steps."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import lru_cache
from hashlib import blake2b
from operator import add, sub
from typing import NamedTuple, TypeVar

import msgspec

from ledger.bulk import Table
from ledger.models import Rollup

Key = TypeVar("Key", bound=Hashable)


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
    calls: int = 0
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    cost_nanos: int = 0
    fruitless_calls: int = 0
    fruitless_nanos: int = 0
    discount_nanos: int = 0

    def plus(self, other: Iterable[int]) -> "Amounts":
        return Amounts._make(map(add, self, other))

    def minus(self, other: Iterable[int]) -> "Amounts":
        return Amounts._make(map(sub, self, other))


NOTHING = Amounts()
_table = Table(Rollup)


def total(parts: Iterable[Amounts]) -> Amounts:
    return Amounts(*map(sum, zip(*parts, strict=True)))


def summed(parts: Iterable[tuple[Key, Amounts]]) -> dict[Key, Amounts]:
    """Adds up by key. What comes to nothing, as an estimate that was replaced does, is left out."""
    groups: defaultdict[Key, list[Amounts]] = defaultdict(list)
    for key, amounts in parts:
        groups[key].append(amounts)
    sums = ((key, total(group) if len(group) > 1 else group[0]) for key, group in groups.items())
    return {key: amounts for key, amounts in sums if amounts != NOTHING}


class Rollups:
    """Changes that wait to be written together."""

    def __init__(self) -> None:
        self._sums: dict[Slot, tuple[int, ...]] = {}

    def add(self, slot: Slot, amounts: tuple[int, ...]) -> None:
        earlier = self._sums.get(slot)
        self._sums[slot] = tuple(map(add, earlier, amounts)) if earlier else amounts

    def flush(self) -> None:
        rows = [(*slot[:2], key_of(slot[2:]), *slot[2:], *amounts) for slot, amounts in self._sums.items()]
        _table.add(("tenant_id", "hour_ms", "key"), Slot._fields[2:], Amounts._fields, rows)
        self._sums.clear()


@lru_cache(maxsize=2048)
def key_of(dimensions: tuple[str, ...]) -> int:
    return int.from_bytes(blake2b(msgspec.json.encode(dimensions), digest_size=8).digest(), signed=True)
