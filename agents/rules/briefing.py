"""A policy as sentences for a system prompt."""

from agents.rules import quotas
from agents.rules.memory import Tally
from agents.rules.policy import Limits
from ledger.money import in_words

_CONDUCT = """\
- If a tool comes back empty, fails or brings nothing new {fruitless} times in a row, stop trying: rewording the same \
request will not help. Say what you found and what you did not, or hand over to a person.
- Never repeat a call that changes something unless you know that it failed.
- On 429, wait as long as you are told, and change nothing about how you identify yourself.
- On 500, 502, 503 or 504, try again at most twice, after a pause.
- On 401 or 403, do not try again: report that access was refused.
- On any other 4xx, the request is wrong: correct it once, or give up on it.
- If a tool's result says that the call was not run or that a limit is near, follow that advice at once."""


def instructions(limits: Limits) -> str:
    policy = limits.policy
    allowed = [f"{quota.limit:,} {quota.unit}" for quota in quotas.counted(Tally(limits))]
    allowed.append(f"{policy.max_requests_per_host:,} requests to any one host")
    for name, rule in (policy.tools | policy.hosts).items():
        if rule.max_calls is not None:
            allowed.append(f"{rule.max_calls:,} calls to {name}")
    if policy.max_tool_calls_per_minute:
        allowed.append(f"{policy.max_tool_calls_per_minute} tool calls a minute")
    if policy.max_consecutive_calls:
        allowed.append(f"{policy.max_consecutive_calls} calls in a row to one tool")
    if policy.max_duration_s:
        allowed.append(f"{policy.max_duration_s:,} seconds")
    allowed.append(f"{limits.max_tokens:,} tokens and {in_words(limits.max_cost_nanos)}")
    return (
        f"You work under limits, and every model or tool call is a step. You have at most {', '.join(allowed)}. "
        f"Plan to finish well inside them.\n{_CONDUCT.format(fruitless=min(3, policy.loops.fruitless_calls))}"
    )
