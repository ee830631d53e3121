"""The tenants' and the installation's counters, locked for the length of one transaction."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property, lru_cache

from django.db.models import Sum

from ledger import clock, locks
from ledger.budgets import Budget
from ledger.bulk import LightTable
from ledger.models import Counter, Installation, Tenant
from ledger.rollups import Rollups

Key = tuple[str, int]

_counters = LightTable(Counter)


def counter_keys(tenant_id: int, day: str, at_ms: int, pooled: bool) -> tuple[Key, ...]:
    """The counters that a step adds to: its tenant's by the tenant's day, the shared ones by UTC's."""
    return _counter_keys(tenant_id, day, clock.periods(at_ms, "UTC").day, pooled)


@lru_cache(maxsize=4096)
def _counter_keys(tenant_id: int, day: str, utc_day: str, pooled: bool) -> tuple[Key, ...]:
    keys = (day, tenant_id), (day[:7], tenant_id), (utc_day, Counter.INSTALLATION), (utc_day[:7], Counter.INSTALLATION)
    return (*keys, (utc_day, Counter.POOL)) if pooled else keys


def read_budgets(tenants: Iterable[Tenant], installation: Installation, now_ms: int) -> dict[int, dict[Key, Budget]]:
    """Every L4 budget that applies to each tenant now, its own day first. Tenants share the shared budgets."""
    budgets: dict[Key, Budget] = {}

    def scope(key: Key, rule: str, title: str, cap: int | None, resets_ms: int) -> dict[Key, Budget]:
        if cap is None:
            return {}
        return {key: budgets.setdefault(key, Budget("L4", rule, title, "nanos", cap, 0, 0, 0, resets_ms))}

    utc = clock.periods(now_ms, "UTC")
    pool = scope(
        (utc.day, Counter.POOL),
        "pool_daily_cap",
        "The daily cap shared by all tenants that no admin has set up",
        installation.pool_cap_nanos,
        utc.day_ends_ms,
    )
    everyone = scope(
        (utc.day, Counter.INSTALLATION),
        "installation_daily_cap",
        "The installation's daily cap",
        installation.daily_cap_nanos,
        utc.day_ends_ms,
    ) | scope(
        (utc.month, Counter.INSTALLATION),
        "installation_monthly_cap",
        "The installation's monthly cap",
        installation.monthly_cap_nanos,
        utc.month_ends_ms,
    )
    by_tenant = {}
    for tenant in tenants:
        local, whose = clock.periods(now_ms, tenant.timezone), f"Tenant {tenant.name}'s"
        daily, monthly = tenant.caps_nanos(now_ms)
        by_tenant[tenant.id] = (
            scope((local.day, tenant.id), "daily_cap_usd", f"{whose} daily cap", daily, local.day_ends_ms)
            | scope((local.month, tenant.id), "monthly_cap_usd", f"{whose} monthly cap", monthly, local.month_ends_ms)
            | ({} if tenant.set_up else pool)
            | everyone
        )
    for counter in _counters.select(("period", "account"), budgets):
        budget = budgets[counter.period, counter.account]
        budget.spent, budget.held = counter.spent_nanos, counter.held_nanos
    return by_tenant


class Books:
    """Make one inside a transaction, post to it, and `flush` before the commit.

    `tenants` may be stale copies: only their ids and `set_up` are used, to choose the locks. With `skip_busy`,
    `self.tenants` lacks those whose locks another writer holds.
    """

    def __init__(
        self,
        tenants: Collection[Tenant],
        installation: Installation,
        now_ms: int | None = None,
        *,
        timeout_ms: int = locks.PATIENT_MS,
        skip_busy: bool = False,
    ) -> None:
        capped = installation.daily_cap_nanos is not None or installation.monthly_cap_nanos is not None
        shared = capped or not all(tenant.set_up for tenant in tenants)
        ids = [tenant.id for tenant in tenants]
        locked = locks.lock_tenants(ids, shared=shared, timeout_ms=timeout_ms, skip_busy=skip_busy)
        if skip_busy and shared and not locks.try_shared():
            locked = [tenant for tenant in locked if tenant.set_up and not capped]
        # Read once the locks are held, so that time never runs backwards between two writers.
        self.now_ms = clock.now_ms() if now_ms is None else now_ms
        self.tenants = {tenant.id: tenant for tenant in locked}
        self.rollups = Rollups()
        by_tenant = read_budgets(locked, installation, self.now_ms)
        self.budgets = {tenant_id: list(budgets.values()) for tenant_id, budgets in by_tenant.items()}
        self._by_key = {key: budget for budgets in by_tenant.values() for key, budget in budgets.items()}
        self._changes: defaultdict[Key, list[int]] = defaultdict(lambda: [0, 0])

    def post(self, tenant_id: int, day: str, at_ms: int, pooled: bool, *, spent: int = 0, held: int = 0) -> None:
        """Change the spend and holds of the day and month in which a step began."""
        if not spent and not held:
            return
        for key in counter_keys(tenant_id, day, at_ms, pooled):
            change = self._changes[key]
            change[0] += spent
            change[1] += held
            if budget := self._by_key.get(key):
                budget.spent += spent
                budget.held += held

    def spent_ever(self) -> int:
        """By all tenants, with what is posted here. The first call reads every counter, so keep it for rare cases."""
        posted = sum(change[0] for (_, account), change in self._changes.items() if account == Counter.INSTALLATION)
        # Each amount is in a day's counter and in a month's.
        return (self._stored_ever + posted) // 2

    @cached_property
    def _stored_ever(self) -> int:
        counters = Counter.objects.filter(account=Counter.INSTALLATION)
        return int(counters.aggregate(nanos=Sum("spent_nanos", default=0))["nanos"])

    def flush(self) -> None:
        self.rollups.flush()
        # Shared counters that no cap applies to are added to without their lock: last, and in one order.
        rows = [(*key, *change) for key, change in sorted(self._changes.items())]
        _counters.add(("period", "account"), (), ("spent_nanos", "held_nanos"), rows)
        self._changes.clear()
