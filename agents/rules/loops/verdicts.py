"""Judges a call before it runs: a hint, then a skip, then a stop at the third strike."""

from msgspec import Struct

from agents.rules.loops.calls import Call, likeness
from agents.rules.loops.pacing import CLOCK_MASK, time_call
from agents.rules.loops.progress import is_rewording
from agents.rules.loops.settings import DEFAULT_FRUITLESS_CALLS, DEFAULT_IDENTICAL_CALLS, LoopSettings
from agents.rules.loops.state import KEYS, LONGEST_CYCLE, STARTS, Answer, LoopState, Past, Yield
from brakeline.wire import Verdict

_STRIKES = 3
_SKIPS_PER_STRIKE = 5
_HINT_AFTER_CALLS = 3
# The waste at which a call is skipped: the more exactly it repeats the past, the less is needed.
_THIRD_RUN_POINTS = 6
_SECOND_RUN_POINTS = 8
_REWORDING_POINTS = 12
# Debugging a command takes more tries than rewording a search, and so does a new approach.
_EXTRA_TRIES = 2
_NEW_APPROACH_TRIES = 6
_NEW_APPROACH_LIKENESS = 0.4

_MOVE_ON = "Try a different approach, answer with what you have, or ask a person."
_BROUGHT: dict[int, str] = {Yield.EMPTY: "returned nothing", Yield.FAILED: "failed"}


class Finding(Struct):
    """What L1 has to say about a call. With the verdict `allow`, the message is a hint."""

    verdict: Verdict
    rule: str
    message: str
    retry_after_ms: int | None = None


def judge(state: LoopState, call: Call, name: str, settings: LoopSettings, now_ms: int | None) -> Finding | None:
    """Changes nothing, since another layer may still answer `wait`."""
    if call.role == "exempt":
        return None
    if call.kind == "llm":
        return _judge_model(state, call, name, settings)
    if call.role == "poller":
        return _overdue(state, name, settings, now_ms) or _pace(state, call, name, settings, now_ms)
    if call.role == "write" and KEYS.age_of(state.declared_writes, call.key) is not None:
        what = f"{name} was already called with these arguments, and a second call would repeat its effect."
        return _strike(state, "repeated_write", what, "Use the first call's result and go on.")
    if not state.since_progress:
        return None
    if now_ms is not None and time_call(state, call, now_ms).patient:
        return _overdue(state, name, settings, now_ms)
    if now_ms is None and state.troubled_tool == call.tool:
        return None
    return _judge_tool(state, call, name, settings)


def refused(state: LoopState, call: Call, finding: Finding) -> None:
    """Counts a skip or stop. Skips that the model cannot have read yet share a strike."""
    if _opens_strike(state):
        state.strikes += 1
        state.skips_in_strike = 0
    state.skips_in_strike += 1


def forgive(state: LoopState) -> None:
    """An operator resumed the session. Declared writes stay remembered, since their effects have not gone away."""
    fresh = LoopState(declared_writes=state.declared_writes)
    for field in state.__struct_fields__:
        setattr(state, field, getattr(fresh, field))


def _judge_tool(state: LoopState, call: Call, name: str, settings: LoopSettings) -> Finding | None:
    past = state.past(call.key)
    if past and not past.current:
        past = None
    limit = settings.fruitless_calls
    # A policy that allows more than the default is given more by every rule.
    waste = state.waste / max(limit / DEFAULT_FRUITLESS_CALLS, settings.identical_calls / DEFAULT_IDENTICAL_CALLS, 1)

    hint = None
    if past and past.repeats > 1:
        rule, what = _repeated(call, name, past)
        if past.repeats >= settings.identical_calls or waste >= _THIRD_RUN_POINTS:
            return _strike(state, rule, what, _MOVE_ON)
        hint = Finding("allow", rule, f"{what} {_MOVE_ON}") if state.streak else None
    elif past and waste >= _SECOND_RUN_POINTS and state.troubled_tool is None:
        what = f"{name} already answered this exact call, and the last {state.streak} calls brought nothing new."
        return _strike(state, "cycle", what, _MOVE_ON)
    if state.streak < max(min(limit - 1, _HINT_AFTER_CALLS), 2):
        return hint

    stale = [answer for answer in state.newest_answers(state.since_progress) if answer.brought != Yield.NEUTRAL]
    what = _fruitless(state, call, name, stale)
    if state.streak >= limit and not _is_worth_a_try(state, call, past, stale, limit):
        return _strike(state, "cycle" if past and past.age else "no_progress", f"{what}.", _MOVE_ON)
    if waste >= _REWORDING_POINTS and not past and any(is_rewording(call, old) for old in stale):
        return _strike(state, "rewording", f"{what}, and this call only rewords an earlier one.", _MOVE_ON)
    if not hint and any(answer.tool == call.tool for answer in stale):
        return Finding("allow", "no_progress", f"{what}. {_MOVE_ON}")
    return hint


