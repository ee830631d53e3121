"""Reads any Python object as JSON's types, one level at a time, without changing or consuming it."""

import math
import re
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from enum import Enum
from hashlib import sha256
from itertools import chain
from numbers import Number
from operator import length_hint
from os import PathLike
from typing import Any

import msgspec

_MAX_DIGEST_DEPTH = 120
_MAX_ENCODED_MEMBERS = 1_000_000
_MAX_ENCODED_CHARS = 32_000_000
_CONTAINERS = frozenset({dict, list, tuple})
_JSON_TYPES = _CONTAINERS | {str, int, float, bool, type(None)}
_encode_sorted = msgspec.json.Encoder(order="deterministic").encode
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


class Opaque(str):
    """The label of an object whose content cannot be seen, such as a generator or an open response."""


def plain(value: Any) -> Any:
    """A JSON scalar, or a dict or list whose members are still to be read."""
    kind = type(value)
    if kind is str or kind is dict or kind is list or kind is bool or value is None:
        return value
    try:
        return _convert(value)
    except Exception:
        return Opaque(f"<{kind.__name__}>")


def _convert(value: Any) -> Any:
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, int):
        bits = value.bit_length()
        return int(value) if bits < 64 else str(int(value)) if bits < 2000 else hex(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(float(value))
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value).decode(errors="replace")
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if isinstance(value, list | tuple | deque):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    return _describe(value)


def _describe(value: Any) -> Any:
    kind = type(value)
    if isinstance(value, BaseException):
        return f"{kind.__name__}: {value}".removesuffix(": ")
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Number | timedelta | PathLike) or kind.__name__ == "UUID":
        return str(value)
    if isinstance(value, Iterator):
        return Opaque(f"<{kind.__name__}>")
    # Authors hide a field from repr because it is secret or huge.
    if fields := getattr(kind, "__dataclass_fields__", None) or getattr(kind, "__pydantic_fields__", None):
        shown = {name: getattr(value, name, None) for name, field in fields.items() if field.repr}
        return shown | (getattr(value, "__pydantic_extra__", None) or {})
    if names := getattr(kind, "__struct_fields__", None):
        return {name: getattr(value, name) for name in names}
    text = repr(value)
    return Opaque(_ADDRESS.sub("", text)) if text.startswith("<") and text.endswith(">") else text


def fingerprint(value: Any) -> str:
    """A fingerprint of the whole content. The order of keys does not matter, and shared parts are read once."""
    if type(value) in _CONTAINERS and _is_modest_json(value):
        with suppress(TypeError, ValueError):  # A key that is not text, or half a surrogate pair.
            return sha256(_encode_sorted(value)).hexdigest()[:32]
    return sha256(_token(value, {}, 0).encode(errors="surrogatepass")).hexdigest()[:32]


def _is_modest_json(value: Any) -> bool:
    """Whether it can be encoded in one call. A cycle, or a part shared many times over, has no bounded encoding."""
    level, members, length = [value], 0, 0
    for _ in range(_MAX_DIGEST_DEPTH):
        kinds = set(map(type, level))
        if not kinds <= _JSON_TYPES or (length := length + sum(map(length_hint, level))) > _MAX_ENCODED_CHARS:
            return False
        if kinds.isdisjoint(_CONTAINERS):
            return True
        inner = [each.values() if type(each) is dict else each for each in level if type(each) in _CONTAINERS]
        if (members := members + sum(map(len, inner))) > _MAX_ENCODED_MEMBERS:
            return False
        level = list(chain.from_iterable(inner))
    return False


def _token(value: Any, seen: dict[int, tuple[str, Any]], depth: int) -> str:
    kind = type(value)
    if (kind is str and len(value) < 200) or kind is float or value is None or (kind is int and abs(value) < 2**63):
        return repr(value)
    if known := seen.get(id(value)):
        return known[0]
    if depth > _MAX_DIGEST_DEPTH:
        return "deep"
    # The object is kept beside its token, so that its id cannot be given to another.
    seen[id(value)] = "cycle", value
    content = plain(value)
    if type(content) is dict:
        pairs = [f"{_token(key, seen, depth + 1)}:{_token(item, seen, depth + 1)}" for key, item in content.items()]
        token = "{" + ",".join(sorted(pairs))
    elif type(content) is list:
        token = "[" + ",".join([_token(item, seen, depth + 1) for item in content])
    else:
        token = "'" + content if isinstance(content, str) and len(content) >= 200 else repr(content)
    if len(token) > 200:
        token = "#" + sha256(token.encode(errors="surrogatepass")).hexdigest()
    seen[id(value)] = token, value
    return token
