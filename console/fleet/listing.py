"""The fleet's list of sessions: its filters, its order and its pages."""

from collections.abc import Callable
from typing import Any

import msgspec
from django import forms
from django.db.models import Count, F, Q, QuerySet, Window, prefetch_related_objects
from django.http import QueryDict

from agents.models import Session, State
from console.accounts.access import Visitor, visible
from console.fleet import attention
from console.ui.forms import MAX_ID, FilterForm
from ledger import clock
from ledger.models import Tenant

PAGE_SIZE = 20
ATTENTION_SHOWN = 12
WORKING_SHOWN = 12
# Counters change at every step and so have no index. Searching or sorting by them reads this many sessions at a time.
HORIZON = 30_000

SORTS = {
    "started": "id",
    "seen": "last_seen_ms",
    "steps": "steps",
    "spent": "spent_nanos",
    "burn": "burn",
    "limit": "pressure",
}
SPANS_HOURS = {"1h": 1, "24h": 24, "7d": 7 * 24, "30d": 30 * 24}

Ranking = Callable[[QuerySet[Session], int], QuerySet[Any]]
# Some rows, and whether more follow.
Stretch = tuple[list[Any], bool]


class Filters(FilterForm):
    q = forms.CharField(label="Search sessions", max_length=200)
    tenant = forms.CharField(max_length=200)
    agent = forms.CharField(max_length=200)
    model = forms.CharField(max_length=200)
    label = forms.CharField(max_length=500)
    state = forms.ChoiceField(
        choices=[
            ("", "Any state"),
            ("attention", "Needs attention"),
            *((each.key, each.label) for each in attention.CONCERNS if each.key not in State.values),
            *State.choices,
        ],
        widget=forms.Select({"class": "optional", "aria-label": "State"}),
    )
    time = forms.ChoiceField(
        choices=[
            ("", "Any time"),
            ("live", "Live now"),
            ("1h", "Last hour"),
            ("24h", "Last 24 hours"),
            ("7d", "Last 7 days"),
            ("30d", "Last 30 days"),
        ],
        widget=forms.Select({"class": "optional", "aria-label": "Time"}),
    )
    hour = forms.IntegerField(min_value=0, max_value=10**14)
    sort = forms.ChoiceField(choices=[(sign + key, key) for key in SORTS for sign in ("", "-")])
    before = forms.IntegerField(min_value=1, max_value=MAX_ID)
    page = forms.IntegerField(min_value=1, max_value=HORIZON)


def label_condition(key: str, value: str | None) -> Q:
    pair = msgspec.json.encode({key: value or ""}).decode()[1:-1]
    wanted = pair.removesuffix('""') if value is None else pair
    return Q(labels__startswith=f"{{{wanted}") | Q(labels__contains=f",{wanted}")


def _indexed(chosen: dict[str, Any]) -> Q:
    where = Q()
    if "tenant" in chosen:
        # Given the id itself, the database knows how rare the tenant is, and does not read every session to find it.
        where &= Q(tenant__in=list(Tenant.objects.filter(name=chosen["tenant"]).values_list("id", flat=True)))
    if "agent" in chosen:
        where &= Q(agent=chosen["agent"])
    if chosen.get("time") == "live":
        where &= Q(active=True)
    if "hour" in chosen:
        where &= Q(created_ms__lt=chosen["hour"] + clock.HOUR_MS)
    return where


def _unindexed(chosen: dict[str, Any], now_ms: int) -> Q:
    where = Q()
    if text := chosen.get("q"):
        where &= (
            Q(key__icontains=text)
            | Q(agent__icontains=text)
            | Q(labels__icontains=text)
            | Q(tenant__in=Tenant.objects.filter(name__icontains=text))
        )
    if "model" in chosen:
        where &= Q(model__icontains=chosen["model"])
    if "label" in chosen:
        key, has_value, value = chosen["label"].partition("=")
        where &= label_condition(key.strip(), value.strip() if has_value else None)
    if chosen.get("state") in State.values:
        where &= Q(state=chosen["state"])
    # By the latest step and not the first, or "Last hour" would hide a loop that has run all night.
    if hours := SPANS_HOURS.get(chosen.get("time", "")):
        where &= Q(last_seen_ms__gte=now_ms - hours * clock.HOUR_MS)
    if "hour" in chosen:
        where &= Q(last_seen_ms__gte=chosen["hour"])
    return where


