"""Follows the sessions' events, and raises an alert for every trip and for refused calls."""

import re
from collections.abc import Iterator

from django.db.models import Q

from agents.config import Config
from agents.desk import sessions
from agents.models import Event, EventKind, Session
from agents.watch import caps
from agents.watch.alerts import Finding, about_session, cause_of, raise_alerts
from agents.watch.models import Progress, Rule
from ledger import clock
from ledger.books import read_budgets

PULSE_MS = 3000
_EVENTS_AT_ONCE = 1000
# Ids are handed out before their transactions commit, so one that is passed over is looked for this long.
_COMMITS_WITHIN_MS = clock.MINUTE_MS
_MAX_MISSING = 1000
# An older trip is history, such as one that came with imported data.
_NEWS_FOR_MS = 24 * clock.HOUR_MS
_RULES: dict[str, Rule] = {EventKind.TRIP: Rule.TRIP, EventKind.SHADOW: Rule.UNSTOPPED, EventKind.REFUSAL: Rule.TRIP}
_LAYERS = {"L1": "for looping", "L2": "by a quota", "L3": "by its budget", "L4": "by its tenant's limit"}


def watch_events(config: Config, now_ms: int) -> None:
    """The place is saved after the alerts, so a crash between the two only finds the same causes again."""
    progress = Progress.objects.get_or_create(id=1, defaults={"read_ms": now_ms})[0]
    missing = dict(progress.missing)
    unread = Event.objects.filter(Q(id__gt=progress.event_id) | Q(id__in=missing))
    events = list(unread.order_by("id")[:_EVENTS_AT_ONCE])
    if not events and 0 <= now_ms - progress.read_ms < PULSE_MS:
        return
    news = [each for each in events if each.kind in _RULES and each.at_ms > now_ms - _NEWS_FOR_MS]
    raise_alerts(_findings(news, config, now_ms), now_ms)

    ids = {each.id for each in events}
    last = max([progress.event_id, *ids])
    missing |= dict.fromkeys(range(max(progress.event_id, last - _MAX_MISSING) + 1, last), now_ms)
    waiting = [(each, at_ms) for each, at_ms in missing.items() if each not in ids]
    progress.missing = [each for each in waiting if each[1] > now_ms - _COMMITS_WITHIN_MS][-_MAX_MISSING:]
    progress.event_id, progress.read_ms = last, now_ms
    progress.save()


def _findings(events: list[Event], config: Config, now_ms: int) -> Iterator[Finding]:
    by_id = {each.id: each for each in sessions.select(("id",), {(event.session_id,) for event in events})}
    refused = caps.tenants_by_id({event.tenant_id for event in events if event.kind == EventKind.REFUSAL})
    budgets = read_budgets(refused, config.installation, now_ms)
    for event in events:
        if not (session := by_id.get(event.session_id)):
            continue
        session.limits = config.limits_of(session)
        own = budgets.get(event.tenant_id, {}).items()
        if full := [(key, budget) for key, budget in own if budget.rule == event.rule and caps.is_full(budget)]:
            if found := caps.finding(*full[0], config, refusing=True):
                yield found
        elif session.limits.policy.watch.severity(_RULES[event.kind]) != "off":
            yield _refusal(event, session) if event.kind == EventKind.REFUSAL else _trip(event, session)


def _trip(event: Event, session: Session) -> Finding:
    why = _LAYERS.get(event.layer, "by a limit")
    if event.kind == EventKind.SHADOW:
        title = f"Session {session.key} would have been stopped {why}"
        mode = "the session is only observed" if session.observed else "its policy is in shadow mode"
        outcome = f"No action was taken, since {mode}. It can go on spending."
    else:
        done = "paused" if getattr(session.limits.policy.on_trip, event.layer, "") == "pause" else "stopped"
        title, outcome = f"Session {session.key} was {done} {why}", f"The session was {done}."
    cause = cause_of("event", event.id, event.at_ms)
    finding = about_session(session, _RULES[event.kind], cause, title, event.message)
    finding.alert.outcome = finding.alert.outcome or outcome
    return finding


def _refusal(event: Event, session: Session) -> Finding:
    """One alert a day for each limit that refuses a tenant's calls, however many of its sessions meet it."""
    limit = re.sub(r"(?<=[\s$])\d[\d,.:TZ-]*", "", event.message)
    cause = cause_of("refusal", event.tenant_id, limit, clock.periods(event.at_ms, "UTC").day)
    finding = about_session(session, Rule.TRIP, cause, f"Calls of {session.agent} are being refused", event.message)
    alert = finding.alert
    alert.rule, alert.action, alert.outcome = Rule.REFUSAL, "notify", "The call was refused, and the session goes on."
    return finding
