"""The fleet page, the fleet's heatmap, and connecting an agent."""

from typing import Any
from urllib.parse import urlencode

from django.conf import settings
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.views.decorators.http import require_POST, require_safe

from agents import keys
from agents.config import current_config
from agents.models import KeyRole, Session
from console.accounts.access import Can, Visitor, requires, tenant_ids, visible
from console.fleet import attention, heatmaps, listing, pulse
from console.fleet.session import Place
from console.live.regions import region
from ledger import clock
from ledger.errors import Refused
from ledger.models import Tenant

EXAMPLE = """import brakeline

client = brakeline.Client()
with client.session("hello"{tenant}, agent="my-agent") as session:
    with session.step("tool", "search", args={{"query": "refunds"}}) as step:
        step.record(result=["Refunds take five days."])"""

region("fleet-pulse", "fleet/pulse.html", gap_s=1)(pulse.load)
region("fleet-sessions", "fleet/sessions.html", gap_s=0.15)(listing.load)


@region("attention-count", "fleet/attention_count.html", gap_s=1)
def _attention_count(user: Visitor, query: QueryDict) -> dict[str, Any]:
    return {"count": attention.needing_attention(visible(user, Session.objects.all()), clock.now_ms()).count()}


@region("fleet-heatmap", "fleet/heatmap.html", gap_s=5, idle_s=60)
def _heatmap(user: Visitor, query: QueryDict) -> dict[str, Any]:
    return {"heatmap": heatmaps.of_fleet(user)}


@region("first-step", "fleet/first_step.html", gap_s=0.2)
def _first_step(user: Visitor, query: QueryDict) -> dict[str, Any]:
    later = Session.objects.filter(id__gte=Place(query).chosen.get("first", 1)).order_by("id")
    return {"session": visible(user, later).first()}


@require_safe
@requires(Can.VIEW_SESSIONS)
def fleet(request: HttpRequest) -> HttpResponse:
    if not visible(request.user, Session.objects.all()).exists():
        return connect(request)
    filters = listing.Filters(request.GET)
    context = {
        "filters": filters,
        "chosen": filters.chosen,
        "address": urlencode(sorted(filters.chosen.items())),
        "scope": urlencode(
            {name: value for name, value in filters.chosen.items() if name in ("tenant", "agent", "label")}
        ),
        "inputs": [(name, filters.chosen.get(name, "")) for name in ("tenant", "agent", "model", "label")],
        "lists": listing.suggestions(request.user),
    }
    return render(request, "fleet/fleet.html", context)


@require_safe
@requires(Can.VIEW_SESSIONS)
def repeats(request: HttpRequest) -> HttpResponse:
    return render(request, "fleet/repeats.html")


def _setup(request: HttpRequest, key: str = "") -> dict[str, Any]:
    url = settings.PUBLIC_URL or request.build_absolute_uri("/").rstrip("/")
    return {"key": key, "environment": f"export BRAKELINE_URL={url}\nexport BRAKELINE_API_KEY={key or '<your key>'}"}


def _own_tenant(user: Visitor) -> Tenant | None:
    return None if tenant_ids(user) is None else visible(user, Tenant.objects.order_by("name"), "pk")[:1].get()


@require_safe
@requires(Can.VIEW_SESSIONS)
def connect(request: HttpRequest) -> HttpResponse:
    newest = visible(request.user, Session.objects.order_by("-id")).values_list("id", flat=True).first()
    context = {"is_first": newest is None, "address": urlencode({"first": (newest or 0) + 1}), **_setup(request)}
    context["limits"] = current_config().limits_for("my-agent", None)
    context["example"] = EXAMPLE.format(tenant=', tenant="my-team"' if tenant_ids(request.user) is None else "")
    return render(request, "fleet/connect.html", context)


@require_POST
@requires(Can.ADMINISTER)
def first_key(request: HttpRequest) -> HttpResponse:
    if tenant_ids(request.user) == frozenset():
        raise Refused("Your account has no tenant to make a key for.", status=403)
    key = keys.create_key(KeyRole.AGENT, _own_tenant(request.user), "Quick start", request.user.get_username())
    return render(request, "fleet/connect_key.html", _setup(request, key))
