"""Turns a good request into ones that are nearly good, which get furthest into the server."""

import json

from msgspec import Raw
from msgspec.json import encode

NUMBERS = (
    *("0", "-0", "-1", "1", "0.5", "-0.0", "1e-400", "1e308", "1e999", "-1e999", "NaN", "Infinity", "9" * 5000),
    *(str(2**bits + step) for bits in (31, 32, 63, 64) for step in (-1, 0)),
    *(str(10**digits) for digits in (5, 9, 12)),
)
TEXTS = (
    *("", " ", "\0", "\ud800", "a\udfffb", "\u202e\n\r\t", "İß" * 100, "😀" * 200, "x" * 201, "y" * 70_000),
    *("'; --", "%s{0}", "../", "*", "[::1", "a:99999", "http://u:p@api.example.com/?key=1", "password=" * 22),
    *("-1", "1e-999999999", "1e999999999", "sNaN", "-Infinity", "100000", "١٢٣", "1_0"),
    *("2020-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "0001-01-01T00:00:00Z", "2026-02-30T00:00:00Z"),
    *("llm", "tool", "http", "poller", "write", "priority", "gpt-4o", "a", "b", "chat", "parent"),
)
SHAPES = ("null", "true", "false", "[]", "{}", "[null]", '{"": {}}', '{"a": 1, "a": 2}', "[" * 90 + "]" * 90)
LITERALS = (*NUMBERS, *map(json.dumps, TEXTS), *SHAPES)


def _places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from _places(item)


def with_odd_values(document, random):
    """The document as JSON, with one to three values replaced or left out. Half are replaced by their own type."""
    copy = json.loads(json.dumps(document))
    for holder, key in random.sample(list(_places(copy)), random.randint(1, 3)):
        alike = {str: [*map(json.dumps, TEXTS)], int: NUMBERS}.get(type(holder[key]), SHAPES)
        if isinstance(holder, dict) and random.random() < 0.2:
            del holder[key]
        else:
            holder[key] = Raw(random.choice(random.choice((alike, LITERALS))))
    return encode(copy)


def with_odd_bytes(body, random):
    body = bytearray(body)
    for _ in range(random.randint(1, 3)):
        start = random.randrange(len(body) + 1)
        end = start + random.choice((0, 1, 1, 1, 8, len(body)))
        body[start:end] = random.choice((b"", random.randbytes(1), b"\xff" * 10, b"\\", b'"', body[start:end] * 2))
    return bytes(body)
