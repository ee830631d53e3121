"""Keeps the score: what each call brought, and how much has been wasted since the last progress."""

from agents.rules.loops.calls import Call, likeness
from agents.rules.loops.hashing import key_of
from agents.rules.loops.outcomes import Outcome, gist
from agents.rules.loops.pacing import model_answered, time_call, was_patient
from agents.rules.loops.state import ANSWERS, KEYS, STARTS, Answer, LoopState, Past, Yield

# Waste, in points. A first error or empty result still teaches something; a replay teaches nothing.
_REPEAT_POINTS = 4
_REWORDING_POINTS = 3
_SEEN_POINTS = 2
_MISS_POINTS = 1
# Each step of progress earns a point of credit, up to this many.
_MOST_CREDIT = 4

_REWORDING_LIKENESS = 0.6
# Undoing and redoing an edit is normal work; doing so again and again is a cycle.
_MOST_REDOS = 3
_MOST_COUNTED = 255
_STOCK_REPLY_CHARS = 200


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
    past = state.past(key)
    result = key_of(outcome.fingerprint)
    # Most calls are new and fruitful, and are spared the cost of the looser hash.
    loose = key_of(gist(outcome, call.submits)) if past or call.writes or outcome.empty or outcome.failed else 0
    same = bool(past and result and (result == past.answer.result or loose == past.answer.gist))
    brought, points = _appraise(state, call, outcome, past, same)

    waiting = call.role == "poller" or was_patient(state, key) or (outcome.transient and now_ms is None)
    if brought > Yield.CHANGE and waiting and outcome.useful is None:
        brought = Yield.NEUTRAL
    if brought == Yield.SEEN and not state.since_progress and _is_stock_reply(state, call, outcome):
        state.streak += 1
    _score(state, brought, 0 if outcome.transient else points)
    polled = call.role == "poller" or (waiting and brought == Yield.NEUTRAL and not outcome.transient)
    if polled and state.polling_since_ms is None:
        state.polling_since_ms = now_ms
    state.troubled_tool = call.tool if outcome.transient else None

    repeats = runs = 1
    if past:
        runs = min(past.answer.runs + 1, _MOST_COUNTED)
        if same and brought > Yield.CHANGE and not outcome.transient:
            repeats = min(past.repeats + 1, _MOST_COUNTED)
    state.answers = ANSWERS.push(state.answers, key, result, loose, call.sketch, call.tool, repeats, runs, brought)
    return state.streak or int(brought == Yield.NEUTRAL)


def is_rewording(call: Call, answer: Answer) -> bool:
    return answer.tool == call.tool and likeness(call.sketch, answer.sketch) >= _REWORDING_LIKENESS


def _appraise(state: LoopState, call: Call, outcome: Outcome, past: Past | None, same: bool) -> tuple[Yield, int]:
    """What the call brought, and the waste that this adds."""
    if outcome.useful:
        return Yield.CHANGE if call.writes else Yield.PROGRESS, 0
    if same and past and past.current:
        return Yield.REPEAT, _REPEAT_POINTS if past.repeats else _SEEN_POINTS
    if call.aside:
        return Yield.NEUTRAL, 0

    trusted = outcome.useful is None
    if trusted and _wrote(call, outcome) and (not past or past.answer.runs < _MOST_REDOS):
        return Yield.CHANGE, 0
    miss = Yield.FAILED if outcome.failed else Yield.EMPTY if outcome.empty else Yield.SEEN
    result = key_of(outcome.fingerprint)
    if same or state.has_result(result):
        recent = state.newest_answers(state.since_change)
        reworded = any(answer.result == result and is_rewording(call, answer) for answer in recent)
        return miss, _REWORDING_POINTS if reworded else _SEEN_POINTS
    # The same question has a new answer: a job has advanced, or fewer tests fail after some other call.
    moved = past and result and (past.age or not outcome.failed)
    return (Yield.PROGRESS, 0) if trusted and (moved or miss == Yield.SEEN) else (miss, _MISS_POINTS)


def _wrote(call: Call, outcome: Outcome) -> bool:
    if outcome.failed:
        return False
    if not call.writes:
        return outcome.acknowledged and not call.program and not call.reads
    # `book_search` is no write after all if it answers with an empty list of results.
    return call.role == "write" or call.program or not outcome.empty or len(outcome.text) <= len("null")


def _is_stock_reply(state: LoopState, call: Call, outcome: Outcome) -> bool:
    """A short answer that a second question gets too, such as "service unavailable", was no progress the first time."""
    last = state.newest_answers(1)
    same = bool(last) and (last[0].tool, last[0].result) == (call.tool, key_of(outcome.fingerprint))
    return same and not call.program and 0 < len(outcome.text) <= _STOCK_REPLY_CHARS


def _score(state: LoopState, brought: Yield, points: int) -> None:
    state.since_change = 1 if brought == Yield.CHANGE else state.since_change + 1
    if brought <= Yield.CHANGE:
        _progress(state)
        return
    state.since_progress += 1
    if brought != Yield.NEUTRAL:
        state.streak += 1
        state.waste += points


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
