"""Dialogs that change the caps of a tenant or of the installation."""

from typing import Any
from zoneinfo import available_timezones

from django import forms
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST

from brakeline.wire import MAX_ID_LENGTH
from console.accounts.access import Can, requires
from console.finance.common import actor, form_dialog, posted, reason_field, visible_tenant
from console.ui.forms import AmountField
from console.ui.responses import done
from ledger import clock, installation, tenants
from ledger.errors import Refused
from ledger.models import Tenant
from ledger.money import in_words

_NO_CAP = "Leave it empty for no cap."
_RAISE_HOURS = {"1": "For an hour", "4": "For 4 hours", "24": "For 24 hours", "168": "For a week"}


class TenantForm(forms.Form):
    daily_cap_nanos = AmountField(label="Daily cap", help_text="Zero refuses every call.")
    monthly_cap_nanos = AmountField(label="Monthly cap", required=False, help_text=_NO_CAP)
    timezone = forms.CharField(
        label="Time zone",
        widget=forms.TextInput({"list": "zones", "autocomplete": "off"}),
        help_text="The tenant's days and months start at midnight here.",
    )
    reason = reason_field()


class NewTenantForm(TenantForm):
    name = forms.CharField(max_length=MAX_ID_LENGTH, help_text="As agents send it. It cannot be changed later.")
    field_order = ["name"]


class RaiseForm(forms.Form):
    by_nanos = AmountField(
        label="Raise by", help_text="Added to the daily cap, and to the monthly cap if there is one."
    )
    lasts = forms.ChoiceField(
        choices={"day": "Until the tenant's day ends", **_RAISE_HOURS, "month": "Until its month ends"}
    )
    reason = reason_field()


class InstallationForm(forms.Form):
    daily_cap_nanos = AmountField(label="Daily cap", required=False, help_text=_NO_CAP)
    monthly_cap_nanos = AmountField(label="Monthly cap", required=False, help_text=_NO_CAP)
    pool_cap_nanos = AmountField(
        label="Daily cap for tenants not set up",
        help_text="Shared by all tenants that agents named and whose caps nobody has saved yet.",
    )
    reason = reason_field()


def _tenant_dialog(request: HttpRequest, form: forms.Form, save: Any, title: str) -> HttpResponse:
    return form_dialog(request, form, save, title=title, zones=sorted(available_timezones() - {"localtime"}))


def _page_of(tenant: Tenant) -> str:
    return reverse("tenant-spend", args=[tenant.id])


def _done(request: HttpRequest, text: str, page: str) -> HttpResponse:
    """A dialog leaves people on the page, and the range, from which they opened it."""
    return done(request, text, None if "HX-Request" in request.headers else page)


@requires(Can.EDIT_CAPS)
def edit_tenant(request: HttpRequest, pk: int) -> HttpResponse:
    tenant = visible_tenant(request, pk)

    def save(**fields: Any) -> HttpResponse:
        tenants.set_caps(tenant.name, actor=actor(request), **fields)
        return _done(request, f"Saved the caps of {tenant.name}.", _page_of(tenant))

    return _tenant_dialog(request, TenantForm(posted(request), initial=vars(tenant)), save, f"Caps of {tenant.name}")


@requires(Can.EDIT_CAPS, everywhere=True)
def add_tenant(request: HttpRequest) -> HttpResponse:
    def save(name: str, **fields: Any) -> HttpResponse:
        if Tenant.objects.filter(name=name).exists():
            raise Refused("There is a tenant of this name already. Edit its caps instead.", "name")
        return done(request, f"Added {name}.", _page_of(tenants.set_caps(name, actor=actor(request), **fields)))

    return _tenant_dialog(request, NewTenantForm(posted(request), initial=vars(Tenant())), save, "Add a tenant")


@requires(Can.EDIT_CAPS)
def raise_tenant(request: HttpRequest, pk: int) -> HttpResponse:
    tenant = visible_tenant(request, pk)

    def save(by_nanos: int, lasts: str, reason: str) -> HttpResponse:
        now_ms = clock.now_ms()
        periods = clock.periods(now_ms, tenant.timezone)
        ends_ms = {"day": periods.day_ends_ms, "month": periods.month_ends_ms}
        until_ms = ends_ms.get(lasts) or now_ms + int(lasts) * clock.HOUR_MS
        tenants.raise_caps(tenant.name, by_nanos=by_nanos, until_ms=until_ms, actor=actor(request), reason=reason)
        return _done(request, f"Raised the caps of {tenant.name} by {in_words(by_nanos)}.", _page_of(tenant))

    about = "The raise lapses by itself, and replaces an earlier one."
    return form_dialog(request, RaiseForm(posted(request)), save, title="Raise the caps for a while", about=about)


@require_POST
@requires(Can.EDIT_CAPS)
def end_raise(request: HttpRequest, pk: int) -> HttpResponse:
    tenant = visible_tenant(request, pk)
    tenants.raise_caps(tenant.name, by_nanos=0, until_ms=0, actor=actor(request))
    return _done(request, "The raise has ended.", _page_of(tenant))


@requires(Can.EDIT_CAPS, everywhere=True)
def edit_installation(request: HttpRequest) -> HttpResponse:
    def save(**fields: Any) -> HttpResponse:
        installation.set_caps(actor=actor(request), **fields)
        return _done(request, "Saved the installation's caps.", reverse("spend"))

    form = InstallationForm(posted(request), initial=vars(installation.current()))
    return form_dialog(request, form, save, title="Caps on all tenants together", about="Days and months are UTC's.")
