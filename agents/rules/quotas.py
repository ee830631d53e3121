"""L2: how many calls a session may make, and how a run that reaches a quota winds down."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from agents.rules.memory import GAPS_KEPT, Member, Memory, Ruling, count_name
from brakeline.wire import Kind
from ledger.clock import MINUTE_MS

MAX_SKIPS = 5
_ANSWER_NOW = "Answer now with what you have."


class Quota(Struct, frozen=True, gc=False):
    """`rule` is the policy's name for the limit. A `whole` quota ends the run; the others refuse only their calls."""

    rule: str
    used: int
    limit: int
    unit: str
    whole: bool = False

    def reached(self, whose: str = "This session") -> str:
        return f"{whose} has used {self.used:,} of its {self.limit:,} {self.unit}."


def counted(member: Member, kind: Kind | None = None, name: str = "") -> Iterator[Quota]:
    """The quotas that bear on one call, or with no `kind`, all that the session has drawn on."""
    policy, memory = member.limits.policy, member.memory
    yield Quota("max_steps", member.steps, member.limits.max_steps, "steps", True)
    if policy.max_llm_calls is not None:
        yield Quota("max_llm_calls", memory.llm_calls, policy.max_llm_calls, "model calls", True)
    if (limit := policy.max_llm_calls_per_turn) is not None:
        yield Quota("max_llm_calls_per_turn", memory.turn_llm_calls, limit, "model calls for this turn", True)
    if kind == "llm":
        return
    if policy.max_tool_calls is not None:
        yield Quota("max_tool_calls", memory.tool_calls, policy.max_tool_calls, "tool calls")
    if (limit := policy.max_tool_calls_per_turn) is not None:
        yield Quota("max_tool_calls_per_turn", memory.turn_tool_calls, limit, "tool calls for this turn")
    if kind != "tool":
        if policy.max_http_calls is not None:
            yield Quota("max_http_calls", memory.http_calls, policy.max_http_calls, "HTTP requests")
        for host in (name,) if kind else memory.calls_by_host:
            rule = policy.hosts.get(host)
            limit = rule.max_calls if rule and rule.max_calls is not None else policy.max_requests_per_host
            yield Quota("max_requests_per_host", memory.calls_by_host.get(host, 0), limit, f"requests to {host}")
    if kind != "http" and policy.tools:
        for tool in (name,) if kind else memory.calls_by_tool:
            if (rule := policy.tools.get(tool)) and rule.max_calls is not None:
                yield Quota("max_calls", memory.calls_by_tool.get(tool, 0), rule.max_calls, f"calls to {tool}")


def elapsed(member: Member, now_ms: int | None) -> Quota | None:
    limit = member.limits.policy.max_duration_s
    if limit is None or now_ms is None:
        return None
    return Quota("max_duration_s", (now_ms - member.created_ms) // 1000, limit, "seconds", True)


def judge(lineage: Sequence[Member], kind: Kind, name: str, now_ms: int | None) -> list[tuple[Ruling, Member]]:
    """What L2 says about a call, with the session whose limit says it. Changes nothing."""
    caller = lineage[0]
    rulings = []
    for member in lineage:
        whose = "This session" if member is caller else f"Its parent session {member.key}"
        if member.wrap_up:
            rulings.append((_wind_down(caller, kind, "wrap_up", member.wrap_up, whole=True), member))
        if (time := elapsed(member, now_ms)) and time.used >= time.limit:
            rulings.append((_wind_down(caller, kind, time.rule, time.reached(whose), whole=True), member))
        for quota in counted(member, kind, name):
            if quota.used >= quota.limit:
                rulings.append((_wind_down(caller, kind, quota.rule, quota.reached(whose), quota.whole), member))
            elif quota.limit - quota.used <= 2 and (kind == "llm" or "llm" not in quota.rule):
                rulings.append((_countdown(quota), member))
        if kind != "llm" and (pace := _pace(member, now_ms)):
            rulings.append((pace, member))
    limit, memory = caller.limits.policy.max_consecutive_calls, caller.memory
    if limit and kind != "llm" and memory.streak_name == name and memory.streak >= limit:
        reached = f"{name} has been called {memory.streak} times in a row, which is the limit."
        rulings.append((_wind_down(caller, kind, "max_consecutive_calls", reached, whole=False), caller))
    return rulings


def _wind_down(caller: Member, kind: Kind, rule: str, reached: str, whole: bool) -> Ruling:
    """Skip tools, let the model read what was paid for and answer once, then stop.

    A stop halts the caller alone, even at an ancestor's quota, so that the ancestor can still give its own answer.
    """
    memory = caller.memory
    if not (whole and memory.closed):
        if kind != "llm" and memory.quota_skips < MAX_SKIPS:
            return Ruling("skip", "L2", rule, f"{reached} {_ANSWER_NOW if whole else 'Go on without this call.'}")
        if kind == "llm" and memory.results_unread and caller.steps:
            return Ruling("allow", "L2", rule, f"{reached} No further call will run. {_ANSWER_NOW}", closing=True)
    return Ruling("stop", "L2", rule, reached, halts=0)


def _countdown(quota: Quota) -> Ruling:
    left = quota.limit - quota.used - 1
    remain = "1 remains" if left else "0 remain"
    return Ruling("allow", "L2", quota.rule, f"Of {quota.limit:,} {quota.unit}, {remain} after this one.")


def _pace(member: Member, now_ms: int | None) -> Ruling | None:
    limit, times = member.limits.policy.max_tool_calls_per_minute, member.memory.paced_ms
    if not limit or now_ms is None or len(times) < limit:
        return None
    wait_ms = times[-limit] + MINUTE_MS - now_ms
    # A wait of over a minute means that the clock stepped back.
    if not 0 < wait_ms <= MINUTE_MS:
        return None
    return Ruling("wait", "L2", "max_tool_calls_per_minute", f"The limit is {limit} tool calls a minute.", wait_ms)


def count(lineage: Sequence[Member], kind: Kind, name: str, now_ms: int | None) -> None:
    """Count a call that runs against the session and each of its ancestors."""
    for member in lineage:
        memory = member.memory
        member.steps += 1
        if kind == "llm":
            memory.llm_calls += 1
            memory.turn_llm_calls += 1
            continue
        memory.tool_calls += 1
        memory.turn_tool_calls += 1
        memory.http_calls += kind == "http"
        count_name(memory.calls_by_host if kind == "http" else memory.calls_by_tool, name)
        if now_ms is not None and (limit := member.limits.policy.max_tool_calls_per_minute):
            memory.paced_ms = [*memory.paced_ms, now_ms][-limit:]
    memory = lineage[0].memory
    memory.results_unread = kind != "llm"
    if kind != "llm":
        memory.streak = memory.streak + 1 if memory.streak_name == name else 1
        memory.streak_name = name
        if now_ms is not None:
            if memory.last_tool_ms:
                memory.gaps_ms.append(max(0, now_ms - memory.last_tool_ms))
                del memory.gaps_ms[:-GAPS_KEPT]
            memory.last_tool_ms = now_ms


def inherit(ancestor: Memory, descendant: Memory) -> None:
    """Count a session's earlier calls against an ancestor that it has only now named."""
    ancestor.llm_calls += descendant.llm_calls
    ancestor.tool_calls += descendant.tool_calls
    ancestor.http_calls += descendant.http_calls
    ancestor.closing_calls += descendant.closing_calls
    for name, calls in descendant.calls_by_tool.items():
        count_name(ancestor.calls_by_tool, name, calls)
    for name, calls in descendant.calls_by_host.items():
        count_name(ancestor.calls_by_host, name, calls)
