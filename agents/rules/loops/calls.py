"""Reduces a call to the few numbers that L1 compares. None of its text is kept."""

import re
from functools import lru_cache
from typing import Any
from zlib import crc32

from msgspec import Struct

from agents.rules.loops.hashing import canonical, fingerprint, key_of
from brakeline.wire import Kind, Role

# Words of a tool's name. The first verb decides, so `get_update` reads and `update_list` writes.
_READ_VERBS = frozenset(
    [
        "browse",
        "check",
        "count",
        "describe",
        "fetch",
        "find",
        "get",
        "grep",
        "inspect",
        "list",
        "load",
        "look",
        "lookup",
        "open",
        "poll",
        "query",
        "read",
        "retrieve",
        "search",
        "select",
        "show",
        "status",
        "view",
    ]
)
_WRITE_VERBS = frozenset(
    [
        "add",
        "append",
        "apply",
        "archive",
        "assign",
        "book",
        "cancel",
        "charge",
        "commit",
        "copy",
        "create",
        "delete",
        "deploy",
        "edit",
        "insert",
        "mark",
        "mkdir",
        "modify",
        "notify",
        "patch",
        "pay",
        "post",
        "publish",
        "put",
        "refund",
        "remove",
        "rename",
        "replace",
        "save",
        "schedule",
        "send",
        "set",
        "store",
        "submit",
        "tag",
        "update",
        "upload",
        "upsert",
        "write",
    ]
)
_INTERPRETERS = frozenset(["bash", "exec", "execute", "powershell", "python", "repl", "sh", "shell", "sql", "terminal"])
_PAUSES = frozenset(("sleep", "wait"))
_WRITE_METHODS = frozenset(("PUT", "PATCH", "DELETE"))
_PROGRAM_KEYS = frozenset(("cmd", "code", "command", "script", "sql"))
_PAYLOAD_KEYS = frozenset(("content", "contents", "diff", "patch"))

_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
# A shell or SQL statement that changes something. Each pattern starts with one of few characters, which is fast.
_WRITING_STATEMENT = re.compile(
    r"[;&|\n] ?(?:sudo )?(?:rm|mv|cp|mkdir|touch|chmod|chown|ln|tee|patch|sed -i|(?:pip3?|npm|apt|apt-get) install"
    r"|git (?:add|apply|checkout|commit|reset|restore|stash)"
    r"|insert|update|delete|create|drop|alter|edit|write|str_replace|apply_patch)\b"
)
_REDIRECTION = re.compile(r">(?<![2=<-]>) ?(?!/dev/)[a-z./~][\w-]{0,80}[./]\w")
# Scripts written without spaces give one token a character.
_TOKEN = re.compile(r"[0-9a-z_\u00c0-\u0dff]+|[^\W_]")
_SKETCHED_CHARS = 120
_SCANNED_CHARS = 400


class Call(Struct, array_like=True):
    """`sketch` sets one of 64 bits for each word of the arguments, so that rewordings share most bits.

    `writes` is a guess from the name, the method or the statement. `program` marks a shell, SQL or code runner.
    """

    fingerprint: int
    kind: Kind
    role: Role | None = None
    tool: int = 0
    sketch: int = 0
    writes: bool = False
    program: bool = False

    @property
    def key(self) -> int:
        """A poller is paced even when its arguments are withheld."""
        return key_of(self.fingerprint or (self.tool + 1 if self.role == "poller" else 0))


def describe_call(
    kind: Kind, name: str, args: Any, digest: str | None, role: Role | None, method: str | None = None
) -> Call:
    unknown = not digest and (args is None or (kind == "llm" and args == {}))
    identity = 0 if unknown else fingerprint(f"{kind}\0{name}\0{method or ''}\0{digest or canonical(args)}")
    if kind == "llm":
        return Call(identity, kind, role)

    tool, writes, program = _read_name(name)
    if kind == "http":
        writes, program = (method or "").upper() in _WRITE_METHODS, False
    elif role is None and name in _PAUSES:
        role = "exempt"
    text = _text_of(args)
    if kind == "tool" and writes is None:
        keys = args if type(args) is dict else ()
        program = program or not _PROGRAM_KEYS.isdisjoint(keys)
        writes = _statement_writes(args, text) if program else not _PAYLOAD_KEYS.isdisjoint(keys)
    return Call(identity, kind, role, tool, _sketch(text), role == "write" or bool(writes), program)


def likeness(sketch: int, other: int) -> float:
    """Roughly the share of words that two calls have in common."""
    return (sketch & other).bit_count() / ((sketch | other).bit_count() or 1)


@lru_cache(maxsize=4096)
def _read_name(name: str) -> tuple[int, bool | None, bool]:
    """A short hash of the name, whether it says that the tool writes (None: no verb), and whether it runs programs."""
    words = [word.lower() for word in _NAME_WORD.findall(name)]
    writes = next((word in _WRITE_VERBS for word in words if word in _WRITE_VERBS or word in _READ_VERBS), None)
    program = not _INTERPRETERS.isdisjoint(words)
    return crc32(name.encode()) & 0xFFFF, None if program else writes, program


def _text_of(args: Any) -> str:
    if args is None:
        return ""
    return "\n".join(map(canonical, args.values())) if type(args) is dict else canonical(args)


def _statement_writes(args: Any, text: str) -> bool:
    if type(args) is dict and type(args.get("command")) is list:
        text = "\n".join(map(str, args["command"]))
    head = "\n" + text[:_SCANNED_CHARS].lower()
    return bool(_WRITING_STATEMENT.search(head) or _REDIRECTION.search(head))


def _sketch(text: str) -> int:
    if len(text) > 2 * _SKETCHED_CHARS:
        text = f"{text[:_SKETCHED_CHARS]} {text[-_SKETCHED_CHARS:]}"
    bits = 0
    for token in _TOKEN.findall(text.lower()):
        bits |= 1 << (crc32(token.encode()) & 63)
    return bits
