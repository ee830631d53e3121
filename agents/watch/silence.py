"""Sessions that have gone quiet when they should not have."""

from django.db.models import Exists, OuterRef, Q

from agents.config import Config
from agents.models import Session, State
from agents.watch.alerts import Finding, about_session, cause_of, let_pass, raise_alerts
from agents.watch.models import Alert, Rule
from ledger.clock import MINUTE_MS

# Past its expected time, a session may be quiet for this long.
OVERDUE_QUIET_MS = MINUTE_MS


def watch_silence(config: Config, now_ms: int) -> None:
    standing = Alert.objects.filter(cause__isnull=False, rule=Rule.SILENCE)
    unheard = Session.objects.filter(id=OuterRef("session_id"), last_seen_ms__lte=OuterRef("raised_ms"))
    let_pass(list(standing.filter(~Exists(unheard)).values_list("id", flat=True)), now_ms)

    watches = [policy.watch for policy in config.policies]
    suspect = Q(open_calls__gt=0, last_seen_ms__lte=now_ms - 1000 * min(watch.silence_s for watch in watches))
    if expected := [watch.expected_duration_s for watch in watches if watch.expected_duration_s]:
        suspect |= Q(created_ms__lte=now_ms - 1000 * min(expected), last_seen_ms__lte=now_ms - OVERDUE_QUIET_MS)
    running = Session.objects.filter(suspect, active=True, observed=False, state=State.RUNNING)
    suspects = list(running.filter(~Exists(standing.filter(session_id=OuterRef("id")))).defer("packed_memory"))
    heard = _heard_from_sub_agents(now_ms) if any(session.height for session in suspects) else {}
    findings = []
    for session in suspects:
        session.limits = config.limits_of(session)
        quiet_ms = now_ms - max(session.last_seen_ms, session.ordered_ms, heard.get(session.id, 0))
        if finding := _finding(session, quiet_ms, now_ms):
            findings.append(finding)
    raise_alerts(findings, now_ms)


def _heard_from_sub_agents(now_ms: int) -> dict[int, int]:
    """When each session's descendants were last heard from. One with a call open answers for its own silence."""
    heard: dict[int, int] = {}
    children = Session.objects.filter(active=True, parent__isnull=False).order_by("height")
    for each, parent, seen_ms, open_calls in children.values_list("id", "parent_id", "last_seen_ms", "open_calls"):
        heard[parent] = max(heard.get(parent, 0), heard.get(each, 0), now_ms if open_calls else seen_ms)
    return heard


def _finding(session: Session, quiet_ms: int, now_ms: int) -> Finding | None:
    watch = session.limits.policy.watch
    if watch.silence_severity == "off":
        return None
    expected_s = watch.expected_duration_s
    if session.open_calls and quiet_ms >= 1000 * watch.silence_s:
        why = f"a call still open. It last called {session.last_name}"
    elif expected_s and now_ms - session.created_ms >= 1000 * expected_s and quiet_ms >= OVERDUE_QUIET_MS:
        why = f"no end to a session that should take {_span(1000 * expected_s)}"
    else:
        return None
    title, detail = f"Session {session.key} has gone silent", f"No word for {_span(quiet_ms)}, and {why}."
    return about_session(session, Rule.SILENCE, cause_of(session.id, "silence"), title, detail)


def _span(span_ms: int) -> str:
    return f"{span_ms // MINUTE_MS:,} min" if span_ms >= 2 * MINUTE_MS else f"{span_ms // 1000} s"
