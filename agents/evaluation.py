"""The workers' side of the four layers: judge sessions by what they recorded, and expire abandoned holds."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import msgspec
from django.db import OperationalError, transaction
from django.db.models import Q
from django.dispatch import Signal

from agents import booking, live
from agents.config import Config, current_config
from agents.desk import Desk, light_sessions, open_desk, queue_review
from agents.models import Action, Backlog, Phase, Session, State, Step
from agents.rules import review
from agents.rules.memory import Ruling
from ledger import clock
from ledger.locks import is_lock_timeout
from ledger.models import Tenant

HOLD_LIFE_MS = 15 * clock.MINUTE_MS
ACTIVE_FOR_MS = 30 * clock.MINUTE_MS
_BACKLOG_ROWS = 500
_ROUND_SESSIONS = 2000
_LOCKED_AT_ONCE = 200
_LOCK_TIMEOUT_MS = 1000

# Sent by a worker with `sessions` (light rows, read without a lock, with their `limits`), `config` and `now_ms`.
sessions_evaluated = Signal()


def evaluate_backlog(now_ms: int | None = None) -> int:
    """Evaluate the sessions that have waited longest, each once however many steps it took. Returns how many.

    The backlog is cleared last, so a worker that dies leaves its work for the next.
    """
    row_ids, session_ids = [], set[int]()
    for row_id, listed in Backlog.objects.order_by("id").values_list("id", "session_ids")[:_BACKLOG_ROWS]:
        row_ids.append(row_id)
        session_ids.update(msgspec.json.decode(listed))
        if len(session_ids) >= _ROUND_SESSIONS:
            break
    if not row_ids:
        return 0
    config, now = current_config(), now_ms or clock.now_ms()
    found = light_sessions.select(("id",), [(each,) for each in session_ids])
    for session in found:
        session.limits = config.limits_of(session)
    _under_lock((each for each in found if _needs_change(each, config, now)), _review, now_ms)
    live.sessions_changed([each.id for each in found], list({each.tenant_id for each in found}))
    for _, answer in sessions_evaluated.send_robust(None, sessions=found, config=config, now_ms=now):
        # A receiver that lost the database gets these sessions again. One with a fault must not block the rest.
        if isinstance(answer, OperationalError):
            raise answer
    Backlog.objects.filter(id__in=row_ids).delete()
    return len(session_ids)


def lag_ms() -> int:
    """How long the oldest unevaluated change has waited."""
    oldest = Backlog.objects.order_by("id").values_list("at_ms", flat=True).first()
    return 0 if oldest is None else max(0, clock.now_ms() - oldest)


def sweep(now_ms: int | None = None) -> None:
    """Do what only the passing of time calls for."""
    now, config = now_ms or clock.now_ms(), current_config()
    active = Session.objects.filter(active=True).only("tenant_id", "agent", "created_ms")
    _under_lock(active.filter(open_calls__gt=0, oldest_open_ms__lte=now - HOLD_LIFE_MS), _expire_holds, now_ms)
    since = now - ACTIVE_FOR_MS
    quiet = active.filter(~Q(state=State.PAUSED), open_calls=0, last_seen_ms__lt=since, ordered_ms__lt=since)
    _under_lock(quiet[:5000], _retire, now_ms)
    if config.has_time_limits:
        running = active.filter(state=State.RUNNING, created_ms__lt=now - review.CLOSING_GRACE_S * 1000)
        _under_lock((each for each in running if _is_out_of_time(each, config, now)), _review, now_ms)


def _under_lock(candidates: Iterable[Session], act: Callable[[Desk, Session], None], now_ms: int | None) -> None:
    """Read the candidates again under their tenant's lock and act on each, in short transactions."""
    by_tenant = defaultdict(list)
    for candidate in candidates:
        by_tenant[candidate.tenant_id].append(candidate.id)
    for tenant in list(Tenant.objects.filter(id__in=by_tenant)):
        ids = by_tenant[tenant.id]
        try:
            for start in range(0, len(ids), _LOCKED_AT_ONCE):
                with open_desk([tenant], now_ms=now_ms, timeout_ms=_LOCK_TIMEOUT_MS) as desk:
                    for session in desk.load_ids(ids[start : start + _LOCKED_AT_ONCE]):
                        act(desk, session)
        except OperationalError as error:
            if not is_lock_timeout(error):
                raise
            # One blocked tenant must not keep the others waiting.
            with transaction.atomic():
                queue_review(ids, clock.now_ms())


def _is_out_of_time(session: Session, config: Config, now_ms: int) -> bool:
    limit_s = config.limits_for(session.agent, session.tenant_id).policy.max_duration_s
    return limit_s is not None and now_ms - session.created_ms > limit_s * 1000


def _retire(desk: Desk, session: Session) -> None:
    if not session.open_calls and max(session.last_seen_ms, session.ordered_ms) < desk.now_ms - ACTIVE_FOR_MS:
        session.active = False
        desk.changed(session)


def _needs_change(session: Session, config: Config, now_ms: int) -> bool:
    if session.state in (State.KILLED, State.FINISHED):
        return False
    # Whether an order reaches a session through its ancestors shows only under the lock.
    orders = (order for order in config.orders if order.action in (Action.PAUSE, Action.KILL))
    if session.rule == "standing_order" or any(session.parent_id or order.covers(session) for order in orders):
        return True
    return bool(_new_overruns(session, now_ms)) or (session.pressure, session.pressure_rule) != review.pressure(session)


def _new_overruns(session: Session, now_ms: int) -> list[Ruling]:
    if session.own_state != State.RUNNING:
        return []
    overruns = review.overruns(session, now_ms)
    return [
        each for each in overruns if session.limits.enforces(each.rule) or each.rule not in session.memory.shadow_rules
    ]


def _review(desk: Desk, session: Session) -> None:
    desk.refresh_state(desk.lineage(session))
    for ruling in _new_overruns(session, desk.now_ms):
        if session.limits.enforces(ruling.rule):
            desk.trip(session, ruling)
            break
        desk.note_shadow(session, ruling)
    if (session.pressure, session.pressure_rule) != review.pressure(session):
        desk.stepped([session])


def _expire_holds(desk: Desk, session: Session) -> None:
    lineage, due_ms = desk.lineage(session), desk.now_ms - HOLD_LIFE_MS
    running = list(Step.objects.filter(session_id=session.id, phase=Phase.RUNNING))
    expired = [step for step in running if step.started_ms <= due_ms]
    for step in expired:
        booking.expire(desk, lineage, step)
    booking.steps.update(expired, ("phase",))
    session.oldest_open_ms = min((step.started_ms for step in running if step.started_ms > due_ms), default=0)
    desk.stepped([session])
