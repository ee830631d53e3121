"""Money that the ledger does not know well: models with no price, and spend that only the provider has seen."""

from django.db.models import Sum

from agents.config import Config
from agents.models import Session
from agents.watch.alerts import Finding, by_policy, cause_of, keep_up, raise_alerts
from agents.watch.models import Alert, Rule, Severity
from agents.watch.shared import settings_for
from agents.watch.usage import open_hours_ms
from brakeline.wire import Usage
from ledger.models import Basis, Rollup
from ledger.money import in_words, to_nanos
from ledger.reconciliation.comparison import missing_spend


def watch_unpriced(config: Config, now_ms: int) -> None:
    guessed = Rollup.objects.filter(hour_ms__gte=open_hours_ms(now_ms), basis=Basis.FALLBACK, calls__gt=0)
    sums = guessed.values_list("tenant_id", "agent", "name", "provider").annotate(Sum("cost_nanos"))
    findings = []
    for tenant_id, agent, model, provider, nanos in sums:
        policy = config.limits_for(agent, tenant_id).policy
        priced_since = not config.prices.model_call(model, provider or None, Usage(input_tokens=1), now_ms).fallback
        if priced_since or policy.watch.unpriced_severity == "off":
            continue
        alert = by_policy(policy, Rule.UNPRICED, cause=cause_of("unpriced", tenant_id, agent, model), agent=agent)
        alert.tenant_id, alert.nanos = tenant_id, nanos
        alert.title = f"Model {model} has no price"
        alert.detail = "Its calls are charged at the cautious fallback price. Correct the name, or add a price."
        alert.stake = f"{in_words(nanos)} booked at the fallback price so far."
        findings.append(Finding(alert, targets=Session.objects.filter(tenant_id=tenant_id, agent=agent, model=model)))
    keep_up(Rule.UNPRICED, findings, now_ms, passes_ms=0)


def watch_providers(config: Config, now_ms: int) -> None:
    settings = settings_for(config, None)
    if settings.provider_gap_severity == "off":
        return
    alerts = [
        Alert(
            cause=cause_of("gap", gap.provider, gap.day),
            rule=Rule.PROVIDER_GAP,
            severity=Severity[settings.provider_gap_severity.upper()],
            title=f"{gap.provider} reports spend on {gap.day} that the ledger lacks",
            detail=f"Something calls {', '.join(gap.models[:3])} without asking Brakeline, so no cap holds it.",
            nanos=gap.nanos,
            stake=f"{in_words(gap.nanos)} more than the ledger holds.",
        )
        for gap in missing_spend()
        if gap.nanos >= to_nanos(settings.provider_gap_usd)
    ]
    raise_alerts(map(Finding, alerts), now_ms)
