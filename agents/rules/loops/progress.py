"""Keeps the score: what each call brought, and how much has been wasted since the last progress."""

from agents.rules.loops.calls import Call, likeness
from agents.rules.loops.hashing import key_of
from agents.rules.loops.outcomes import Outcome, gist
from agents.rules.loops.pacing import model_answered, time_call
from agents.rules.loops.state import ANSWERS, KEYS, STARTS, Answer, LoopState, Yield

# Waste, in points. A first error or empty result still teaches something; a replay teaches nothing.
REPEAT_POINTS = 4
_REWORDING_POINTS = 3
_SEEN_POINTS = 2
_MISS_POINTS = 1
# Each step of progress earns a point of patience, up to this many.
_MOST_CREDIT = 4

REWORDING_LIKENESS = 0.6
# Undoing and redoing an edit is normal work; doing so again and again is a cycle.
_MOST_REDOS = 3
_MOST_COUNTED = 255


def started(state: LoopState, call: Call, now_ms: int | None) -> None:
    if call.kind == "llm":
        state.skips_in_strike = 0
        state.model_since_ms = now_ms
    elif call.role != "exempt":
        if call.role == "write" and call.fingerprint:
            state.declared_writes = KEYS.push(state.declared_writes, call.key)
        if now_ms is not None:
            state.starts = STARTS.push(state.starts, *time_call(state, call, now_ms))
            state.idle_since_ms = now_ms


def observe(state: LoopState, call: Call, outcome: Outcome | None, now_ms: int | None) -> int:
    """Takes in a result, or None for a call that never ran. Returns how many calls in a row made no progress."""
    if call.kind == "llm":
        model_answered(state, now_ms)
        return _observe_model(state, call, outcome)
    if call.role == "write" and (outcome is None or outcome.failed):
        state.declared_writes = KEYS.without(state.declared_writes, call.key)
    if outcome is None:
        return state.streak
    if call.role == "exempt":
        if outcome.useful:
            _progress(state)
        return 0

    key = call.key
    age = ANSWERS.age_of(state.answers, key)
    before = None if age is None else state.answer(age)
    result = key_of(outcome.fingerprint)
    loose = key_of(gist(outcome, call.writes and not call.program)) if before or call.writes else 0
    same = bool(before and result and (result == before.result or loose == before.gist))
    runs = min(before.runs + 1, _MOST_COUNTED) if before else 1
    changed = age is None or age >= state.since_change
    unbroken = age is not None and age <= state.since_progress and not changed

    if (
        outcome.useful is None
        and not outcome.failed
        and (call.writes or outcome.acknowledged)
        and changed
        and runs <= _MOST_REDOS
    ):
        brought, points = Yield.PROGRESS, 0
        state.since_change = 0
    elif outcome.useful:
        brought, points = Yield.PROGRESS, 0
    elif same and not changed:
        brought, points = Yield.REPEAT, REPEAT_POINTS if unbroken else _SEEN_POINTS
    elif before and age and result and not same and not outcome.empty and not _was_answered(state, result):
        # Something happened in between and the answer moved, as when fewer tests fail.
        brought, points = Yield.PROGRESS, 0
    else:
        brought, points = _weigh(state, call, outcome, result)

    polling = call.role == "poller" or _was_patient(state, key)
    if brought and (polling or (outcome.transient and now_ms is None)) and outcome.useful is None:
        brought = Yield.NEUTRAL
    if brought == Yield.PROGRESS:
        _progress(state)
    else:
        state.since_progress += 1
        if brought != Yield.NEUTRAL:
            state.streak += 1
            state.waste += 0 if outcome.transient else points
    if state.polling_since_ms is None and (call.role == "poller" or (polling and same and not outcome.transient)):
        state.polling_since_ms = now_ms
    state.troubled_tool = call.tool if outcome.transient else None
    state.since_change += 1
    repeats = (
        min(before.repeats + 1, _MOST_COUNTED)
        if before and same and unbroken and brought and not outcome.transient
        else 1
    )
    state.answers = ANSWERS.push(state.answers, key, result, loose, call.sketch, call.tool, repeats, runs, brought)
    return state.streak or int(brought != Yield.PROGRESS)


def _weigh(state: LoopState, call: Call, outcome: Outcome, result: int) -> tuple[Yield, int]:
    brought = Yield.FAILED if outcome.failed else Yield.EMPTY if outcome.empty else Yield.SEEN
    if _was_answered(state, result):
        recent = state.newest_answers(state.since_change)
        reworded = any(answer.result == result and is_rewording(call, answer) for answer in recent)
        return brought, _REWORDING_POINTS if reworded else _SEEN_POINTS
    if outcome.failed or outcome.empty or outcome.useful is False:
        return brought, _MISS_POINTS
    return Yield.PROGRESS, 0


def is_rewording(call: Call, answer: Answer) -> bool:
    return answer.tool == call.tool and likeness(call.sketch, answer.sketch) >= REWORDING_LIKENESS


def _was_answered(state: LoopState, result: int) -> bool:
    # Shifted by one field, the rows begin with their result.
    return ANSWERS.age_of(state.answers[4:], result) is not None


def _was_patient(state: LoopState, key: int) -> bool:
    if not state.starts:
        return False
    age = STARTS.age_of(state.starts, key) if key else 0
    return age is not None and state.start(age).patient


def _progress(state: LoopState) -> None:
    state.waste = max(min(state.waste, 0) - 1, -_MOST_CREDIT)
    state.streak = state.since_progress = state.strikes = state.skips_in_strike = state.model_repeats = 0
    state.model_requests = b""
    state.polling_since_ms = None


def _observe_model(state: LoopState, call: Call, outcome: Outcome | None) -> int:
    """A failed request costs nothing and may be retried, so only answered ones are remembered."""
    if outcome is None or outcome.failed or not call.fingerprint or call.role == "exempt":
        return state.streak
    if KEYS.age_of(state.model_requests, call.key) is None or outcome.useful:
        state.model_repeats = 0
        state.model_requests = KEYS.push(state.model_requests, call.key)
        return state.streak
    state.model_repeats += 1
    return max(state.streak, state.model_repeats)
