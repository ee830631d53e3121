"""Makes arguments and results safe to send and store: JSON only, without secrets, and bounded.

The SDK applies this before anything leaves the process, and the server applies it again to every client.
"""

from itertools import islice
from json.encoder import encode_basestring
from typing import Any

from brakeline._plain import Opaque, fingerprint, plain
from brakeline._redact import MARKER, MAX_NAME_CHARS, is_secret_name, marker, redact

__all__ = ["MAX_CHARS", "clean", "clean_text", "digest", "storable"]

MAX_CHARS = 4000
MAX_DEPTH = 20
CUT = "…"

_MAX_KEY_CHARS = 120
_MIN_SHARE_CHARS = 40
_MIN_ITEM_CHARS = 300
# Text on the far side of a cut is searched too, so that a secret lying across the cut is still recognised.
_MARGIN_CHARS = 500


class _TooBigError(Exception):
    pass


def clean(value: Any) -> tuple[Any, str | None]:
    """A redacted copy of about `MAX_CHARS` characters of JSON at most, and a digest of the whole if any was cut.

    It never raises, and cleaning the copy again changes nothing. An object whose content cannot be seen, such as a
    generator, gives None: unknown content, which the loop detector never takes for a repeat.
    """
    try:
        value = plain(value)
        if value is None or type(value) is Opaque:
            return None, None
        try:
            return _copy(value, [MAX_CHARS], 0), None
        except _TooBigError:
            return _shrink(value, MAX_CHARS, 0)[0], fingerprint(value)
    except Exception:  # Another thread changed the value, or the stack was nearly full.
        return None, None


def clean_text(text: str) -> str:
    """The text without secrets and without characters that a database refuses. It is not shortened."""
    return redact(storable(text))


def digest(value: Any) -> str | None:
    """A fingerprint to send in the place of content, or None if the content is unknown. It never raises."""
    try:
        value = plain(value)
        return None if value is None or type(value) is Opaque else fingerprint(value)
    except Exception:
        return None


def storable(text: str) -> str:
    """The text with U+FFFD in the place of U+0000 and of half a surrogate pair."""
    if "\0" in text:
        text = text.replace("\0", "\ufffd")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def _copy(value: Any, room: list[int], depth: int) -> Any:
    """Copies the value whole, taking its size from `room[0]`, or gives up as soon as that is spent."""
    if type(value) is not str:
        value = plain(value)
    copy: Any
    if isinstance(value, str):
        if len(value) > room[0]:
            raise _TooBigError
        copy = clean_text(str.__str__(value))
        room[0] -= len(encode_basestring(copy))
    elif type(value) is dict or type(value) is list:
        room[0] -= 2 + len(value)
        if depth >= MAX_DEPTH or room[0] < 0:
            raise _TooBigError
        if isinstance(value, list):
            copy = [_copy(item, room, depth + 1) for item in _hide_pair(value)]
        else:
            copy = {}
            for key, item in value.items():
                name, size, secret = _known_keys.get(key) or _read_key(key, room[0])
                room[0] -= size
                copy[name] = _copy(_hide(item) if secret or _is_named_secret(name, value) else item, room, depth + 1)
    else:
        copy = value
        room[0] -= len(str(value))
    if room[0] < 0:
        raise _TooBigError
    return copy


_known_keys: dict[str, tuple[str, int, bool]] = {}


def _read_key(key: Any, room: int) -> tuple[str, int, bool]:
    """A key's clean text, its size, and whether its value is secret. The same few keys come again and again."""
    text = _key_text(key)
    if len(text) > room:
        raise _TooBigError
    name = clean_text(text)
    facts = name, len(encode_basestring(name)) + 1, _names_secret(name)
    if type(key) is str and name == key and len(key) <= MAX_NAME_CHARS:
        if len(_known_keys) >= 4096:
            _known_keys.clear()
        _known_keys[key] = facts
    return facts


def _key_text(key: Any) -> str:
    content = plain(key)
    return fingerprint(key) if isinstance(content, dict | list) else str(content)


def _names_secret(name: Any) -> bool:
    return type(name) is str and len(name) <= MAX_NAME_CHARS and is_secret_name(name)


