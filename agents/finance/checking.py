"""Compares every stored figure with what it is a sum of, a tenant at a time, and mends rollups and summaries."""

from collections import Counter as Tally
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from operator import add
from typing import Any, TypeVar

import msgspec
from django.db import transaction
from django.db.models import Max

from agents.finance.recounting import SESSION_TOTALS, recount
from agents.models import Session
from ledger import audit, clock, installation
from ledger.books import Books
from ledger.models import Counter, Rollup, Tenant
from ledger.rollups import NOTHING, Amounts, Slot, summed
from ledger.snapshot import snapshot
from ledger.spend import summaries
from ledger.spend.days import Days
from ledger.spend.models import Summary
from ledger.spend.reading import tenants_in
from ledger.spend.summaries import Cell

Key = TypeVar("Key")

# No day, in any time zone, goes on for longer than this after a moment in it.
_LONGEST_DAY_MS = 26 * clock.HOUR_MS
_WRITE_BATCH = 1000


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)
    # Steps up to this moment may have aged out. Zero if all are kept.
    pruned_until_ms: int = 0


def check() -> Findings:
    """Where steps have aged out, rollups must hold at least the kept steps, and counters must equal the rollups."""
    findings = Findings()
    shared: Tally[Any] = Tally()
    everyone: dict[Cell, Amounts] = {}
    booked_nanos = 0
    with snapshot():
        counters = _stored_counters()
        for tenant in Tenant.objects.order_by("id"):
            until_ms = _pruned_until_ms(tenant)
            findings.pruned_until_ms = max(findings.pruned_until_ms, until_ms)
            (rollups, folded), expected = _stored_rollups(tenant), recount(tenant)
            booked_nanos += sum(amounts.cost_nanos for amounts in rollups.values())
            shared.update({key: nanos for key, nanos in expected.counters.items() if key[1] != tenant.id})
            faults = (
                *_session_faults(tenant, expected.sessions),
                *_rollup_faults(rollups, expected.rollups, until_ms),
                *_tenant_counter_faults(tenant, counters[tenant.id], expected.counters, rollups, until_ms),
                *_summary_faults(_summary_errors(tenant.id, _own_cells(tenant, folded, everyone))),
            )
            findings.faults += [f"Tenant {tenant.name}: {fault}" for fault in faults]
        stored = Tally({**counters[Counter.INSTALLATION], **counters[Counter.POOL]})
        findings.faults += _shared_counter_faults(stored, shared, booked_nanos, findings.pruned_until_ms)
        findings.faults += _summary_faults(_summary_errors(summaries.EVERYONE, everyone))
    return findings


def rebuild(days: Days, tenant_ids: list[int] | None, actor: str) -> int:
    """Makes the rollups of these days equal their kept steps, and all summaries equal the rollups.

    It adds the differences that it finds, so the gate can go on meanwhile. Returns how many rows it mended.
    """
    mended = 0
    for tenant in tenants_in(tenant_ids):
        with snapshot():
            until_ms = _pruned_until_ms(tenant)
            errors = _errors(_stored_rollups(tenant)[0], recount(tenant).rollups)
        wanted = {
            slot: amounts
            for slot, amounts in errors.items()
            if slot.hour_ms > until_ms and str(days.first) <= slot.day <= str(days.last)
        }
        for batch in _batches(wanted):
            with transaction.atomic():
                books = Books([tenant], installation.current())
                for slot, amounts in batch.items():
                    books.rollups.add(slot, amounts)
                books.flush()
        mended += len(wanted)
    everyone: dict[Cell, Amounts] = {}
    missing: dict[Cell, Amounts] = {}
    with snapshot():
        for tenant in Tenant.objects.all():
            missing |= _summary_errors(tenant.id, _own_cells(tenant, _stored_rollups(tenant)[1], everyone))
        missing |= _summary_errors(summaries.EVERYONE, everyone)
    for cells in _batches(missing):
        with transaction.atomic():
            summaries.add(cells)
    if mended or missing:
        audit.log(actor, "ledger.rebuild", "rollups", after={"rollups": mended, "summaries": len(missing)})
    return mended + len(missing)


def _batches(sums: dict[Key, Amounts]) -> Iterator[dict[Key, Amounts]]:
    remaining = iter(sums.items())
    while batch := dict(islice(remaining, _WRITE_BATCH)):
        yield batch


def _errors(stored: Mapping[Key, Amounts], expected: Mapping[Key, Amounts]) -> dict[Key, Amounts]:
    """What must be added to make the stored amounts right."""
    return {
        key: expected.get(key, NOTHING).minus(stored.get(key, NOTHING))
        for key in stored.keys() | expected.keys()
        if stored.get(key, NOTHING) != expected.get(key, NOTHING)
    }


def _pruned_until_ms(tenant: Tenant) -> int:
    pruned = Session.objects.filter(tenant=tenant, steps_pruned=True)
    return int(pruned.aggregate(last=Max("last_seen_ms", default=0))["last"])


