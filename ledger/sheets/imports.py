"""Importing tenants and prices: a plan that can be shown first, and is then applied whole or not at all."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
from django.db import transaction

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


@dataclass
class Plan:
    changes: list[Change] = field(default_factory=list)
    errors: list[RowError] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Importer(ABC):
    columns: tuple[Column, ...]

    @abstractmethod
    def change(self, row: int, values: dict[str, Any]) -> tuple[Hashable, Change]:
        """What the row is about, and what it would do. An empty cell is absent; one that says "none" is None."""

    @abstractmethod
    def save(self, changes: list[Change], actor: str) -> None: ...

    def plan(self, content: bytes, stated: Notation) -> Plan:
        sheet = read_sheet(content, self.columns)
        notation, plan = stated.learn_from(sheet, self.columns), Plan(notes=sheet.notes)
        seen: dict[Hashable, Change] = {}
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
                subject, change = self.change(row, values)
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
        with transaction.atomic():
            self.save(plan.changes, actor)


def _value(cell: Cell, column: Column, notation: Notation) -> object:
    if isinstance(cell, Uncomputed):
        raise ValueError(f"The formula has no result ({cell.text}). Recalculate the workbook and save it again.")
    if column.type == "text":
        text = f"{cell:f}" if isinstance(cell, Decimal) else str(cell)
        if "\n" in text and column.name != "note":
            raise ValueError("The text runs over several lines. Is a quote left open?")
        return text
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

    def change(self, row: int, values: dict[str, Any]) -> tuple[Hashable, Change]:
        name = tenants.valid_name(values["tenant"])
        old = Tenant.objects.filter(name=name).first()
        tenant = old or Tenant(name=name)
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

    def save(self, changes: list[Change], actor: str) -> None:
        changed: list[Tenant] = [change.value for change in changes if change.action != "unchanged"]
        # Tenants are always locked in the order of their ids.
        for tenant in sorted(changed, key=lambda tenant: (tenant.pk is None, tenant.pk or 0)):
            tenants.set_caps(
                tenant.name,
                daily_cap_nanos=tenant.daily_cap_nanos,
                monthly_cap_nanos=tenant.monthly_cap_nanos,
                timezone=tenant.timezone,
                actor=actor,
                reason="Imported from a file",
            )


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

    def change(self, row: int, values: dict[str, Any]) -> tuple[Hashable, Change]:
        given = {name: value for name, value in values.items() if value is not None}
        per_call_only = "per_call_usd" in given and not given.keys() & {"input_usd", "output_usd", "provider"}
        given["kind"] = given.get("kind", "tool" if per_call_only else "model").lower()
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
        identity = overrides.identity(terms)
        old = PriceOverride.objects.filter(**identity).first()
        after = overrides.describe(overrides.as_row(terms))
        return tuple(identity.values()), Change(row, overrides.describe(old) if old else None, after, terms)

    def save(self, changes: list[Change], actor: str) -> None:
        for change in changes:
            if change.action != "unchanged":
                overrides.set_price(change.value, actor)


IMPORTERS: dict[str, Importer] = {"tenants": TenantImporter(), "prices": PriceImporter()}
