"""Moves one step's money and tokens through its session's lineage, the counters and the rollups."""

import msgspec

from agents.desk import Desk
from agents.models import Session, Step
from agents.rules import decide, loops
from ledger.bulk import LightTable
from ledger.rollups import Slot

steps = LightTable(Step)

# All that a record or an expiry can change.
OUTCOME_COLUMNS = (
    *("name", "provider", "checked", "phase", "ran", "result", "result_digest", "result_hash", "empty", "useful"),
    *("error", "status", "duration_ms", "stall", "input_tokens", "cache_read_tokens", "cache_write_tokens"),
    *(
        "cache_write_1h_tokens",
        "output_tokens",
        "reasoning_tokens",
        "service_tier",
        "cost_nanos",
        "discount_nanos",
        "cost_given",
        "basis",
    ),
)

unpack_call = msgspec.msgpack.Decoder(loops.Call).decode


def hold(desk: Desk, session: Session, step: Step) -> None:
    """Place the tenant's side of a hold. `decide` has placed the sessions' side."""
    if not session.open_calls:
        session.oldest_open_ms = step.started_ms
    session.open_calls += 1
    desk.books.post(session.tenant_id, step.day, step.started_ms, step.pooled, held=step.cost_nanos)


def release(desk: Desk, lineage: list[Session], step: Step) -> None:
    session = lineage[0]
    session.open_calls -= 1
    decide.move(lineage, step.kind, held_nanos=-step.cost_nanos, held_tokens=-step.tokens)
    desk.books.post(session.tenant_id, step.day, step.started_ms, step.pooled, held=-step.cost_nanos)


def book(desk: Desk, lineage: list[Session], step: Step, sign: int = 1) -> None:
    """Add an ended step to the spend, or with a `sign` of -1 take it out again before it is replaced."""
    session, nanos = lineage[0], sign * step.cost_nanos
    decide.move(lineage, step.kind, nanos=nanos, tokens=sign * step.tokens)
    desk.books.post(session.tenant_id, step.day, step.started_ms, step.pooled, spent=nanos)
    desk.books.rollups.add(slot_of(step, session.tenant_id, session.agent), amounts_of(step, sign))


def slot_of(step: Step, tenant_id: int, agent: str) -> Slot:
    return Slot(tenant_id, step.hour_ms, step.day, agent, step.kind, step.name, step.provider, step.labels, step.basis)


def amounts_of(step: Step, sign: int = 1) -> tuple[int, ...]:
    """What a booked step adds to its rollup, in the order of `ledger.rollups.Amounts`."""
    nanos, fruitless = sign * step.cost_nanos, step.stall > 0
    return (
        sign,
        sign * step.input_tokens,
        sign * step.cache_read_tokens,
        sign * step.cache_write_tokens,
        sign * step.output_tokens,
        nanos,
        sign * fruitless,
        nanos * fruitless,
        sign * step.discount_nanos,
    )


def expire(desk: Desk, lineage: list[Session], step: Step) -> None:
    """Book a hold that was never settled as estimated spend."""
    release(desk, lineage, step)
    decide.observe(lineage[0].memory, unpack_call(step.packed_call), None, False, desk.now_ms)
    step.phase = "expired"
    book(desk, lineage, step)
    desk.stepped(lineage)
