"""Reduces a call or a result to the few numbers that L1 compares."""

from hashlib import blake2b
from typing import Any

from brakeline.wire import Kind, Role
from msgspec import Struct, json


class Call(Struct, array_like=True):
    fingerprint: int
    kind: Kind
    role: Role | None


class Outcome(Struct):
    fingerprint: int
    empty: bool
    failed: bool


def _hash(value: Any) -> int:
    return int.from_bytes(blake2b(json.encode(value, order="sorted"), digest_size=8).digest(), signed=True)


def describe_call(
    kind: Kind, name: str, args: Any, digest: str | None, role: Role | None, method: str | None = None
) -> Call:
    return Call(0 if args is None and not digest else _hash([kind, name, method, digest or args]), kind, role)


def describe_outcome(result: Any, digest: str | None, error: bool, status: int | None, useful: bool | None) -> Outcome:
    return Outcome(0 if result is None and not digest else _hash(digest or result), result in ("", [], {}), error)
