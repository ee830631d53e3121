"""Judges a session by what it has really recorded, with no call in hand."""

from agents.rules import quotas
from agents.rules.decide import session_budgets
from agents.rules.memory import Member, Ruling

# Past its time limit, a session has this long to make its closing call.
CLOSING_GRACE_S = 60


def overruns(member: Member, now_ms: int) -> list[Ruling]:
    """The limits that the session has passed. A quota that is only just reached still allows a closing answer."""
    memory = member.memory
    found = [memory.overdue] if memory.overdue else []
    for quota in quotas.counted(member):
        if quota.used > quota.limit + (memory.closing_calls if quota.whole else 0):
            found.append(Ruling("stop", "L2", quota.rule, quota.reached(), halts=0))
    if (time := quotas.elapsed(member, now_ms)) and time.used >= time.limit + CLOSING_GRACE_S:
        found.append(Ruling("stop", "L2", time.rule, time.reached(), halts=0))
    if member.spent_nanos >= member.limits.max_cost_nanos or member.tokens >= member.limits.max_tokens:
        for budget in session_budgets([member], 0):
            if budget.spent >= budget.cap:
                found.append(Ruling("stop", "L3", budget.rule, budget.used_up(), halts=0))
    return found


def pressure(member: Member) -> tuple[int, str]:
    """The percentage used of the nearest limit, at most 100, and that limit's rule."""
    limits = member.limits
    nearest = max(
        (_percent(member.spent_nanos, limits.max_cost_nanos), "max_cost_usd"),
        (_percent(member.tokens, limits.max_tokens), "max_tokens"),
    )
    for quota in quotas.counted(member):
        if (percent := _percent(quota.used, quota.limit)) > nearest[0]:
            nearest = percent, quota.rule
    return nearest


def _percent(used: int, limit: int) -> int:
    return 100 if used >= limit else 100 * used // limit
