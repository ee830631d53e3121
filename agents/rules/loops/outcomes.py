"""Reduces a result to what L1 needs: which answer it is, and whether it says anything."""

import re
from contextlib import suppress
from typing import Any

from msgspec import DecodeError, Struct, json

from agents.rules.loops import vocabulary
from agents.rules.loops.hashing import canonical, fingerprint

# Envelopes stand at the ends of a long result. Times in its middle are data, and reading less of it is faster.
_END_CHARS = 200
# Anything longer has content, whatever it begins with.
_BRIEF_CHARS = 600
_OPENING_CHARS = 60
_RECEIPT_CHARS = 80
_FILLED_LIST = re.compile(r"\[[^\]]")


class Outcome(Struct):
    """`text` is the normalised result, or empty where only its digest can be trusted.

    `acknowledged` is a bare "ok". `transient` is a 429 or 5xx. `useful` is the caller's own word, which wins.
    """

    fingerprint: int
    empty: bool
    failed: bool = False
    transient: bool = False
    useful: bool | None = None
    acknowledged: bool = False
    text: str = ""


def describe_outcome(result: Any, digest: str | None, error: bool, status: int | None, useful: bool | None) -> Outcome:
    status = status or 0
    outcome = Outcome(0, False, error or status >= 400, status == 429 or status >= 500, useful, status in (201, 204))
    if result is not None:
        text = canonical(result).strip().lower()
        if len(text) <= _BRIEF_CHARS and (text or not digest):
            _read_brief(outcome, result, text)
        steady = _steady(text)
        if not digest:
            # A result that is nothing but a time is data.
            outcome.text = steady if len(steady) > 2 else text
            outcome.fingerprint = fingerprint(outcome.text)
        elif steady != text:
            # The digest of a stamped result differs every time, so the part that was sent is the better guide.
            outcome.text = steady
    if digest:
        outcome.fingerprint = fingerprint(digest)
    return outcome


def gist(outcome: Outcome, is_receipt: bool) -> int:
    """A looser fingerprint, for comparing answers to one and the same call, which may each carry a fresh id.

    Between different calls a new id is new content, and so it is in a list.
    """
    text = outcome.text
    if not text:
        return outcome.fingerprint
    if len(text) > _BRIEF_CHARS:
        text = _unstamped(text)
    if is_receipt:
        text = vocabulary.SERIALS.sub("", text[:_BRIEF_CHARS]) + text[_BRIEF_CHARS:]
    elif len(text) <= _BRIEF_CHARS and not _FILLED_LIST.search(text):
        text = vocabulary.IDS.sub("", text)
    return fingerprint(text)


def _steady(text: str) -> str:
    if len(text) <= _BRIEF_CHARS:
        return _unstamped(text)
    return _unstamped(text[:_END_CHARS]) + text[_END_CHARS:-_END_CHARS] + _unstamped(text[-_END_CHARS:])


def _unstamped(text: str) -> str:
    """Without the parts that differ in every reply: times, durations and request ids."""
    if vocabulary.HAS_CLOCK.search(text):
        text = vocabulary.CLOCK.sub("0", text)
    for hint in vocabulary.VOLATILE_HINTS:
        if hint in text:
            text = vocabulary.VOLATILE_FIELD.sub("", text)
            break
    return vocabulary.DURATION.sub("", text)


def _read_brief(outcome: Outcome, result: Any, text: str) -> None:
    """Many tools report a miss or a failure in words, and quote the query, so that no two reports are equal."""
    if type(result) is str and text.startswith(("[", "{")):
        with suppress(DecodeError, RecursionError):
            result = json.decode(text)
    if type(result) is list:
        outcome.empty = not result
        return
    outcome.empty = (
        text in ("", "none", "null")
        or _is_hollow(result)
        or vocabulary.NOTHING_FOUND.search(text, 0, _OPENING_CHARS) is not None
    )
    outcome.failed = outcome.failed or vocabulary.FAILURE.match(text) is not None
    if len(text) <= _RECEIPT_CHARS and not outcome.empty:
        receipt = vocabulary.ACKNOWLEDGEMENT.fullmatch(text) or vocabulary.SUCCESS.search(text)
        outcome.acknowledged = outcome.acknowledged or receipt is not None


def _is_hollow(value: Any) -> bool:
    """An empty collection, alone or in an envelope such as {"query": "...", "results": [], "total": 0}."""
    if type(value) is not dict:
        return type(value) is list and not value
    hollow, listed, other = not value, False, False
    for key, item in value.items():
        if _is_hollow(item) or (item == 0 and key in vocabulary.COUNT_KEYS):
            hollow = True
            listed = listed or key in vocabulary.RESULT_KEYS
        elif item and (key in vocabulary.RESULT_KEYS or type(item) is list):
            return False
        elif item and key not in vocabulary.ENVELOPE_KEYS:
            other = True
    return listed or (hollow and not other)
