"""The figures above the fleet."""

from typing import Any

from django.db.models import Count, Q, Sum
from django.http import QueryDict

from agents.models import Event, EventKind, Session
from console.accounts.access import Visitor, visible
from console.fleet import attention
from ledger import clock
from ledger.models import Counter, Tenant

TENANTS_SHOWN = 3


def _tenant_budgets(user: Visitor, now_ms: int) -> tuple[int, list[dict[str, Any]]]:
    """What the tenants have spent in their own days, and those that are nearest to a cap."""
    # Somewhere it is still yesterday, and somewhere already tomorrow.
    around = [clock.periods(now_ms + hours * clock.HOUR_MS, "UTC") for hours in (-12, 0, 14)]
    counters = visible(user, Counter.objects.filter(account__gt=0), "account")
    counters = counters.filter(period__in={period for each in around for period in (each.day, each.month)})
    amounts = {row[:2]: row[2:] for row in counters.values_list("account", "period", "spent_nanos", "held_nanos")}
    today_nanos, nearest = 0, []
    for tenant in Tenant.objects.filter(pk__in=counters.values("account")):
        local = clock.periods(now_ms, tenant.timezone)
        today_nanos += amounts.get((tenant.pk, local.day), (0, 0))[0]
        uses: list[dict[str, Any]] = []
        for period, span, cap in zip(
            (local.day, local.month), ("today", "this month"), tenant.caps_nanos(now_ms), strict=True
        ):
            spent, held = amounts.get((tenant.pk, period), (0, 0))
            if cap is not None:
                percent = 100 * spent // cap if cap else 100
                uses.append(
                    {"tenant": tenant, "span": span, "spent": spent, "held": held, "cap": cap, "percent": percent}
                )
        nearest.append(max(uses, key=lambda use: use["percent"]))
    return today_nanos, sorted(nearest, key=lambda use: (-use["percent"], -use["spent"]))[:TENANTS_SHOWN]


def load(user: Visitor, query: QueryDict) -> dict[str, Any]:
    now_ms, sessions = clock.now_ms(), visible(user, Session.objects.all())
    live = attention.live(sessions).aggregate(
        running=Count("pk", filter=attention.working(now_ms)),
        in_flight=Sum("open_calls"),
        burn=Sum(attention.burn(now_ms)),
    )
    ranks = dict(attention.needing_attention(sessions, now_ms).values_list("rank").annotate(Count("pk")))
    # A tenant's cap refuses calls without changing any session's state.
    trips = Event.objects.filter(Q(kind=EventKind.TRIP) | Q(kind=EventKind.REFUSAL, layer="L4"))
    trips = visible(user, trips.filter(at_ms__gte=now_ms - 24 * clock.HOUR_MS))
    by_layer = dict(trips.values_list("layer").annotate(Count("pk")))
    today_nanos, tenants = _tenant_budgets(user, now_ms)
    burn = live["burn"] or 0
    return {
        "attention": sum(ranks.values()),
        "concerns": ", ".join(f"{ranks[rank]:,} {attention.CONCERNS[rank].label.lower()}" for rank in sorted(ranks)),
        "running": live["running"],
        "in_flight": live["in_flight"] or 0,
        "rate": attention.rate_in_words(burn),
        "hourly_rate": attention.rate_in_words(burn * 60),
        "today_nanos": today_nanos,
        "trips": [(layer, name, by_layer.get(layer, 0)) for layer, name in attention.LAYERS.items()],
        "tenants": tenants,
    }
