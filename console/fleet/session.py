"""One session's pages and their live regions."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
from django import forms
from django.conf import settings
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_safe

from agents.config import current_config
from agents.models import Phase, Session, Step
from agents.rules import quotas
from console.accounts.access import Can, Visitor, requires, visible
from console.fleet import attention, heatmaps, timeline
from console.fleet.diagnosis import diagnose
from console.live.regions import region
from console.ui.forms import MAX_ID, FilterForm
from ledger import clock
from ledger.books import read_budgets

STEPS_PER_PAGE = 50
STEPS_IN_FOLD = 20
FAMILY_SHOWN = 100
# The charts of a longer session arrive just after its page, which must not wait for them.
CHARTS_INLINE_STEPS = 2000


class Place(FilterForm):
    session = forms.IntegerField(min_value=1, max_value=MAX_ID)
    before = forms.IntegerField(min_value=1, max_value=MAX_ID)
    first = forms.IntegerField(min_value=1, max_value=MAX_ID)
    last = forms.IntegerField(min_value=1, max_value=MAX_ID)
    name = forms.CharField(strip=False)
    kind = forms.CharField()


def find(user: Visitor, pk: int) -> Any:
    """The session with its limits and its situation, if the user may see it."""
    now_ms = clock.now_ms()
    session = get_object_or_404(
        attention.ranked(visible(user, Session.objects.select_related("tenant")), now_ms), pk=pk
    )
    session.limits = current_config().limits_of(session)
    attention.explain(session, now_ms)
    return session


def _watched(user: Visitor, query: QueryDict) -> Any:
    return find(user, Place(query).chosen.get("session", 0))


@region("session-head", "fleet/session_head.html", gap_s=0.2)
def head(user: Visitor, query: QueryDict) -> dict[str, Any]:
    session = _watched(user, query)
    budgets = read_budgets([session.tenant], current_config().installation, clock.now_ms())[session.tenant_id]
    own = [budget for (_, account), budget in budgets.items() if account == session.tenant_id]
    nearest = max(own, key=lambda budget: budget.spent / budget.cap if budget.cap else 1)
    return {
        "session": session,
        "diagnosis": diagnose(session),
        "quota": max(quotas.counted(session), key=lambda quota: quota.used / quota.limit if quota.limit else 1),
        "order_word": "Order" if session.layer in ("", "operator") else "Verdict",
        "budget": nearest,
        "budget_span": "Today" if nearest is own[0] else "This month",
        # The shared caps' figures are other tenants' spend too, so only the fact is shown.
        "shared_cap": next((b.title for b in budgets.values() if b not in own and b.spent >= b.cap), ""),
    }


@region("session-timeline", "fleet/timeline.html", idle_s=10)
def _timeline(user: Visitor, query: QueryDict) -> dict[str, Any]:
    session = _watched(user, query)
    return {"session": session, **timeline.load(session, Place(query).chosen.get("before"))}


@region("session-charts", "fleet/session_charts.html", gap_s=1.5, idle_s=30)
def _charts(user: Visitor, query: QueryDict) -> dict[str, Any]:
    session = _watched(user, query)
    return {"session": session, **heatmaps.of_session(session)}


@region("session-about", "fleet/session_about.html", gap_s=1, idle_s=10)
def _about(user: Visitor, query: QueryDict) -> dict[str, Any]:
    session = _watched(user, query)
    family = list(_family(session)) if session.parent_id or session.height else []
    labels = [f"{key}={value}" for key, value in session.label_map.items()]
    latest = _step_at(session, session.last_seq).values_list("trace_id", flat=True)
    return {
        "session": session,
        "labels": labels,
        "family": family,
        "family_cut": len(family) > FAMILY_SHOWN,
        "trace_url": settings.TRACE_URL and _trace_url(latest.first()),
    }


def _step_at(session: Session, seq: int) -> QuerySet[Step]:
    """Unordered, `first` would order by id, and PostgreSQL would walk all steps that way for a long session."""
    return Step.objects.filter(session=session, seq=seq).order_by("seq")


def _trace_url(trace_id: str | None) -> str | None:
    return trace_id and settings.TRACE_URL.replace("{trace_id}", quote(trace_id, safe=""))


def _family(session: Session) -> Iterator[tuple[range, Session]]:
    """Its ancestors, itself and its newest sub-agents, each with its depth. One query for each level."""
    line = [session]
    while line[0].parent:
        line.insert(0, line[0].parent)
    yield from ((range(depth), member) for depth, member in enumerate(line[:-1]))
    children, level, room = defaultdict(list), [session], FAMILY_SHOWN
    while room and (parents := [member for member in level if member.height]):
        level = list(Session.objects.filter(parent__in=parents).defer("packed_memory").order_by("-id")[:room])
        room -= len(level)
        for member in level:
            children[member.parent_id].append(member)
    stack = [(len(line) - 1, session)]
    while stack:
        depth, member = stack.pop()
        yield range(depth), member
        stack += [(depth + 1, child) for child in children[member.pk]]


@require_safe
@requires(Can.VIEW_SESSIONS)
def page(request: HttpRequest, pk: int) -> HttpResponse:
    session = get_object_or_404(visible(request.user, Session.objects.all()), pk=pk)
    before = Place(request.GET).chosen.get("before")
    context = {
        "session": session,
        "address": urlencode({"session": pk}),
        "timeline_address": urlencode({"session": pk} | ({"before": before} if before else {})),
        "charts_later": session.last_seq > CHARTS_INLINE_STEPS,
    }
    return render(request, "fleet/session.html", context)


@require_safe
@requires(Can.VIEW_SESSIONS)
def steps(request: HttpRequest, pk: int) -> HttpResponse:
    """Steps one by one: the inside of a folded row, or of a heatmap's cell."""
    session, chosen = find(request.user, pk), Place(request.GET).chosen
    first, last = chosen.get("first", 1), min(chosen.get("last", MAX_ID), session.last_seq)
    in_fold = "HX-Request" in request.headers
    size = STEPS_IN_FOLD if in_fold else STEPS_PER_PAGE
    in_range = Step.objects.filter(session=session, seq__range=(first, last))
    matching = in_range.filter(**{name: chosen[name] for name in ("name", "kind") if name in chosen})
    found = list(timeline.previews(matching)[: size + 1])
    shown = found[:size]
    if shown:
        used = timeline.calls_used(session, shown[0].seq)
        between = in_range.filter(seq__range=(shown[-1].seq, shown[0].seq), phase=Phase.SKIPPED)
        skipped = list(between.values_list("seq", flat=True))
        for step in shown:
            step.used = used - (shown[0].seq - step.seq) + sum(seq > step.seq for seq in skipped)
    context = {"session": session, "steps": shown, "first": first, "last": last, "chosen": chosen}
    context["older"] = found[size].seq if found[size:] else None
    return render(request, "fleet/fold.html" if in_fold else "fleet/steps.html", context)


def _indented(stored: str) -> str:
    """A payload for reading: a lone string as its own text, anything else as indented JSON."""
    if stored.startswith('"'):
        return msgspec.json.decode(stored, type=str)
    return stored and msgspec.json.format(stored, indent=2)


@require_safe
@requires(Can.VIEW_SESSIONS)
def step(request: HttpRequest, pk: int, seq: int) -> HttpResponse:
    session = find(request.user, pk)
    found = _step_at(session, seq).first()
    if found is None:
        raise Http404("This session has no such step, or its steps have aged out.")
    context = {
        "session": session,
        "step": found,
        "title": f"Step {seq:,}: {found.name}",
        "used": timeline.calls_used(session, seq),
        "args": _indented(found.args),
        "result": _indented(found.result),
        "trace_url": _trace_url(found.trace_id),
    }
    return render(request, "fleet/step_dialog.html" if "HX-Request" in request.headers else "fleet/step.html", context)
