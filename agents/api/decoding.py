"""Turns request bodies into typed values, or into a refusal that names the field."""

import re
from itertools import accumulate
from typing import TypeVar

import msgspec

from brakeline.wire import MAX_BODY_BYTES, MAX_NESTING
from ledger.errors import Refused

T = TypeVar("T")

# An escaped backslash or a surrogate pair, which are kept, or else an escape that a database or decoder refuses.
_ESCAPES = re.compile(
    rb"(\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})|\\u(?:0000|[dD][89a-fA-F][0-9a-fA-F]{2})"
)
_SUSPECT = re.compile(rb"\\u(?:0000|[dD])")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_DEPTH_CHANGE = {**dict.fromkeys(b"[{", 1), **dict.fromkeys(b"]}", -1)}
_PLACE = re.compile(r" - at `(?:key` in `)?\$\.?(.*?)`")
_NAMED_FIELD = re.compile(r"(?:missing required|unknown) field `(.*)`")


def too_large(limit: int = MAX_BODY_BYTES) -> Refused:
    return Refused(f"The body is over {limit // 2**20} MiB", status=413)


def tidy(body: bytes) -> bytes:
    """The body without text that cannot be stored. Refuses it if it is nested too deeply."""
    if not body.isascii():
        body = body.decode("utf-8-sig", "replace").encode()
    if _SUSPECT.search(body):
        body = _ESCAPES.sub(lambda match: match[1] or rb"\ufffd", body)
    if body.count(b"[") + body.count(b"{") > MAX_NESTING and _is_too_deep(body):
        raise Refused(f"The body is nested over {MAX_NESTING} levels deep")
    return body


def decode(decoder: "msgspec.json.Decoder[T]", body: bytes | msgspec.Raw) -> T:
    try:
        return decoder.decode(body)
    except msgspec.ValidationError as error:
        raise invalid(error) from None
    except msgspec.DecodeError as error:
        raise Refused(f"The body is not valid JSON: {error}") from None


def invalid(error: msgspec.ValidationError) -> Refused:
    text = str(error)
    detail = _PLACE.sub("", text)[:300]
    named = _NAMED_FIELD.search(detail)
    field = ".".join(filter(None, [*reversed(_PLACE.findall(text)), named and named[1]]))
    status = 413 if field == "record" and "of length <=" in detail else 400
    return Refused(f"{field}: {detail}" if field else detail, field or None, status)


def _is_too_deep(body: bytes) -> bool:
    structure = body.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    brackets = b"".join(structure.split(b'"')[::2])
    return any(map(MAX_NESTING.__lt__, accumulate(map(_DEPTH_CHANGE.__getitem__, brackets))))
