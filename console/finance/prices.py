"""The price book: this installation's prices, the list prices, and the models that have neither."""

from decimal import Decimal
from typing import Any

from django import forms
from django.core.paginator import Paginator
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe
from msgspec import structs

from brakeline.wire import MAX_CALL_TOKENS, MAX_ID_LENGTH
from console.accounts.access import Can, requires
from console.finance.common import DayField, actor, form_dialog, posted, search_text
from console.ui.forms import AmountInput, CountField
from console.ui.responses import done
from ledger import clock
from ledger.amounts import parse_amount
from ledger.errors import Refused
from ledger.pricing import overrides, sources
from ledger.pricing.book import FALLBACK_RATES
from ledger.pricing.models import PriceOverride
from ledger.pricing.terms import Terms
from ledger.spend.days import today
from ledger.spend.report import UNPRICED_DAYS, unpriced_models

PER_PAGE = 50
UNPRICED_SHOWN = 20
_FOLDED_AWAY = {"cache_write_1h_usd", "reasoning_usd", "per_call_usd", "provider", "service_tier", "above_input_tokens"}
_LISTED_RATES = ("input", "cache_read", "cache_write", "output")


class RateField(forms.Field):
    """An exact decimal, which may be finer than a nano-dollar."""

    widget = AmountInput

    def __init__(self, label: str, **options: Any) -> None:
        super().__init__(label=label, required=False, **options)

    def prepare_value(self, value: Any) -> Any:
        return f"{value:f}" if isinstance(value, Decimal) else value

    def to_python(self, value: Any) -> Decimal | None:
        text = (value or "").strip().removesuffix("%")
        try:
            # The console writes prices with a decimal point, so 1.875 is read back as it was shown.
            return parse_amount(text, None if "," in text else ".") if text else None
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


def _text(label: str, help_text: str = "", *, required: bool = False) -> forms.CharField:
    return forms.CharField(label=label, max_length=MAX_ID_LENGTH, required=required, help_text=help_text)


class PriceForm(forms.Form):
    name = _text("Name", "As agents send it. End it with * to cover every name that starts so.", required=True)
    starts_on = DayField(label="First day", required=False, help_text="In UTC. Empty means always.")
    ends_on = DayField(label="Last day", required=False, help_text="Empty means no end.")
    per_call_usd = RateField("Each call")
    note = _text("Note")


class ModelPriceForm(PriceForm):
    input_usd = RateField("Input")
    output_usd = RateField("Output")
    cache_read_usd = RateField("Cache read")
    cache_write_usd = RateField("Cache write")
    cache_write_1h_usd = RateField("One-hour cache write")
    reasoning_usd = RateField("Reasoning")
    discount_percent = RateField(
        "Or a discount on the list prices, in percent",
        widget=forms.TextInput({"inputmode": "decimal"}),
        help_text="It keeps the list's cache, long-context and service tiers.",
    )
    provider = _text("Only at this provider")
    service_tier = _text("Only in this service tier")
    above_input_tokens = CountField(
        label="Only above this many input tokens", required=False, max_value=MAX_CALL_TOKENS
    )


@require_safe
@requires(Can.VIEW_SPEND, everywhere=True)
def overview(request: HttpRequest) -> HttpResponse:
    query, day = search_text(request), today(clock.now_ms(), "UTC")
    stored = PriceOverride.objects.order_by(
        "kind", "name", "provider", "service_tier", "above_input_tokens", "-starts_on"
    )
    rows, in_force = [], set()
    for override in stored.filter(name__contains=query.replace("\0", "")):
        terms = override.terms
        subject = (terms.kind, terms.name, terms.provider, terms.service_tier, terms.above_input_tokens)
        current = terms.covers(day) and subject not in in_force
        if current:
            in_force.add(subject)
        rows.append((override.id, terms, "current" if current else "later" if override.starts_on > day else "past"))
    unpriced = unpriced_models()
    context = {
        "page": Paginator(rows, PER_PAGE).get_page(request.GET.get("page")),
        "unpriced": unpriced[:UNPRICED_SHOWN],
        "more_unpriced": len(unpriced[UNPRICED_SHOWN:]),
        "unpriced_days": UNPRICED_DAYS,
        "fallback": FALLBACK_RATES,
    }
    return render(request, "finance/prices.html", context)


