"""What a destination is sent. A payload's fields are exact; its `title` and `text` are safe in any chat or mail."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.conf import settings
from django.urls import reverse

from agents.watch.models import Alert, Destination, Rule, Severity, Status
from ledger import clock
from ledger.money import to_usd

Payload = dict[str, Any]

DIGEST_LINES = 10
DIGEST_ALERTS = 100
_TRIAL_TITLE = "A test from Brakeline"
# Services differ in what they escape, and several turn escapes back into mentions. None reads these look-alikes.
_LOOK_ALIKES = str.maketrans("<>@&[]`*\\", "\u2039\u203a\uff20\uff06\uff3b\uff3d\uff40\uff0a\uff3c")
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]+")


def inert(text: str) -> str:
    """One line that cannot mention anyone, hold markup or a link with a scheme, or start a header."""
    return _CONTROLS.sub(" ", text).translate(_LOOK_ALIKES).replace("://", "\uff1a//")


def outcome_of(alert: Alert) -> str:
    if alert.action == "notify":
        return alert.outcome or "Nothing, since this rule only notifies."
    return alert.outcome or f"Nothing yet. The rule's action is to {alert.action.replace('_', ' ')}."


def single(alert: Alert, destination: Destination) -> Payload:
    fields = _fields(alert, destination)
    facts = {"Tenant": fields["tenant"], "Agent": alert.agent, "At stake": alert.stake, "Done": fields["outcome"]}
    lines = [alert.detail, *_facts(facts)]
    return _payload("alert", alert.severity, alert.title, lines, fields["url"], alert=fields)


def digest(alerts: list[Alert], destination: Destination) -> Payload:
    """Many alerts of one severity, those with the most money at stake first."""
    lines = _listing(alerts, lambda alert: f"{alert.stake} {alert.outcome}")
    title, link = f"{len(alerts):,} alerts", _link(destination, "alerts")
    return _payload("digest", alerts[0].severity, title, lines, link, **_many(alerts, destination))


def resolved(alerts: list[Alert], destination: Destination) -> Payload:
    """One or many alerts that are over. Its fields have one shape for both."""
    if alerts[1:]:
        title, link = f"{len(alerts):,} alerts", f"{_link(destination, 'alerts')}?status=resolved"
        lines = _listing(alerts, _how_it_ended)
    else:
        (alert,) = alerts
        title, link = alert.title, _link(destination, "alert", alert.id)
        lines = [_how_it_ended(alert), *_facts({"Tenant": alert.tenant, "Agent": alert.agent})]
    severity = max(alert.severity for alert in alerts)
    return _payload("resolved", severity, title, lines, link, **_many(alerts, destination))


def trial(destination: Destination) -> Payload:
    lines = [f"Alerts for {destination.name} will arrive here."]
    return _payload("test", Severity.INFO, _TRIAL_TITLE, lines, _link(destination, "alerts"))


def trial_over(trial_id: UUID, destination: Destination) -> Payload:
    lines, link = ["The test's incident is closed."], _link(destination, "alerts")
    return _payload("resolved", Severity.INFO, _TRIAL_TITLE, lines, link, closes=str(trial_id))


def _facts(facts: dict[str, object]) -> list[str]:
    return [f"{name}: {value}" for name, value in facts.items() if value]


def _how_it_ended(alert: Alert) -> str:
    return f"Resolved by {alert.handled_by}." if alert.handled_by else "Its cause has passed."


def _ranked(alerts: list[Alert]) -> list[Alert]:
    return sorted(alerts, key=lambda alert: -alert.nanos)


def _listing(alerts: list[Alert], remark: Callable[[Alert], str]) -> list[str]:
    counts = Counter(Rule(alert.rule).label for alert in alerts)
    lines = [", ".join(f"{label}: {count:,}" for label, count in counts.most_common())]
    for alert in _ranked(alerts)[:DIGEST_LINES]:
        lines.append(f"- {alert.title}{f' ({alert.tenant})' if alert.tenant else ''}. {remark(alert)}")
    if more := len(alerts[DIGEST_LINES:]):
        lines.append(f"And {more:,} more.")
    return lines


def _many(alerts: list[Alert], destination: Destination) -> Payload:
    listed = [_fields(alert, destination) for alert in _ranked(alerts)[:DIGEST_ALERTS]]
    return {"count": len(alerts), "alert_ids": [alert.id for alert in alerts], "alerts": listed}


def _payload(kind: str, severity: int, title: str, lines: list[str], link: str, **more: object) -> Payload:
    level = Severity(severity)
    text = "\n".join([*(inert(line).strip() for line in lines), link])
    return {
        "type": kind,
        "severity": level.name.lower(),
        "title": f"{'Resolved' if kind == 'resolved' else level.label}: {inert(title)}",
        "text": text,
    } | more


def _fields(alert: Alert, destination: Destination) -> Payload:
    resolved_ms = alert.handled_ms if alert.status == Status.RESOLVED else None
    page = ("session", alert.session_id) if alert.session_id else ("alert", alert.id)
    return {
        "id": alert.id,
        "rule": alert.rule,
        "severity": Severity(alert.severity).name.lower(),
        "tenant": alert.tenant.name if alert.tenant else None,
        "agent": alert.agent or None,
        "session": alert.session_key or None,
        "title": alert.title,
        "detail": alert.detail,
        "at_stake_usd": to_usd(alert.nanos),
        "action": alert.action,
        "outcome": outcome_of(alert),
        "raised_at": clock.to_iso(alert.raised_ms),
        "resolved_at": resolved_ms and clock.to_iso(resolved_ms),
        "resolved_by": alert.handled_by if resolved_ms and alert.handled_by else None,
        "url": _link(destination, *page),
    }


def _link(destination: Destination, page: str, *arguments: int) -> str:
    return (settings.PUBLIC_URL or destination.console_url) + reverse(page, args=arguments)
