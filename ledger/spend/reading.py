"""Exact sums over any days, from the summaries and the rollups that are not yet folded into them."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date
from typing import NamedTuple

import msgspec
from django.db.models import Aggregate, QuerySet, Sum

from ledger.errors import Refused
from ledger.models import Rollup, Tenant
from ledger.rollups import Amounts, summed
from ledger.snapshot import snapshot
from ledger.spend import summaries
from ledger.spend.days import Days
from ledger.spend.models import Summary
from ledger.spend.summaries import Dimension, Value

_decode = msgspec.json.Decoder(Value).decode
_SUMS: list[Aggregate] = [Sum(name) for name in Amounts._fields]


class Line(NamedTuple):
    agent: str
    kind: str
    name: str
    provider: str
    basis: str


def tenant_ids_of(names: list[str] | None) -> list[int] | None:
    if not names:
        return None
    found = dict(Tenant.objects.filter(name__in=names).values_list("name", "id"))
    if missing := set(names) - found.keys():
        raise Refused(f"There is no tenant {min(missing)!r}.", "tenant", 404)
    return list(found.values())


def tenants_in(tenant_ids: Collection[int] | None) -> QuerySet[Tenant]:
    tenants = Tenant.objects.order_by("name")
    return tenants if tenant_ids is None else tenants.filter(id__in=tenant_ids)


def rollups_in(days: Days, tenant_ids: Collection[int] | None) -> QuerySet[Rollup]:
    start_ms, end_ms = days.widest_ms()
    rows = Rollup.objects.filter(
        hour_ms__gte=start_ms, hour_ms__lt=end_ms, day__range=(str(days.first), str(days.last))
    )
    return rows if tenant_ids is None else rows.filter(tenant_id__in=tenant_ids)


class Spend:
    """The spend of some tenants, or with None of all. Get one from `reading`."""

    def __init__(self, tenant_ids: Collection[int] | None) -> None:
        self.tenant_ids = tenant_ids
        waiting = summaries.unfolded(Rollup.objects.filter(unfolded=True)).values()
        self._unfolded = [each for each in waiting if tenant_ids is None or each[0].tenant_id in tenant_ids]

    def lines(self, days: Days) -> dict[Line, Amounts]:
        return {
            Line._make(value): amounts for (_, value), amounts in self._sums(summaries.LINE, days.periods()).items()
        }

    def lines_by_month(self, months: list[str]) -> dict[tuple[str, Line], Amounts]:
        found = self._sums(summaries.LINE, months, apart=True)
        return {(month, Line._make(value)): amounts for (month, value), amounts in found.items()}

    def labels(self, days: Days) -> dict[Value, Amounts]:
        return {value: amounts for (_, value), amounts in self._sums(summaries.LABEL, days.periods()).items()}

    def daily(self, days: Days) -> dict[tuple[date, str], Amounts]:
        """By day and basis."""
        found = self._sums(summaries.BASIS, [str(day) for day in days.each()], apart=True)
        return {(date.fromisoformat(day), basis): amounts for (day, (basis,)), amounts in found.items()}

    def ever(self) -> dict[str, Amounts]:
        """All days together, by basis. Only all tenants together have this."""
        assert self.tenant_ids is None
        rows = Summary.objects.filter(account=summaries.EVERYONE, dimension=summaries.BASIS.name).values_list("value")
        stored = ((_decode(row[0])[0], Amounts._make(row[1:])) for row in rows.annotate(*_SUMS))
        return summed((*stored, *((slot.basis, amounts) for slot, amounts in self._unfolded)))

    def hourly(self, days: Days) -> dict[tuple[int, str], Amounts]:
        """By the hour's start and basis."""
        if self.tenant_ids is None:
            found = self._sums(summaries.HOUR, [str(day) for day in days.each()])
            return {(int(hour_ms), basis): amounts for (_, (hour_ms, basis)), amounts in found.items()}
        rows = rollups_in(days, self.tenant_ids).values_list("hour_ms", "basis").annotate(*_SUMS)
        return summed(((row[0], row[1]), Amounts._make(row[2:])) for row in rows)

    def models_by_utc_day(self, days: Days) -> dict[tuple[str, Value], Amounts]:
        """By UTC day, then model and provider. Only all tenants together have this."""
        assert self.tenant_ids is None
        return self._sums(summaries.UTC_MODEL, [str(day) for day in days.each()], apart=True)

    def tenants(self, periods: list[str], *, apart: bool = False) -> dict[tuple[str, int], Amounts]:
        """By period, which is empty unless they are kept `apart`, and tenant."""
        found = self._sums(summaries.TENANT, periods, apart=apart)
        return {
            (period, int(tenant)): amounts
            for (period, (tenant,)), amounts in found.items()
            if self.tenant_ids is None or int(tenant) in self.tenant_ids
        }

    def _sums(
        self, dimension: Dimension, periods: list[str], *, apart: bool = False
    ) -> dict[tuple[str, Value], Amounts]:
        own = dimension.per_tenant and self.tenant_ids is not None
        rows = Summary.objects.filter(
            account__in=self.tenant_ids or () if own else [summaries.EVERYONE],
            dimension=dimension.name,
            period__in=periods,
        )
        if apart:
            stored = (
                ((row[0], _decode(row[1])), Amounts._make(row[2:]))
                for row in rows.values_list("period", "value", *Amounts._fields)
            )
        else:
            stored = (
                (("", _decode(row[0])), Amounts._make(row[1:])) for row in rows.values_list("value").annotate(*_SUMS)
            )
        wanted = set(periods)
        fresh = (
            ((period if apart else "", value), amounts)
            for slot, amounts in self._unfolded
            if (period := dimension.day(slot)) in wanted or (period := period[:7]) in wanted
            for value in dimension.values(slot)
        )
        return summed((*stored, *fresh))


@contextmanager
def reading(tenant_ids: Collection[int] | None = None) -> Iterator[Spend]:
    """All that is read inside is of one moment, so the figures of a page agree with each other."""
    with snapshot():
        yield Spend(tenant_ids)
