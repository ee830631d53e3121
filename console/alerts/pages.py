"""The alerts page, and one alert with what became of its messages."""

from typing import Any
from urllib.parse import urlencode

from django import forms
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from agents.watch import handling
from agents.watch.messages import outcome_of
from agents.watch.models import Alert, Mute, Rule, Severity, Status
from console.accounts.access import Can, Visitor, requires, visible
from console.live.regions import region
from console.ui.forms import MAX_ID, FilterForm
from console.ui.responses import done
from console.ui.words import counted
from ledger import clock
from ledger.clock import HOUR_MS

PAGE_SIZE = 50
MAX_MUTES_SHOWN = 50
UNRESOLVED = (Status.OPEN, Status.ACKNOWLEDGED)

_LOOKUPS = {"severity": "severity", "rule": "rule", "tenant": "tenant__name", "newest": "id__lte"}


class Filters(FilterForm):
    status = forms.ChoiceField(choices=Status.choices)
    q = forms.CharField(max_length=200)
    severity = forms.TypedChoiceField(choices=Severity.choices[::-1], coerce=int)
    rule = forms.ChoiceField(choices=Rule.choices)
    tenant = forms.CharField(max_length=200)
    page = forms.IntegerField(min_value=1, max_value=10**6)
    newest = forms.IntegerField(min_value=1, max_value=MAX_ID)


class MuteForm(forms.Form):
    hours = forms.TypedChoiceField(
        label="For", choices=[(1, "1 hour"), (8, "8 hours"), (24, "1 day"), (168, "1 week")], coerce=int
    )


def _matching(user: Visitor, chosen: dict[str, Any]) -> QuerySet[Alert]:
    alerts = visible(user, Alert.objects.all())
    alerts = alerts.filter(**{lookup: chosen[name] for name, lookup in _LOOKUPS.items() if name in chosen})
    if text := chosen.get("q"):
        alerts = alerts.filter(Q(title__icontains=text) | Q(agent__icontains=text))
    return alerts


@region("alerts", "alerts/list.html", gap_s=2, idle_s=2)
def _listing(user: Visitor, query: QueryDict) -> dict[str, Any]:
    chosen = Filters(query).chosen
    status, page = chosen.get("status", Status.OPEN), chosen.get("page", 1)
    alerts = _matching(user, chosen)
    counts = dict(alerts.filter(status__in=UNRESOLVED).values_list("status").annotate(Count("id")))
    order = ("-id",) if status == Status.RESOLVED else ("-severity", "-id")
    listed = alerts.filter(status=status)
    found = list(listed.select_related("tenant").order_by(*order)[(page - 1) * PAGE_SIZE : page * PAGE_SIZE + 1])
    mutes = visible(user, Mute.objects.filter(until_ms__gt=clock.now_ms()).select_related("tenant"))
    return {
        "alerts": found[:PAGE_SIZE],
        "status": status,
        "tabs": [(value, label, counts.get(value)) for value, label in Status.choices],
        "filtered": bool(chosen.keys() - {"status", "page"}),
        "previous": page - 1,
        "next": page + 1 if found[PAGE_SIZE:] else None,
        # "Resolve all" reaches no alert that came after the person looked.
        "newest": listed.order_by("-id").values_list("id", flat=True).first() if status in counts else None,
        "at_once": min(counts.get(status, 0), handling.MAX_AT_ONCE),
        "mutes": list(mutes.order_by("until_ms")[:MAX_MUTES_SHOWN]),
    }


def _alert(request: HttpRequest, pk: int) -> Alert:
    return get_object_or_404(visible(request.user, Alert.objects.select_related("tenant")), pk=pk)


def _back(request: HttpRequest, text: str) -> HttpResponse:
    return done(request, text, None if "HX-Request" in request.headers else reverse("alerts"))


@require_safe
@requires(Can.VIEW_SESSIONS)
def index(request: HttpRequest) -> HttpResponse:
    filters = Filters(request.GET)
    context = {"filters": filters, "chosen": filters.chosen, "address": urlencode(filters.chosen)}
    return render(request, "alerts/index.html", context)


@require_safe
@requires(Can.VIEW_SESSIONS)
def detail(request: HttpRequest, pk: int) -> HttpResponse:
    alert = _alert(request, pk)
    notices = alert.notice_set.select_related("destination", "delivery", "resolution").order_by("destination__name")
    return render(request, "alerts/detail.html", {"alert": alert, "outcome": outcome_of(alert), "notices": notices})


@require_POST
@requires(Can.MANAGE_ALERTS)
def mark(request: HttpRequest, pk: int, status: str) -> HttpResponse:
    alerts = Alert.objects.filter(pk=_alert(request, pk).pk)
    changed = handling.mark(alerts, Status(status), actor=request.user.get_username())
    return _back(request, f"The alert is {status}." if changed else "That alert was already dealt with.")


@require_POST
@requires(Can.MANAGE_ALERTS)
def resolve_listed(request: HttpRequest) -> HttpResponse:
    filters = Filters(request.GET)
    if not filters.is_valid():
        return HttpResponse("The filters make no sense, so nothing was resolved.", "text/plain", 400)
    alerts = _matching(request.user, filters.chosen).filter(status=filters.chosen.get("status", Status.OPEN))
    resolved = handling.mark(alerts, Status.RESOLVED, actor=request.user.get_username())
    return _back(request, f"Resolved {counted(resolved, 'alert')}.")


@require_http_methods(["GET", "POST"])
@requires(Can.MANAGE_ALERTS)
def mute(request: HttpRequest, pk: int) -> HttpResponse:
    alert, form = _alert(request, pk), MuteForm(request.POST or None, label_suffix="")
    if not form.is_valid():
        return render(request, "alerts/mute.html", {"alert": alert, "form": form})
    handling.mute_like(alert, form.cleaned_data["hours"] * HOUR_MS, actor=request.user.get_username())
    return _back(request, "Alerts like this one are muted.")


@require_POST
@requires(Can.MANAGE_ALERTS)
def unmute(request: HttpRequest, pk: int) -> HttpResponse:
    found = get_object_or_404(visible(request.user, Mute.objects.all()), pk=pk)
    handling.unmute(found, actor=request.user.get_username())
    return _back(request, "Those alerts are sent again.")
