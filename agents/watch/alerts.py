"""Turns what watchers find into alerts: one for each cause, however often and by however many workers it is found."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from hashlib import blake2b

import msgspec
from django.db import transaction
from django.db.models import QuerySet

from agents import live
from agents.models import Event, Session
from agents.rules.policy import Policy
from agents.watch.models import Alert, Intervention, Progress, Rule, Severity, Status
from ledger.bulk import Table
from ledger.money import in_words

EVENT_KIND = "alert"
MAX_TARGETS = 1000

_alerts = Table(Alert)


@dataclass
class Finding:
    """An unsaved alert. It is about one `session`, or its action reaches the sessions in `targets`."""

    alert: Alert
    session: Session | None = None
    targets: QuerySet[Session] | None = None


def cause_of(*parts: object) -> str:
    return blake2b(msgspec.json.encode(parts, enc_hook=str), digest_size=12).hexdigest()


def by_policy(policy: Policy, rule: Rule, **fields: object) -> Alert:
    """An alert with the severity and action that the policy gives a rule which is not off."""
    alert = Alert(rule=rule, severity=Severity[policy.watch.severity(rule).upper()], **fields)
    alert.action = policy.watch.action(rule)
    if alert.action != "notify" and policy.mode == "shadow":
        action = alert.action.replace("_", " ")
        alert.outcome = f"No action was taken, since the policy is in shadow mode. It would {action} otherwise."
        alert.action = "notify"
    return alert


def about_session(session: Session, rule: Rule, cause: str, title: str, detail: str) -> Finding:
    alert = by_policy(session.limits.policy, rule, cause=cause, title=title, detail=detail)
    if session.observed and alert.action != "notify":
        alert.action, alert.outcome = "notify", "No action was taken, since the session is only observed."
    alert.tenant_id, alert.agent = session.tenant_id, session.agent
    alert.session_id, alert.session_key = session.id, session.key
    alert.nanos = session.spent_nanos
    alert.stake = f"{in_words(session.spent_nanos)} spent, of a budget of {in_words(session.limits.max_cost_nanos)}."
    return Finding(alert, session)


def raised(causes: Collection[str]) -> set[str]:
    """Those of the causes that already have their alert."""
    return {str(alert.cause) for alert in _alerts.select(("cause",), [(cause,) for cause in causes])}


def raise_alerts(findings: Iterable[Finding], now_ms: int) -> None:
    """Save the findings that are new, with their rows on the timeline and the actions that they call for."""
    by_cause = {str(finding.alert.cause): finding for finding in findings}
    if len(raised(by_cause)) == len(by_cause):
        return
    with transaction.atomic():
        # Workers that raise alerts take turns on this row.
        Progress.objects.select_for_update().get_or_create(id=1, defaults={"read_ms": now_ms})
        known = raised(by_cause)
        new = [finding for cause, finding in by_cause.items() if cause not in known]
        for finding in new:
            finding.alert.raised_ms = finding.alert.seen_ms = now_ms
        Alert.objects.bulk_create(finding.alert for finding in new)
        events = Event.objects.bulk_create(_event(each.alert, each.session) for each in new if each.session)
        Intervention.objects.bulk_create(
            Intervention(alert=each.alert, session_id=session_id) for each in new for session_id in _targets(each)
        )
    if events:
        live.sessions_changed([each.session_id for each in events], list({each.tenant_id for each in events}))


def keep_up(rule: Rule, findings: list[Finding], now_ms: int, passes_ms: int, also_seen: Iterable[str] = ()) -> None:
    """Take all that a rule finds now. An alert whose cause has not been found for `passes_ms` is over."""
    by_cause = {str(finding.alert.cause): finding for finding in findings}
    seen = {*by_cause, *also_seen}
    standing = list(Alert.objects.filter(cause__isnull=False, rule=rule).only("cause", "seen_ms", "status", "action"))
    lasting = [alert for alert in standing if alert.cause in seen]
    if lasting:
        with transaction.atomic():
            Intervention.objects.bulk_create(
                Intervention(alert=alert, session_id=session_id)
                for alert in lasting
                if alert.action != "notify" and alert.status != Status.RESOLVED
                for session_id in _targets(by_cause[str(alert.cause)], started_after_ms=alert.seen_ms)
            )
            Alert.objects.filter(id__in=[alert.id for alert in lasting]).update(seen_ms=now_ms)
    let_pass([each.id for each in standing if each.cause not in seen and each.seen_ms <= now_ms - passes_ms], now_ms)
    raise_alerts(findings, now_ms)


def let_pass(alert_ids: list[int], now_ms: int, *, may_return: bool = True) -> None:
    """Resolve alerts whose cause is gone. With `may_return`, the same cause would raise a new one."""
    if not alert_ids:
        return
    alerts = Alert.objects.filter(id__in=alert_ids)
    with transaction.atomic():
        alerts.exclude(status=Status.RESOLVED).update(
            status=Status.RESOLVED, handled_by="", handled_ms=now_ms, newly_resolved=True
        )
        if may_return:
            alerts.update(cause=None)


def _event(alert: Alert, session: Session) -> Event:
    return Event(
        session_id=session.id,
        tenant_id=session.tenant_id,
        at_ms=alert.raised_ms,
        after_seq=session.last_seq,
        kind=EVENT_KIND,
        layer="",
        rule=alert.rule,
        # A trip has its own row, which gives the reason.
        message=f"{alert.title}." if alert.rule in (Rule.TRIP, Rule.UNSTOPPED) else f"{alert.title}. {alert.detail}",
    )


def _targets(finding: Finding, started_after_ms: int = 0) -> Iterable[int]:
    if finding.alert.action == "notify":
        return ()
    if finding.session:
        return [finding.session.id]
    assert finding.targets is not None
    running = finding.targets.filter(active=True, observed=False, state="running", created_ms__gt=started_after_ms)
    return running.order_by("-burn_nanos").values_list("id", flat=True)[:MAX_TARGETS]
