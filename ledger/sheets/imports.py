"""Importing tenants and prices: a plan that can be shown first, and is then applied whole or not at all."""

import copy
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import msgspec

from ledger import tenants
from ledger.errors import Refused
from ledger.models import Tenant
from ledger.money import to_nanos
from ledger.pricing import overrides
from ledger.pricing.models import PriceOverride
from ledger.pricing.terms import TOKEN_RATES, Terms
from ledger.sheets.notation import Notation
from ledger.sheets.reading import Cell, Column, Uncomputed, read_sheet

_NOTHING = {"none", "no cap", "no limit", "unlimited", "null", "n/a", "na", "-", "–", "—"}
_CONTROL = re.compile(r"[\x00-\x1f\x7f\u200b\u2060\ufeff]")


class RowError(NamedTuple):
    row: int
    column: str
    message: str

    def __str__(self) -> str:
        return f"Row {self.row}, {self.column}: {self.message}"


class Change(NamedTuple):
    """`before` is None for something new. `value` is what the importer saves."""

    row: int
    before: dict[str, Any] | None
    after: dict[str, Any]
    value: Any

    @property
    def action(self) -> str:
        return "new" if self.before is None else "unchanged" if self.before == self.after else "changed"

    @property
    def shown(self) -> list[str]:
        """The names of the values that a preview lists, with those that the row removes."""
        return [name for name in self.after | (self.before or {}) if name != "set_up"]

    def old_and_new(self, name: str) -> tuple[Any, Any]:
        return (self.after if self.before is None else self.before).get(name), self.after.get(name)


Compare = Callable[[int, dict[str, Any]], tuple[Hashable, Change]]


@dataclass
class Plan:
    changes: list[Change] = field(default_factory=list)
    errors: list[RowError] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Importer(ABC):
    columns: tuple[Column, ...]

    @abstractmethod
    def comparer(self) -> Compare:
        """Reads what is stored, once, for a function that says what a row is about and what it would do.

        That function takes a row's number and values. An empty cell is absent; one that says "none" is None.
        """

    @abstractmethod
    def save(self, values: list[Any], actor: str) -> None:
        """Saves all or none."""

    def plan(self, content: bytes, stated: Notation) -> Plan:
        sheet = read_sheet(content, self.columns)
        notation, plan = stated.learn_from(sheet, self.columns), Plan(notes=sheet.notes)
        seen: dict[Hashable, Change] = {}
        compare = self.comparer()
        for row, cells in sheet.rows:
            values = {}
            for column in (column for column in self.columns if column.name in cells):
                try:
                    values[column.name] = _value(cells[column.name], column, notation)
                except ValueError as error:
                    plan.errors.append(RowError(row, column.name, str(error)))
            if len(values) < len(cells):
                continue
            try:
                if self.columns[0].name not in values:
                    raise Refused("The name is missing.", self.columns[0].name)
                subject, change = compare(row, values)
                first = seen.setdefault(subject, change)
                if first.after != change.after:
                    raise Refused(f"Row {first.row} has the same name and other values.", self.columns[0].name)
            except Refused as refusal:
                plan.errors.append(RowError(row, refusal.field or "", refusal.detail))
        plan.changes = list(seen.values())
        return plan

    def apply(self, plan: Plan, actor: str) -> None:
        if plan.errors:
            raise Refused(f"Nothing was imported. {plan.errors[0]}", "file")
        self.save([change.value for change in plan.changes if change.action != "unchanged"], actor)


def _value(cell: Cell, column: Column, notation: Notation) -> object:
    if isinstance(cell, Uncomputed):
        raise ValueError(f"The formula has no result ({cell.text}). Recalculate the workbook and save it again.")
    if column.type == "text":
        text = f"{cell:f}" if isinstance(cell, Decimal) else str(cell)
        if column.name != "note" and (hidden := _CONTROL.search(text)):
            if "\n" in text:
                raise ValueError("The text runs over several lines. Is a quote left open?")
            raise ValueError(f"The text holds the hidden character U+{ord(hidden[0]):04X}. Type it again.")
        return unicodedata.normalize("NFC", text)
    if str(cell).casefold() in _NOTHING:
        return None
    return notation.number(cell) if column.type == "number" else notation.day(cell)