def _within_horizon(sessions: QuerySet[Session], chosen: dict[str, Any]) -> tuple[QuerySet[Session], int | None]:
    """The newest sessions, all live ones and any with exactly the id sought; and where older ones begin."""
    floor = next(iter(sessions.order_by("-id").values_list("id", flat=True)[HORIZON : HORIZON + 1]), None)
    if floor is None:
        return sessions, None
    within = Q(id__gt=floor)
    if "before" not in chosen:
        within |= Q(active=True, id__lte=floor)
        if "q" in chosen:
            exact = Session.objects.filter(tenant__in=Tenant.objects.all(), key=chosen["q"])
            within |= Q(id__in=list(exact.values_list("id", flat=True)[:PAGE_SIZE]))
    return sessions.filter(within), floor + 1


def _take(sessions: QuerySet[Any], start: int, size: int) -> Stretch:
    found = list(sessions[start : start + size + 1])
    return found[:size], len(found) > size


def load(user: Visitor, query: QueryDict) -> dict[str, Any]:
    """What needs attention comes first, whatever the order of the rest. With no order chosen, what runs is next."""
    now_ms, chosen = clock.now_ms(), Filters(query).chosen
    sessions = visible(user, Session.objects.filter(_indexed(chosen)))
    narrowing, state, sort = _unindexed(chosen, now_ms), chosen.get("state"), chosen.get("sort", "-started")
    column: Any = F(SORTS[sort.lstrip("-")])
    if narrowing:
        # A sum has no index, so the database cannot choose to walk all sessions in order, hoping for early matches.
        column += 0
    order = column.desc() if sort.startswith("-") else column.asc()
    page = chosen.get("page", 1)
    start = (page - 1) * PAGE_SIZE

    def rows(among: QuerySet[Session], shown: list[Any], rank: Ranking, start: int, size: int) -> Stretch:
        # Ids are sorted first, so that only one page of rows is read whole and ranked.
        unseen = attention.unranked(among.filter(narrowing).exclude(pk__in=[each.pk for each in shown]), now_ms)
        ids = unseen.order_by(order, "-id").values("pk")[start : start + size + 1]
        return _take(rank(Session.objects.filter(pk__in=ids), now_ms).order_by(order, "-id"), 0, size)

    flagged = attention.needing_attention(sessions.filter(narrowing), now_ms)
    only_urgent = bool(state) and state not in State.values
    if only_urgent and state != "attention":
        flagged = flagged.filter(rank=attention.RANKS[str(state)])
    worst_first = order if "sort" in chosen else F("spent_nanos").desc()
    flagged = flagged.annotate(total=Window(Count("*"))).order_by("rank", worst_first, "-id")
    working: list[Session] = []
    others: list[Session] = []
    older, more_working = None, False
    if only_urgent:
        urgent, more = _take(flagged, start, PAGE_SIZE)
    else:
        urgent = list(flagged[:ATTENTION_SHOWN])
        rank = attention.ranked if urgent and urgent[0].total > len(urgent) else attention.unranked
        if not state and "sort" not in chosen:
            live = attention.live(sessions, attention.working(now_ms))
            working, more_working = rows(live, urgent, rank, 0, WORKING_SHOWN)
        if "before" in chosen:
            sessions = sessions.filter(id__lt=chosen["before"])
        if narrowing or sort.lstrip("-") != "started":
            sessions, older = _within_horizon(sessions, chosen)
        others, more = rows(sessions, urgent + working, rank, start, PAGE_SIZE)
        if page > 1 or "before" in chosen:
            urgent, working = [], []
    prefetch_related_objects(listed := urgent + working + others, "tenant")
    for session in listed:
        attention.explain(session, now_ms)
    return {
        "urgent": urgent,
        "urgent_total": urgent[0].total if urgent else 0,
        "only_urgent": only_urgent,
        "working": working,
        "more_working": more_working,
        "others": others,
        "sort": sort,
        "previous_page": page - 1,
        "next_page": page + 1 if more else None,
        "older": older,
        "horizon": HORIZON,
    }


def suggestions(user: Visitor) -> dict[str, list[str]]:
    """Values for the filters' drop-downs, from the latest sessions."""
    latest = visible(user, Session.objects.order_by("-id")).values("id")[:500]
    rows = Session.objects.filter(id__in=latest).values_list("agent", "model", "labels").distinct()[:200]
    tenants = visible(user, Tenant.objects.order_by("name"), "pk").values_list("name", flat=True)[:200]
    labels = {f"{key}={value}" for row in rows for key, value in msgspec.json.decode(row[2] or "{}").items()}
    return {
        "tenant": list(tenants),
        "agent": sorted({row[0] for row in rows}),
        "model": sorted({row[1] for row in rows} - {""}),
        "label": sorted(labels)[:100],
    }
