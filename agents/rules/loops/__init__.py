"""L1: repetition without progress. Pure functions over a small state; docs/loops.md explains the signals."""

from agents.rules.loops.detector import Finding, LoopState, forgive, judge, observe, refused, started
from agents.rules.loops.features import Call, Outcome, describe_call, describe_outcome
from agents.rules.loops.settings import LoopSettings

__all__ = [
    "Call",
    "Finding",
    "LoopSettings",
    "LoopState",
    "Outcome",
    "describe_call",
    "describe_outcome",
    "forgive",
    "judge",
    "observe",
    "refused",
    "started",
]