class TenantImporter(Importer):
    """An empty cell leaves the value as it is, or at its default for a new tenant."""

    columns = (
        Column("tenant", "text", ("name", "tenant name", "tenant id", "customer")),
        Column("daily_cap_usd", "number", ("daily", "daily limit", "daily budget", "day cap", "cap per day")),
        Column(
            "monthly_cap_usd", "number", ("monthly", "monthly limit", "monthly budget", "month cap", "cap per month")
        ),
        Column("timezone", "text", ("tz", "zone")),
    )

    def comparer(self) -> Compare:
        stored = {tenant.name: tenant for tenant in Tenant.objects.all()}
        return partial(self._change, stored, {tenants.look(name): name for name in stored})

    def _change(
        self, stored: dict[str, Tenant], looks: dict[str, str], row: int, values: dict[str, Any]
    ) -> tuple[Hashable, Change]:
        name = tenants.valid_name(values["tenant"])
        twin = looks.setdefault(tenants.look(name), name)
        if name not in stored and unicodedata.normalize("NFC", twin) == name:
            name = twin
        old = stored.get(name)
        # Either mistake would leave the real tenant without its caps, or give a footnote a budget.
        if not old and twin != name:
            raise tenants.mistaken_for(name, twin)
        if not old and len(values) == 1:
            raise Refused(f"“{name}” is no tenant yet. Give it a cap or a time zone, or remove the row.", "tenant")
        tenant = copy.copy(old) if old else Tenant(name=name)
        before = self._describe(tenant) if old else None
        if values.get("daily_cap_usd", 0) is None:
            raise Refused("Every tenant has a daily cap. Give an amount, or leave the cell empty.", "daily_cap_usd")
        for period in ("daily", "monthly"):
            if (column := f"{period}_cap_usd") in values:
                try:
                    nanos = None if values[column] is None else to_nanos(values[column])
                except ValueError as error:
                    raise Refused(f"{error}.", column) from None
                setattr(tenant, f"{period}_cap_nanos", nanos)
        tenant.timezone, tenant.set_up = tenants.find_timezone(values.get("timezone", tenant.timezone)), True
        return name, Change(row, before, self._describe(tenant), tenant)

    def _describe(self, tenant: Tenant) -> dict[str, Any]:
        return {"tenant": tenant.name, **tenants.describe(tenant), "set_up": tenant.set_up}

    def save(self, values: list[Tenant], actor: str) -> None:
        tenants.set_many_caps(values, actor, "Imported from a file")


def _rate_column(rate: str) -> Column:
    units = ("price", "per million", "per million tokens", "per 1M", "per 1M tokens", "per Mtok", "Mtok", "1M")
    return Column(f"{rate}_usd", "number", tuple(f"{rate} {each}{unit}" for unit in units for each in ("", "price ")))


class PriceImporter(Importer):
    columns = (
        Column("name", "text", ("model", "model name", "tool", "model or tool")),
        Column("kind", "text", ("type",)),
        Column("provider", "text", ("vendor",)),
        Column("service_tier", "text", ("tier",)),
        Column("above_input_tokens", "number"),
        Column("starts_on", "date", ("starts", "start", "start date", "from", "valid from", "effective from", "date")),
        Column("ends_on", "date", ("ends", "end", "end date", "until", "to", "valid until", "valid to")),
        *map(_rate_column, TOKEN_RATES),
        Column("per_call_usd", "number", ("price per call", "cost per call")),
        Column("discount_percent", "number", ("discount",)),
        Column("note", "text", ("notes", "comment")),
    )

    def comparer(self) -> Compare:
        return partial(self._change, {overrides.key_of(each): each for each in PriceOverride.objects.all()})

    def _change(self, stored: dict[Any, PriceOverride], row: int, values: dict[str, Any]) -> tuple[Hashable, Change]:
        given = {name: value for name, value in values.items() if value is not None}
        per_call_only = "per_call_usd" in given and not given.keys() & {"input_usd", "output_usd", "provider"}
        given["kind"] = given.get("kind", "tool" if per_call_only else "model")
        given["kind"] = tenants.look(given["kind"]).rstrip(".")
        if given["kind"] not in PriceOverride.Kind.values:
            raise Refused(f"“{values['kind']}” is neither model nor tool.", "kind")
        with suppress(KeyError):
            if given["above_input_tokens"] == int(given["above_input_tokens"]):
                given["above_input_tokens"] = int(given["above_input_tokens"])
        try:
            terms = msgspec.convert(given, Terms)
        except msgspec.ValidationError as error:
            message, _, column = str(error).partition(" - at `$.")
            raise Refused(f"{message}.", column.rstrip("`")) from None
        terms.validate()
        new = overrides.as_row(terms)
        old = stored.get(key := overrides.key_of(new))
        return key, Change(row, overrides.describe(old) if old else None, overrides.describe(new), new)

    def save(self, values: list[PriceOverride], actor: str) -> None:
        overrides.set_prices(values, actor)


IMPORTERS: dict[str, Importer] = {"tenants": TenantImporter(), "prices": PriceImporter()}
