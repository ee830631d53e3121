"""Reduces a result to what L1 needs: which answer it is, and whether it says anything."""

import re
from contextlib import suppress
from typing import Any

from msgspec import DecodeError, Struct, json

from agents.rules.loops.hashing import canonical, fingerprint

# Envelopes stand at the ends of a result. Times in its middle are data, and reading less of it is faster.
_END_CHARS = 160
_PARSED_CHARS = 600
_OPENING_CHARS = 60
_SHORT_CHARS = 32

_HAS_CLOCK = re.compile(r":\d\d:\d\d").search
_CLOCK = re.compile(r"\d(?:\d{3}-\d\d-\d\d[t ]\d|\d? \w{3} \d{4} \d)?\d?:\d\d:\d\d(?:[.,]\d{1,9})?")
_DURATION = re.compile(r" in \d[\d.]{0,12} ?(?:m?s|sec|seconds)\b")
_VOLATILE_FIELD = re.compile(
    r"(?:(?:req|request|trace|span|correlation|ray)[-_ ]?id|time_?stamp|\"(?:ts|now|nonce)|took|elapsed|latency"
    r"|duration_ms|(?:server|response|query|search)_?time|(?:generated|fetched|checked|retrieved)_?at)"
    r"\w{0,8}[\"']?[:= ] ?[\"']?[\w.:+-]{1,64}"
)
_VOLATILE_HINTS = ("id", "time", '"ts', '"no', "took", "elapsed", "latency", "_ms", "ed_at", "edat")
_ID_FIELD = r"id(?:(?<![a-z]id)|(?<=uuid)|(?<=event.d))[\"']?[:= #] ?[\"']?[\w-]{1,64}"
_IDS = re.compile(rf"{_ID_FIELD}|\b[0-9a-f]{{8}}[0-9a-f-]{{0,56}}\b")
_IDS_AND_SERIALS = re.compile(r"id[\"']?[:=] ?[\"']?[\w-]{1,64}|\b[a-z_]{0,32}\d\w{0,64}\b(?![%.]\d?%|%)")
_LIST = re.compile(r"\[[^\]]")

_NOTHING_FOUND = re.compile(
    r"\b(?:no (?:\w{1,20} )?(?:results?|match|such|records?|data|hits|documents?)|not found|n[o']t find"
    r"|nothing (?:was )?found|0 (?:results|matches|hits))|未找到|没有找到|找不到|无结果|見つかりません"
)
_ACKNOWLEDGEMENT = re.compile(
    r"\W{0,4}(?:(?:status|result|message)\W{1,5})?"
    r"(?:ok|done|success(?:ful(?:ly)?)?|saved|written|created|updated|deleted|sent|applied|accepted|成功)"
    r"(?:\W{1,4}true)?\W{0,4}|true"
)
_RESULT_KEYS = frozenset(
    [
        "articles",
        "data",
        "docs",
        "documents",
        "entries",
        "hits",
        "items",
        "matches",
        "records",
        "result",
        "results",
        "rows",
        "value",
    ]
)
_ENVELOPE_KEYS = frozenset(
    ["code", "limit", "offset", "ok", "page", "q", "query", "request_id", "status", "success", "timestamp", "took"]
)


class Outcome(Struct):
    """`text` is the normalised result, or empty where only a digest can be trusted.

    `acknowledged` is a bare "ok". `transient` is a 429 or 5xx. `useful` is the caller's own word, which wins.
    """

    fingerprint: int
    empty: bool
    failed: bool = False
    transient: bool = False
    acknowledged: bool = False
    useful: bool | None = None
    text: str = ""


def describe_outcome(result: Any, digest: str | None, error: bool, status: int | None, useful: bool | None) -> Outcome:
    status = status or 0
    failed = error or status >= 400
    transient = status == 429 or status >= 500
    accepted = status in (201, 204)
    if result is None:
        return Outcome(fingerprint(digest) if digest else 0, False, failed, transient, accepted, useful)

    text = canonical(result).strip().lower()
    accepted = accepted or (len(text) <= _SHORT_CHARS and _ACKNOWLEDGEMENT.fullmatch(text) is not None)
    # A digest may stand for content that was left out altogether, so what is shown proves nothing.
    if digest and len(text) > _PARSED_CHARS:
        return Outcome(fingerprint(digest), False, failed, transient, accepted, useful)
    empty = len(text) <= _PARSED_CHARS and _is_empty(result, text)
    if digest:
        return Outcome(fingerprint(digest), empty and bool(text), failed, transient, accepted, useful)
    if len(text) > 2 * _END_CHARS:
        text = _steady(text[:_END_CHARS]) + text[_END_CHARS:-_END_CHARS] + _steady(text[-_END_CHARS:])
    elif len(steady := _steady(text)) > 2:
        text = steady
    return Outcome(fingerprint(text), empty, failed, transient, accepted, useful, text)


def gist(outcome: Outcome, writes: bool) -> int:
    """A looser fingerprint, for comparing answers to one and the same call, which may each carry a fresh id.

    Between different calls a new id is new content, and so it is in a list.
    """
    text = outcome.text
    if not text:
        return outcome.fingerprint
    if _HAS_CLOCK(text):
        text = _CLOCK.sub("", text)
    if writes:
        text = _IDS_AND_SERIALS.sub("", text[:_PARSED_CHARS]) + text[_PARSED_CHARS:]
    elif len(text) <= _PARSED_CHARS and not _LIST.search(text):
        text = _IDS.sub("", text)
    return fingerprint(text)


def _steady(text: str) -> str:
    """Without the parts that differ in every reply: times, durations and request ids."""
    for hint in _VOLATILE_HINTS:
        if hint in text:
            text = _VOLATILE_FIELD.sub("", text)
            break
    if _HAS_CLOCK(text):
        text = _CLOCK.sub("", text)
    return _DURATION.sub("", text)


def _is_empty(result: Any, text: str) -> bool:
    if type(result) is str and text.startswith(("[", "{")):
        with suppress(DecodeError, RecursionError):
            result = json.decode(text)
    if type(result) is str:
        return text in ("", "none", "null") or _NOTHING_FOUND.search(text, 0, _OPENING_CHARS) is not None
    return _is_hollow(result)


def _is_hollow(value: Any) -> bool:
    """An empty collection, alone or in an envelope such as {"query": "...", "results": [], "total": 0}."""
    if type(value) is list:
        return not value
    if type(value) is not dict:
        return False
    hollow, listed, other = not value, False, False
    for key, item in value.items():
        if _is_hollow(item):
            hollow = True
            listed = listed or key in _RESULT_KEYS
        elif (item and key in _RESULT_KEYS) or type(item) is list:
            return False
        elif item and key not in _ENVELOPE_KEYS:
            other = True
    return listed or (hollow and not other)
