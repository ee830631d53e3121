"""The four layers together. The gate and replay call these functions; workers call `agents.rules.review`.

A call goes through `decide` (or `report`, if it never asked), then `move` for its money and `observe` for its result.
"""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct, structs

from agents.rules import loops, quotas
from agents.rules.memory import OUTCOMES_KEPT, Member, Memory, Ruling
from agents.rules.policy import Policy
from brakeline.wire import Kind, Role, Verdict
from ledger.budgets import Ask, Budget, Shortfall, admit

HOLD_RETRY_MS = 250
_STRENGTH = {"allow": 0, "wait": 1, "skip": 2, "stop": 3}


class Attempt(Struct):
    """A call as the rules see it."""

    kind: Kind
    name: str
    call: loops.Call
    loop_settings: loops.LoopSettings


class Decision(Struct):
    """`ruling` is the refusal or hint, if any. `shadow` is the refusal that shadow mode withheld."""

    verdict: Verdict
    ruling: Ruling | None = None
    shadow: Ruling | None = None
    hold: Ask | None = None


def describe(
    policy: Policy,
    kind: Kind,
    name: str,
    args: Any,
    digest: str | None = None,
    role: Role | None = None,
    method: str | None = None,
) -> Attempt:
    """`args` must be scrubbed already. The policy's word on a tool's role wins over the caller's."""
    settings = policy.loops
    if rule := policy.rule_for(kind, name):
        role = rule.role or role
        settings = structs.replace(
            settings,
            poll_interval_s=rule.poll_interval_s or settings.poll_interval_s,
            poll_limit_s=rule.poll_limit_s or settings.poll_limit_s,
        )
    return Attempt(kind, name, loops.describe_call(kind, name, args, digest, role, method), settings)


def decide(
    lineage: Sequence[Member],
    attempt: Attempt,
    ask: Ask,
    now_ms: int | None,
    tenant_budgets: Sequence[Budget] = (),
    outside: Ruling | None = None,
) -> Decision:
    """Judge a call. If it is allowed, count it and place its hold on the lineage.

    `outside` is a verdict of limits that are kept apart from the session; it competes with the others.
    """
    caller = lineage[0]
    enforced: list[Ruling] = []
    withheld: list[Ruling] = []

    finding = loops.judge(caller.memory.loops, attempt.call, attempt.name, attempt.loop_settings, now_ms)
    if finding:
        (enforced if caller.limits.enforces(finding.rule) else withheld).append(_ruling(finding))
    for ruling, member in quotas.judge(lineage, attempt.kind, attempt.name, now_ms):
        (enforced if member.limits.enforces(ruling.rule) else withheld).append(ruling)

    firm: list[Budget] = []
    watched: list[Budget] = []
    for place, member in enumerate(lineage):
        for budget in session_budgets(lineage, place):
            (firm if member.limits.enforces(budget.rule) else watched).append(budget)
    hold = admit([*firm, *tenant_budgets], ask)
    if isinstance(hold, Shortfall):
        enforced.append(_shortfall(hold))
    if watched and isinstance(would_hold := admit(watched, ask), Shortfall):
        withheld.append(_shortfall(would_hold))
    if outside:
        enforced.append(outside)

    winner = _strongest(enforced)
    if winner and winner.verdict != "allow":
        _note_refusal(caller.memory, attempt, winner, finding)
        return Decision(winner.verdict, winner)

    assert isinstance(hold, Ask)
    shadow = _strongest(withheld)
    if shadow and shadow.verdict not in ("skip", "stop"):
        shadow = None
    _wind(lineage, attempt.kind, enforced + withheld, shadow)
    if shadow:
        _note_refusal(caller.memory, attempt, shadow, finding)
    run(lineage, attempt.kind, attempt.name, attempt.call, now_ms)
    move(lineage, attempt.kind, held_nanos=hold.nanos, held_tokens=hold.input_tokens + hold.output_tokens)
    return Decision("allow", _hints(enforced), shadow, hold)


def report(lineage: Sequence[Member], attempt: Attempt, at_ms: int | None) -> None:
    """Count a call that ran without asking. If L1 would have stopped it, leave word for a worker."""
    memory = lineage[0].memory
    finding = loops.judge(memory.loops, attempt.call, attempt.name, attempt.loop_settings, at_ms)
    if finding and finding.verdict in ("skip", "stop"):
        loops.refused(memory.loops, attempt.call, finding)
        if finding.verdict == "stop":
            memory.overdue = _ruling(finding)
    run(lineage, attempt.kind, attempt.name, attempt.call, at_ms)


