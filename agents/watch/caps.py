"""Spending caps: one alert when a cap is nearly used, and another when it refuses calls."""

from collections.abc import Collection, Iterable

from agents.config import Config
from agents.rules.watch import TenantSettings
from agents.watch.alerts import Finding, cause_of, keep_up
from agents.watch.models import Alert, Rule, Severity
from agents.watch.shared import settings_for
from ledger.books import Key, read_budgets
from ledger.budgets import Budget
from ledger.bulk import Table
from ledger.clock import MINUTE_MS
from ledger.models import Tenant
from ledger.money import in_words

# A call that is refused with less of the cap spent is merely too large.
FULL_PERCENT = 80

_tenants = Table(Tenant)


def findings_for(tenant_ids: Collection[int], config: Config, now_ms: int) -> list[Finding]:
    return _findings(_budgets(tenants_by_id(tenant_ids), config, now_ms), config)


def watch_all(config: Config, now_ms: int) -> None:
    """Catches a cap that was lowered for an idle tenant, and ends the alerts of one that was raised or has reset."""
    budgets, lasting = _budgets(Tenant.objects.all(), config, now_ms), []
    for key, budget in budgets.items():
        settings = settings_for(config, key[1])
        if _is_near(budget, settings):
            lasting.append(_cause(key, budget, reached=False))
        if is_full(budget) and settings.cap_reached_severity != "off":
            lasting.append(_cause(key, budget, reached=True))
    keep_up(Rule.CAP, _findings(budgets, config), now_ms, MINUTE_MS, lasting)


def tenants_by_id(ids: Collection[int]) -> list[Tenant]:
    return _tenants.select(("id",), [(each,) for each in ids])


def is_full(budget: Budget) -> bool:
    return _has_used(budget, FULL_PERCENT)


def finding(key: Key, budget: Budget, config: Config, *, refusing: bool = False) -> Finding | None:
    settings = settings_for(config, key[1])
    reached = (refusing or _has_used(budget, 100)) and settings.cap_reached_severity != "off"
    if not reached and not _is_near(budget, settings):
        return None
    alert = Alert(
        cause=_cause(key, budget, reached),
        rule=Rule.CAP,
        severity=Severity[(settings.cap_reached_severity if reached else settings.cap_severity).upper()],
        tenant_id=key[1] if key[1] > 0 else None,
        title=f"{budget.title} is {'reached' if reached else f'{100 * budget.spent // budget.cap}% used'}",
        detail=f"{in_words(max(0, budget.cap - budget.spent))} is left.{budget.reset()}",
        nanos=budget.spent,
        stake=f"{in_words(budget.spent)} spent, of a cap of {in_words(budget.cap)}.",
        outcome="Calls that do not fit are refused until the cap resets or is raised." if reached else "",
    )
    return Finding(alert)


def _budgets(tenants: Iterable[Tenant], config: Config, now_ms: int) -> dict[Key, Budget]:
    by_tenant = read_budgets(tenants, config.installation, now_ms)
    return {key: budget for budgets in by_tenant.values() for key, budget in budgets.items()}


def _findings(budgets: dict[Key, Budget], config: Config) -> list[Finding]:
    return [found for key, budget in budgets.items() if (found := finding(key, budget, config))]


def _is_near(budget: Budget, settings: TenantSettings) -> bool:
    return settings.cap_severity != "off" and _has_used(budget, settings.cap_percent)


def _has_used(budget: Budget, percent: int) -> bool:
    return budget.cap > 0 and 100 * budget.spent >= percent * budget.cap


def _cause(key: Key, budget: Budget, reached: bool) -> str:
    return cause_of("cap", key, budget.cap, reached)
