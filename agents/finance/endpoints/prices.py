"""The management API for the price book and corrections."""

import re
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
from ledger.snapshot import snapshot
from ledger.spend.days import Days
from ledger.spend.models import Repricing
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
    overrides.remove_price(_number(id), str(key))


def _number(id: str) -> int:
    """Zero, which no row has, for what is no id."""
    return int(id) if re.fullmatch("[0-9]{1,18}", id) else 0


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


class CorrectionView(Struct):
    """Ask again until `state` is `previewed`, `booked` or `failed`. `effects` is empty while it is `previewing`."""

    id: int
    state: str
    effects: list[CorrectionEffect]


def _correction_view(job: Repricing) -> CorrectionView:
    found = [] if job.state == Repricing.State.PREVIEWING else corrections.effects(job.shares.all())
    effects = [
        CorrectionEffect(
            it.tenant, it.calls, it.aged_out_calls, *map(to_usd, (it.before_nanos, it.after_nanos, it.nanos))
        )
        for it in found
    ]
    return CorrectionView(job.id, job.state, effects)


@endpoint("POST", "corrections")
def correct(key: ApiKey, body: CorrectionRequest) -> CorrectionView:
    """Have booked calls repriced by the price book as it is now. The difference is booked as an entry of its own."""
    days, tenant = Days.checked(body.first_day, body.last_day), find_tenant(body.tenant) if body.tenant else None
    return _correction_view(corrections.start(days, body.name, tenant, str(key), body.reason, apply=body.apply))


@endpoint("GET", "corrections/{id}")
def get_correction(key: ApiKey, id: str) -> CorrectionView:
    """How far a correction of the last week has come, and its effect on each tenant."""
    with snapshot():
        job = Repricing.objects.filter(id=_number(id)).first()
        if job is None:
            raise Refused("There is no such correction.", status=404)
        return _correction_view(job)
