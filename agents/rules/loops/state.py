"""What L1 remembers of one turn. It is decoded and encoded on every step, so its lists are packed into bytes."""

import struct
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct

LONGEST_CYCLE = 16


class Yield(IntEnum):
    """What a call brought. A change is progress that also makes earlier answers out of date. Waiting is neutral."""

    PROGRESS = 0
    CHANGE = 1
    NEUTRAL = 2
    EMPTY = 3
    FAILED = 4
    SEEN = 5
    REPEAT = 6


class Answer(NamedTuple):
    """A finished call. `repeats` counts its equal answers since the last progress, and `runs` all its runs."""

    call: int
    result: int
    gist: int
    sketch: int
    tool: int
    repeats: int
    runs: int
    brought: int


class Past(NamedTuple):
    """The last time that a call ran: how many calls ago, and whether its answer is `current`, with no write since.

    `repeats` is 0 if there has been progress since.
    """

    answer: Answer
    age: int
    current: bool
    repeats: int


class Start(NamedTuple):
    """When a call began, modulo 2**32.

    `gap_ms` is the time since the call before it, model calls left out. `pause_ms` is the longest gap since the same
    call last began, and `least_pause_ms` the shortest of its pauses so far.
    """

    call: int
    at_ms: int
    gap_ms: int
    pause_ms: int
    least_pause_ms: int
    patient: bool


class Ring:
    """Fixed-size rows in one bytes object, newest first, each beginning with a 32-bit key."""

    def __init__(self, layout: str, rows: int) -> None:
        self.row = struct.Struct("<I" + layout)
        self.size = self.row.size
        self._kept_bytes = (rows - 1) * self.size

    def push(self, data: bytes, *fields: int) -> bytes:
        return self.row.pack(*fields) + data[: self._kept_bytes]

    def age_of(self, data: bytes, key: int) -> int | None:
        """How many rows are newer than the newest one with this key."""
        needle = key.to_bytes(4, "little")
        at = data.find(needle) if key else -1
        while at > 0 and at % self.size:
            at = data.find(needle, at + 1)
        return None if at < 0 else at // self.size

    def without(self, data: bytes, key: int) -> bytes:
        age = self.age_of(data, key)
        return data if age is None else data[: age * self.size] + data[(age + 1) * self.size :]


ANSWERS = Ring("IIQHBBB", 26)
STARTS = Ring("IHHH?", LONGEST_CYCLE + 1)
KEYS = Ring("", 24)


class LoopState(Struct, array_like=True):
    answers: bytes = b""
    starts: bytes = b""
    declared_writes: bytes = b""
    model_requests: bytes = b""
    # How many of the newest answers came after the last progress, and after the last change to the world.
    since_progress: int = 0
    since_change: int = 0
    streak: int = 0
    waste: int = 0
    model_repeats: int = 0
    strikes: int = 0
    skips_in_strike: int = 0
    troubled_tool: int | None = None
    idle_since_ms: int | None = None
    model_since_ms: int | None = None
    polling_since_ms: int | None = None

    def past(self, call_key: int) -> Past | None:
        age = ANSWERS.age_of(self.answers, call_key)
        if age is None:
            return None
        answer = Answer._make(ANSWERS.row.unpack_from(self.answers, age * ANSWERS.size))
        return Past(answer, age, age < self.since_change, answer.repeats if age <= self.since_progress else 0)

    def has_result(self, result_key: int) -> bool:
        # Shifted by one field, the rows begin with their result.
        return ANSWERS.age_of(self.answers[4:], result_key) is not None

    def newest_answers(self, count: int) -> list[Answer]:
        return list(map(Answer._make, ANSWERS.row.iter_unpack(self.answers[: count * ANSWERS.size])))

    def start(self, age: int) -> Start:
        return Start._make(STARTS.row.unpack_from(self.starts, age * STARTS.size))
