"""Hashes that are the same in every process, since states and calls are stored."""

from hashlib import blake2b
from typing import Any

from msgspec import json

_encode = json.Encoder(order="sorted").encode


def canonical(value: Any) -> str:
    """Text as it is, anything else as JSON with sorted keys."""
    return value if type(value) is str else _encode(value).decode()


def fingerprint(text: str) -> int:
    """Fits a signed 64-bit column, and is never 0, which stands for unknown content."""
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), signed=True) >> 1 or 1


def key_of(fingerprint: int) -> int:
    """The 32 bits of a fingerprint that the state keeps: enough to tell a few dozen calls apart."""
    return fingerprint and (fingerprint & 0xFFFFFFFF or 1)
