"""What the rules know of a session. All of it is bounded, so a verdict costs the same at any step."""

from dataclasses import dataclass
from dataclasses import field as dataclass_field
from typing import Protocol

from msgspec import Struct, field

from agents.rules.loops import LoopState
from agents.rules.policy import Limits
from brakeline.wire import Layer, Verdict

MAX_NAMES = 48
GAPS_KEPT = 50
OUTCOMES_KEPT = 10


class Ruling(Struct, array_like=True):
    """One rule's answer. `halts` is the place in the lineage of the session that a stop trips, if any."""

    verdict: Verdict
    layer: Layer
    rule: str
    message: str
    retry_after_ms: int | None = None
    halts: int | None = None
    closing: bool = False


class Memory(Struct, array_like=True):
    """Stored by position: add fields only at the end."""

    loops: LoopState = field(default_factory=LoopState)

    # Counts that include sub-agents. `tool_calls` includes HTTP calls.
    llm_calls: int = 0
    tool_calls: int = 0
    http_calls: int = 0
    turn_llm_calls: int = 0
    turn_tool_calls: int = 0
    calls_by_tool: dict[str, int] = {}
    calls_by_host: dict[str, int] = {}
    closing_calls: int = 0
    paced_ms: list[int] = []

    streak_name: str = ""
    streak: int = 0
    quota_skips: int = 0
    results_unread: bool = False
    closed: bool = False
    # Held by its own tool and HTTP calls, which may be waiting for a sub-agent.
    tool_held_nanos: int = 0
    tool_held_tokens: int = 0
    last_llm_nanos: int | None = None
    last_output_tokens: int = 0
    # Why the session itself is paused, stopped or killed.
    halt: Ruling | None = None
    # The L1 stop that a call reported without a check would have got. A worker acts on it.
    overdue: Ruling | None = None
    # The rules of the refusal and the shadow trips already on the timeline, so that asking again adds no more.
    refused_rule: str = ""
    shadow_rules: list[str] = []
    last_standing_note: int = 0

    # For watchers: a bit for each of the latest outcomes, set for a failure, and the gaps between tool calls.
    failures: int = 0
    last_tool_ms: int = 0
    gaps_ms: list[int] = []


class Member(Protocol):
    """A session as the rules see it. A lineage is a list of them: the caller first, then its ancestors."""

    @property
    def key(self) -> str: ...
    @property
    def created_ms(self) -> int: ...
    @property
    def wrap_up(self) -> str: ...
    @property
    def limits(self) -> Limits: ...
    @property
    def memory(self) -> Memory: ...

    steps: int
    tokens: int
    held_tokens: int
    spent_nanos: int
    held_nanos: int


@dataclass(slots=True)
class Tally:
    """A member that lives outside the database, for replay."""

    limits: Limits
    key: str = ""
    created_ms: int = 0
    wrap_up: str = ""
    memory: Memory = dataclass_field(default_factory=Memory)
    steps: int = 0
    tokens: int = 0
    held_tokens: int = 0
    spent_nanos: int = 0
    held_nanos: int = 0


def start_turn(memory: Memory) -> None:
    """The user spoke: L1 and the per-turn limits start afresh."""
    memory.loops = LoopState()
    memory.turn_llm_calls = memory.turn_tool_calls = memory.streak = memory.quota_skips = 0
    memory.results_unread = False


def count_name(counts: dict[str, int], name: str, calls: int = 1) -> None:
    """Count calls to a tool or host. A full table forgets its least called name, which is the furthest from a limit."""
    if name not in counts and len(counts) >= MAX_NAMES:
        del counts[min(counts, key=counts.__getitem__)]
    counts[name] = counts.get(name, 0) + calls
