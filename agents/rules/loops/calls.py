"""Reduces a call to the few numbers that L1 compares. None of its text is kept."""

import re
from functools import lru_cache
from typing import Any, NamedTuple
from zlib import crc32

from msgspec import Struct

from agents.rules.loops import vocabulary
from agents.rules.loops.hashing import canonical, fingerprint, key_of
from brakeline.wire import Kind, Role

_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
# Scripts written without spaces give one token a character.
_TOKEN = re.compile(r"[0-9a-z_\u00c0-\u0dff]+|[^\W_]")
_SKETCHED_CHARS = 120
_SCANNED_CHARS = 400
_OPERATION_CHARS = 24


class Call(Struct, array_like=True):
    """`sketch` sets one of 64 bits for each word of the arguments, so that rewordings share most bits.

    `writes` is declared, or guessed from the name, the method or the statement. `program` marks a shell, SQL or code
    runner, and `aside` a tool in which the model only talks to itself. `reads` is set only where the name or the
    method says so.
    """

    fingerprint: int
    kind: Kind
    role: Role | None = None
    tool: int = 0
    sketch: int = 0
    writes: bool = False
    program: bool = False
    aside: bool = False
    reads: bool = False

    @property
    def key(self) -> int:
        """A poller is paced even when its arguments are withheld."""
        return key_of(self.fingerprint or (self.tool + 1 if self.role == "poller" else 0))

    @property
    def submits(self) -> bool:
        """A write whose result is a receipt, rather than a program's output."""
        return self.writes and not self.program


class _Name(NamedTuple):
    """What a name tells. `writes` is None if it has no known verb."""

    hash: int
    writes: bool | None
    program: bool
    aside: bool


def describe_call(
    kind: Kind, name: str, args: Any, digest: str | None, role: Role | None, method: str | None = None
) -> Call:
    method = (method or "").upper()
    unknown = not digest and (args is None or (kind == "llm" and args == {}))
    identity = 0 if unknown else fingerprint(f"{kind}\0{name}\0{method}\0{digest or canonical(args)}")
    if kind == "llm":
        return Call(identity, kind, role)

    named = _read_name(name)
    fields = args if type(args) is dict else {"": "" if args is None else args}
    text = "\n".join(map(canonical, fields.values()))
    if kind == "http":
        writes, program, aside = method in vocabulary.WRITE_METHODS, False, False
    else:
        (writes, program), aside = _guess_effect(named, fields, text), named.aside
        role = role or ("exempt" if name in vocabulary.PAUSES else None)
    reads = method == "GET" if kind == "http" else named.writes is False
    writes = role == "write" or (writes and role != "poller")
    return Call(identity, kind, role, named.hash, _sketch(text), writes, program, aside, reads)


def likeness(sketch: int, other: int) -> float:
    """Roughly the share of words that two calls have in common."""
    return (sketch & other).bit_count() / ((sketch | other).bit_count() or 1)


@lru_cache(maxsize=4096)
def _read_name(name: str) -> _Name:
    """The first verb decides, so `get_update` reads and `update_list` writes."""
    words = [word.lower() for word in _NAME_WORD.findall(name)]
    verb = next((word for word in words if word in vocabulary.WRITE_VERBS or word in vocabulary.READ_VERBS), None)
    return _Name(
        crc32(name.encode()) & 0xFFFF,
        None if verb is None else verb in vocabulary.WRITE_VERBS,
        not vocabulary.INTERPRETERS.isdisjoint(words),
        verb is None and not vocabulary.ASIDES.isdisjoint(words),
    )


def _guess_effect(named: _Name, fields: dict[str, Any], text: str) -> tuple[bool, bool]:
    """Whether the call writes, and whether it runs a program."""
    if not named.program:
        for key in vocabulary.OPERATION_KEYS:
            # One tool with several operations, such as an editor with `view` and `create`.
            operation = fields.get(key)
            is_word = type(operation) is str and len(operation) <= _OPERATION_CHARS and operation.isidentifier()
            if is_word and (writes := _read_name(operation).writes) is not None:
                return writes, False
        if named.writes is not None:
            return named.writes, False
        if vocabulary.PROGRAM_KEYS.isdisjoint(fields):
            return not vocabulary.PAYLOAD_KEYS.isdisjoint(fields), False
    if type(argv := fields.get("command")) is list:
        text = "\n".join(map(str, argv))
    head = "\n" + text[:_SCANNED_CHARS].lower()
    return bool(vocabulary.WRITING_STATEMENT.search(head) or vocabulary.REDIRECTION.search(head)), True


def _sketch(text: str) -> int:
    if len(text) > 2 * _SKETCHED_CHARS:
        text = f"{text[:_SKETCHED_CHARS]} {text[-_SKETCHED_CHARS:]}"
    bits = 0
    for token in _TOKEN.findall(text.lower()):
        bits |= 1 << (crc32(token.encode()) & 63)
    return bits
