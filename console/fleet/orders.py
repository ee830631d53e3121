"""Standing orders: for a tenant, an agent, a label or everything, including sessions that start later."""

from typing import Any

from django import forms
from django.core.paginator import Paginator
from django.db.models import F, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from agents import controls
from agents.models import Action, Session, StandingOrder, State
from console.accounts.access import Can, Visitor, requires, tenant_ids, visible
from console.fleet import listing
from console.fleet.controls import LIMITS, LimitFields, note_field, reason_field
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


def _live_sessions_under(order: StandingOrder) -> int:
    sessions = Session.objects.filter(active=True).exclude(state__in=(State.KILLED, State.FINISHED))
    if order.tenant:
        sessions = sessions.filter(tenant=order.tenant)
    if order.agent:
        sessions = sessions.filter(agent=order.agent)
    if order.label_key:
        sessions = sessions.filter(listing.label_condition(order.label_key, order.label_value))
    return sessions.count()


@require_safe
@requires(Can.VIEW_SESSIONS)
def index(request: HttpRequest) -> HttpResponse:
    orders = affecting(request.user).select_related("tenant").order_by(F("lifted_ms").desc(nulls_first=True), "-id")
    page = Paginator(orders, PAGE_SIZE).get_page(request.GET.get("page"))
    rows = [(order, controls.describe_scope(order)) for order in page]
    return render(request, "fleet/orders.html", {"page": page, "rows": rows})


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


@require_POST
@requires(Can.CONTROL)
def lift(request: HttpRequest, pk: int) -> HttpResponse:
    order = get_object_or_404(visible(request.user, StandingOrder.objects.all()), pk=pk)
    controls.lift_standing_order(order, actor=request.user.get_username())
    return done(request, f"Lifted the standing order on {controls.describe_scope(order)}.", reverse("orders"))