def run(lineage: Sequence[Member], kind: Kind, name: str, call: loops.Call, now_ms: int | None) -> None:
    """Count a call that runs, whatever the rules thought of it."""
    loops.started(lineage[0].memory.loops, call, now_ms)
    quotas.count(lineage, kind, name, now_ms)


def move(
    lineage: Sequence[Member], kind: str, *, held_nanos: int = 0, held_tokens: int = 0, nanos: int = 0, tokens: int = 0
) -> None:
    """Change what the session and its ancestors hold and have spent."""
    for member in lineage:
        member.held_nanos += held_nanos
        member.held_tokens += held_tokens
        member.spent_nanos += nanos
        member.tokens += tokens
    if kind != "llm":
        memory = lineage[0].memory
        memory.tool_held_nanos += held_nanos
        memory.tool_held_tokens += held_tokens


def observe(memory: Memory, call: loops.Call, outcome: loops.Outcome | None, failed: bool, now_ms: int | None) -> int:
    """Take in a call's result, or None if it has none. Returns how many calls in a row have made no progress."""
    if outcome:
        memory.failures = (memory.failures << 1 | failed) & ((1 << OUTCOMES_KEPT) - 1)
    return loops.observe(memory.loops, call, outcome, now_ms)


def forgive(memory: Memory) -> None:
    """An operator resumed the session."""
    loops.forgive(memory.loops)
    memory.overdue = None
    memory.quota_skips = memory.streak = 0
    memory.closed = False


def session_budgets(lineage: Sequence[Member], place: int) -> tuple[Budget, Budget]:
    """The dollar and token budgets of the session at `place`, as the first of the lineage meets them."""
    member = lineage[place]
    limits = member.limits
    whose = "This session's"
    pinned_nanos = pinned_tokens = 0
    if place:
        whose = f"The parent session {member.key}'s"
        for ancestor in lineage[1 : place + 1]:
            pinned_nanos += ancestor.memory.tool_held_nanos
            pinned_tokens += ancestor.memory.tool_held_tokens
    dollars = limits.max_cost_nanos, member.spent_nanos, member.held_nanos, pinned_nanos
    tokens = limits.max_tokens, member.tokens, member.held_tokens, pinned_tokens
    return (
        Budget("L3", "max_cost_usd", f"{whose} budget", "nanos", *dollars, None, place),
        Budget("L3", "max_tokens", f"{whose} token budget", "tokens", *tokens, None, place),
    )


def _ruling(finding: loops.Finding) -> Ruling:
    halts = 0 if finding.verdict == "stop" else None
    return Ruling(finding.verdict, "L1", finding.rule, finding.message, finding.retry_after_ms, halts)


def _shortfall(shortfall: Shortfall) -> Ruling:
    budget = shortfall.budget
    if shortfall.verdict == "wait":
        return Ruling("wait", budget.layer, "holds", shortfall.message, HOLD_RETRY_MS)
    return Ruling("stop", budget.layer, budget.rule, shortfall.message, halts=budget.owner if shortfall.trips else None)


def _strongest(rulings: list[Ruling]) -> Ruling | None:
    if not rulings:
        return None
    return max(rulings, key=lambda each: (_STRENGTH[each.verdict], each.halts is not None, each.retry_after_ms or 0))


def _hints(rulings: list[Ruling]) -> Ruling | None:
    if len(rulings) < 2:
        return rulings[0] if rulings else None
    return structs.replace(rulings[0], message=" ".join(dict.fromkeys(each.message for each in rulings)))


def _note_refusal(memory: Memory, attempt: Attempt, ruling: Ruling, finding: loops.Finding | None) -> None:
    if ruling.verdict == "wait":
        return
    if finding and ruling.layer == "L1":
        loops.refused(memory.loops, attempt.call, finding)
    if ruling.verdict == "skip":
        memory.results_unread = True
        memory.quota_skips += ruling.layer == "L2"


def _wind(lineage: Sequence[Member], kind: Kind, rulings: list[Ruling], shadow: Ruling | None) -> None:
    """Note that the closing call is being used, or that no quota is in the way any more."""
    memory = lineage[0].memory
    if rulings and any(each.closing for each in rulings):
        memory.closed = True
        for member in lineage:
            member.memory.closing_calls += 1
    elif not shadow:
        memory.closed = False
        if kind != "llm":
            memory.quota_skips = 0
