"""The agents page: each agent's policy, its last day, and gaps in how it is connected."""

from collections import Counter, defaultdict
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count, Max, OuterRef, Q, Subquery, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from agents.config import current_config
from agents.models import Phase, PolicyVersion, Session, State, Step
from console.accounts.access import Can, requires, visible
from console.fleet import attention
from ledger import clock
from ledger.models import Basis, Rollup

PAGE_SIZE = 50
SESSIONS_SAMPLED = 5
STEPS_SAMPLED = 100


def _habits(agent_of: dict[int, str]) -> dict[str, Counter[str]]:
    """How each agent behaved in the first steps of its latest sessions."""
    ended = Q(kind="llm", ran=True, error=False, phase__in=(Phase.DONE, Phase.EXPIRED))
    counts = {
        "calls": Count("seq"),
        "asked": Count("seq", filter=Q(checked=True)),
        "model_calls": Count("seq", filter=ended),
        "unreported": Count("seq", filter=ended & Q(basis=Basis.ESTIMATED)),
    }
    habits: dict[str, Counter[str]] = defaultdict(Counter)
    steps = Step.objects.filter(session__in=agent_of, seq__lte=STEPS_SAMPLED)
    for row in steps.values("session_id").annotate(**counts).values_list("session_id", *counts):
        habits[agent_of[row[0]]].update(dict(zip(counts, row[1:], strict=True)))
    return habits


def _by_agent(rows: Any) -> dict[str, Any]:
    return {row["agent"]: row for row in rows}


@require_safe
@requires(Can.VIEW_SESSIONS)
def index(request: HttpRequest) -> HttpResponse:
    sessions = visible(request.user, Session.objects.all())
    every_agent = list(sessions.values_list("agent").annotate(Max("id")).order_by("agent"))
    page = Paginator(every_agent, PAGE_SIZE).get_page(request.GET.get("page"))
    newest_ids = dict(page)

    own = sessions.filter(agent=OuterRef("agent")).order_by("-id").values("id")
    earlier = {f"earlier_{n}": Subquery(own[n : n + 1]) for n in range(1, SESSIONS_SAMPLED)}
    newest = _by_agent(sessions.filter(id__in=newest_ids.values()).values("id", "agent", "last_seen_ms", **earlier))
    habits = _habits({row[name]: agent for agent, row in newest.items() for name in ("id", *earlier) if row[name]})
    running = attention.live(sessions).values("agent")
    running_now = _by_agent(
        running.annotate(count=Count("id", filter=Q(state=State.RUNNING)), seen=Max("last_seen_ms"))
    )
    rollups = visible(request.user, Rollup.objects.filter(hour_ms__gt=clock.now_ms() - 24 * clock.HOUR_MS))
    day = _by_agent(
        rollups.values("agent").annotate(total=Sum("calls"), nanos=Sum("cost_nanos"), fruitless=Sum("fruitless_calls"))
    )
    stated = set(PolicyVersion.objects.filter(current=True, tenant=None).values_list("agent", flat=True))
    config = current_config()
    rows = [
        {
            "name": agent,
            "limits": config.limits_for(agent, None),
            "has_policy": agent in stated,
            "running": running_now.get(agent, {}).get("count", 0),
            "seen_ms": max(row["last_seen_ms"], running_now.get(agent, {}).get("seen", 0)),
            "day": day.get(agent),
            "sampled": habits[agent]["calls"],
            "never_asks": habits[agent]["calls"] and not habits[agent]["asked"],
            "no_usage": 2 * habits[agent]["unreported"] > habits[agent]["model_calls"],
        }
        for agent, row in sorted(newest.items())
    ]
    return render(request, "fleet/agents.html", {"page": page, "rows": rows})
