"""Repricing booked calls: a preview first, then audited entries."""

from typing import Any

from django import forms
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from agents.endpoints import find_tenant
from agents.finance import corrections
from brakeline.wire import MAX_ID_LENGTH
from console.accounts.access import Can, requires
from console.finance.common import DayField, actor, posted, reason_field, show_refusal
from ledger.errors import Refused
from ledger.snapshot import snapshot
from ledger.spend.days import Days, days_from
from ledger.spend.models import Correction, Repricing

PER_PAGE = 25


class CorrectionForm(forms.Form):
    name = forms.CharField(
        label="Model or tool", max_length=MAX_ID_LENGTH, required=False, help_text="Empty means all. It may end with *."
    )
    tenant = forms.CharField(max_length=MAX_ID_LENGTH, required=False, help_text="Empty means all.")
    first_day = DayField()
    last_day = DayField()
    reason = reason_field(required=True)


@requires(Can.MANAGE_LEDGER, everywhere=True)
def overview(request: HttpRequest) -> HttpResponse:
    month = days_from("", "", "UTC")
    initial = {"first_day": month.first, "last_day": month.last, "name": request.GET.get("name")}
    form = CorrectionForm(posted(request), initial=initial)
    if form.is_valid():
        given = form.cleaned_data
        try:
            days = Days.checked(given["first_day"], given["last_day"])
            tenant = find_tenant(given["tenant"]) if given["tenant"] else None
            corrections.abandon_previews(actor(request))
            job = corrections.start(days, given["name"], tenant, actor(request), given["reason"])
            return redirect("correction", job.pk)
        except Refused as refusal:
            show_refusal(form, refusal)
    latest = Repricing.objects.filter(actor=actor(request)).order_by("id").last()
    return _page(request, form, unbooked=latest if latest and latest.state != Repricing.State.BOOKED else None)


@require_safe
@requires(Can.MANAGE_LEDGER, everywhere=True)
def one(request: HttpRequest, pk: int) -> HttpResponse:
    with snapshot():
        job = get_object_or_404(Repricing.objects.select_related("tenant"), pk=pk)
        effects = corrections.effects(job.shares.all())
    return _page(
        request,
        CorrectionForm(initial={name: getattr(job, name) for name in CorrectionForm.base_fields}),
        job=job,
        changed=[effect for effect in effects if effect.parts],
        **{name: sum(getattr(effect, name) for effect in effects) for name in ("nanos", "calls", "aged_out_calls")},
    )


@require_POST
@requires(Can.MANAGE_LEDGER, everywhere=True)
def book(request: HttpRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Repricing, pk=pk)
    # Another tab may still show the amounts of an earlier preview.
    if request.POST.get("preview") == str(job.previews):
        corrections.confirm(job, actor(request))
    return redirect("correction", pk)


def _page(request: HttpRequest, form: CorrectionForm, **context: Any) -> HttpResponse:
    entries = Correction.objects.select_related("tenant").order_by("-id")
    page = Paginator(entries, PER_PAGE).get_page(request.GET.get("page"))
    return render(request, "finance/corrections.html", {"form": form, "page": page, **context})
