"""A policy's settings, read from its type, and their values in words."""

from collections.abc import Iterator
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple

from msgspec import inspect

from agents.rules.policy import CallRule, Policy
from ledger.money import in_words, to_nanos

Path = tuple[str, ...]

RULE_TABLES = {"tools": "Tool", "hosts": "Host"}
NO_LIMIT = "No limit"

_CHOICE_WORDS = {
    "enforce": "Enforce",
    "shadow": "Shadow: record only",
    "stop": "Stop",
    "pause": "Pause for a person",
    "wrap_up": "Wrap up",
    "poller": "Poller",
    "write": "Write",
    "exempt": "Exempt from loop checks",
}


class Setting(NamedTuple):
    path: Path
    title: str
    description: str
    type: inspect.Type
    nullable: bool

    def in_words(self, value: Any) -> str:
        """`value` is as it stands in a document."""
        if value is None:
            return NO_LIMIT if isinstance(self.type, inspect.IntType) and "max_" in self.path[-1] else "None"
        match self.type:
            case inspect.DecimalType():
                return in_words(to_nanos(Decimal(value)))
            case inspect.BoolType():
                return "On" if value else "Off"
            case inspect.IntType():
                return f"{value:,}"
            case inspect.LiteralType():
                return _CHOICE_WORDS.get(value, str(value).capitalize())
        return str(value)


@cache
def settings_of(kind: type) -> dict[Path, Setting]:
    return {each.path: each for each in _settings(inspect.type_info(kind))}


def policy_settings() -> dict[Path, Setting]:
    """All but the tables of rules."""
    return settings_of(Policy)


def rule_settings() -> dict[Path, Setting]:
    return settings_of(CallRule)


def setting_at(path: Path) -> Setting:
    """For a rule, the title names its tool or host."""
    if path[0] not in RULE_TABLES:
        return policy_settings()[path]
    setting = rule_settings()[path[2:]]
    return setting._replace(title=f"{RULE_TABLES[path[0]]} {path[1]}: {setting.title.lower()}")


def _settings(struct: inspect.Type, above: Path = ()) -> Iterator[Setting]:
    assert isinstance(struct, inspect.StructType)
    for field in struct.fields:
        path, kind, words, nullable = (*above, field.encode_name), field.type, dict[str, str](), False
        while isinstance(kind, inspect.Metadata | inspect.UnionType):
            if isinstance(kind, inspect.Metadata):
                words, kind = (kind.extra_json_schema or {}) | words, kind.type
            else:
                nullable, kind = kind.includes_none, kind.types[0]
        if isinstance(kind, inspect.StructType):
            yield from _settings(kind, path)
        elif path[0] not in RULE_TABLES:
            title = words.get("title", field.name.replace("_", " ").capitalize())
            yield Setting(path, title, words.get("description", ""), kind, nullable)
