"""Which sessions need a person, and why. The database ranks them, so that no page reads every live session."""

from dataclasses import dataclass
from typing import Any

from django.db.models import Case, Exists, F, FloatField, IntegerField, OuterRef, Q, QuerySet, Value, When
from django.db.models.functions import Exp

from agents.config import current_config
from agents.models import Event, EventKind, Session, State, Step
from agents.watch.models import Alert, Rule, Severity, Status
from console.ui.words import duration
from ledger.clock import HOUR_MS, MINUTE_MS
from ledger.money import NANOS_PER_USD, in_words

LOOPING_CALLS = 3
NEAR_LIMIT_PERCENT = 80
THROTTLED_CALLS, THROTTLED_AMONG = 3, 50
FAST_BURN_NANOS = NANOS_PER_USD // 2
RECENT_MS = 5 * MINUTE_MS
STOP_SHOWN_MS = HOUR_MS
LAYERS = {"L1": "repetition", "L2": "call quota", "L3": "session cap", "L4": "tenant cap"}
RAISABLE_RULES = ("max_steps", "max_tokens", "max_cost_usd")

_CENT = NANOS_PER_USD // 100


@dataclass(frozen=True)
class Concern:
    key: str
    label: str
    tone: str
    icon: str


# Most urgent first: what is spending money now comes before what has already been halted.
CONCERNS = (
    Concern("looping", "Looping", "bad", "repeat"),
    Concern("burning", "Burning fast", "bad", "flame"),
    Concern("paused", "Paused", "warn", "pause"),
    Concern("stopped", "Stopped", "bad", "octagon-x"),
    Concern("near", "Near a limit", "warn", "gauge"),
    Concern("throttled", "Throttled", "warn", "globe"),
    Concern("regular", "Machine pace", "warn", "activity"),
    Concern("silent", "Silent", "warn", "hourglass"),
)
RANKS = {concern.key: rank for rank, concern in enumerate(CONCERNS)}

_LIMIT_NAMES = {
    "max_cost_usd": "spending cap",
    "max_tokens": "token limit",
    "max_steps": "step limit",
    "max_requests_per_host": "requests to one host",
    "max_calls": "calls to one tool",
}


def limit_name(rule: str) -> str:
    return _LIMIT_NAMES.get(rule) or rule.removeprefix("max_").replace("_", " ").replace("llm", "model")


def live(sessions: QuerySet[Session], *conditions: Q) -> QuerySet[Session]:
    """Asked on its own, "active" is read from its index. Beside a tenant, SQLite would read all of the tenant's."""
    return sessions.filter(pk__in=Session.objects.filter(*conditions, active=True).values("pk"))


def working(now_ms: int) -> Q:
    """Running, and heard from lately or in a call. An agent that left without finishing is running only in name."""
    return Q(state=State.RUNNING) & (Q(last_seen_ms__gte=now_ms - RECENT_MS) | Q(open_calls__gt=0))


def burn(now_ms: int) -> Case:
    """Nano-dollars a minute, faded up to now."""
    faded = F("burn_nanos") * Exp((F("last_seen_ms") - now_ms) / Value(float(MINUTE_MS)))
    return Case(When(last_seen_ms__gte=now_ms - RECENT_MS, then=faded), default=0.0, output_field=FloatField())


