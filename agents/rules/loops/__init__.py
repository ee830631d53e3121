"""L1: repetition without progress. Pure functions over a small state; docs/loops.md explains the signals."""

from agents.rules.loops.calls import Call, describe_call
from agents.rules.loops.outcomes import Outcome, describe_outcome
from agents.rules.loops.progress import observe, started
from agents.rules.loops.settings import LoopSettings
from agents.rules.loops.state import LoopState
from agents.rules.loops.verdicts import Finding, forgive, judge, refused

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
