"""Tenants' and the installation's spending caps: a warning at 80%, and a critical alert when calls are refused."""

from collections.abc import Collection, Iterable

from agents.config import Config
from agents.watch.alerts import Finding, cause_of, keep_up
from agents.watch.models import Alert, Rule, Severity
from ledger.books import Key, read_budgets
from ledger.budgets import Budget
from ledger.bulk import Table
from ledger.clock import MINUTE_MS
from ledger.models import Tenant
from ledger.money import in_words

NEAR_PERCENT = 80

_tenants = Table(Tenant)


def findings_for(tenant_ids: Collection[int], config: Config, now_ms: int) -> list[Finding]:
    return [finding(key, budget) for key, budget in near_caps(tenants_by_id(tenant_ids), config, now_ms).items()]


def watch_all(config: Config, now_ms: int) -> None:
    """Catches a cap that was lowered for an idle tenant, and ends the alerts of one that was raised or has reset."""
    near = near_caps(Tenant.objects.all(), config, now_ms)
    both_levels = [_cause(key, budget, reached) for key, budget in near.items() for reached in (False, True)]
    keep_up(Rule.CAP, [finding(key, budget) for key, budget in near.items()], now_ms, MINUTE_MS, both_levels)


def tenants_by_id(ids: Collection[int]) -> list[Tenant]:
    return _tenants.select(("id",), [(each,) for each in ids])


def near_caps(tenants: Iterable[Tenant], config: Config, now_ms: int) -> dict[Key, Budget]:
    by_tenant = read_budgets(tenants, config.installation, now_ms)
    return {key: budget for budgets in by_tenant.values() for key, budget in budgets.items() if is_near(budget)}


def is_near(budget: Budget) -> bool:
    return budget.cap > 0 and 100 * budget.spent >= NEAR_PERCENT * budget.cap


def finding(key: Key, budget: Budget, *, refusing: bool = False) -> Finding:
    reached = refusing or budget.spent >= budget.cap
    alert = Alert(
        cause=_cause(key, budget, reached),
        rule=Rule.CAP,
        severity=Severity.CRITICAL if reached else Severity.WARNING,
        tenant_id=key[1] if key[1] > 0 else None,
        title=f"{budget.title} is {'reached' if reached else f'{100 * budget.spent // budget.cap}% used'}",
        detail=f"{in_words(max(0, budget.cap - budget.spent))} is left.{budget.reset()}",
        nanos=budget.spent,
        stake=f"{in_words(budget.spent)} spent, of a cap of {in_words(budget.cap)}.",
        outcome="Calls that do not fit are refused until the cap resets or is raised." if reached else "",
    )
    return Finding(alert)


def _cause(key: Key, budget: Budget, reached: bool) -> str:
    return cause_of("cap", key, budget.cap, reached)