def _is_worth_a_try(state: LoopState, call: Call, past: Past | None, stale: list[Answer], limit: int) -> bool:
    """Leaves a way out of a streak. A policy stricter than the default gets its first skip exactly as it asks."""
    if limit < DEFAULT_FRUITLESS_CALLS and not state.strikes:
        return False
    over = state.streak - limit
    alike = [answer for answer in stale if answer.tool == call.tool]
    if not alike and not past:
        return over < _NEW_APPROACH_TRIES
    if not call.program:
        return False
    unlike = all(likeness(call.sketch, answer.sketch) < _NEW_APPROACH_LIKENESS for answer in alike)
    return over < (_NEW_APPROACH_TRIES if unlike else _EXTRA_TRIES)


def _repeated(call: Call, name: str, past: Past) -> tuple[str, str]:
    """The rule's name, and what happened."""
    if call.submits:
        return "repeated_write", f"{name} was already called {past.repeats} times with these arguments."
    what = f"{name} gave the same result to the same call {past.repeats} times"
    return ("cycle", f"{what}, in a cycle of {past.age + 1} calls.") if past.age else ("repeated_call", f"{what}.")


def _fruitless(state: LoopState, call: Call, name: str, stale: list[Answer]) -> str:
    kinds = {answer.brought for answer in stale}
    brought = _BROUGHT.get(kinds.pop() if len(kinds) == 1 else Yield.SEEN, "brought nothing new")
    if all(answer.tool == call.tool for answer in stale):
        return f"{name} {brought} {state.streak} times in a row"
    return f"The last {state.streak} calls {brought}"


def _judge_model(state: LoopState, call: Call, name: str, settings: LoopSettings) -> Finding | None:
    """A model call cannot be skipped, since nothing could stand in for its reply."""
    answered = state.model_repeats + 1
    if (
        answered < min(_HINT_AFTER_CALLS, settings.fruitless_calls)
        or KEYS.age_of(state.model_requests, call.key) is None
    ):
        return None
    what = f"{name} has answered this exact request, and {state.model_repeats} requests in a row were repeats."
    if answered >= settings.fruitless_calls:
        return Finding("stop", "repeated_model_request", what)
    return Finding("allow", "repeated_model_request", f"{what} Use the reply you have, or change the request.")


def _overdue(state: LoopState, name: str, settings: LoopSettings, now_ms: int | None) -> Finding | None:
    if (
        now_ms is None
        or state.polling_since_ms is None
        or now_ms - state.polling_since_ms < settings.poll_limit_s * 1000
    ):
        return None
    waited_s = (now_ms - state.polling_since_ms) // 1000
    message = f"{name} was polled for {waited_s:,} s with no change, and the limit is {settings.poll_limit_s:,} s."
    return Finding("stop", "poll_limit", message)


def _pace(state: LoopState, call: Call, name: str, settings: LoopSettings, now_ms: int | None) -> Finding | None:
    """Polls of different jobs do not hold each other up, unless a whole round of them has shown nothing new."""
    age = STARTS.age_of(state.starts, call.key)
    if age is None and state.starts and state.since_progress > LONGEST_CYCLE:
        age = 0
    if now_ms is None or age is None:
        return None
    left_ms = settings.poll_interval_s * 1000 - ((now_ms - state.start(age).at_ms) & CLOCK_MASK)
    if left_ms <= 0:
        return None
    return Finding("wait", "poll_interval", f"{name} may be polled once every {settings.poll_interval_s} s.", left_ms)


def _opens_strike(state: LoopState) -> bool:
    return not 0 < state.skips_in_strike < _SKIPS_PER_STRIKE


def _strike(state: LoopState, rule: str, what: str, advice: str) -> Finding:
    if state.strikes + _opens_strike(state) >= _STRIKES:
        return Finding("stop", rule, f"{what} The agent kept trying.")
    return Finding("skip", rule, f"{what} {advice}")