def _is_named_secret(key: str, fields: dict[Any, Any]) -> bool:
    """Headers and variables are often written as {"name": "X-Api-Key", "value": ...}."""
    return key == "value" and (_names_secret(plain(fields.get("name"))) or _names_secret(plain(fields.get("key"))))


def _hide_pair(items: list[Any]) -> list[Any]:
    """Or as ("X-Api-Key", ...)."""
    return [items[0], _hide(items[1])] if len(items) == 2 and _names_secret(plain(items[0])) else items


def _hide(value: Any) -> Any:
    content = plain(value)
    if not content or content is True:
        return content
    if isinstance(content, dict | list):
        return marker(fingerprint(content)[:12])
    text = str(content)
    return text if MARKER.fullmatch(text) else marker(text)


def _shrink(value: Any, room: int, depth: int) -> tuple[Any, int]:
    """As much of the value as fits in `room`, which is at least `_MIN_SHARE_CHARS`, and the size of that."""
    value = plain(value)
    if whole := _try_copy(value, room, depth):
        return whole
    if isinstance(value, str):
        short = _shrink_text(value, room)
        return short, len(encode_basestring(short))
    part: Any = CUT
    if depth < MAX_DEPTH and room >= 2 * _MIN_SHARE_CHARS:
        part = _shrink_dict(value, room, depth) if type(value) is dict else _shrink_list(value, room, depth)
    return _try_copy(part, room, depth) or (CUT, 3)


def _try_copy(value: Any, room: int, depth: int) -> tuple[Any, int] | None:
    left = [room]
    try:
        return _copy(value, left, depth), room - left[0]
    except _TooBigError:
        return None


def _shrink_text(text: str, room: int) -> str:
    """Keeps both ends, since a command's outcome is usually in its last lines."""
    reach = room + _MARGIN_CHARS
    head = clean_text(text if len(text) <= reach else text[: reach - room // 3])
    tail = head if len(text) <= reach else clean_text(text[-(room // 3 + _MARGIN_CHARS) :])
    tail = tail.rpartition("PRIVATE KEY")[2]
    if len(text) > reach:
        tail = tail[_MARGIN_CHARS:]
    keep = min(room - 8, len(head) if len(text) <= reach else (len(head) - _MARGIN_CHARS) * 3 // 2)
    while keep > 8:
        short = clean_text(head[: keep - keep // 3] + CUT + tail[-(keep // 3) :])
        size = len(encode_basestring(short))
        if size <= room:
            return short
        keep = keep * room // size - 8
    return CUT


def _shrink_list(items: list[Any], room: int, depth: int) -> list[Any]:
    room -= 24
    share = max(room // len(items), min(room, _MIN_ITEM_CHARS))
    kept: list[Any] = []
    for item in _hide_pair(items):
        if room <= _MIN_SHARE_CHARS:
            return [*kept, f"{CUT} {len(items) - len(kept)} more"]
        part, size = _shrink(item, min(share, room - 1), depth + 1)
        kept.append(part)
        room -= size + 1
    return kept


def _shrink_dict(fields: dict[Any, Any], room: int, depth: int) -> dict[str, Any]:
    """Small fields, such as a total or a cursor, stay whole wherever they stand. Large ones share the rest."""
    room -= 24
    kept: dict[str, Any] = {}
    large: dict[str, Any] = {}
    for key, item in islice(fields.items(), room // 8):
        name = _shrink(_key_text(key), _MAX_KEY_CHARS, depth)[0]
        if _names_secret(name) or _is_named_secret(name, fields):
            item = _hide(item)
        small = _try_copy(item, max(_MIN_SHARE_CHARS, room // (2 * len(fields))), depth + 1)
        size = len(encode_basestring(name)) + 2 + (small[1] if small else _MIN_SHARE_CHARS)
        if size > room:
            break
        room -= size
        kept[name] = small[0] if small else CUT
        if not small:
            large[name] = item
    for index, (name, item) in enumerate(large.items()):
        kept[name], size = _shrink(item, _MIN_SHARE_CHARS + room // (len(large) - index), depth + 1)
        room -= size - _MIN_SHARE_CHARS
    if len(kept) < len(fields):
        kept[CUT] = f"{len(fields) - len(kept)} more"
    return kept
