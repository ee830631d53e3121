"""Spend a minute, or tokens a call, far above what is normal for that tenant or agent."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import msgspec
from django.db.models import Q, QuerySet

from agents.config import Config
from agents.models import Session
from agents.rules.policy import Policy
from agents.watch import usage
from agents.watch.alerts import Finding, by_policy, cause_of, keep_up
from agents.watch.models import Rule
from agents.watch.usage import Normal, Reading, Use
from ledger.clock import MINUTE_MS
from ledger.money import in_words, to_nanos

# With less history than this, nothing is known to be normal.
MIN_NORMAL_HOURS = 3
MIN_NORMAL_CALLS = 100
MIN_RECENT_CALLS = 10
PASSES_MS = 10 * MINUTE_MS


def watch_surges(config: Config, now_ms: int) -> None:
    if reading := usage.read(now_ms):
        keep_up(Rule.SPEND_SURGE, list(_spend_surges(reading, config, now_ms)), now_ms, PASSES_MS)
        keep_up(Rule.TOKEN_SURGE, list(_token_surges(reading, config, now_ms)), now_ms, PASSES_MS)


def _spend_surges(reading: Reading, config: Config, now_ms: int) -> Iterator[Finding]:
    """Each agent against its own normal. If none stands out, the tenant's whole is put down to its top spender."""
    rates = defaultdict[int, Counter[str]](Counter)
    for (tenant_id, agent, _), use in reading.recent.items():
        rates[tenant_id][agent] += use.nanos * MINUTE_MS // max(reading.span_ms, usage.WINDOW_MS)
    whole = defaultdict[int, Normal](Normal)
    for (tenant_id, _), normal in reading.normal.items():
        whole[tenant_id].add(normal)

    def surge(tenant_id: int, agent: str, who: str, rate: int, normal: Normal) -> Iterator[Finding]:
        policy, hours = config.limits_for(agent, tenant_id).policy, normal.hours.bit_count()
        watch = policy.watch
        if watch.spend_surge_severity == "off" or hours < MIN_NORMAL_HOURS:
            return
        usual = max(1, normal.use.nanos // (60 * hours))
        if rate < max(watch.spend_surge_factor * usual, to_nanos(watch.spend_surge_floor_usd)):
            return
        alert = by_policy(policy, Rule.SPEND_SURGE, cause=cause_of("spend", tenant_id, agent), agent=agent)
        alert.tenant_id, alert.nanos = tenant_id, 60 * rate
        alert.title = f"{who} is spending {rate // usual:,} times its normal"
        alert.detail = f"{in_words(rate)} a minute, against a normal {in_words(usual)}."
        alert.stake = f"{in_words(60 * rate)} an hour at this pace."
        yield Finding(alert, targets=_lately(reading, now_ms).filter(tenant_id=tenant_id, agent=agent))

    for tenant_id, by_agent in rates.items():
        found = [
            finding
            for agent, rate in by_agent.items()
            for finding in surge(tenant_id, agent, f"Agent {agent}", rate, reading.normal[tenant_id, agent])
        ]
        top = by_agent.most_common(1)[0][0]
        yield from found or surge(tenant_id, top, f"A tenant, led by {top},", by_agent.total(), whole[tenant_id])


def _token_surges(reading: Reading, config: Config, now_ms: int) -> Iterator[Finding]:
    """Across tenants, since one bad release is one cause. A release is judged apart, so that a canary shows."""
    normals = defaultdict[str, Use](Use)
    for (_, agent), normal in reading.normal.items():
        normals[agent].add(normal.use)
    recent = defaultdict[tuple[str, str], Use](Use)
    tenants = defaultdict[tuple[str, str], set[int]](set)
    for (tenant_id, agent, release), use in reading.recent.items():
        for key in {(agent, release), (agent, "")} if use.calls > 0 else ():
            recent[key].add(use)
            tenants[key].add(tenant_id)

    found = defaultdict[str, dict[str, Finding]](dict)
    for (agent, release), use in recent.items():
        before = normals[agent]
        if use.calls < MIN_RECENT_CALLS or before.calls < MIN_NORMAL_CALLS or before.tokens <= 0:
            continue
        only = min(tenants[agent, release]) if len(tenants[agent, release]) == 1 else None
        policy = config.limits_for(agent, only).policy
        now, usual = use.tokens / use.calls, before.tokens / before.calls
        times = round(now / usual, 1)
        if policy.watch.token_surge_severity == "off" or times < policy.watch.token_surge_factor:
            continue
        alert = by_policy(policy, Rule.TOKEN_SURGE, cause=cause_of("tokens", agent, release), agent=agent)
        alert.tenant_id, alert.nanos = only, use.nanos * 60 * MINUTE_MS // reading.span_ms
        who = f"Release {release} of {agent}" if release else f"Agent {agent}"
        alert.title = f"{who} uses {times:g} times the usual tokens a call"
        alert.detail = f"{now:,.0f} tokens a call over its last {use.calls:,} calls, against a normal {usual:,.0f}."
        alert.stake = f"{in_words(alert.nanos)} an hour at this pace."
        # A tenant's override may have chosen another action, or shadow mode.
        alike = [each for each in tenants[agent, release] if _acts_alike(config.limits_for(agent, each).policy, policy)]
        targets = _lately(reading, now_ms).filter(_labelled(release), agent=agent, tenant_id__in=alike)
        found[agent][release] = Finding(alert, targets=targets)
    for by_release in found.values():
        overall = by_release.pop("", None)
        yield from [overall] if overall and len(by_release) != 1 else by_release.values()


def _acts_alike(one: Policy, other: Policy) -> bool:
    return (one.mode, one.watch.token_surge_action) == (other.mode, other.watch.token_surge_action)


def _lately(reading: Reading, now_ms: int) -> QuerySet[Session]:
    return Session.objects.filter(last_seen_ms__gte=now_ms - reading.span_ms)


def _labelled(release: str) -> Q:
    pairs = [msgspec.json.encode({name: release}).decode()[1:-1] for name in usage.RELEASE_LABELS if release]
    return Q(*(Q(labels__contains=pair) for pair in pairs), _connector=Q.OR)
