"""Answers the check of a request, and keeps what the answer means for the session."""

from typing import cast

from agents import booking
from agents.desk import HALTED, PAUSE_RETRY_MS, Desk
from agents.gate.costs import NO_ESTIMATE, ask_for
from agents.gate.intake import Item
from agents.gate.journal import Journal
from agents.hosts.calls import Calls
from agents.models import Action, EventKind, Session, Step
from agents.rules import decide
from agents.rules.memory import Ruling
from brakeline.wire import Check, Layer, Reply
from ledger.errors import Refused

TENANT_RETRY_MS = 2000


def answer_check(desk: Desk, journal: Journal, calls: Calls, lineage: list[Session], item: Item, check: Check) -> Reply:
    session, args = lineage[0], item.args
    earlier = journal.find(session, check.id)
    attempt = decide.describe(
        session.limits.policy, check.kind, check.name, args.value, args.digest, check.role, check.method
    )
    if earlier:
        _require_repeat(earlier, check, item)
    if session.own_state == "finished":
        desk.set_state(session, "running")
    if session.state in HALTED:
        return _halted(session)
    if earlier:
        return _verdict_of(earlier)

    estimate = check.estimate or NO_ESTIMATE
    prices, now_ms = desk.config.prices, desk.now_ms
    ask = ask_for(prices, session, check.kind, check.name, check.provider, estimate, item.estimate_nanos, now_ms)
    passage = calls.judge(lineage, check)
    budgets = desk.books.budgets[session.tenant_id]
    decision = decide.decide(lineage, attempt, ask, now_ms, budgets, passage.ruling if passage else None)
    if passage and decision.hold:
        calls.allowed(lineage, passage)
    elif passage:
        calls.refused(session, passage, decision.ruling)
    if decision.verdict in ("wait", "stop"):
        assert decision.ruling
        return _refuse(desk, lineage, decision.ruling)

    step = journal.draft(session, check, attempt, args, now_ms, role=check.role or "")
    journal.add(session, step)
    if said := decision.shadow or decision.ruling:
        step.layer, step.rule, step.message = said.layer, said.rule, said.message
    if decision.shadow:
        step.shadow = decision.shadow.verdict
        if decision.shadow.verdict == "stop":
            desk.note_shadow(session, decision.shadow)
    if hold := decision.hold:
        session.memory.refused_rule = ""
        step.cost_nanos, step.input_tokens, step.output_tokens = hold.nanos, hold.input_tokens, hold.output_tokens
        step.cost_given, step.service_tier = item.estimate_nanos is not None, estimate.service_tier or ""
        step.max_output_tokens = None if hold is ask else hold.output_tokens
        booking.hold(desk, session, step)
    else:
        step.phase, step.ran, step.stall = "skipped", False, session.stall
    if session.note or desk.config.orders:
        step.note = _take_notes(desk, session)
    return _verdict_of(step)


def _require_repeat(step: Step, check: Check, item: Item) -> None:
    if step.phase in ("done", "expired"):
        raise Refused(f"Step {check.id} is already settled in this session: use a new id", "check.id", 409)
    asked = check.kind, check.name, item.args.digest or "", check.method or "", check.path or ""
    estimate_differs = step.phase == "running" and item.estimate_nanos not in (None, step.cost_nanos)
    args_differ = step.args != item.args.text
    if asked != (step.kind, step.name, step.digest, step.method, step.path) or args_differ or estimate_differs:
        raise Refused(f"Step {check.id} was checked with other content: use a new id", "check.id", 409)


def _verdict_of(step: Step) -> Reply:
    reply = Reply(verdict="skip" if step.phase == "skipped" else "allow", max_output_tokens=step.max_output_tokens)
    if step.layer and not step.shadow:
        reply.layer, reply.rule, reply.message = cast(Layer, step.layer), step.rule, step.message
    if step.note:
        reply.message = f"{reply.message or ''} A note from the operator: {step.note}".lstrip()
        reply.layer, reply.rule = reply.layer or "operator", reply.rule or "note"
    return reply


def _halted(session: Session) -> Reply:
    reply = Reply(verdict="stop", layer=cast(Layer, session.layer), rule=session.rule, message=session.reason)
    if session.state == "paused":
        reply.verdict, reply.retry_after_ms = "wait", PAUSE_RETRY_MS
    return reply


def _refuse(desk: Desk, lineage: list[Session], ruling: Ruling) -> Reply:
    session = lineage[0]
    if ruling.halts is not None:
        desk.trip(lineage[ruling.halts], ruling)
        return _halted(session)
    reply = Reply(verdict=ruling.verdict, layer=ruling.layer, rule=ruling.rule, message=ruling.message)
    reply.retry_after_ms = ruling.retry_after_ms
    if ruling.verdict == "stop":
        if session.memory.refused_rule != ruling.rule:
            session.memory.refused_rule = ruling.rule
            desk.note_event(session, EventKind.REFUSAL, ruling)
        if ruling.layer == "L4" and session.limits.policy.on_trip.L4 == "pause":
            reply.verdict, reply.retry_after_ms = "wait", TENANT_RETRY_MS
    return reply


def _take_notes(desk: Desk, session: Session) -> str:
    notes = []
    if session.note:
        notes.append(session.note)
        session.note = ""
        desk.changed(session)
    for order in desk.config.orders:
        if order.action == Action.NOTE and order.id > session.memory.last_standing_note and order.covers(session):
            notes.append(order.note)
            session.memory.last_standing_note = order.id
    return " ".join(notes)
