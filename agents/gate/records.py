"""Books the records of a request, each exactly once."""

from typing import cast

from agents import booking
from agents.desk import Desk
from agents.gate.costs import Bill, bill_for
from agents.gate.intake import MAX_CALL_NANOS, MAX_CALL_USD, Report
from agents.gate.journal import Journal
from agents.hosts.calls import Calls
from agents.models import Session, Step
from agents.rules import decide, loops
from brakeline.wire import Kind
from ledger import clock
from ledger.bulk import MAX_SUM
from ledger.errors import Refused
from ledger.money import NANOS_PER_USD

# Records are booked beyond any cap, and 100,000 of the dearest would overflow the sums of every report.
_DEAR_CALL_NANOS = 100 * NANOS_PER_USD
_IMPLAUSIBLE_NANOS = 500_000_000 * NANOS_PER_USD


def apply_record(desk: Desk, journal: Journal, calls: Calls, lineage: list[Session], report: Report) -> None:
    """Raises `Refused`, with a field relative to the record, before it changes anything."""
    session, record = lineage[0], report.record
    step = journal.find(session, record.id)
    if step is None:
        _book_unchecked(desk, journal, calls, lineage, report)
        return
    if _is_another_call(step, report):
        raise Refused(f"Step {record.id} is already another call in this session: use a new id", "id", 409)
    if step.phase == "skipped" and not record.ran:
        return
    bill = _checked_bill(desk, lineage, step, report)
    if step.phase == "done":
        if _has_better_figures(step, report):
            booking.book(desk, lineage, step, -1)
            _charge(desk, lineage, step, report, bill)
            journal.changed(step)
        return
    if step.phase == "running":
        booking.release(desk, lineage, step)
    elif step.phase == "expired":
        booking.book(desk, lineage, step, -1)
    else:
        step.checked = False
        decide.run(lineage, cast(Kind, step.kind), step.name, booking.unpack_call(step.packed_call), desk.now_ms)
        if step.kind == "http":
            calls.reported(session, step)
    if step.kind != "llm":
        calls.ended(lineage, step, record, step.started_ms if step.phase == "expired" else desk.now_ms)
    _end(desk, session, step, report, booking.unpack_call(step.packed_call), desk.now_ms)
    _charge(desk, lineage, step, report, bill)
    journal.changed(step)


def _book_unchecked(desk: Desk, journal: Journal, calls: Calls, lineage: list[Session], report: Report) -> None:
    session, record, args = lineage[0], report.record, report.args
    if not record.kind or not record.name:
        raise Refused(f"Step {record.id} was never checked in this session, so its record needs kind and name", "id")
    at_ms = min(clock.to_ms(record.occurred_at), desk.now_ms) if record.occurred_at else desk.now_ms
    attempt = decide.describe(
        session.limits.policy, record.kind, record.name, args.value, args.digest, None, record.method
    )
    step = journal.draft(session, record, attempt, args, at_ms, checked=False)
    bill = _checked_bill(desk, lineage, step, report)
    decide.report(lineage, attempt, at_ms)
    journal.add(session, step)
    if step.kind == "http" and record.ran:
        calls.reported(session, step)
    if step.kind != "llm":
        calls.ended(lineage, step, record, at_ms)
    _end(desk, session, step, report, attempt.call, at_ms)
    _charge(desk, lineage, step, report, bill)


def _has_better_figures(step: Step, report: Report) -> bool:
    """A repeat changes nothing unless it ranks higher, so the order in which records arrive does not matter."""
    record, has_cost = report.record, report.cost_nanos is not None
    if not (record.usage or has_cost):
        return False
    if step.basis == "estimated":
        return not (record.estimated and record.ran)
    booked = step.cost_given, bool(step.input_tokens or step.output_tokens)
    return (
        step.ran
        and record.ran
        and (not record.estimated or not any(booked))
        and (has_cost, bool(record.usage)) > booked
    )


def _is_another_call(step: Step, report: Report) -> bool:
    """Whether a record that describes its own call contradicts the step that has its id."""
    record = report.record
    if not record.kind:
        return False
    # A provider may answer under a longer model name than the one that was asked for.
    renamed = record.name not in (None, step.name) and (step.kind != "llm" or step.phase == "done")
    if record.kind != step.kind or renamed:
        return True
    if step.phase != "done" or step.basis == "estimated" or not step.ran:
        return False
    usage = record.usage
    return bool(
        report.outcome.fingerprint != step.result_hash
        or report.cost_nanos not in (None, step.cost_nanos)
        or (usage and (usage.input_tokens, usage.output_tokens) != (step.input_tokens, step.output_tokens))
        or (not step.checked and report.args.text and step.args and report.args.text != step.args)
    )


def _checked_bill(desk: Desk, lineage: list[Session], step: Step, report: Report) -> Bill:
    bill = bill_for(desk.config.prices, lineage[0], step, report)
    if bill.nanos > MAX_CALL_NANOS:
        raise Refused(f"This usage would cost over {MAX_CALL_USD:,} dollars, the most for one call", "usage")
    if bill.nanos > _DEAR_CALL_NANOS and desk.books.spent_ever() > _IMPLAUSIBLE_NANOS:
        raise Refused("Over $500,000,000 is booked in all, so no more calls of over $100 are taken", "cost_usd")
    if lineage[-1].spent_nanos + bill.nanos > MAX_SUM:
        raise Refused("The session's spend is too large to add to", "cost_usd")
    return bill


def _end(desk: Desk, session: Session, step: Step, report: Report, call: loops.Call, at_ms: int) -> None:
    record, outcome = report.record, report.outcome
    failed = record.error or (record.status or 0) >= 400
    stall = decide.observe(session.memory, call, outcome if record.ran else None, failed, at_ms)
    step.stall = session.stall = stall
    step.phase, step.ran, step.error, step.status, step.useful = (
        "done",
        record.ran,
        record.error,
        record.status,
        record.useful,
    )
    step.result, step.result_digest = report.result.text, report.result.digest or ""
    step.result_hash, step.empty = outcome.fingerprint, outcome.empty
    if record.duration_ms is not None:
        step.duration_ms = round(record.duration_ms)
    elif step.checked:
        step.duration_ms = max(0, desk.now_ms - step.started_ms)


def _charge(desk: Desk, lineage: list[Session], step: Step, report: Report, bill: Bill) -> None:
    session, record, usage = lineage[0], report.record, bill.usage
    step.name, step.provider = record.name or step.name, record.provider or step.provider
    step.input_tokens, step.output_tokens = usage.input_tokens, usage.output_tokens
    step.cache_read_tokens, step.cache_write_tokens = usage.cache_read_tokens, usage.cache_write_tokens
    step.cache_write_1h_tokens, step.reasoning_tokens = usage.cache_write_1h_tokens, usage.reasoning_tokens
    step.service_tier = usage.service_tier or step.service_tier
    step.cost_given = report.cost_nanos is not None or (step.cost_given and not record.usage)
    step.cost_nanos, step.discount_nanos, step.basis = bill.nanos, bill.discount_nanos, bill.basis
    booking.book(desk, lineage, step)
    if not record.occurred_at or desk.now_ms - step.started_ms < clock.MINUTE_MS:
        session.burn_nanos += bill.nanos
    if step.kind == "llm" and (bill.nanos or usage.input_tokens):
        session.memory.last_llm_nanos, session.memory.last_output_tokens = bill.nanos, usage.output_tokens
        session.context_tokens = usage.input_tokens