@requires(Can.MANAGE_LEDGER, everywhere=True)
def edit(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    old = None if pk is None else get_object_or_404(PriceOverride, pk=pk)
    tool = (old.kind if old else request.GET.get("kind")) == PriceOverride.Kind.TOOL
    initial = structs.asdict(old.terms) if old else {"name": request.GET.get("name")}
    initial["above_input_tokens"] = initial.get("above_input_tokens") or None

    @transaction.atomic
    def save(**fields: Any) -> HttpResponse:
        given = {name: value for name, value in fields.items() if value is not None}
        terms = Terms(kind="tool" if tool else "model", **given)
        if PriceOverride.objects.filter(**overrides.identity(terms)).exclude(pk=pk or 0).exists():
            raise Refused(
                "This name has a price with the same first day. Edit that one, or choose another day.", "starts_on"
            )
        if overrides.set_price(terms, actor(request)).pk != pk and pk is not None:
            overrides.remove_price(pk, actor(request))
        return done(request, "Saved. Calls already booked keep their price until you correct them.", reverse("prices"))

    form = (PriceForm if tool else ModelPriceForm)(posted(request), initial=initial)
    title = f"{'Edit' if old else 'Add'} a {'tool' if tool else 'model'}'s price"
    expanded = any(form[name].value() for name in _FOLDED_AWAY & form.fields.keys())
    return form_dialog(request, form, save, "finance/parts/price_form.html", title=title, tool=tool, expanded=expanded)


@require_POST
@requires(Can.MANAGE_LEDGER, everywhere=True)
def remove(request: HttpRequest, pk: int) -> HttpResponse:
    overrides.remove_price(get_object_or_404(PriceOverride, pk=pk).pk, actor(request))
    return done(request, "Removed the price.", reverse("prices"))


@require_safe
@requires(Can.VIEW_SPEND, everywhere=True)
def list_prices(request: HttpRequest) -> HttpResponse:
    catalog, words, now_ms = sources.current_catalog(), search_text(request).split(), clock.now_ms()
    found = [
        (provider, entry)
        for provider in catalog.providers
        for entry in provider.entries
        if all(word in f"{provider.id} {provider.name.lower()} {entry.id}" for word in words)
    ]
    page = Paginator(found, PER_PAGE).get_page(request.GET.get("page"))
    rows = []
    for provider, entry in page:
        rates = entry.rates_at(now_ms)
        varies = sorted({variant.service_tier or "" for variant in entry.variants} - {"default"})
        varies += ["off-peak"] if any(period.daily_ms for period in entry.periods) else []
        rows.append((provider, entry, rates, [rates.get(name, []) for name in _LISTED_RATES], varies))
    context = {
        "catalog": catalog,
        "downloaded": catalog is not sources.bundled_catalog(),
        "page": page,
        "rows": rows,
    }
    return render(request, "finance/list_prices.html", context)


@requires(Can.MANAGE_LEDGER, everywhere=True)
def refresh(request: HttpRequest) -> HttpResponse:
    def save() -> HttpResponse:
        catalog = sources.refresh(actor(request))
        return done(request, f"Downloaded the prices of {catalog.size:,} models.", reverse("list-prices"))

    about = f"This downloads {sources.feed_url()}. The prices in it apply to calls from now on; your own prices stay."
    return form_dialog(
        request, forms.Form(posted(request)), save, title="Refresh list prices", about=about, verb="Download"
    )


@require_POST
@requires(Can.MANAGE_LEDGER, everywhere=True)
def restore(request: HttpRequest) -> HttpResponse:
    sources.restore_bundled(actor(request))
    return done(request, "The bundled prices are in use again.", reverse("list-prices"))
