"""Guesses token counts from sizes. A tokenizer would cost milliseconds, and fit only one provider."""

import json
import re
from base64 import b64encode
from typing import Any

from brakeline._plain import plain

BYTES_PER_TOKEN = 4
# An image, a file or sealed reasoning costs far fewer tokens than its base64 suggests.
TOKENS_PER_ATTACHMENT = 1500

# One pattern each, because a literal start is found many times faster than an alternation.
_ATTACHMENTS = [
    re.compile(start + rb"[A-Za-z0-9+/_=-]{6000,}")
    for start in (rb";base64,", rb'data": ?"', rb'ignature": ?"', rb'ypted_content": ?"')
]


def tokens_in_json(content: bytes) -> int:
    size, attachments = len(content) - 3 * content.count(b"\\u"), 0
    for pattern in _ATTACHMENTS:
        for match in pattern.finditer(content):
            size -= match.end() - match.start()
            attachments += 1
    return size // BYTES_PER_TOKEN + attachments * TOKENS_PER_ATTACHMENT


def tokens_in_pieces(pieces: list[str]) -> int:
    """A piece of a streamed reply is at least one token."""
    return max(len(pieces), len("".join(pieces).encode(errors="replace")) // BYTES_PER_TOKEN)


def as_json(prompt: Any) -> bytes:
    return json.dumps(prompt, default=_jsonable, skipkeys=True, separators=(",", ":")).encode()


def _jsonable(value: Any) -> Any:
    return f";base64,{b64encode(value).decode()}" if isinstance(value, bytes) else plain(value)
