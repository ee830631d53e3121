"""What an operator can do to sessions. Each action is audited and shown on the session's timeline."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from django.db import transaction

from agents.desk import HALTED, Desk, open_desk, queue_review
from agents.models import EventKind, Session, StandingOrder
from agents.rules import decide, review
from agents.rules.memory import Ruling
from ledger import audit, clock, installation
from ledger.errors import Refused
from ledger.models import Tenant
from ledger.money import in_words, to_usd

MAX_NOTE_CHARS = 2000
Limit = Literal["max_steps", "max_tokens", "max_cost_nanos"]


@dataclass(frozen=True)
class Order:
    """Any mix of changes. A limit of None goes back to the policy's. `wrap_up` is the reason given to the model."""

    state: Literal["paused", "running", "killed"] | None = None
    limits: Mapping[Limit, int | None] = field(default_factory=dict)
    note: str = ""
    wrap_up: str = ""
    given_by: str = "An operator"


def give_order(sessions: Iterable[Session], order: Order, *, actor: str, reason: str = "") -> list[Session]:
    """Apply an order to sessions, and so to their sub-agents, in one transaction.

    Returns them as they now are, without those that were already killed, which nothing can change, and those that are
    only observed, which no order reaches.
    """
    sessions = list(sessions)
    tenants = list(Tenant.objects.filter(id__in={session.tenant_id for session in sessions}))
    with open_desk(tenants) as desk:
        loaded = desk.load_ids(session.id for session in sessions)
        if loaded and all(session.observed for session in loaded):
            raise Refused("A session that is only observed never asks before a call, so no order can reach it")
        for session in loaded:
            desk.refresh_state(desk.lineage(session))
        alive = [session for session in loaded if session.state != "killed" and not session.observed]
        for session in alive:
            _apply(desk, session, order, actor, reason)
    return alive


@transaction.atomic
def place_standing_order(order: StandingOrder) -> StandingOrder:
    """Save an order that also catches sessions started later. Lifting a kill revives nothing."""
    order.full_clean(exclude=[each.name for each in order._meta.fields if each.name != "action"])
    order.save()
    _announce(order, order.author, "order.place", order.reason)
    return order


@transaction.atomic
def lift_standing_order(order: StandingOrder, *, actor: str, reason: str = "") -> None:
    if StandingOrder.objects.filter(id=order.id, lifted_ms=None).update(lifted_ms=clock.now_ms()):
        _announce(order, actor, "order.lift", reason)


def describe_scope(order: StandingOrder) -> str:
    parts = [
        f"tenant {order.tenant.name}" if order.tenant else "",
        f"agent {order.agent}" if order.agent else "",
        f"label {order.label_key}={order.label_value}" if order.label_key else "",
    ]
    return ", ".join(filter(None, parts)) or "everything"


def _announce(order: StandingOrder, actor: str, action: str, reason: str) -> None:
    installation.touch()
    stated = {"action": order.action, "note": order.note, **_describe_limits(order)}
    terms = {name: value for name, value in stated.items() if value not in (None, "")}
    before, after = ({}, terms) if action == "order.place" else (terms, {})
    audit.log(
        actor, action, describe_scope(order), tenant_id=order.tenant_id, reason=reason, before=before, after=after
    )
    sessions = Session.objects.filter(active=True)
    if order.tenant_id:
        sessions = sessions.filter(tenant_id=order.tenant_id)
    queue_review(list(sessions.values_list("id", flat=True)), clock.now_ms())


def _apply(desk: Desk, session: Session, order: Order, actor: str, reason: str) -> None:
    before = _describe(session)
    at_rest = session.state == "finished" or (session.state == "paused" and not session.active)
    done: dict[str, str] = {}
    if order.limits:
        done["cap"] = _set_limits(desk, session, order.limits)
    if order.note:
        if len(order.note) > MAX_NOTE_CHARS:
            raise Refused(f"A note may have {MAX_NOTE_CHARS:,} characters at most", "note")
        session.note = f"{session.note} {order.note}".strip()[-2 * MAX_NOTE_CHARS :]
        done["note"] = f"Note for the model: {order.note}"
    if order.wrap_up:
        session.wrap_up = order.wrap_up
        done["wrap_up"] = f"Told to wrap up: {order.wrap_up}"
    if order.state == "running":
        session.wrap_up = ""
        for member in desk.family(session):
            # A sub-agent that an operator paused on its own stays paused.
            if member is session or (member.memory.halt and member.memory.halt.layer != "operator"):
                _resume(desk, member)
        done["resume"] = "Resumed."
    elif order.state:
        message = f"{order.given_by} {order.state} this session. {reason}".strip()
        desk.set_state(session, order.state, Ruling("stop", "operator", order.state, message))
        done["pause" if order.state == "paused" else "kill"] = f"{order.state.capitalize()}."
    if not done:
        return
    desk.await_sight(session)
    if at_rest and session.state == "paused" and not session.open_calls:
        # Nobody waits on the pause of a finished session until its agent, or a sub-agent, is heard from.
        session.active = any(each.active and each.state == "paused" for each in desk.family(session)[1:])
    for action, message in done.items():
        desk.note_event(
            session, EventKind.ORDER, Ruling("allow", "operator", action, f"{message} {reason}".strip()), actor
        )
    audit.log(
        actor,
        f"session.{list(done)[-1]}",
        session.key,
        tenant_id=session.tenant_id,
        session_id=session.id,
        reason=reason,
        before=before,
        after=_describe(session) | ({"note": order.note} if order.note else {}),
    )


def _set_limits(desk: Desk, session: Session, limits: Mapping[Limit, int | None]) -> str:
    """Set them, and resume whatever was halted by a limit that has now been raised above its use."""
    earlier = session.limits
    for name, value in limits.items():
        setattr(session, name, value)
    desk.changed(session)
    now = session.limits
    raised = {
        "max_steps": now.max_steps > max(earlier.max_steps, session.steps),
        "max_tokens": now.max_tokens > max(earlier.max_tokens, session.tokens),
        "max_cost_usd": now.max_cost_nanos > max(earlier.max_cost_nanos, session.spent_nanos),
    }
    for member in desk.family(session) if any(raised.values()) else ():
        if (halt := member.memory.halt) and raised.get(halt.rule) and not review.overruns(member, desk.now_ms):
            _resume(desk, member)
    return f"Limits set to {now.max_steps:,} steps, {now.max_tokens:,} tokens and {in_words(now.max_cost_nanos)}."


def _resume(desk: Desk, session: Session) -> None:
    if session.own_state == "killed":
        return
    decide.forgive(session.memory)
    session.stall = 0
    desk.changed(session)
    if session.own_state in HALTED:
        desk.set_state(session, "running")


def _describe(session: Session) -> dict[str, object]:
    limits = session.limits
    return {
        "state": session.state,
        "max_steps": limits.max_steps,
        "max_tokens": limits.max_tokens,
        "max_cost_usd": to_usd(limits.max_cost_nanos),
    }


def _describe_limits(order: StandingOrder) -> dict[str, object]:
    cost = None if order.max_cost_nanos is None else to_usd(order.max_cost_nanos)
    return {"max_steps": order.max_steps, "max_tokens": order.max_tokens, "max_cost_usd": cost}