def _session_faults(tenant: Tenant, own: dict[int, list[int]]) -> Iterator[str]:
    rows = Session.objects.filter(tenant=tenant).values_list("id", "key", "parent", "steps_pruned", *SESSION_TOTALS)
    sessions = {row[0]: row for row in rows}

    def lineage(session_id: int | None) -> Iterator[int]:
        while session_id:
            yield session_id
            session_id = sessions[session_id][2]

    expected = {session_id: [0] * len(SESSION_TOTALS) for session_id in sessions}
    for session_id, sums in own.items():
        for each in lineage(session_id):
            expected[each] = list(map(add, expected[each], sums))
    partial = {each for session_id, row in sessions.items() if row[3] for each in lineage(session_id)}
    for session_id, key, _, _, *totals in sessions.values():
        for name, stored, wanted in zip(SESSION_TOTALS, totals, expected[session_id], strict=True):
            if stored < wanted or (stored > wanted and (session_id not in partial or name.startswith("held"))):
                yield f"session {key} has {name} {stored}, but its steps add up to {wanted}."


def _stored_rollups(tenant: Tenant) -> tuple[dict[Slot, Amounts], dict[Slot, Amounts]]:
    """Their amounts, and the part of those that is folded into summaries."""
    slot_ends, amounts_end = len(Slot._fields), -len(summaries.FOLDED)
    rows = Rollup.objects.filter(tenant=tenant).values_list(*Slot._fields, *Amounts._fields, *summaries.FOLDED)
    found = [(Slot._make(row[:slot_ends]), row) for row in rows]
    return (
        summed((slot, Amounts._make(row[slot_ends:amounts_end])) for slot, row in found),
        summed((slot, Amounts._make(row[amounts_end:])) for slot, row in found),
    )


def _rollup_faults(stored: dict[Slot, Amounts], expected: dict[Slot, Amounts], until_ms: int) -> Iterator[str]:
    for slot, error in sorted(_errors(stored, expected).items()):
        if slot.hour_ms > until_ms or max(error) > 0:
            where = f"{slot.name} by {slot.agent} at {clock.to_iso(slot.hour_ms)}"
            yield f"the rollup of {where} differs from its steps by {_in_words(error)}."


def _in_words(error: Amounts) -> str:
    return ", ".join(f"{-amount:+} {name}" for name, amount in error._asdict().items() if amount)


def _own_cells(tenant: Tenant, folded: dict[Slot, Amounts], everyone: dict[Cell, Amounts]) -> dict[Cell, Amounts]:
    """What the tenant's summaries should hold. Its share of the installation's is added to `everyone`."""
    own = {}
    for cell, amounts in summaries.spread(folded.items()).items():
        if cell.account == tenant.id:
            own[cell] = amounts
        else:
            everyone[cell] = everyone.get(cell, NOTHING).plus(amounts)
    return own


def _summary_errors(account: int, expected: dict[Cell, Amounts]) -> dict[Cell, Amounts]:
    rows = Summary.objects.filter(account=account).values_list("dimension", "period", "value", *Amounts._fields)
    stored = {Cell(account, row[0], row[1], tuple(msgspec.json.decode(row[2]))): Amounts._make(row[3:]) for row in rows}
    return _errors(stored, expected)


def _summary_faults(errors: dict[Cell, Amounts]) -> Iterator[str]:
    for cell, error in sorted(errors.items()):
        what = f"{cell.dimension} {' '.join(cell.value)}"
        yield f"the summary of {what} for {cell.period} differs from its rollups by {_in_words(error)}."


def _stored_counters() -> defaultdict[int, Tally[Any]]:
    """By account. Their index begins with the period, so reading one account's would scan them all."""
    stored: defaultdict[int, Tally[Any]] = defaultdict(Tally)
    rows = Counter.objects.values_list("period", "account", "spent_nanos", "held_nanos")
    for period, account, spent, held in rows.iterator():
        stored[account].update({(period, account, "spent"): spent, (period, account, "held"): held})
    return stored


def _may_lack_steps(period: str, until_ms: int) -> bool:
    return bool(until_ms) and period <= clock.periods(until_ms + _LONGEST_DAY_MS, "UTC").day


def _tenant_counter_faults(
    tenant: Tenant, stored: Tally[Any], expected: Tally[Any], rollups: dict[Slot, Amounts], until_ms: int
) -> Iterator[str]:
    rolled_up: Tally[Any] = Tally()
    for slot, amounts in rollups.items():
        for period in (slot.day, slot.day[:7]):
            rolled_up[period, tenant.id, "spent"] += amounts.cost_nanos
    for key in sorted(stored.keys() | {key for key in expected if key[1] == tenant.id} | rolled_up.keys()):
        period, _, column = key
        aged = column == "spent" and _may_lack_steps(period, until_ms)
        source, wanted = ("rollups", rolled_up[key]) if aged else ("steps", expected[key])
        if stored[key] != wanted:
            yield f"the counter for {period} has {column} {stored[key]}, but its {source} add up to {wanted}."


def _shared_counter_faults(stored: Tally[Any], expected: Tally[Any], booked_nanos: int, until_ms: int) -> Iterator[str]:
    for key in sorted(stored.keys() | expected.keys()):
        period, account, column = key
        if stored[key] != expected[key] and not (column == "spent" and _may_lack_steps(period, until_ms)):
            whose = "shared pool" if account == Counter.POOL else "installation"
            yield f"The {whose}'s counter for {period} has {column} {stored[key]}, but its steps {expected[key]}."
    for unit, length in (("daily", len("2027-01-02")), ("monthly", len("2027-01"))) if until_ms else ():
        counted = sum(
            nanos
            for (period, *rest), nanos in stored.items()
            if len(period) == length and rest == [Counter.INSTALLATION, "spent"]
        )
        if counted != booked_nanos:
            yield f"The installation's {unit} counters add up to {counted}, but the rollups to {booked_nanos}."
