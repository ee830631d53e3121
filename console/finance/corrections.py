"""Repricing booked calls: a preview first, then audited entries."""

from typing import Any

from django import forms
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from agents.finance import corrections
from brakeline.wire import MAX_ID_LENGTH
from console.accounts.access import Can, requires
from console.finance.common import DayField, actor, posted, reason_field, show_refusal
from console.ui.responses import done
from console.ui.words import counted
from ledger.errors import Refused
from ledger.money import in_words
from ledger.spend.days import Days, days_from
from ledger.spend.models import Correction
from ledger.spend.reading import tenant_ids_of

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
    context: dict[str, Any] = {"form": form}
    if form.is_valid():
        given = form.cleaned_data
        try:
            days = Days.checked(given["first_day"], given["last_day"])
            scope = corrections.Scope(
                days, given["name"], tenant_ids_of([given["tenant"]] if given["tenant"] else None)
            )
            effects = list(corrections.preview(scope))
            changed = [effect for effect in effects if effect.changes]
            nanos = sum(effect.nanos for effect in changed)
            if request.POST.get("previewed") == str(nanos):
                corrections.book(changed, scope, actor(request), given["reason"])
                return done(request, f"Booked {in_words(nanos)} for {counted(len(changed), 'tenant')}.")
            context["preview"] = {
                "changed": changed,
                "nanos": nanos,
                "calls": sum(effect.calls for effect in effects),
                "aged_out_calls": sum(effect.aged_out_calls for effect in effects),
                "outdated": "previewed" in request.POST,
            }
        except Refused as refusal:
            show_refusal(form, refusal)
    entries = Correction.objects.select_related("tenant").order_by("-id")
    context["page"] = Paginator(entries, PER_PAGE).get_page(request.GET.get("page"))
    return render(request, "finance/corrections.html", context)
