"""What people do with alerts: acknowledge, resolve and mute."""

from django.db import transaction
from django.db.models import QuerySet

from agents.watch.models import Alert, Mute, Status
from ledger import audit, clock

MAX_AT_ONCE = 500


@transaction.atomic
def mark(alerts: QuerySet[Alert], status: Status, *, actor: str) -> int:
    """Acknowledge or resolve. Returns how many that changed."""
    changing = list(alerts.exclude(status__in=(status, Status.RESOLVED)).order_by("-id")[:MAX_AT_ONCE])
    marked = Alert.objects.filter(id__in=[alert.id for alert in changing])
    marked.update(status=status, handled_by=actor, handled_ms=clock.now_ms(), newly_resolved=status == Status.RESOLVED)
    action = "alert.resolve" if status == Status.RESOLVED else "alert.acknowledge"
    for alert in changing:
        audit.log(actor, action, alert.title, tenant_id=alert.tenant_id, session_id=alert.session_id)
    return len(changing)


@transaction.atomic
def mute_like(alert: Alert, for_ms: int, *, actor: str) -> None:
    scope = {"rule": alert.rule, "tenant_id": alert.tenant_id, "agent": alert.agent, "severity": alert.severity}
    Mute.objects.filter(**scope).delete()
    mute = Mute.objects.create(**scope, until_ms=clock.now_ms() + for_ms, author=actor)
    after = {"until": clock.to_iso(mute.until_ms)}
    audit.log(actor, "alert.mute", _scope(mute), tenant_id=mute.tenant_id, after=after)


@transaction.atomic
def unmute(mute: Mute, *, actor: str) -> None:
    audit.log(actor, "alert.unmute", _scope(mute), tenant_id=mute.tenant_id)
    mute.delete()


def _scope(mute: Mute) -> str:
    return f"{mute.get_rule_display()}{f', agent {mute.agent}' if mute.agent else ''}"
