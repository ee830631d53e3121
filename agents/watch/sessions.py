"""The rules that read one session's counters. They run on every changed session, so they word only what is new."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from agents.config import Config
from agents.models import Session
from agents.rules import quotas
from agents.rules.cadence import steady_pace_ms
from agents.rules.memory import GAPS_KEPT, OUTCOMES_KEPT
from agents.watch import caps
from agents.watch.alerts import Finding, about_session, cause_of, raise_alerts, raised
from agents.watch.models import Rule
from ledger.money import in_words, to_nanos

# A smaller quota, such as one e-mail a session, is meant to be used up.
MIN_WATCHED_QUOTA = 5
# No model has a smaller context window.
_MIN_WINDOW_TOKENS = 2000

# A rule, what tells this cause from the session's others under that rule, and a figure for the wording.
Sign = tuple[Rule, Any, int]

_nanos = lru_cache(maxsize=256)(to_nanos)


def watch_sessions(sessions: list[Session], config: Config, now_ms: int, **_: Any) -> None:
    signs = {
        cause_of(session.id, sign[0].value, sign[1]): (session, sign)
        for session in sessions
        for sign in _signs(session, config, now_ms)
        if session.limits.policy.watch.severity(sign[0]) != "off"
    }
    known = raised(signs)
    findings = [_finding(cause, *found) for cause, found in signs.items() if cause not in known]
    raise_alerts(findings + caps.findings_for({session.tenant_id for session in sessions}, config, now_ms), now_ms)


def _signs(session: Session, config: Config, now_ms: int) -> Iterator[Sign]:
    if session.state == "killed" or not session.steps:
        return
    limits = session.limits
    watch = limits.policy.watch
    if watch.steps_at and session.steps >= watch.steps_at:
        yield Rule.STEPS, watch.steps_at, session.steps
    # The gate refuses the call that would pass a limit, so a threshold at the limit is met by that refusal.
    if (tokens := watch.tokens_at) and (
        session.tokens >= tokens or (session.rule == "max_tokens" and tokens == limits.max_tokens)
    ):
        yield Rule.TOKENS, tokens, session.tokens
    if watch.cost_at_usd:
        nanos = _nanos(watch.cost_at_usd)
        if session.spent_nanos >= nanos or (session.rule == "max_cost_usd" and nanos == limits.max_cost_nanos):
            yield Rule.COST, nanos, session.spent_nanos
    memory = session.memory
    if memory.failures and (failures := memory.failures.bit_count()) >= watch.failures_at:
        yield Rule.FAILURES, None, failures
    if gap_ms := steady_pace_ms(memory.gaps_ms):
        yield Rule.CADENCE, None, gap_ms
    if session.state != "running":
        return
    if session.pressure >= watch.near_limit_percent or limits.policy.max_duration_s:
        for quota in _limits(session, now_ms):
            # Past a limit that is enforced, the trip is the news.
            if quota.used > quota.limit and limits.enforces(quota.rule):
                continue
            if quota.limit >= MIN_WATCHED_QUOTA and 100 * quota.used >= watch.near_limit_percent * quota.limit:
                yield Rule.NEAR_LIMIT, (quota.unit, quota.limit), quota.used
    if 100 * session.context_tokens >= watch.context_percent * _MIN_WINDOW_TOKENS:
        window = config.prices.context_window(session.model, None)
        if window and 100 * session.context_tokens >= watch.context_percent * window:
            yield Rule.CONTEXT, window, session.context_tokens


def _limits(session: Session, now_ms: int) -> Iterator[quotas.Quota]:
    yield quotas.Quota("max_cost_usd", session.spent_nanos, session.limits.max_cost_nanos, "nanos")
    yield quotas.Quota("max_tokens", session.tokens, session.limits.max_tokens, "tokens")
    yield from quotas.counted(session)
    if time := quotas.elapsed(session, now_ms):
        yield time


def _finding(cause: str, session: Session, sign: Sign) -> Finding:
    rule, mark, figure = sign
    match rule:
        case Rule.STEPS | Rule.TOKENS:
            title, detail = f"reached its threshold of {mark:,} {rule}", f"It has used {figure:,} {rule}."
        case Rule.COST:
            title, detail = f"reached its threshold of {in_words(mark)}", f"It has spent {in_words(figure)}."
        case Rule.FAILURES:
            title = "keeps failing"
            detail = f"{figure} of its last {OUTCOMES_KEPT} calls failed. It last called {session.last_name}."
        case Rule.CADENCE:
            title = "is calling at a machine's pace"
            detail = (
                f"Its last {GAPS_KEPT} calls came {figure / 1000:,.3g} s apart, with almost no spread. "
                f"It last called {session.memory.streak_name}."
            )
        case Rule.CONTEXT:
            title = f"has filled {100 * figure // mark}% of its context"
            detail = f"Its last call sent {figure:,} tokens, and {session.model} takes {mark:,}."
        case _:
            unit, limit = mark
            whole = f"{in_words(limit)} budget" if unit == "nanos" else f"{limit:,} {unit}"
            title = f"has used {100 * figure // limit}% of its {whole}"
            detail = f"It is at {in_words(figure) if unit == 'nanos' else f'{figure:,}'} as of step {session.steps:,}."
    return about_session(session, rule, cause, f"Session {session.key} {title}", detail)
