"""The editor's form, drawn from the policy's type: a new setting needs no code here."""

from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any, NamedTuple

import msgspec
from django import forms

from agents.policies import Document
from agents.rules.policy import MAX_RULES, PRESETS, resolve
from agents.rules.traffic.limits import one_host
from agents.trials.job import MAX_SESSIONS, USUAL_SESSIONS
from brakeline.wire import MAX_ID_LENGTH
from console.policies.documents import flatten, nest
from console.policies.inputs import NONE, field_for, shown, stated_value
from console.policies.schema import RULE_TABLES, Path, Setting, policy_settings, rule_settings

_GROUPS = {
    "general": ("preset", "mode", "closing_message"),
    "L1": ("loops", "on_trip.L1"),
    "L3": ("max_cost_usd", "max_tokens", "on_trip.L3"),
    "L4": ("on_trip.L4",),
    "watch": ("watch",),
}
_GROUP_OF = {name: group for group, names in _GROUPS.items() for name in names}


class Entry(NamedTuple):
    """`origin` says where the value comes from when the field is empty."""

    field: forms.BoundField
    origin: str


def by_alert_rule(entries: Iterable[tuple[Setting, Entry]]) -> dict[str, list[Entry]]:
    """Each alert rule's setting is titled "Rule: part", and here labelled with its part alone."""
    rules: dict[str, list[Entry]] = {}
    for setting, entry in entries:
        rule, _, part = setting.title.partition(": ")
        entry.field.label = part.capitalize()
        if isinstance(entry.field.field, forms.ChoiceField):
            entry.field.help_text = entry.field.field.help_text = ""
        rules.setdefault(rule, []).append(entry)
    return rules


class RuleRow(NamedTuple):
    prefix: str
    name: forms.BoundField
    cells: list[forms.BoundField]


class PolicyForm(forms.Form):
    """Shows `document`, or else what was posted in `data`. For an override, `base` is the agent's own document."""

    version = forms.IntegerField(min_value=0, max_value=2**31 - 1, widget=forms.HiddenInput)
    comment = forms.CharField(label="Why (for the history)", required=False, max_length=500)
    sessions = forms.TypedChoiceField(
        label="Try it on",
        choices=[(size, f"The latest {size:,} sessions") for size in (USUAL_SESSIONS, 100, MAX_SESSIONS)],
        coerce=int,
        required=False,
    )

    def __init__(
        self, base: Document | None, document: Document, data: Mapping[str, Any] | None = None, **initial: Any
    ) -> None:
        super().__init__(data, initial=initial, label_suffix="", use_required_attribute=False)
        self._paths: dict[str, tuple[Setting, str | None]] = {}
        self._rows: dict[str, list[str]] = {}
        self._origins: dict[str, str] = {}
        own, below = flatten(document), flatten(base or {})
        self._add_settings(own, below)
        for table in RULE_TABLES:
            self._add_rules(table, document.get(table, {}), own, below)

    def groups(self) -> dict[str, list[Entry]]:
        groups: dict[str, list[Entry]] = {}
        for name, origin in self._origins.items():
            group = _GROUP_OF.get(name) or _GROUP_OF.get(name.partition(".")[0], "L2")
            groups.setdefault(group, []).append(Entry(self[name], origin))
        return groups

    def watchers(self) -> dict[str, list[Entry]]:
        return by_alert_rule((self._paths[entry.field.name][0], entry) for entry in self.groups().get("watch", ()))

    def rules(self) -> dict[str, list[RuleRow]]:
        cells = [".".join(path) for path in rule_settings()]
        return {
            table: [RuleRow(row, self[f"{row}.name"], [self[f"{row}.{cell}"] for cell in cells]) for row in rows]
            for table, rows in self._rows.items()
        }

    def lock(self) -> None:
        for field in self.fields.values():
            field.disabled = True

    def document(self) -> Document:
        """What a valid form states."""
        flat = {}
        for name, (setting, row) in self._paths.items():
            if (value := self.cleaned_data[name]) not in (None, ""):
                above = (row.partition(".")[0], self.cleaned_data[f"{row}.name"]) if row else ()
                flat[*above, *setting.path] = stated_value(setting, value)
        return nest(flat)

    def clean(self) -> None:
        for table, rows in self._rows.items():
            seen = set()
            for row in rows:
                field = f"{row}.name"
                if field in self.errors:
                    continue
                name = self.cleaned_data[field]
                try:
                    name = self.cleaned_data[field] = one_host(name) if name and table == "hosts" else name
                except ValueError as error:
                    self.add_error(field, f"{error}.")
                    continue
                filled = self._is_filled(row)
                if filled and not name:
                    self.add_error(field, f"Name the {RULE_TABLES[table].lower()}.")
                elif name and not filled:
                    self.add_error(field, "Give this rule a setting, or remove it.")
                elif name and name in seen:
                    self.add_error(field, f"{name} has a rule already.")
                seen.add(name)

    def _add_settings(self, own: dict[Path, Any], below: dict[Path, Any]) -> None:
        chosen = self.data.get("preset") if self.is_bound else own.get(("preset",), "")
        preset = None if chosen in (None, NONE) else chosen if chosen in PRESETS else below.get(("preset",))
        from_preset = flatten(PRESETS.get(preset or "", {}))
        inherited = flatten(msgspec.to_builtins(resolve())) | from_preset | below
        for path, setting in policy_settings().items():
            name = ".".join(path)
            self._add(name, setting, None, setting.in_words(inherited[path]))
            if path in own:
                self.initial[name] = shown(setting, own[path])
            self._origins[name] = (
                "Agent’s policy"
                if path in below
                else f"{str(preset).capitalize()} preset"
                if path in from_preset
                else "Default"
            )

    def _add_rules(self, table: str, rules: Document, own: dict[Path, Any], below: dict[Path, Any]) -> None:
        """A row for each rule, and a blank one."""
        names: dict[str, str] = {}
        if self.is_bound:
            for row in (f"{table}.{place}" for place in range(2 * MAX_RULES)):
                name = self.data.get(f"{row}.name", "")
                if (name.strip() or self._is_filled(row)) and self.data.get("remove") != row:
                    names[row] = name
        else:
            names = {f"{table}.{place}": name for place, name in enumerate(sorted(filter(rules.get, rules)))}
        last = max((int(row.partition(".")[2]) for row in names), default=-1)
        blank = next(row for place in count(last + 1) if (row := f"{table}.{place}") != self.data.get("remove"))
        names[blank] = ""
        self._rows[table] = list(names)
        for row, name in names.items():
            self.fields[f"{row}.name"] = forms.CharField(
                label=RULE_TABLES[table], required=False, max_length=MAX_ID_LENGTH, initial=name
            )
            for setting in rule_settings().values():
                field, path = ".".join((row, *setting.path)), (table, name, *setting.path)
                self._add(
                    field, setting._replace(description=""), row, setting.in_words(below[path]) if path in below else ""
                )
                if path in own:
                    self.initial[field] = shown(setting, own[path])

    def _add(self, name: str, setting: Setting, row: str | None, beneath: str) -> None:
        self.fields[name] = field_for(setting, beneath)
        self._paths[name] = setting, row

    def _is_filled(self, row: str) -> bool:
        return any(self.data.get(".".join((row, *path)), "").strip() for path in rule_settings())
