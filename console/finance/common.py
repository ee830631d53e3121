"""What the finance pages share: the chosen days, the chosen tenant, and forms in dialogs."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from console.accounts.access import visible
from ledger import clock
from ledger.errors import Refused
from ledger.models import Tenant
from ledger.spend.days import ONE_DAY, Days, days_from, today


class Preset(NamedTuple):
    label: str
    days: Days


def presets(timezone: str) -> list[Preset]:
    day = today(clock.now_ms(), timezone)
    return [
        Preset("Today", Days(day, day)),
        Preset("7 days", Days.ending(day, 7)),
        Preset("30 days", Days.ending(day, 30)),
        Preset("This month", Days.month_of(day)),
        Preset("Last month", Days.month_of(day.replace(day=1) - ONE_DAY)),
    ]


def chosen_days(request: HttpRequest, timezone: str, default: Days | None = None) -> Days:
    """A range that makes no sense is explained in a toast, and the default one is shown."""
    first, last = request.GET.get("from", ""), request.GET.get("to", "")
    if first or last:
        try:
            return days_from(first, last, timezone)
        except Refused as refusal:
            messages.error(request, refusal.detail)
    return default or days_from("", "", timezone)


def chosen(request: HttpRequest, name: str, choices: Collection[str]) -> Any:
    """A query parameter that has one of a few values, by default the first."""
    value = request.GET.get(name, next(iter(choices))).lower()
    if value not in choices:
        raise Refused(f"{name} is one of: {', '.join(choices)}")
    return value


def search_text(request: HttpRequest) -> str:
    return request.GET.get("q", "").strip().casefold()


def visible_tenant(request: HttpRequest, pk: int | str) -> Tenant:
    return get_object_or_404(visible(request.user, Tenant.objects.all(), "pk"), pk=pk)


def actor(request: HttpRequest) -> str:
    return request.user.get_username()


def posted(request: HttpRequest) -> Any:
    return request.POST if request.method == "POST" else None


def show_refusal(form: forms.Form, refusal: Refused) -> None:
    form.add_error(refusal.field if refusal.field in form.fields else None, refusal.detail)


def form_dialog(
    request: HttpRequest,
    form: forms.Form,
    save: Callable[..., HttpResponse],
    template: str = "finance/parts/dialog.html",
    **context: Any,
) -> HttpResponse:
    """Shows the form, or calls `save` with its cleaned fields."""
    if form.is_valid():
        try:
            return save(**form.cleaned_data)
        except Refused as refusal:
            show_refusal(form, refusal)
    return render(request, template, {"form": form, **context})


class DayField(forms.DateField):
    widget = forms.DateInput({"type": "date"}, "%Y-%m-%d")
    input_formats = ("%Y-%m-%d",)


def reason_field(*, required: bool = False) -> forms.CharField:
    return forms.CharField(max_length=500, required=required, help_text="For the audit log.")
