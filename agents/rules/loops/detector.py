"""Judges calls against the recent past of one turn."""

from msgspec import Struct

from agents.rules.loops.features import Call, Outcome
from agents.rules.loops.settings import LoopSettings
from brakeline.wire import Verdict


class LoopState(Struct, array_like=True):
    last_result: int = 0
    streak: int = 0
    strikes: int = 0


class Finding(Struct):
    """What L1 has to say about a call. With the verdict `allow`, the message is a hint."""

    verdict: Verdict
    rule: str
    message: str
    retry_after_ms: int | None = None


def judge(state: LoopState, call: Call, name: str, settings: LoopSettings, now_ms: int | None) -> Finding | None:
    if call.kind == "llm" or state.streak < settings.fruitless_calls:
        return None
    message = f"{name} brought nothing new {state.streak} times in a row. Answer with what you have, or ask a person."
    return Finding("stop" if state.strikes >= 2 else "skip", "no_progress", message)


def refused(state: LoopState, call: Call, finding: Finding) -> None:
    state.strikes += 1


def started(state: LoopState, call: Call, now_ms: int | None) -> None:
    pass


def observe(state: LoopState, call: Call, outcome: Outcome | None, now_ms: int | None) -> int:
    if outcome and outcome.fingerprint and call.kind != "llm":
        fruitless = outcome.empty or outcome.failed or outcome.fingerprint == state.last_result
        state.streak = state.streak + 1 if fruitless else 0
        state.last_result = outcome.fingerprint
    return state.streak


def forgive(state: LoopState) -> None:
    state.streak = state.strikes = 0
