"""Uploading tenants or prices: the file is previewed, and travels in the page until it is confirmed."""

from collections import Counter
from typing import Any

from django import forms
from django.core import signing
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from console.accounts.access import Can, require
from console.finance.common import actor, posted, show_refusal
from console.ui.responses import done
from console.ui.words import counted
from ledger.errors import Refused
from ledger.sheets.imports import IMPORTERS, Change, Plan
from ledger.sheets.notation import Notation
from ledger.sheets.reading import MAX_FILE_BYTES

ROWS_SHOWN = 200
_FROM_THE_FILE = "Work it out from the file"


class UploadForm(forms.Form):
    file = forms.FileField(
        required=False,
        widget=forms.FileInput({"accept": ".csv,.tsv,.txt,.xlsx"}),
        help_text="CSV or XLSX, up to 1 MiB and 5,000 rows.",
    )
    decimal_mark = forms.ChoiceField(
        label="Numbers", required=False, choices={"": _FROM_THE_FILE, ".": "1,234.50", ",": "1.234,50"}
    )
    date_order = forms.ChoiceField(
        label="Dates", required=False, choices={"": _FROM_THE_FILE, "dmy": "Day first", "mdy": "Month first"}
    )


def upload(request: HttpRequest, what: str) -> HttpResponse:
    require(request.user, Can.EDIT_CAPS if what == "tenants" else Can.MANAGE_LEDGER, everywhere=True)
    form, importer = UploadForm(posted(request), request.FILES or None), IMPORTERS[what]
    if what == "tenants":
        del form.fields["date_order"]
    context: dict[str, Any] = {"form": form, "what": what, "columns": importer.columns}
    if form.is_valid():
        given = form.cleaned_data
        try:
            content = given["file"].read(MAX_FILE_BYTES + 1) if given["file"] else _carried(request)
            plan = importer.plan(content, Notation(given["decimal_mark"], given.get("date_order", "")))
            if "apply" in request.POST and not plan.errors:
                importer.apply(plan, actor(request))
                text = f"Imported {counted(len(plan.changes), 'row')}."
                return done(request, text, reverse("spend" if what == "tenants" else "prices"))
            context |= _preview(plan) | {"content": signing.b64_encode(content).decode()}
        except Refused as refusal:
            show_refusal(form, refusal)
    return render(request, "finance/import.html", context)


def _carried(request: HttpRequest) -> bytes:
    try:
        content = signing.b64_decode(request.POST.get("content", "").encode())
    except ValueError:
        content = b""
    if not content:
        raise Refused("Choose a file.", "file")
    return content


def _preview(plan: Plan) -> dict[str, Any]:
    shown = sorted(plan.changes, key=lambda change: change.action == "unchanged")[:ROWS_SHOWN]
    used = dict.fromkeys(name for change in shown for name in change.shown)

    def cells(change: Change) -> list[tuple[Any, Any, bool]]:
        return [(old, new, old != new) for old, new in map(change.old_and_new, used)]

    return {
        "plan": plan,
        "errors": plan.errors[:ROWS_SHOWN],
        "counts": dict(Counter(change.action for change in plan.changes)),
        "headings": list(used),
        "rows": [(change, cells(change)) for change in shown],
    }
