"""What people may change about the watchers, in a policy or beside it. No default halts."""

from decimal import Decimal
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from ledger.money import to_nanos

Severity = Literal["off", "info", "warning", "critical"]
Action = Literal["notify", "wrap_up", "pause", "kill"]

# Weakest first.
ACTIONS: tuple[Action, ...] = ("notify", "wrap_up", "pause", "kill")

SUPPORT_WATCH: dict[str, Any] = {
    "steps_at": 15,
    "tokens_at": 30_000,
    "tokens_action": "wrap_up",
    "cost_at_usd": "5.00",
    "cost_severity": "critical",
    "cost_action": "kill",
}
# Failing tests and a large context are a coding agent's daily work.
CODING_WATCH: dict[str, Any] = {"failures_severity": "info", "context_severity": "info", "token_surge_severity": "info"}

_Threshold = Annotated[int, Meta(ge=1, le=10**12)]
_Percent = Annotated[int, Meta(ge=10, le=100)]
_Factor = Annotated[int, Meta(ge=2, le=1000)]


def _setting(title: str, description: str) -> Meta:
    return Meta(title=title, description=description)


def _severity(rule: str) -> Meta:
    return _setting(f"{rule}: severity", "Decides who is told. Off turns the rule off.")


def _action(rule: str) -> Meta:
    return _setting(f"{rule}: action", "In shadow mode it only notifies.")


def check_amounts(settings: Struct, *names: str) -> None:
    for name in names:
        try:
            to_nanos(getattr(settings, name))
        except ValueError as error:
            raise ValueError(f"{error} - at `$.{name}`") from None


class WatchSettings(Struct, kw_only=True, forbid_unknown_fields=True):
    steps_at: Annotated[_Threshold | None, _setting("Steps: alert at", "With those of sub-agents.")] = None
    steps_severity: Annotated[Severity, _severity("Steps")] = "warning"
    steps_action: Annotated[Action, _action("Steps")] = "notify"

    tokens_at: Annotated[_Threshold | None, _setting("Tokens: alert at", "With those of sub-agents.")] = None
    tokens_severity: Annotated[Severity, _severity("Tokens")] = "warning"
    tokens_action: Annotated[Action, _action("Tokens")] = "notify"

    cost_at_usd: Annotated[Decimal, _setting("Dollars: alert at", "With those of sub-agents. 0 means never.")] = (
        Decimal("0.00")
    )
    cost_severity: Annotated[Severity, _severity("Dollars")] = "warning"
    cost_action: Annotated[Action, _action("Dollars")] = "notify"

    near_limit_percent: Annotated[_Percent, _setting("Near a limit: percent", "Of any of the session's limits.")] = 80
    near_limit_severity: Annotated[Severity, _severity("Near a limit")] = "warning"
    near_limit_action: Annotated[Action, _action("Near a limit")] = "notify"

    trip_severity: Annotated[Severity, _severity("A breaker trips")] = "warning"
    trip_action: Annotated[Action, _action("A breaker trips")] = "notify"
    unstopped_severity: Annotated[
        Severity, _setting("A trip stops nothing: severity", "In shadow mode, or for a session that is only observed.")
    ] = "critical"

    failures_at: Annotated[
        int, Meta(ge=1, le=10), _setting("Failures: alert at", "How many of the last ten calls failed.")
    ] = 5
    failures_severity: Annotated[Severity, _severity("Failures")] = "warning"
    failures_action: Annotated[Action, _action("Failures")] = "notify"

    # Model clients give up on a call after ten minutes, so a living agent is heard from within eleven.
    # After fifteen its hold expires, and the call is no longer open.
    silence_s: Annotated[int, Meta(ge=1, le=840), _setting("Silence: seconds", "With a call open and nothing new.")] = (
        660
    )
    expected_duration_s: Annotated[
        Annotated[int, Meta(ge=1, le=30 * 86_400)] | None,
        _setting("Silence: expected session time in seconds", "Past it, a minute with nothing new is silence."),
    ] = None
    silence_severity: Annotated[Severity, _severity("Silence")] = "warning"
    silence_action: Annotated[Action, _action("Silence")] = "notify"

    cadence_severity: Annotated[Severity, _severity("Machine-regular pace")] = "warning"
    cadence_action: Annotated[Action, _action("Machine-regular pace")] = "notify"

    context_percent: Annotated[_Percent, _setting("Context: percent", "Of the model's context window.")] = 80
    context_severity: Annotated[Severity, _severity("Context")] = "warning"
    context_action: Annotated[Action, _action("Context")] = "notify"

    spend_surge_factor: Annotated[_Factor, _setting("Spend surge: times the normal", "Over three minutes.")] = 10
    # Three minutes at this pace are more than one session's default budget, so one costly job is no surge.
    spend_surge_floor_usd: Annotated[
        Decimal, _setting("Spend surge: least dollars a minute", "Less than this is never a surge.")
    ] = Decimal("2.00")
    spend_surge_severity: Annotated[Severity, _severity("Spend surge")] = "critical"
    spend_surge_action: Annotated[Action, _action("Spend surge")] = "notify"

    token_surge_factor: Annotated[
        _Factor, _setting("Tokens per call: times the normal", "For the agent, or one of its releases.")
    ] = 3
    token_surge_severity: Annotated[Severity, _severity("Tokens per call")] = "warning"
    token_surge_action: Annotated[Action, _action("Tokens per call")] = "notify"

    unpriced_severity: Annotated[Severity, _severity("Unpriced model")] = "warning"
    unpriced_action: Annotated[Action, _action("Unpriced model")] = "notify"

    def __post_init__(self) -> None:
        check_amounts(self, "cost_at_usd", "spend_surge_floor_usd")

    def severity(self, rule: str) -> Severity:
        severity: Severity = getattr(self, f"{rule}_severity")
        return severity

    def action(self, rule: str) -> Action:
        return getattr(self, f"{rule}_action", "notify")


class TenantSettings(Struct, kw_only=True, forbid_unknown_fields=True):
    """The rules about limits that all of a tenant's agents share. They have no action: the limit itself refuses."""

    cap_percent: Annotated[_Percent, _setting("Spending cap nearly used: percent", "Of a daily or monthly cap.")] = 80
    cap_severity: Annotated[Severity, _severity("Spending cap nearly used")] = "warning"
    cap_reached_severity: Annotated[Severity, _severity("Spending cap reached")] = "critical"

    host_percent: Annotated[_Percent, _setting("Requests to a host: percent", "Of its daily limit.")] = 80
    host_severity: Annotated[Severity, _severity("Requests to a host")] = "warning"


class SharedSettings(TenantSettings, kw_only=True):
    """The installation's values for those, and the rule about providers' bills, which name no tenant."""

    provider_gap_usd: Annotated[
        Decimal, _setting("Spend missing from the ledger: least dollars", "By a provider's report of one day.")
    ] = Decimal("1.00")
    provider_gap_severity: Annotated[Severity, _severity("Spend missing from the ledger")] = "warning"

    def __post_init__(self) -> None:
        check_amounts(self, "provider_gap_usd")
        if self.provider_gap_usd < 1:
            raise ValueError("Expected $1 or more, since rounding leaves smaller gaps - at `$.provider_gap_usd`")
