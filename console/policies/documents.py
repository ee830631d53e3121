"""Compares and merges stated documents, setting by setting."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from agents.policies import Document
from console.policies.schema import Path, setting_at

_ABSENT = object()


class Change(NamedTuple):
    """The values are in words, or None where the document states nothing."""

    title: str
    before: str | None
    after: str | None


def flatten(document: Mapping[str, Any], above: Path = ()) -> dict[Path, Any]:
    flat: dict[Path, Any] = {}
    for name, value in document.items():
        flat |= flatten(value, (*above, name)) if isinstance(value, Mapping) else {(*above, name): value}
    return flat


def nest(flat: Mapping[Path, Any]) -> Document:
    document: Document = {}
    for (*above, name), value in flat.items():
        place = document
        for part in above:
            place = place.setdefault(part, {})
        place[name] = value
    return document


def changes(before: Document, after: Document) -> list[Change]:
    old, new = flatten(before), flatten(after)
    found = []
    for path in _differing(old, new):
        setting = setting_at(path)
        words = (setting.in_words(side[path]) if path in side else None for side in (old, new))
        found.append(Change(setting.title, *words))
    return found


def rebased(mine: Document, base: Document, theirs: Document) -> Document:
    """`theirs`, with what `mine` changed in `base`."""
    old, new, merged = flatten(base), flatten(mine), flatten(theirs)
    for path in _differing(old, new):
        if path in new:
            merged[path] = new[path]
        else:
            merged.pop(path, None)
    return nest(merged)


def _differing(old: dict[Path, Any], new: dict[Path, Any]) -> list[Path]:
    return [path for path in sorted(old | new) if old.get(path, _ABSENT) != new.get(path, _ABSENT)]
