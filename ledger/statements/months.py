"""A statement holds its month's spend, and whatever reached the closed months just before it after they closed."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from django.db import transaction

from ledger import audit, clock
from ledger.errors import Refused
from ledger.models import Tenant
from ledger.money import to_usd
from ledger.rollups import NOTHING, Amounts, summed
from ledger.spend.days import Days, month_before
from ledger.spend.exports import Charge
from ledger.spend.reading import Line, reading, tenants_in
from ledger.statements.models import ClosedStatement


class Item(NamedTuple):
    """`month` is when the calls were made."""

    month: str
    line: Line
    amounts: Amounts


# On SQLite the gate waits for every commit, and for as long as its rows take to write.
_CLOSED_AT_ONCE = 50
_decode = msgspec.json.Decoder(list[Item]).decode


@dataclass
class Statement:
    tenant: Tenant
    month: str
    items: list[Item]
    closed: ClosedStatement | None = None

    @property
    def timezone(self) -> str:
        return (self.closed or self.tenant).timezone

    @property
    def total_nanos(self) -> int:
        return sum(item.amounts.cost_nanos for item in self.items)

    @property
    def late_nanos(self) -> int:
        return sum(item.amounts.cost_nanos for item in self.items if item.month != self.month)

    def charges(self) -> Iterator[Charge]:
        tenant = Tenant(name=self.tenant.name, timezone=self.timezone)
        for month, line, amounts in self.items:
            start_ms, end_ms = Days.month(month).bounds_ms(self.timezone)
            yield Charge(tenant, self.month, None, start_ms, end_ms, line, "", amounts, late=month != self.month)


def has_ended(tenant: Tenant, month: str) -> bool:
    return month < clock.periods(clock.now_ms(), tenant.timezone).month


def _closed_run(month: str, closed: Container[str]) -> list[str]:
    """The closed months that lead up to this one without an open one between."""
    run = []
    while (month := month_before(month)) in closed:
        run.append(month)
    return run


def statement(tenant: Tenant, month: str) -> Statement:
    Days.month(month)
    with reading([tenant.id]) as spend:
        closed = {each.month: each for each in ClosedStatement.objects.filter(tenant=tenant, month__lte=month)}
        if month in closed:
            return Statement(tenant, month, _decode(closed[month].items), closed[month])
        run = _closed_run(month, closed)
        booked = spend.lines_by_month([month, *run])
    stated = [(item[:2], NOTHING.minus(item.amounts)) for each in run for item in _decode(closed[each].items)]
    items = [Item(*key, amounts) for key, amounts in summed([*booked.items(), *stated]).items()]
    items.sort(key=lambda item: (item.month != month, item.month, item.line.agent, -item.amounts.cost_nanos, item.line))
    return Statement(tenant, month, items)


def close(tenant: Tenant, month: str, actor: str) -> Statement:
    """Closing a closed month changes nothing."""
    Days.month(month)
    if not has_ended(tenant, month):
        raise Refused(f"{month} has not ended yet in {tenant.timezone}.", "month", 409)
    return _close([tenant], month, actor)[0]


def _close(tenants: list[Tenant], month: str, actor: str) -> list[Statement]:
    stored = ClosedStatement.objects.filter(tenant__in=tenants)
    locked = Tenant.objects.filter(id__in=[each.id for each in tenants]).order_by("id").select_for_update(no_key=True)
    while True:
        # Worked out before the tenants are locked, and again if another of their months was closed meanwhile.
        known, found = stored.count(), [statement(tenant, month) for tenant in tenants]
        rows, entries = [], []
        for each in (each for each in found if not each.closed):
            each.closed = _as_closed(each, actor)
            after = audit.encoded({"month": month, "total_usd": to_usd(each.total_nanos)})
            rows.append(each.closed)
            entries.append(audit.Change(each.tenant.name, "{}", after, each.tenant.id))
        with transaction.atomic():
            list(locked.values_list("id"))
            if stored.count() == known:
                ClosedStatement.objects.bulk_create(rows)
                audit.log_many(actor, "statement.close", entries)
                return found


def _as_closed(found: Statement, actor: str) -> ClosedStatement:
    return ClosedStatement(
        tenant=found.tenant,
        month=found.month,
        timezone=found.timezone,
        closed_by=actor,
        total_nanos=found.total_nanos,
        late_nanos=found.late_nanos,
        items=msgspec.json.encode(found.items).decode(),
    )


class Total(NamedTuple):
    tenant: Tenant
    nanos: int
    late_nanos: int
    closed: bool


def totals(month: str, tenant_ids: Collection[int] | None) -> list[Total]:
    """Every tenant's statement for the month, without the lines."""
    Days.month(month)
    stored = ClosedStatement.objects.all()
    if tenant_ids is not None:
        stored = stored.filter(tenant__in=tenant_ids)
    with reading(tenant_ids) as spend:
        final = {
            row[0]: row[1:] for row in stored.filter(month=month).values_list("tenant", "total_nanos", "late_nanos")
        }
        own = spend.tenants([month])
        everyone = list(tenants_in(tenant_ids))
        earlier = stored.filter(month__lt=month).exclude(tenant__in=stored.filter(month=month).values("tenant"))
        stated: defaultdict[int, dict[str, int]] = defaultdict(dict)
        for tenant_id, each, nanos in earlier.values_list("tenant", "month", "total_nanos"):
            stated[tenant_id][each] = nanos
        runs = {tenant_id: _closed_run(month, closed) for tenant_id, closed in stated.items()}
        booked = spend.tenants(sorted({each for run in runs.values() for each in run}), apart=True)
    late = {
        tenant_id: sum(booked.get((each, tenant_id), NOTHING).cost_nanos - stated[tenant_id][each] for each in run)
        for tenant_id, run in runs.items()
    }
    return [
        Total(tenant, *final[tenant.id], closed=True)
        if tenant.id in final
        else Total(
            tenant, own.get(("", tenant.id), NOTHING).cost_nanos + late.get(tenant.id, 0), late.get(tenant.id, 0), False
        )
        for tenant in everyone
    ]


def close_all(month: str, tenant_ids: Collection[int] | None, actor: str) -> tuple[int, int]:
    """How many statements it closed, and how many must wait for the month to end in their time zone."""
    still_open = [each.tenant for each in totals(month, tenant_ids) if not each.closed]
    ended = [tenant for tenant in still_open if has_ended(tenant, month)]
    for start in range(0, len(ended), _CLOSED_AT_ONCE):
        _close(ended[start : start + _CLOSED_AT_ONCE], month, actor)
    return len(ended), len(still_open) - len(ended)
