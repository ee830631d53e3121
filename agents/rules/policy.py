"""What an agent's sessions may do: the defaults, the presets, and how stated documents combine with them."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from agents.rules.loops import LoopSettings
from brakeline.wire import Id, Role
from ledger.money import to_nanos

MAX_COUNT = 10**12

Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
Seconds = Annotated[int, Meta(ge=1, le=30 * 86_400)]
OnTrip = Literal["stop", "pause"]
Preset = Literal["support", "chat", "collect", "research", "coding"]

PRESETS: dict[str, dict[str, Any]] = {
    "support": {"loops": {"fruitless_calls": 3}, "max_llm_calls_per_turn": 12, "max_tokens": 50_000},
    "chat": {"max_tool_calls_per_turn": 10},
    "collect": {"max_tool_calls": 50},
    "research": {"max_tool_calls": 200, "max_tool_calls_per_minute": 30},
    "coding": {"max_steps": 2000, "max_tokens": 20_000_000, "max_cost_usd": "15"},
}


class CallRule(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """How to treat one tool or host."""

    role: Role | None = None
    max_calls: Count | None = None
    poll_interval_s: Seconds | None = None
    poll_limit_s: Seconds | None = None


class TripActions(Struct, kw_only=True, forbid_unknown_fields=True):
    """What each layer does when it trips. L4 changes no session's state: `pause` makes its calls wait."""

    L1: OnTrip = "stop"
    L2: OnTrip = "stop"
    L3: OnTrip = "stop"
    L4: OnTrip = "stop"


class Policy(Struct, kw_only=True, forbid_unknown_fields=True):
    """The limits that make up the layers cannot be null, so no policy drops one. Tool calls include HTTP calls."""

    preset: Preset | None = None
    mode: Literal["enforce", "shadow"] = "enforce"
    max_steps: Count = 500
    max_tokens: Count = 2_000_000
    max_cost_usd: Decimal = Decimal("5.00")
    max_requests_per_host: Count = 200
    max_llm_calls: Count | None = None
    max_tool_calls: Count | None = None
    max_http_calls: Count | None = None
    max_llm_calls_per_turn: Count | None = None
    max_tool_calls_per_turn: Count | None = None
    max_tool_calls_per_minute: Annotated[int, Meta(ge=1, le=600)] | None = None
    max_consecutive_calls: Annotated[int, Meta(ge=1, le=MAX_COUNT)] | None = None
    max_duration_s: Seconds | None = None
    tools: Annotated[dict[Id, CallRule], Meta(max_length=200)] = {}
    hosts: Annotated[dict[Id, CallRule], Meta(max_length=200)] = {}
    loops: LoopSettings = field(default_factory=LoopSettings)
    on_trip: TripActions = field(default_factory=TripActions)
    closing_message: Annotated[str, Meta(min_length=1, max_length=2000)] = (
        "I had to stop before finishing this. Please try again later, or ask a person for help."
    )

    def __post_init__(self) -> None:
        try:
            to_nanos(self.max_cost_usd)
        except ValueError as error:
            raise ValueError(f"{error} - at `$.max_cost_usd`") from None
        self.hosts = {host.lower(): rule for host, rule in self.hosts.items()}

    def rule_for(self, kind: str, name: str) -> CallRule | None:
        return None if kind == "llm" else (self.hosts if kind == "http" else self.tools).get(name)


def resolve(*documents: Mapping[str, Any]) -> Policy:
    """Lay documents over their preset, later ones on top. Raises `msgspec.ValidationError`."""
    stated: dict[str, Any] = {}
    for document in documents:
        stated = _merged(stated, document)
    return msgspec.convert(_merged(PRESETS.get(str(stated.get("preset")), {}), stated), Policy)


def _merged(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(below)
    for name, value in above.items():
        both_nested = isinstance(value, Mapping) and isinstance(below.get(name), Mapping)
        merged[name] = _merged(below[name], value) if both_nested else value
    return merged


class Limits(Struct, frozen=True):
    """A policy as it applies to one session. `ordered` names the limits that an operator set."""

    policy: Policy
    max_steps: int
    max_tokens: int
    max_cost_nanos: int
    ordered: frozenset[str] = frozenset()

    @classmethod
    def of(cls, policy: Policy) -> "Limits":
        return cls(policy, policy.max_steps, policy.max_tokens, to_nanos(policy.max_cost_usd))

    def enforces(self, rule: str) -> bool:
        """Shadow mode only records the policy's verdicts; an operator's orders hold even then."""
        return self.policy.mode == "enforce" or rule in self.ordered or rule == "wrap_up"
