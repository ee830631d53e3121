"""Standing orders: for a tenant, an agent, a label or everything, including sessions that start later."""

from typing import Any
from urllib.parse import urlencode

from django import forms
from django.core.paginator import Paginator
from django.db.models import Count, F, Q, QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_safe

from agents import controls
from agents.models import Action, Session, StandingOrder, State
from console.accounts.access import Can, Visitor, requires, tenant_ids, visible
from console.fleet import attention, listing
from console.fleet.controls import LIMITS, LimitFields, note_field, reason_field
from console.live.regions import region
from console.ui.responses import done
from ledger.models import Tenant

PAGE_SIZE = 50


def affecting(user: Visitor) -> QuerySet[StandingOrder]:
    ids = tenant_ids(user)
    return StandingOrder.objects.filter(Q() if ids is None else Q(tenant=None) | Q(tenant__in=ids))


def _suggested(name: str, placeholder: str) -> forms.CharField:
    widget = forms.TextInput({"list": f"order-{name}", "placeholder": placeholder, "autocomplete": "off"})
    return forms.CharField(required=False, max_length=500 if name == "label" else 200, widget=widget)


class StandingOrderForm(LimitFields):
    action = forms.ChoiceField(
        label="Order",
        choices=[("pause", "Pause"), ("cap", "Cap each session"), ("note", "Send a note"), ("kill", "Kill")],
        initial="pause",
    )
    tenant = _suggested("tenant", "Any")
    agent = _suggested("agent", "Any")
    label = _suggested("label", "version=1.4")
    note = note_field(label="Note for the model", required=False)
    reason = reason_field()

    def __init__(self, user: Visitor, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.user = user

    def clean_tenant(self) -> Tenant | None:
        name = self.cleaned_data["tenant"]
        if not name and tenant_ids(self.user) is None:
            return None
        tenant = visible(self.user, Tenant.objects.filter(name=name), "pk").first()
        if tenant is None:
            raise forms.ValidationError(f"There is no tenant named “{name}”." if name else "Name one of your tenants.")
        return tenant

    def clean_label(self) -> tuple[str, str]:
        text = self.cleaned_data["label"]
        key, equals, value = text.partition("=")
        if text and not (equals and key.strip()):
            raise forms.ValidationError("Write a label as name=value.")
        return key.strip(), value.strip()

    def clean(self) -> None:
        given = self.cleaned_data
        if not self.errors and given["action"] == Action.CAP and all(given[name] is None for name in LIMITS):
            self.add_error("max_cost_nanos", "Enter at least one limit.")
        if not self.errors and given["action"] == Action.NOTE and not given["note"]:
            self.add_error("note", "Write the note.")

    def order(self) -> StandingOrder:
        given = self.cleaned_data
        terms = {Action.CAP: tuple(LIMITS), Action.NOTE: ("note",)}.get(given["action"], ())
        return StandingOrder(
            label_key=given["label"][0],
            label_value=given["label"][1],
            author=self.user.get_username(),
            **{name: given[name] for name in ("action", "tenant", "agent", "reason", *terms)},
        )


class LiftForm(forms.Form):
    reason = reason_field()


def _covered_by(order: StandingOrder) -> Q:
    where = Q(active=True, observed=False)
    if order.tenant_id:
        where &= Q(tenant=order.tenant_id)
    if order.agent:
        where &= Q(agent=order.agent)
    if order.label_key:
        where &= listing.label_condition(order.label_key, order.label_value)
    return where


def _live_sessions_under(order: StandingOrder) -> int:
    return Session.objects.filter(_covered_by(order)).exclude(state__in=(State.KILLED, State.FINISHED)).count()


@region("standing-orders", "fleet/order_list.html", gap_s=1)
def _list(user: Visitor, query: QueryDict) -> dict[str, Any]:
    orders = affecting(user).select_related("tenant").order_by(F("lifted_ms").desc(nulls_first=True), "-id")
    page: Any = Paginator(orders, PAGE_SIZE).get_page(query.get("page"))
    tallies = {}
    for order in page:
        if not order.lifted_ms:
            # A session hears of an order in the reply to its next request.
            sent = _covered_by(order) & (~Q(state=State.FINISHED) | Q(last_seen_ms__gte=order.created_ms))
            sent &= ~Q(state=State.KILLED) | Q(ordered_ms__gte=order.created_ms)
            tallies[f"sent_{order.pk}"] = Count("pk", filter=sent)
            tallies[f"seen_{order.pk}"] = Count("pk", filter=sent & Q(last_seen_ms__gte=order.created_ms))
    counts = attention.live(visible(user, Session.objects.all())).aggregate(**tallies)
    for order in page:
        order.scope = controls.describe_scope(order)
        order.sent, order.seen = counts.get(f"sent_{order.pk}"), counts.get(f"seen_{order.pk}")
    return {"page": page}


@require_safe
@requires(Can.VIEW_SESSIONS)
def index(request: HttpRequest) -> HttpResponse:
    return render(request, "fleet/orders.html", {"address": urlencode({"page": request.GET.get("page", "1")})})


@require_http_methods(["GET", "POST"])
@requires(Can.CONTROL)
def place(request: HttpRequest) -> HttpResponse:
    form = StandingOrderForm(request.user, request.POST or None, initial=request.GET.dict())
    if not form.is_valid():
        return render(request, "fleet/order_form.html", {"form": form, "lists": listing.suggestions(request.user)})
    order = form.order()
    scope = controls.describe_scope(order)
    if "confirmed" not in request.POST:
        context = {"form": form, "order": order, "scope": scope, "reach": _live_sessions_under(order)}
        return render(request, "fleet/order_confirm.html", context)
    controls.place_standing_order(order)
    return done(request, f"The standing order on {scope} is in force.", reverse("orders"))


@require_http_methods(["GET", "POST"])
@requires(Can.CONTROL)
def lift(request: HttpRequest, pk: int) -> HttpResponse:
    order = get_object_or_404(visible(request.user, StandingOrder.objects.all()), pk=pk)
    form, scope = LiftForm(request.POST if request.method == "POST" else None), controls.describe_scope(order)
    if not form.is_valid():
        return render(request, "fleet/order_lift.html", {"form": form, "order": order, "scope": scope})
    controls.lift_standing_order(order, actor=request.user.get_username(), reason=form.cleaned_data["reason"])
    return done(request, f"Lifted the standing order on {scope}.", reverse("orders"))
