"""The destinations page. An address holds tokens, so once saved it is never shown."""

import re
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from agents.watch import destinations
from agents.watch.models import Delivery, Destination, Severity
from console.accounts.access import Can, requires
from console.ui.responses import done
from ledger.errors import Refused
from ledger.models import Tenant

RECENT_DELIVERIES = 20
MAX_TENANTS = 500
_PLAIN_FIELDS = ("name", "min_severity", "wants_resolutions")

_admins = requires(Can.ADMINISTER, everywhere=True)


class DestinationForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="Such as On-call, or the channel's name.")
    kind = forms.ChoiceField(
        choices=[("apprise", "Slack, e-mail, PagerDuty or another service"), ("webhook", "Signed webhook")]
    )
    url = forms.CharField(
        label="Address",
        max_length=4000,
        widget=forms.TextInput({"autocomplete": "off", "spellcheck": "false"}),
        help_text="It is stored encrypted and never shown again.",
    )
    min_severity = forms.TypedChoiceField(
        label="Gets",
        coerce=int,
        initial=Severity.WARNING.value,
        choices=[
            (Severity.CRITICAL.value, "Critical alerts only"),
            (Severity.WARNING.value, "Warnings and critical alerts"),
            (Severity.INFO.value, "Every alert"),
        ],
    )
    wants_resolutions = forms.BooleanField(
        label="Tell it when an alert is resolved",
        required=False,
        initial=True,
        help_text="At an on-call service such as PagerDuty, that closes the incident.",
    )
    tenants = forms.CharField(
        required=False,
        max_length=200 * MAX_TENANTS,
        widget=forms.Textarea({"rows": 3}),
        help_text="One name a line. Leave empty for every tenant and the installation's own alerts.",
    )

    def __init__(self, data: QueryDict | None, stored: Destination | None) -> None:
        super().__init__(data, label_suffix="")
        if stored:
            del self.fields["kind"]
            self.fields["url"].required = False
            self.fields["url"].help_text = f"Leave empty to keep its address ({stored.service})."
            names = "\n".join(stored.tenants.order_by("name").values_list("name", flat=True))
            self.initial = {name: getattr(stored, name) for name in _PLAIN_FIELDS} | {"tenants": names}

    def clean_tenants(self) -> list[Tenant]:
        """A line is one name or, if no tenant has that name, several with commas or semicolons between them."""
        lines = {line.strip() for line in self.cleaned_data["tenants"].splitlines()} - {""}
        if len(lines) > MAX_TENANTS:
            raise forms.ValidationError(f"Name {MAX_TENANTS} tenants at most.")
        found = {tenant.name: tenant for tenant in Tenant.objects.filter(name__in=lines)}
        parts = {part.strip() for line in lines - found.keys() for part in re.split("[,;，]", line)} - {""}
        found |= {tenant.name: tenant for tenant in Tenant.objects.filter(name__in=sorted(parts)[:MAX_TENANTS])}
        if unknown := sorted(parts - found.keys()):
            raise forms.ValidationError(f"There is no tenant named {', '.join(unknown[:5])}. Letter case counts.")
        return list(found.values())


@require_safe
@_admins
def index(request: HttpRequest) -> HttpResponse:
    waiting = Count("delivery", filter=Q(delivery__state=Delivery.State.PENDING))
    context = {
        "destinations": Destination.objects.annotate(waiting=waiting).prefetch_related("tenants").order_by("name"),
        "deliveries": Delivery.objects.select_related("destination").order_by("-created_ms")[:RECENT_DELIVERIES],
    }
    return render(request, "alerts/destinations.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
@_admins
def edit(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    stored = None if pk is None else get_object_or_404(Destination, pk=pk)
    form = DestinationForm(request.POST or None, stored)
    if form.is_valid():
        try:
            return _save(request, stored or Destination(), form.cleaned_data)
        except Refused as refusal:
            form.add_error("url", str(refusal))
    return render(request, "alerts/destination.html", {"form": form, "stored": stored})


def _save(request: HttpRequest, destination: Destination, given: dict[str, Any]) -> HttpResponse:
    for name in _PLAIN_FIELDS:
        setattr(destination, name, given[name])
    destination.console_url = request.build_absolute_uri("/").rstrip("/")
    signed, actor = bool(destination.sealed_secret) or given.get("kind") == "webhook", request.user.get_username()
    if secret := destinations.save(destination, given["tenants"], given["url"], signed=signed, actor=actor):
        return render(request, "alerts/secret.html", {"destination": destination, "secret": secret})
    advice = "" if destination.passed_test_ms else " Send it a test."
    return done(request, f"{destination.name} is saved.{advice}", reverse("destinations"))


@require_POST
@_admins
def try_out(request: HttpRequest, pk: int) -> HttpResponse:
    destination = get_object_or_404(Destination, pk=pk)
    if error := destinations.try_out(destination):
        messages.error(request, f"{destination.name} failed its test. {error}")
        return redirect("destinations")
    return done(request, f"{destination.name} took the test message.", reverse("destinations"))


@require_POST
@_admins
def remove(request: HttpRequest, pk: int) -> HttpResponse:
    destination = get_object_or_404(Destination, pk=pk)
    destinations.remove(destination, actor=request.user.get_username())
    return done(request, f"{destination.name} is removed.", reverse("destinations"))
