"""What an agent's sessions may do: the defaults, the presets, and how stated documents combine with them."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from agents.rules.loops import LoopSettings
from agents.rules.traffic.limits import one_host
from agents.rules.watch import CODING_WATCH, SUPPORT_WATCH, WatchSettings, check_amounts
from brakeline.wire import Id, Role
from ledger.money import to_nanos

MAX_COUNT = 10**12
MAX_RULES = 200

Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
Seconds = Annotated[int, Meta(ge=1, le=30 * 86_400)]
OnTrip = Literal["stop", "pause"]
Preset = Literal["support", "chat", "collect", "research", "coding"]

PRESETS: dict[str, dict[str, Any]] = {
    "support": {
        "loops": {"fruitless_calls": 3},
        "max_llm_calls_per_turn": 12,
        "max_tokens": 50_000,
        "watch": SUPPORT_WATCH,
    },
    "chat": {"max_tool_calls_per_turn": 10},
    "collect": {"max_tool_calls": 50},
    "research": {"max_tool_calls": 200, "max_tool_calls_per_minute": 30},
    "coding": {"max_steps": 2000, "max_tokens": 20_000_000, "max_cost_usd": "15.00", "watch": CODING_WATCH},
}


def _about(title: str, description: str) -> Meta:
    """The words for a setting, in the editor and in the OpenAPI document."""
    return Meta(title=title, description=description)


class CallRule(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """How to treat one tool or host."""

    role: Annotated[Role | None, _about("Treat as", "Wins over what the agent's code declares.")] = None
    max_calls: Annotated[Count | None, _about("Most calls", "In one session.")] = None
    poll_interval_s: Annotated[Seconds | None, _about("Seconds between polls", "For a poller.")] = None
    poll_limit_s: Annotated[Seconds | None, _about("Seconds of polling", "For a poller.")] = None


class TripActions(Struct, kw_only=True, forbid_unknown_fields=True):
    """What each layer does when it trips. L4 changes no session's state: `pause` makes its calls wait."""

    L1: Annotated[OnTrip, _about("When a loop goes on", "The model gets a hint first, then skipped calls.")] = "stop"
    L2: Annotated[OnTrip, _about("When a quota is used up", "The model may give one closing answer first.")] = "stop"
    L3: Annotated[OnTrip, _about("When the budget is spent", "Raising the limit resumes the session.")] = "stop"
    L4: Annotated[OnTrip, _about("When the tenant is at its cap", "Paused calls wait until there is room.")] = "stop"


class Policy(Struct, kw_only=True, forbid_unknown_fields=True):
    """The limits that make up the layers cannot be null, so no policy drops one. Tool calls include HTTP calls."""

    preset: Annotated[Preset | None, _about("Preset", "Starting values for one kind of agent.")] = None
    mode: Annotated[
        Literal["enforce", "shadow"],
        _about("Mode", "Shadow only records what layers 1 to 3 would refuse. Tenants' caps and orders still hold."),
    ] = "enforce"
    max_steps: Annotated[Count, _about("Steps", "Every model, tool and web call is one step.")] = 500
    max_tokens: Annotated[Count, _about("Tokens", "Input and output of all model calls together.")] = 2_000_000
    max_cost_usd: Annotated[Decimal, _about("Dollars", "What one session may cost.")] = Decimal("5.00")
    max_requests_per_host: Annotated[Count, _about("Requests to one host", "Counted for each host apart.")] = 200
    max_llm_calls: Annotated[Count | None, _about("Model calls", "In the whole session.")] = None
    max_tool_calls: Annotated[Count | None, _about("Tool calls", "In the whole session, web requests too.")] = None
    max_http_calls: Annotated[Count | None, _about("Web requests", "To all hosts together.")] = None
    max_llm_calls_per_turn: Annotated[Count | None, _about("Model calls a turn", "Until the user speaks again.")] = None
    max_tool_calls_per_turn: Annotated[Count | None, _about("Tool calls a turn", "Until the user speaks again.")] = None
    max_tool_calls_per_minute: Annotated[
        Annotated[int, Meta(ge=1, le=600)] | None, _about("Tool calls a minute", "Faster calls wait; none is refused.")
    ] = None
    max_consecutive_calls: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_COUNT)] | None,
        _about("Calls in a row to one tool", "Even if each brings something new."),
    ] = None
    max_duration_s: Annotated[Seconds | None, _about("Session time in seconds", "From its first step.")] = None
    tools: Annotated[dict[Id, CallRule], Meta(max_length=MAX_RULES)] = {}
    hosts: Annotated[dict[Id, CallRule], Meta(max_length=MAX_RULES)] = {}
    loops: LoopSettings = field(default_factory=LoopSettings)
    on_trip: TripActions = field(default_factory=TripActions)
    watch: WatchSettings = field(default_factory=WatchSettings)
    closing_message: Annotated[
        Annotated[str, Meta(min_length=1, max_length=2000)],
        _about("Closing message", "What the end user reads when a session is stopped."),
    ] = "I had to stop before finishing this. Please try again later, or ask a person for help."

    def __post_init__(self) -> None:
        check_amounts(self, "max_cost_usd")
        try:
            hosts = {one_host(host): rule for host, rule in self.hosts.items()}
        except ValueError as error:
            raise ValueError(f"{error} - at `$.hosts`") from None
        if len(hosts) < len(self.hosts):
            raise ValueError("A host is listed twice, in two spellings - at `$.hosts`")
        self.hosts = hosts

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
    observed: bool = False

    @classmethod
    def of(cls, policy: Policy) -> "Limits":
        return cls(policy, policy.max_steps, policy.max_tokens, to_nanos(policy.max_cost_usd))

    def enforces(self, rule: str) -> bool:
        """Shadow mode only records the policy's verdicts; an operator's orders hold even then.

        Nothing can be enforced on a session that is only observed.
        """
        return not self.observed and (self.policy.mode == "enforce" or rule in self.ordered or rule == "wrap_up")
