"""What a destination is sent. A payload's fields are exact; its `title` and `text` are safe in any chat or mail."""

import re
from collections import Counter
from typing import Any

from django.conf import settings
from django.urls import reverse

from agents.watch.models import Alert, Destination, Rule, Severity
from ledger import clock
from ledger.money import to_usd

Payload = dict[str, Any]

DIGEST_LINES = 10
DIGEST_ALERTS = 100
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
    lines = [alert.detail, *(f"{name}: {value}" for name, value in facts.items() if value)]
    return _payload("alert", alert.severity, alert.title, lines, fields["url"], alert=fields)


def digest(alerts: list[Alert], destination: Destination) -> Payload:
    """Many alerts of one severity, those with the most money at stake first."""
    ranked = sorted(alerts, key=lambda alert: -alert.nanos)
    counts = Counter(Rule(alert.rule).label for alert in alerts)
    lines = [", ".join(f"{label}: {count:,}" for label, count in counts.most_common())]
    for alert in ranked[:DIGEST_LINES]:
        lines.append(f"- {alert.title}{f' ({alert.tenant})' if alert.tenant else ''}. {alert.stake} {alert.outcome}")
    if more := len(ranked[DIGEST_LINES:]):
        lines.append(f"And {more:,} more.")
    listed = [_fields(alert, destination) for alert in ranked[:DIGEST_ALERTS]]
    title, link = f"{len(alerts):,} alerts", _link(destination, "alerts")
    return _payload("digest", alerts[0].severity, title, lines, link, count=len(alerts), alerts=listed)


def trial(destination: Destination) -> Payload:
    lines = [f"Alerts for {destination.name} will arrive here."]
    return _payload("test", Severity.INFO, "A test from Brakeline", lines, _link(destination, "alerts"))


def _payload(kind: str, severity: int, title: str, lines: list[str], link: str, **more: object) -> Payload:
    level = Severity(severity)
    text = "\n".join([*(inert(line).strip() for line in lines), link])
    return {
        "type": kind,
        "severity": level.name.lower(),
        "title": f"{level.label}: {inert(title)}",
        "text": text,
    } | more


def _fields(alert: Alert, destination: Destination) -> Payload:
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
        "url": _link(destination, *page),
    }


def _link(destination: Destination, page: str, *arguments: int) -> str:
    return (settings.PUBLIC_URL or destination.console_url) + reverse(page, args=arguments)
