"""Provider against ledger, and the providers' admin keys."""

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST, require_safe

from console.accounts.access import Can, requires
from console.finance.common import actor, chosen, chosen_days, form_dialog, posted, presets
from console.ui.responses import done
from ledger import clock
from ledger.reconciliation import connections
from ledger.reconciliation.comparison import combined, compare, ledgers_first_day
from ledger.reconciliation.reports import PROVIDERS
from ledger.spend.days import Days, today


class KeyForm(forms.Form):
    key = forms.CharField(
        label="Admin key",
        widget=forms.PasswordInput({"autocomplete": "off"}),
        help_text="It is stored encrypted, used only to read the usage and cost reports, and never shown again.",
    )


def _page_of(provider: str) -> str:
    return reverse("reconciliation", query={"provider": provider})


@require_safe
@requires(Can.VIEW_SPEND, everywhere=True)
def overview(request: HttpRequest) -> HttpResponse:
    known = {provider: connections.connection_of(provider) for provider in PROVIDERS}
    provider = chosen(request, "provider", sorted(known, key=lambda each: not connections.is_connected(known[each])))
    recent = Days.ending(today(clock.now_ms(), "UTC"), 30)
    began = min(ledgers_first_day() or recent.last, recent.last)
    days = chosen_days(request, "UTC", Days(max(recent.first, began), recent.last))
    compared = compare(provider, days)
    by_model = {
        model: combined([each.models[model] for each in compared if model in each.models])
        for model in {model for each in compared for model in each.models}
    }
    context = {
        "providers": {each: reports.name for each, reports in PROVIDERS.items()},
        "provider": provider,
        "name": PROVIDERS[provider].name,
        "connection": known[provider],
        "connected": connections.is_connected(known[provider]),
        "from_environment": bool(connections.environment_key(provider)),
        "variable": connections.key_variable(provider),
        "days": days,
        "began": began,
        "presets": presets("UTC"),
        "compared": [(each, each.total) for each in compared],
        "by_model": sorted(by_model.items(), key=lambda item: (-abs(item[1].gap_nanos), item[0])),
        "total": combined(list(by_model.values())),
    }
    return render(request, "finance/reconciliation.html", context)


@sensitive_post_parameters()
@requires(Can.MANAGE_LEDGER, everywhere=True)
def connect(request: HttpRequest, provider: str) -> HttpResponse:
    def save(key: str) -> HttpResponse:
        connections.connect(provider, key, actor(request))
        return done(request, "Saved the key. The reports take a few seconds.", _page_of(provider))

    return form_dialog(request, KeyForm(posted(request)), save, title=f"Connect {PROVIDERS[provider].name}")


@require_POST
@requires(Can.MANAGE_LEDGER, everywhere=True)
def disconnect(request: HttpRequest, provider: str) -> HttpResponse:
    connections.disconnect(provider, actor(request))
    return done(request, "The key is forgotten.", _page_of(provider))


@require_POST
@requires(Can.MANAGE_LEDGER, everywhere=True)
def pull(request: HttpRequest, provider: str) -> HttpResponse:
    connections.pull_soon(provider)
    return done(request, "Both reports will be pulled again shortly.", _page_of(provider))
