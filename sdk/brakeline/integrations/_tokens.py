"""Guesses token counts from sizes. A tokenizer would cost milliseconds, and fit only one provider."""

import re
from typing import Any

import msgspec

from brakeline._plain import plain

BYTES_PER_TOKEN = 4
# An image, a file or sealed reasoning costs far fewer tokens than its base64 suggests.
TOKENS_PER_ATTACHMENT = 1500

_UNICODE_ESCAPE = re.compile(rb"\\u")
_STRIDE = 3000
_BASE64 = rb"[A-Za-z0-9+/_=-]"
_STRIDE_OF_BASE64 = re.compile(_BASE64 + b"{%d}" % _STRIDE)
# One pattern each, because a literal start is found many times faster than an alternation.
_ATTACHMENTS = [
    re.compile(start + _BASE64 + b"{%d,}" % (2 * _STRIDE))
    for start in (rb";base64,", rb'data": ?"', rb'base64": ?"', rb'ignature": ?"', rb'ypted_content": ?"')
]


def tokens_in_json(content: bytes) -> int:
    size, attachments = len(content), 0
    # Counting is slow and most prompts have no such escape, so two quicker searches go first.
    if b"\\" in content and _UNICODE_ESCAPE.search(content):
        size -= 3 * content.count(b"\\u")
    # An attachment covers a whole stride, so a prompt with none is cleared by looking at a few of its bytes.
    if any(_STRIDE_OF_BASE64.match(content, start) for start in range(0, len(content), _STRIDE)):
        for pattern in _ATTACHMENTS:
            for match in pattern.finditer(content):
                size -= match.end() - match.start()
                attachments += 1
    return size // BYTES_PER_TOKEN + attachments * TOKENS_PER_ATTACHMENT


def tokens_in_pieces(pieces: list[str]) -> int:
    """A piece of a streamed reply is at least one token."""
    return max(len(pieces), len("".join(pieces).encode(errors="replace")) // BYTES_PER_TOKEN)


def as_json(prompt: Any) -> bytes:
    """What JSON cannot hold, such as a cycle or half a surrogate pair, is the framework's to accept or refuse."""
    try:
        return msgspec.json.encode(prompt, enc_hook=_builtin)
    except (TypeError, ValueError, RecursionError):
        return repr(prompt).encode()


def _builtin(value: Any) -> Any:
    content = plain(value)
    return str.__str__(content) if isinstance(content, str) else content
