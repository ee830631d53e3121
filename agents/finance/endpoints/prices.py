"""The management API for the price book and corrections."""

from datetime import date
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from agents.api.registry import endpoint
from agents.endpoints import find_tenant
from agents.finance import corrections
from agents.models import ApiKey
from brakeline import wire
from ledger.errors import Refused
from ledger.money import to_usd
from ledger.pricing import overrides, sources
from ledger.pricing.models import PriceOverride
from ledger.pricing.terms import Terms
from ledger.spend.days import Days
from ledger.spend.report import unpriced_models


class StoredPrice(Terms, kw_only=True):
    id: int


def _stored(override: PriceOverride) -> StoredPrice:
    return StoredPrice(id=override.id, **structs.asdict(override.terms))


class UnpricedModel(Struct):
    model: str
    provider: str
    calls: int
    cost_usd: str


class PriceBookView(Struct):
    """`unpriced` lists the models that were charged the fallback price in the last week and still have none."""

    source: str
    as_of: date
    overrides: list[StoredPrice]
    unpriced: list[UnpricedModel]


@endpoint("GET", "prices")
def get_prices(key: ApiKey) -> PriceBookView:
    """Where list prices come from, this installation's own prices, and the models that have neither."""
    catalog = sources.current_catalog()
    stored = [_stored(each) for each in PriceOverride.objects.order_by("name", "starts_on")]
    unpriced = [UnpricedModel(*each[:3], to_usd(each.nanos)) for each in unpriced_models()]
    return PriceBookView(catalog.source, catalog.as_of, stored, unpriced)


@endpoint("POST", "prices")
def set_price(key: ApiKey, body: Terms) -> StoredPrice:
    """Add a price, or replace the one with the same name, provider, tier, threshold and first day."""
    return _stored(overrides.set_price(body, str(key)))


@endpoint("DELETE", "prices/{id}")
def remove_price(key: ApiKey, id: str) -> None:
    """Remove one of this installation's prices. What is booked stays."""
    if not (id.isascii() and id.isdigit()):
        raise Refused("There is no such price.", "id", 404)
    overrides.remove_price(int(id), str(key))


class ListPrices(Struct, forbid_unknown_fields=True):
    source: Literal["download", "bundled"]


@endpoint("PUT", "list-prices")
def set_list_prices(key: ApiKey, body: ListPrices) -> PriceBookView:
    """Download the latest list prices and use them from now on, or go back to the bundled ones."""
    (sources.refresh if body.source == "download" else sources.restore_bundled)(str(key))
    return get_prices(key)


class CorrectionRequest(Struct, forbid_unknown_fields=True):
    """Without `apply` it is only a preview. With no `name` or `tenant` it covers all."""

    first_day: date
    last_day: date
    name: wire.ShortText = ""
    tenant: wire.ShortText = ""
    reason: Annotated[str, Meta(max_length=500)] = ""
    apply: bool = False


class CorrectionEffect(Struct):
    tenant: str
    calls: int
    aged_out_calls: int
    before_usd: str
    after_usd: str
    correction_usd: str


@endpoint("POST", "corrections")
def correct(key: ApiKey, body: CorrectionRequest) -> list[CorrectionEffect]:
    """Reprice booked calls by the price book as it is now, and book the difference as an entry of its own."""
    tenant_ids = [find_tenant(body.tenant).id] if body.tenant else None
    scope = corrections.Scope(Days.checked(body.first_day, body.last_day), body.name, tenant_ids)
    effects = list(corrections.preview(scope))
    if body.apply:
        corrections.book(effects, scope, str(key), body.reason)
    return [
        CorrectionEffect(
            it.tenant.name, it.calls, it.aged_out_calls, *map(to_usd, (it.before_nanos, it.after_nanos, it.nanos))
        )
        for it in effects
    ]
