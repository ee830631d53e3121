"""Setting and removing this installation's own prices. Neither changes what is already booked."""

from typing import Any

import msgspec
from django.db import transaction

from ledger import audit, installation
from ledger.errors import Refused
from ledger.pricing.models import ALWAYS, PriceOverride
from ledger.pricing.terms import Terms


def identity(terms: Terms) -> dict[str, Any]:
    """What makes two overrides the same one, so that the later replaces the earlier."""
    return {
        "kind": terms.kind,
        "name": terms.name.strip().lower(),
        "provider": terms.provider.strip().lower(),
        "service_tier": terms.service_tier.strip().lower(),
        "above_input_tokens": terms.above_input_tokens,
        "starts_on": terms.starts_on or ALWAYS,
    }


_IDENTITY = tuple(identity(Terms(name="any")))


def as_row(terms: Terms) -> PriceOverride:
    rates = {name: f"{abs(amount).normalize():f}" for name, amount in terms.amounts.items()}
    return PriceOverride(**identity(terms), ends_on=terms.ends_on, note=terms.note, rates=rates)


def key_of(override: PriceOverride) -> tuple[Any, ...]:
    return tuple(getattr(override, name) for name in _IDENTITY)


def set_price(terms: Terms, actor: str) -> PriceOverride:
    terms.validate()
    return set_prices([as_row(terms)], actor)[0]


@transaction.atomic
def set_prices(overrides: list[PriceOverride], actor: str) -> list[PriceOverride]:
    """Saves valid rows with different identities, in a few statements, since on SQLite the gate waits."""
    # Touching first makes writers of prices take turns.
    installation.touch()
    stored = {key_of(old): old for old in PriceOverride.objects.filter(name__in={new.name for new in overrides})}
    entries = []
    for new in overrides:
        old = stored.get(key_of(new))
        if not old or old.terms != new.terms:
            entries.append(audit.Change(new.name, describe(old) if old else {}, describe(new)))
    audit.log_many(actor, "price.set", entries)
    return PriceOverride.objects.bulk_create(
        overrides, update_conflicts=True, unique_fields=_IDENTITY, update_fields=["ends_on", "rates", "note"]
    )


@transaction.atomic
def remove_price(override_id: int, actor: str) -> None:
    installation.touch()
    old = PriceOverride.objects.filter(id=override_id).first()
    if old is None:
        raise Refused("There is no such price.", status=404)
    audit.log(actor, "price.remove", old.name, before=describe(old))
    old.delete()


def describe(override: PriceOverride) -> dict[str, Any]:
    return dict(msgspec.to_builtins(override.terms))
