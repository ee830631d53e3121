"""Tells waiting from looping by the pauses between calls. Time spent in a model call is no pause."""

from agents.rules.loops.calls import Call
from agents.rules.loops.state import STARTS, LoopState, Start

# Ten seconds, less the error in timing a model call from when its record arrives.
_POLLING_PAUSE_MS = 9_500
# Anything less may be jitter.
_GROWTH_MS = 1_000
_BACKOFF_MS = 200
_LONGEST_MS = 0xFFFF
CLOCK_MASK = 0xFFFFFFFF


def time_call(state: LoopState, call: Call, now_ms: int) -> Start:
    """The call's pauses if it began now. It is patient if it polls, or if it backs off after a 429 or 5xx."""
    gap_ms = 0 if state.idle_since_ms is None else min(max(now_ms - state.idle_since_ms, 0), _LONGEST_MS)
    key = call.key
    age = STARTS.age_of(state.starts, key)
    patient = state.troubled_tool == call.tool and gap_ms >= _BACKOFF_MS
    if age is None:
        return Start(key, now_ms & CLOCK_MASK, gap_ms, 0, _LONGEST_MS, patient)

    before = state.start(age)
    pause_ms = max([gap_ms, *(row[2] for row in STARTS.row.iter_unpack(state.starts[: age * STARTS.size]))])
    growing = pause_ms - before.least_pause_ms >= _GROWTH_MS and pause_ms >= 0.8 * before.pause_ms
    patient = patient or (not call.writes and (growing or pause_ms >= _POLLING_PAUSE_MS))
    return Start(key, now_ms & CLOCK_MASK, gap_ms, pause_ms, min(pause_ms, before.least_pause_ms), patient)


def was_patient(state: LoopState, call_key: int) -> bool:
    """Whether the call was patient when it began. One with unknown arguments is taken to be the latest."""
    age = STARTS.age_of(state.starts, call_key) if call_key else 0
    return bool(state.starts) and age is not None and state.start(age).patient


def model_answered(state: LoopState, now_ms: int | None) -> None:
    if now_ms is not None and state.model_since_ms is not None and state.idle_since_ms is not None:
        state.idle_since_ms += max(now_ms - max(state.model_since_ms, state.idle_since_ms), 0)
    state.model_since_ms = None
