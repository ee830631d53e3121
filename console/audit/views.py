"""The audit log: who did what, when and why, with the values before and after."""

from collections.abc import Iterator
from typing import Any

import msgspec
from django import forms
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from console.accounts.access import Can, requires, visible
from console.ui.forms import MAX_ID, FilterForm
from ledger.models import AuditEntry

PAGE_SIZE = 50

_LOOKUPS = {"actor": "actor__iexact", "tenant": "tenant__name", "session": "session_id", "before": "id__lt"}


class Filters(FilterForm):
    q = forms.CharField(max_length=200)
    actor = forms.CharField(max_length=200)
    tenant = forms.CharField(max_length=200)
    session = forms.IntegerField(min_value=1, max_value=MAX_ID)
    before = forms.IntegerField(min_value=1, max_value=MAX_ID)


def _text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _changes(before: dict[str, Any], after: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str, str]]:
    for name in before | after:
        old, new = before.get(name), after.get(name)
        if isinstance(old or {}, dict) and isinstance(new or {}, dict) and (old or new):
            yield from _changes(old or {}, new or {}, f"{prefix}{name}.")
        elif _text(old) != _text(new):
            yield prefix + name, _text(old), _text(new)


@require_safe
@requires(Can.VIEW_AUDIT)
def index(request: HttpRequest) -> HttpResponse:
    filters = Filters(request.GET)
    chosen = filters.chosen
    entries = visible(request.user, AuditEntry.objects.select_related("tenant").order_by("-id"))
    entries = entries.filter(**{lookup: chosen[name] for name, lookup in _LOOKUPS.items() if name in chosen})
    if text := chosen.get("q"):
        entries = entries.filter(Q(action__icontains=text) | Q(target__icontains=text) | Q(reason__icontains=text))
    found = list(entries[: PAGE_SIZE + 1])
    context = {
        "filters": filters,
        "chosen": chosen,
        "rows": [(entry, list(_changes(entry.before, entry.after))) for entry in found[:PAGE_SIZE]],
        "older": found[PAGE_SIZE - 1].pk if found[PAGE_SIZE:] else None,
    }
    return render(request, "audit/index.html", context)