def ranked(sessions: QuerySet[Session], now_ms: int) -> QuerySet[Any]:
    """Adds `burn`, and `rank`: the place in CONCERNS of the session's most urgent one, or None."""
    running, recent = Q(state=State.RUNNING), Q(last_seen_ms__gte=now_ms - RECENT_MS)
    busy_child = Exists(Session.objects.filter(recent, parent=OuterRef("pk")))
    # A skipped call adds nothing to the streak, so one that L1 cut short counts too.
    cut_short = Q(stall=LOOPING_CALLS - 1, last_seq__gt=F("steps"))
    # Steps are read only for sessions that mostly call one host, and only their latest.
    turned_away = Step.objects.filter(session=OuterRef("pk"), seq__gt=OuterRef("last_seq") - THROTTLED_AMONG)
    throttled = Exists(turned_away.filter(kind="http", status=429)[THROTTLED_CALLS - 1 :])
    paced = Alert.objects.filter(session_id=OuterRef("pk"), rule=Rule.CADENCE)
    tests = {
        "looping": running & recent & (Q(stall__gte=LOOPING_CALLS) | cut_short),
        "burning": running & Q(burn_nanos__gte=FAST_BURN_NANOS) & Q(burn__gte=FAST_BURN_NANOS),
        "paused": Q(state=State.PAUSED, own_state=State.PAUSED, active=True),
        "stopped": Q(state=State.STOPPED, own_state=State.STOPPED, ordered_ms__gte=now_ms - STOP_SHOWN_MS),
        "near": running & Q(pressure__gte=NEAR_LIMIT_PERCENT) & (recent | Q(height__gt=0) & busy_child),
        "throttled": running & recent & Q(pressure_rule="max_requests_per_host") & throttled,
        "regular": running & recent & Exists(paced.filter(status=Status.OPEN, severity__gte=Severity.WARNING)),
        "silent": running & ~recent & Q(open_calls__gt=0, observed=False) & ~busy_child,
    }
    rank = Case(*(When(tests[key], then=Value(rank)) for key, rank in RANKS.items()))
    return sessions.annotate(burn=burn(now_ms)).annotate(rank=rank)


def unranked(sessions: QuerySet[Session], now_ms: int) -> QuerySet[Any]:
    """Like `ranked`, for sessions known to have no concern. Building the ranking takes longer than running it."""
    return sessions.annotate(burn=burn(now_ms), rank=Value(None, IntegerField()))


def needing_attention(sessions: QuerySet[Session], now_ms: int) -> QuerySet[Any]:
    tripped = Event.objects.filter(kind=EventKind.TRIP, at_ms__gte=now_ms - STOP_SHOWN_MS).values("session_id")
    candidates = Session.objects.filter(active=True).values("pk").union(tripped, all=True)
    return ranked(sessions.filter(pk__in=candidates), now_ms).filter(rank__isnull=False)


def explain(session: Any, now_ms: int) -> None:
    """Give a session from `ranked` what pages show: its `concern`, its `rate`, and `why` in a sentence."""
    session.raisable = session.rule in RAISABLE_RULES and session.own_state == session.state
    spending = session.state == State.RUNNING and session.burn >= _CENT / 100
    session.rate = rate_in_words(session.burn) if spending else ""
    session.breaker = f"{session.layer}, {LAYERS[session.layer]}" if session.layer in LAYERS else ""
    session.concern = None if session.rank is None else CONCERNS[session.rank]
    session.unbraked = (
        session.concern is not None
        and session.state == State.RUNNING
        and not session.observed
        and current_config().limits_for(session.agent, session.tenant_id).policy.mode == "shadow"
    )
    match session.concern and session.concern.key:
        case "looping":
            name = session.memory.streak_name or session.last_name
            session.why = f"{name}: {session.stall:,} calls in a row without progress"
        case "burning":
            session.why = f"Spending {session.rate} a minute"
        case "near":
            session.why = f"Has used {session.pressure}% of its {limit_name(session.pressure_rule)}"
        case "throttled":
            host, calls = max(session.memory.calls_by_host.items(), key=lambda each: each[1])
            session.why = f"{host}: {calls:,} requests, and it goes on after each 429"
        case "regular":
            session.why = f"{session.memory.streak_name}: evenly spaced calls, as from a script that pages or polls"
        case "silent":
            # In whole minutes, so that the sentence and the page stay the same between updates.
            quiet_ms = (now_ms - session.last_seen_ms) // MINUTE_MS * MINUTE_MS
            session.why = f"No word for {duration(quiet_ms)}, with a call still open"
        case _:
            session.why = session.reason


def rate_in_words(nanos: float) -> str:
    return "<$0.01" if _CENT / 100 <= nanos <= _CENT / 2 else in_words(round(nanos / _CENT) * _CENT)
